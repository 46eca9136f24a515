"""PyAutoLens's fastest exact evidence. It needs numba."""

from typing import Any

import autolens as al
import numpy as np
from scene import RING

import refsdal as rd


def autolens_data(pixels: np.ndarray, noise: np.ndarray, psf: np.ndarray, scale: float) -> Any:
    """Its fastest form of the ring's pixels. Its rows run from north to south."""

    def array(values: np.ndarray) -> al.Array2D:
        return al.Array2D.no_mask(values[::-1].astype(float), pixel_scales=scale)

    mask = al.Mask2D.circular_annular(pixels.shape, *RING, pixel_scales=scale)
    data = al.Imaging(array(pixels), array(noise), al.Convolver(kernel=array(psf), normalize=True))
    data = data.apply_mask(mask).apply_over_sampling(over_sample_size_lp=1, over_sample_size_pixelization=1)
    return data.apply_sparse_operator_cpu()


def autolens_fit(data: Any, model: rd.Model, slope: float, size: int, strength: float) -> Any:
    """With the lens of a bound model. Its `figure_of_merit` is the evidence."""
    main, satellite, shear = model.lens.mass, model.galaxies["satellite"].mass, model.lens.shear
    e1, e2, (x, y) = float(main.e1), float(main.e2), map(float, main.center.xy)
    q = (1 - np.hypot(e1, e2)) / (1 + np.hypot(e1, e2))
    radius = float(main.theta_e) * (1 + q) ** (1 / (slope - 1)) / 2 ** (1 / (slope - 1)) / np.sqrt(q)
    lens = al.Galaxy(
        0.3,
        mass=al.mp.PowerLaw((y, x), (e2, e1), radius, slope),
        satellite=al.mp.IsothermalSph(tuple(map(float, satellite.center.xy[::-1])), float(satellite.theta_e)),
        shear=al.mp.ExternalShear(float(shear.gamma1), float(shear.gamma2)),
    )
    source = al.Pixelization(al.mesh.RectangularUniform((size, size)), al.reg.Constant(strength))
    tracer = al.Tracer([lens, al.Galaxy(0.7, pixelization=source)])
    return al.FitImaging(data, tracer, settings=al.Settings(use_positive_only_solver=False), xp=np)
