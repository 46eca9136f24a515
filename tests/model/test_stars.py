import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LightModel.light_model import LightModel

import refsdal as rd
from refsdal.inference.precision import in_single_precision, single
from refsdal.workflows.assembly import assemble
from refsdal.workflows.completion import complete
from refsdal.workflows.declared_terms import model_layout

SIGMAS = np.geomspace(0.03, 3.0, 6)
PEAKS = np.array([20.0, 8.0, 3.0, 0.8, 0.2, -0.01])
QUAD = {
    "A": rd.Position(1.2, 0.1),
    "B": rd.Position(-1.1, 0),
    "C": rd.Position(0, 1),
    "D": rd.Position(0, -1),
}


def stars(e1=0.0, e2=0.0, **keywords):
    return rd.Stars(gaussians=np.column_stack(np.broadcast_arrays(PEAKS, SIGMAS, e1, e2)), **keywords)


def test_tabulated_stars_match_lenstronomy_in_both_precisions():
    e1, e2 = np.linspace(0.05, 0.25, 6), np.linspace(-0.1, 0.1, 6)
    profile = stars(e1, e2, mass_to_light=0.6, center=rd.Position(0.02, -0.01))
    x, y = np.random.default_rng(0).normal(size=(2, 40)) * np.geomspace(0.02, 10, 40)
    parts = [  # lenstronomy's amplitude is 2 pi sigma^2 times the peak
        {"amp": 0.6 * peak * 2 * np.pi * sigma**2, "sigma": sigma, "e1": a, "e2": b}
        | {"center_x": -0.02, "center_y": -0.01}
        for peak, sigma, a, b in zip(PEAKS, SIGMAS, e1, e2, strict=True)
    ]
    expected = LensModel(["GAUSSIAN_ELLIPSE_KAPPA"] * 6).alpha(x, y, parts)
    deflect = jax.jit(rd.Stars.deflection)
    rough = in_single_precision(deflect, *single((profile, x, y)))
    np.testing.assert_allclose(rough, expected, atol=2e-5)
    np.testing.assert_allclose(deflect(profile, x, y), expected, atol=1e-5)
    slopes = jax.jit(jax.grad(lambda x, y: profile.potential(x, y).sum(), (0, 1)))(x, y)
    np.testing.assert_allclose(slopes, expected, atol=1e-4)


def test_one_coordinate_holds_the_mass_of_stars_and_halo():
    mass = stars(), rd.NFW(q=1.0, center=rd.Position())
    problem = complete(rd.Model(rd.Galaxy(mass=mass, shear=()), rd.Galaxy(quasar=rd.Quasar(QUAD))), {})
    layout, radius = model_layout(problem), problem.guesses[0].theta_e
    u = np.zeros((3, len(layout.free_names)))
    u[:, layout.names.index("lens.mass.0.mass_to_light")] = -1.5, -0.5, 0.0
    u[:, layout.names.index("lens.mass.1.r_s")] = 1.0, -2.0, 0.0
    enclosed = jax.jit(jax.vmap(lambda at: layout.bind(at).tracer().mean_convergence((0.0, 0.0), radius)))
    np.testing.assert_allclose(enclosed(u), 1.0, atol=1e-3)


def test_declared_starlight_is_a_hernquist_sphere():
    radius = np.geomspace(0.01, 30, 12)
    ratio = rd.Starlight(r_eff=1.3).brightness(jnp.asarray(radius)) / LightModel(
        ["HERNQUIST"]
    ).surface_brightness(radius, 0 * radius, [{"amp": 1.0, "Rs": 1.3 / 1.8153}])
    np.testing.assert_allclose(ratio, ratio[0], rtol=1e-5)


def test_fitted_light_traces_the_stars_as_the_same_declared_light_does():
    """The lens's Gaussians are set to a Sersic profile, and its ellipticity must not count."""
    psf = np.exp(-0.5 * np.hypot(*np.mgrid[-5:6, -5:6]) ** 2)
    pixels = np.random.default_rng(1).normal(size=(41, 41))
    data = {
        "i": rd.Image.from_arrays(pixels, psf=psf, noise=1.0, pixel_scale=0.1),
        "ifu": rd.Dispersions(sigma=[(250, 10), (240, 10)], bins=[0, 0.4, 1.0], seeing=0.5, moffat_beta=3.0),
    }
    mass, light = rd.SIE(theta_e=1.1, q=1.0), rd.MultiGaussian(q=0.6, angle=20.0)
    lens = rd.Galaxy(z=0.5, position=(20, 20), mass=mass, light=light)
    source = rd.Galaxy(z=2.0, light=(), quasar=rd.Quasar(QUAD))
    posterior = assemble(complete(rd.Model(lens, source, anisotropy=rd.Orbits(a_ani=1.0)), data))
    term, image = posterior.terms["data.ifu"], posterior.terms["data.i"]
    assert term.borrowed_blocks == ("data.i.amplitudes",)
    solve = jax.jit(lambda x: term.derived(*posterior.bind(x)))
    x = np.zeros(posterior.spans["scalars"].stop)
    assert np.isfinite(list(solve(x).values())).all()  # where a fit starts, with no light at all

    sersic, radius = rd.Starlight(r_eff=0.6, n=1.5), np.geomspace(0.02, 4, 80)
    widths = np.geomspace(*image.scales, light.count)
    design = np.exp(-0.5 * (radius[:, None] / widths) ** 2) / np.sqrt(sersic.brightness(radius))[:, None]
    peaks = np.linalg.lstsq(design, np.sqrt(sersic.brightness(radius)))[0]
    x[posterior.spans["data.i.amplitudes"]][1:14] = peaks / image.amplitude_scales[1:14]
    found = solve(x)
    ratio = rd.Cosmology(70.0).distance_ratio(0.5, 2.0)
    expected = rd.velocity_dispersion(
        [mass], sersic.brightness, data["ifu"].apertures, rd.Anisotropy(r_ani=0.6), ratio
    )
    assert found["starlight.r_eff", "arcsec"] == pytest.approx(0.6, rel=0.01)
    np.testing.assert_allclose(
        [found[f"kinematics.ifu.sigma.{n}", "km/s"] for n in (0, 1)], expected, rtol=2e-3
    )
