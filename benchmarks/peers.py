"""A model's likelihood in lenstronomy, JAXtronomy and Herculens."""

import importlib
from collections.abc import Callable
from typing import Any

import herculens as hl
import jax
import numpy as np
import scene
from lenstronomy.Data.psf import PSF
from timing import seconds

import refsdal as rd
from refsdal.inference.precision import single
from refsdal.workflows.simulate import Mock

NUDGES = np.linspace(0, 1e-4, 8).tolist()  # of the slope

Parameters = tuple[list[dict], ...]

# Herculens 0.3 calls `clip` by the keywords of an older JAX than refsdal's. Nothing else stops it running.
_clip = jax.numpy.clip
jax.numpy.clip = lambda x, a_min=None, a_max=None, **now: _clip(x, **{"min": a_min, "max": a_max} | now)


def peer_fit(package: str, kind: str, mock: Mock, usable: np.ndarray) -> Any:
    """Either peer's `ImageModel` or `ImageLinearFit`. It is spared the light outside the fitted circle."""

    def part(module: str, name: str) -> Any:
        return getattr(importlib.import_module(f"{package}.{module}"), name)

    corner, light = -scene.SCALE * (scene.SIDE // 2), part("LightModel.light_model", "LightModel")
    data = part("Data.imaging_data", "ImageData")(
        mock.image.pixels,
        noise_map=np.full(usable.shape, scene.NOISE),
        ra_at_xy_0=corner,
        dec_at_xy_0=corner,
        transform_pix2angle=scene.SCALE * np.eye(2),
    )
    power_law = "EPL_NUMBA" if package == "lenstronomy" else "EPL"
    lens = part("LensModel.lens_model", "LensModel")([power_law, "SIS", "SHEAR"])
    return part("ImSim.image_model" if kind == "ImageModel" else "ImSim.image_linear_solve", kind)(
        data,
        PSF("PIXEL", kernel_point_source=scene.pixel_psf(mock)),
        lens,
        light(["SERSIC_ELLIPSE"]),
        light(["SERSIC_ELLIPSE"] * 2),
        part("PointSource.point_source", "PointSource")(["UNLENSED"]),
        kwargs_numerics={"flux_evaluate_indexes": usable},
        likelihood_mask=usable,
    )


def herculens_likelihood(
    pixels: np.ndarray, weights: np.ndarray, psf: np.ndarray, scale: float, size: int | None = None
) -> Callable[..., Any]:
    """Of `peer_parameters`, or of the lens and a source of this `size`. `weights` is 1 / sigma."""
    corner, mass = -scale * (len(pixels) // 2), hl.MassModel([hl.EPL(), hl.SIS(), hl.Shear()])
    grid, sersic = (
        hl.PixelGrid(*pixels.shape, scale * np.eye(2), corner, corner),
        hl.Sersic(radius_major_axis=False),
    )
    light = [
        hl.LightModel([sersic]),
        hl.LightModel([sersic] * 2),
        hl.PointSourceModel(["IMAGE_POSITIONS"], mass, grid),
    ]
    if size:
        light = [hl.LightModel([hl.PixelatedLight()], {"num_pixels": size, "grid_shape": (2.5, 2.5)})]
    image = hl.LensImage(grid, hl.PSF("PIXEL", kernel_point_source=psf), None, mass, *light)
    pixels, weights = jax.numpy.array(pixels), jax.numpy.array(weights)  # in the precision that is set

    def likelihood(*parameters: list[dict]) -> Any:
        points = [
            [{"ra": one["ra_image"], "dec": one["dec_image"], "amp": one["point_amp"]}]
            for (one,) in parameters[3:]
        ]
        return -(((image.model(*parameters[:3], *points) - pixels) * weights) ** 2).sum() / 2

    return jax.jit(likelihood)


def peer_mass(model: rd.Model) -> list[dict]:
    lens, satellite = model.lens, model.galaxies["satellite"]
    shear = {
        "gamma1": float(lens.shear.gamma1),
        "gamma2": float(lens.shear.gamma2),
        "ra_0": 0.0,
        "dec_0": 0.0,
    }
    main = _named(lens.mass, theta_E="theta_e", gamma="slope", e1="e1", e2="e2")
    return [main, _named(satellite.mass, theta_E="theta_e"), shear]


def peer_parameters(model: rd.Model) -> Parameters:
    """Those of the lens, the source, the galaxies' light and the points."""
    source, *galaxies = (
        _named(galaxy.light, R_sersic="r_eff", n_sersic="n", e1="e1", e2="e2") | {"amp": 1.0}
        for galaxy in (model.source, model.lens, model.galaxies["satellite"])
    )
    x, y = np.array([place.xy for place in model.source.quasar.images.values()]).T
    return (
        peer_mass(model),
        [source],
        galaxies,
        [{"ra_image": x, "dec_image": y, "point_amp": np.ones(len(x))}],
    )


def _named(part: Any, **names: str) -> dict[str, float]:
    own = {theirs: float(getattr(part, ours)) for theirs, ours in names.items()}
    return own | dict(zip(("center_x", "center_y"), map(float, part.center.xy), strict=True))


def peer_seconds(function: Callable[..., Any], parameters: Parameters) -> float:
    (main, *others), *rest = parameters
    nudged = [([main | {"gamma": main["gamma"] + nudge}, *others], *rest) for nudge in NUDGES]
    function(*nudged[0])
    return seconds(lambda each: function(*each), nudged)


def gradient_seconds(build: Callable[[], Callable[..., Any]], parameters: Parameters) -> float:
    """Of the likelihood that `build` makes. It is in single precision, as refsdal's gradient is."""
    with jax.enable_x64(False):
        gradient = jax.jit(jax.grad(build(), tuple(range(len(parameters)))))
        return peer_seconds(gradient, jax.device_get(single(parameters)))
