"""Deflections, image finding and dispersions beside lenstronomy, in CPU time and double precision.

    python benchmarks/lensing.py

Parameters change at every call, and compilation is left out on both sides.
"""

import time

import jax
import jax.numpy as jnp
import numpy as np
from lenstronomy.GalKin.galkin_shells import GalkinShells
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver

from refsdal import Anisotropy, Aperture, Lens, PowerLaw, Shear, find_images, velocity_dispersion


def lens(slope):
    return Lens.single_plane([PowerLaw(theta_e=1.2, slope=slope, e1=0.1, e2=0.05), Shear(0.03, -0.02)])


def peer_lens(slope):
    galaxy = {"theta_E": 1.2, "gamma": slope, "e1": 0.1, "e2": 0.05, "center_x": 0.0, "center_y": 0.0}
    return [galaxy, {"gamma1": 0.03, "gamma2": -0.02, "ra_0": 0.0, "dec_0": 0.0}]


def seconds(function, arguments):
    """The best of three passes, for one call."""
    passes = []
    for _ in range(3):
        start = time.process_time()
        for argument in arguments:
            jax.block_until_ready(function(argument))
        passes.append(time.process_time() - start)
    return min(passes) / len(arguments)


def compare(work, ours, theirs, calls, build=float):
    """`build` turns a slope into our argument, as `peer_lens` does for the peer: outside the timing."""
    slopes = np.linspace(2.0, 2.2, calls).tolist()
    reference = np.asarray(theirs(2.1))
    difference = np.abs(np.asarray(ours(build(2.1))) - reference).max() / np.abs(reference).max()
    mine, peer = seconds(ours, [build(slope) for slope in slopes]), seconds(theirs, slopes)
    print(f"{work:44} {1e3 * mine:9.3f} {1e3 * peer:12.3f} {peer / mine:8.2f} {difference:11.0e}")


def deflections():
    x, y = np.random.default_rng(0).uniform(-3, 3, (2, 1_000_000))
    rays, trace, peer = (
        (jnp.asarray(x), jnp.asarray(y)),
        jax.jit(Lens.trace),
        LensModel(["EPL_NUMBA", "SHEAR"]),
    )
    compare(
        "1e6 rays, power law and shear",
        lambda model: trace(model, *rays),
        lambda slope: peer.ray_shooting(x, y, peer_lens(slope)),
        calls=4,
        build=lens,
    )


def images(solver, work, calls):
    peer = LensEquationSolver(LensModel(["EPL_NUMBA", "SHEAR"]))
    compare(
        work,
        lambda model: find_images(model, 0.03, 0.02)[:2],
        lambda slope: peer.image_position_from_source(0.03, 0.02, peer_lens(slope), solver=solver),
        calls,
        build=lens,
    )


def dispersions():
    edges = [0.0, 0.3, 0.6, 1.0, 1.5]
    bins = [Aperture.annulus(edges[i], edges[i + 1], seeing=0.7) for i in range(4)]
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
        galaxy = PowerLaw(theta_e=1.2, slope=p, q=1.0)
        return velocity_dispersion([galaxy], lambda r: hernquist(r / (p - 1)), bins, Anisotropy(r_ani=p), 2.0)

    def theirs(p):
        return peer.dispersion_map([{"theta_E": 1.2, "gamma": p}], [{"amp": 1.0, "Rs": p - 1}], {"r_ani": p})

    compare("dispersions in four radial bins", ours, theirs, calls=20)


if __name__ == "__main__":
    print(f"{'work':44} {'ours, ms':>9} {'lenstronomy':>12} {'ratio':>8} {'difference':>11}")
    deflections()
    images("lenstronomy", "four images; its solver for any lens", calls=10)
    images("analytical", "four images; its solver for this lens only", calls=200)
    dispersions()
