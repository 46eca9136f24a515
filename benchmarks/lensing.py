"""Deflections and image finding beside the fastest peer. Run as a script, it times dispersions."""

import herculens as hl
import jax
import jax.numpy as jnp
import numpy as np
from jaxtronomy.LensModel.lens_model import LensModel as JaxLensModel
from lenstronomy.GalKin.galkin_shells import GalkinShells
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from timing import row, seconds

import refsdal as rd

SOURCE = (0.03, 0.02)


def lens(slope, satellite=False):
    profiles = [rd.PowerLaw(theta_e=1.2, slope=slope, e1=0.1, e2=0.05), rd.Shear(0.03, -0.02)]
    return rd.Lens.single_plane(
        profiles + [rd.SIE(center=rd.Position(-2.0, 0.5), theta_e=0.1, q=1.0)] * satellite
    )


def peer_lens(slope, satellite=False):
    galaxy = {"theta_E": 1.2, "gamma": slope, "e1": 0.1, "e2": 0.05, "center_x": 0.0, "center_y": 0.0}
    shear = {"gamma1": 0.03, "gamma2": -0.02, "ra_0": 0.0, "dec_0": 0.0}
    return [galaxy, shear] + [{"theta_E": 0.1, "center_x": 2.0, "center_y": 0.5}] * satellite


def compare(work, ours, peers, calls, satellite=False):
    """The row for the fastest of the `peers`. Every call has another slope."""
    slopes = np.linspace(2.0, 2.2, calls).tolist()
    mine, theirs = ([build(slope, satellite) for slope in slopes] for build in (lens, peer_lens))
    found = np.asarray(ours(mine[-1]))
    misses = {name: np.abs(found - np.asarray(peer(theirs[-1]))).max() for name, peer in peers.items()}
    times = {name: seconds(peer, theirs, passes=5) for name, peer in peers.items()}
    best = min(times, key=times.get)
    return row(
        work, 2, seconds(ours, mine, passes=5), best, times[best], f'to {misses[best]:.0e}"', all_peers=times
    )


def deflections():
    x, y = np.random.default_rng(0).uniform(-3, 3, (2, 1_000_000))
    trace, plain, compiled = (
        jax.jit(rd.Lens.trace),
        LensModel(["EPL_NUMBA", "SHEAR"]),
        JaxLensModel(["EPL", "SHEAR"]),
    )
    rays = jnp.asarray(x), jnp.asarray(y)
    herculens = hl.MassModel([hl.EPL(), hl.Shear()])
    peers = {
        "Herculens": lambda model: herculens.ray_shooting(*rays, model),
        "lenstronomy": lambda model: plain.ray_shooting(x, y, model),
        "JAXtronomy": lambda model: compiled.ray_shooting(*rays, model),
    }
    return compare("deflections at 1e6 points", lambda model: trace(model, *rays), peers, calls=2)


def images(work, solver, calls, satellite=False):
    peer = LensEquationSolver(LensModel(["EPL_NUMBA", "SHEAR"] + ["SIS"] * satellite))
    peers = {"lenstronomy": lambda model: peer.image_position_from_source(*SOURCE, model, solver=solver)}
    return compare(work, lambda model: rd.find_images(model, *SOURCE)[:2], peers, calls, satellite)


def rows():
    return [
        deflections(),
        images("image finding, power law and shear", "analytical", calls=200),
        images("image finding, with a satellite", "lenstronomy", calls=10, satellite=True),
    ]


def dispersions():
    edges = [0.0, 0.3, 0.6, 1.0, 1.5]
    bins = [rd.Aperture.annulus(edges[i], edges[i + 1], seeing=0.7) for i in range(4)]
    peer = GalkinShells(
        kwargs_model={
            "mass_profile_list": ["SPP"],
            "light_profile_list": ["HERNQUIST"],
            "anisotropy_model": "OM",
        },
        kwargs_aperture={"aperture_type": "IFU_shells", "r_bins": edges},
        kwargs_psf={"psf_type": "GAUSSIAN", "fwhm": 0.7},
        kwargs_cosmo={"d_d": 1000, "d_s": 1600, "d_ds": 800},
    )

    def hernquist(radius):
        root = jnp.sqrt(radius**2 - 1 + 0j)
        return ((2 + radius**2) * abs(jnp.arccos(1 / radius + 0j) / root) - 3) / (1 - radius**2) ** 2

    @jax.jit
    def ours(p):
        galaxy, orbits = rd.PowerLaw(theta_e=1.2, slope=p, q=1.0), rd.Anisotropy(r_ani=p)
        return rd.velocity_dispersion([galaxy], lambda r: hernquist(r / (p - 1)), bins, orbits, 2.0)

    def theirs(p):
        return peer.dispersion_map([{"theta_E": 1.2, "gamma": p}], [{"amp": 1.0, "Rs": p - 1}], {"r_ani": p})

    difference, slopes = np.abs(ours(2.1) / theirs(2.1) - 1).max(), np.linspace(2.0, 2.2, 20).tolist()
    mine, other = (1e3 * seconds(function, slopes) for function in (ours, theirs))
    print(f"four radial bins: {mine:.3f} ms, lenstronomy {other:.3f} ms; they differ by {difference:.0e}")


if __name__ == "__main__":
    dispersions()
