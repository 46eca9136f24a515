"""Critical curves and caustics."""

from typing import NamedTuple

import contourpy
import jax
import numpy as np

from refsdal.inference.rows import padded
from refsdal.lensing.lens import Lens

_POINTS = 400  # on a side; even, so that no node falls on a lens at the origin
_BATCH = 1024  # points traced in one call, so that curves of any length share compiled code


class CriticalCurve(NamedTuple):
    """A line of infinite magnification and its caustic, each as (x, y) rows in arcseconds."""

    curve: np.ndarray
    caustic: np.ndarray


def critical_curves(lens: Lens, half_width: float) -> list[CriticalCurve]:
    """The curves within `half_width` of the origin in x and y, longest first, resolved to 1/200 of it."""
    axis = np.linspace(-half_width, half_width, _POINTS)
    determinant = 1 / np.asarray(jax.jit(Lens.magnification)(lens, axis, axis[:, None]))
    lines = contourpy.contour_generator(axis, axis, determinant, line_type="Separate").lines(0.0)
    curves = sorted((np.asarray(line) for line in lines), key=len, reverse=True)
    if not curves:
        return []
    points = np.concatenate(curves)
    batches = padded(points, _BATCH)
    caustics = np.hstack([jax.jit(Lens.trace)(lens, *batch.T) for batch in batches]).T[: len(points)]
    ends = np.cumsum([len(curve) for curve in curves])[:-1]
    return [CriticalCurve(*pair) for pair in zip(curves, np.split(caustics, ends), strict=True)]
