"""The part of an image's residuals that its noise does not explain, measured and added to its variance.

This extends the noise update of Chen et al. (2016). The added variance is
(f_p points)^2 + (f_c points)^4 + (f_g galaxies)^2 + (f_a arcs)^2 + s light, where the second term is for
cores near saturation. Restricted maximum likelihood sets the factors, which are zero for a model that
fits to the noise.
"""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

_OUTLIER = 4.5  # sigma
_ROUNDS = 150


def excess_variance(
    residual: np.ndarray,
    variance: np.ndarray,
    spread: np.ndarray,
    parts: Mapping[str, np.ndarray],
    usable: np.ndarray,
) -> np.ndarray:
    """`variance` is the noise's, and `spread` the share of each pixel's variance that the fit absorbs."""
    points, galaxies, arcs = (np.abs(parts[key]) for key in ("points", "galaxies", "arcs"))
    # A PSF's errors follow its envelope, and do not vanish in its dark rings.
    # The data cap that envelope, or a model too bright would excuse itself.
    seen = ndimage.maximum_filter(np.abs(parts["points"] + residual * usable), 3)
    points = np.minimum(np.maximum(points, ndimage.gaussian_filter(points, 1.0)), seen)
    shapes = np.stack([points**2, points**4, galaxies**2, arcs**2, points + galaxies + arcs])
    shapes /= np.max(shapes / variance, axis=(1, 2), keepdims=True).clip(1e-300)
    freedom = 1 - ndimage.gaussian_filter(spread, 1.0).clip(0, 0.97)
    squares, known, free, basis = residual[usable] ** 2, variance[usable], freedom[usable], shapes[:, usable]

    def trimmed(total: np.ndarray) -> np.ndarray:
        """Outliers count as if on a Student distribution's tail, so that a few do not set the factors."""
        return np.minimum(squares / total, _OUTLIER**2)

    def cost(total: np.ndarray) -> float:
        return np.sum(
            trimmed(total)
            + _OUTLIER**2 * np.log(np.maximum(squares / total / _OUTLIER**2, 1))
            + free * np.log(total)
        )

    factors = np.ones(len(basis))
    for _ in range(
        _ROUNDS
    ):  # Each factor is scaled by the squared residuals that it sees over those expected.
        total = known + factors @ basis
        factors *= basis @ (trimmed(total) / total) / (basis @ (free / total) + 1e-300)
    needed = cost(known) - cost(known + factors @ basis) > 9  # a likelihood ratio of three sigma
    excess = np.tensordot(factors * needed, shapes, 1)
    outliers = np.where(usable & (residual**2 > _OUTLIER**2 * (variance + excess)), residual**2, 0)
    return excess + ndimage.maximum_filter(outliers, 3) / _OUTLIER**2 + outliers
