"""Noise that drizzling has correlated between neighbouring pixels: measuring it, and whitening it."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from refsdal.imaging.pixels import robust_scatter, shifted

REACH = 2  # pixels: the largest lag at which noise is taken to correlate
PLATEAU_REACH = 6
SPECTRUM_FLOOR = 0.15
SIGNIFICANCE = 3.0
MIN_PAIRS = 200

_EARLIER = tuple(
    (row, column) for row in range(-REACH, 1) for column in range(-REACH, REACH + 1) if (row, column) < (0, 0)
)


def measure_correlation(normalised_residuals: np.ndarray, quiet: np.ndarray) -> np.ndarray:
    """The 5 x 5 autocovariance c(lag) of residual / sigma over the quiet pixels, with lag 0 in the middle.

    Outliers and smooth leftover light are ignored. What is not significant takes the value for white noise of
    unit variance. The power spectrum stays above 15% of its mean, so that whitening amplifies no model error.
    """
    white = np.pad([[1.0]], REACH)
    if np.count_nonzero(quiet) < MIN_PAIRS:
        return white
    lags = np.mgrid[-PLATEAU_REACH : PLATEAU_REACH + 1, -PLATEAU_REACH : PLATEAU_REACH + 1]
    variogram, pairs = _variogram(_detrended(np.asarray(normalised_residuals, float), quiet), lags)
    near = np.abs(lags).max(0) <= REACH
    far = ~near & (pairs >= MIN_PAIRS)
    if far.sum() < 20 or not variogram.any():
        return white
    distance_squared = (lags**2).sum(0)
    plateau = np.polynomial.Polynomial.fit(distance_squared[far], variogram[far], 1)
    stamp = (plateau(distance_squared) - variogram)[near].reshape(white.shape)
    error = np.sqrt((1 + white) * (stamp**2).sum() / pairs[near].reshape(white.shape).clip(1))  # Bartlett's
    if stamp[REACH, REACH] <= 0:
        return white
    return _with_floor(np.where(np.abs(stamp - white) > SIGNIFICANCE * error, stamp, white))


def _detrended(residuals: np.ndarray, quiet: np.ndarray) -> np.ndarray:
    """The residuals less their smooth part, and NaN at outliers and outside the quiet pixels."""
    kept = quiet = quiet & np.isfinite(residuals)
    detrended = residuals - np.median(residuals[quiet])
    for _ in range(3):
        kept = quiet & (np.abs(detrended) <= 4.5 * robust_scatter(detrended[quiet]))
        total, weight = (ndimage.gaussian_filter(np.where(kept, part, 0.0), 5) for part in (residuals, 1))
        detrended = residuals - total / weight.clip(1e-12)
    return np.where(kept, detrended, np.nan)


def _variogram(values: np.ndarray, lags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Half the mean squared difference at each lag, and the number of pairs behind it."""
    variogram, pairs = np.zeros(lags.shape[1:]), np.zeros(lags.shape[1:])
    for index in np.ndindex(pairs.shape):
        squares = (values - shifted(values, lags[0][index], lags[1][index], np.nan)) ** 2
        variogram[index], pairs[index] = np.nansum(squares), np.isfinite(squares).sum()
    return variogram / (2 * pairs.clip(1)), pairs


def _with_floor(stamp: np.ndarray) -> np.ndarray:
    """A nearby stamp of the same size whose power spectrum is nowhere below the floor."""
    waves = np.exp(2j * np.pi * np.outer(np.arange(48) / 48, np.arange(-REACH, REACH + 1)))
    for _ in range(30):
        lack = (SPECTRUM_FLOOR * stamp[REACH, REACH] - (waves @ stamp @ waves.T).real).clip(0)
        stamp = stamp + (waves.T @ lack @ waves).real / lack.size
    return stamp + np.pad([[lack.max()]], REACH)


class Whitener(eqx.Module):
    """A sparse W with W^T W close to the inverse of C_ij = sigma_i sigma_j c(i - j) + delta_ij extra_i.

    Each usable pixel is predicted from the usable ones among the 12 nearest before it (Vecchia 1988), and the
    error of that prediction is divided by its standard deviation. `log_determinant` is ln det C.
    """

    coefficients: jax.Array
    mirrored: jax.Array  # the coefficients of W^T
    log_determinant: jax.Array
    offsets: tuple[tuple[int, int], ...] = eqx.field(static=True)

    @classmethod
    def build(
        cls,
        sigma: np.ndarray,
        usable: np.ndarray,
        stamp: np.ndarray,
        extra_variance: np.ndarray | float = 0.0,
    ) -> Whitener:
        sigma, stamp = np.where(usable, sigma, 1.0), np.asarray(stamp, float)
        earlier = _EARLIER if np.count_nonzero(stamp) > 1 else ()
        offsets = ((0, 0), *earlier)
        covariance = _covariance(stamp, np.array(offsets))

        def at_offsets(values: np.ndarray, fill: float) -> np.ndarray:
            return np.stack([shifted(values, *offset, fill)[usable] for offset in offsets], axis=-1)

        absent = 1e30  # a variance that leaves a pixel nothing to tell
        extra = at_offsets(np.where(usable, extra_variance / sigma**2, absent), absent)
        weights = _prediction_weights(covariance, extra[:, 1:])
        variance = covariance[0, 0] + extra[:, 0] - weights @ covariance[0, 1:]
        rows = np.column_stack([np.ones_like(variance), -weights]) / np.sqrt(variance)[:, None]
        coefficients = np.zeros((len(offsets), *usable.shape))
        coefficients[:, usable] = (rows * at_offsets(usable / sigma, 0)).T
        mirrored = [
            shifted(c, -row, -column, 0) for c, (row, column) in zip(coefficients, offsets, strict=True)
        ]
        log_determinant = np.log(variance * sigma[usable] ** 2).sum()
        return cls(*map(jnp.asarray, (coefficients, np.array(mirrored), log_determinant)), offsets)  # type: ignore[call-arg, arg-type]

    def __call__(self, residuals: jax.Array) -> jax.Array:
        """The whitened image, which is zero at unusable pixels. The last two axes are rows and columns."""
        return _filtered(residuals, self.coefficients, self.offsets)

    def transposed(self, whitened: jax.Array) -> jax.Array:
        """W^T applied to an image. Automatic transposition would be ten times slower."""
        return _filtered(whitened, self.mirrored, tuple((-row, -column) for row, column in self.offsets))


@jax.custom_jvp
def half_chi2(whitener: Whitener, residuals: jax.Array) -> jax.Array:
    """|W r|^2 / 2, to be differentiated by r alone."""
    return jnp.sum(whitener(residuals) ** 2) / 2


@half_chi2.defjvp
def _half_chi2_slope(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    whitened = jax.lax.optimization_barrier(primals[0](primals[1]))
    return jnp.sum(whitened**2) / 2, jnp.sum(primals[0].transposed(whitened) * tangents[1])


def _filtered(image: jax.Array, coefficients: jax.Array, offsets: tuple[tuple[int, int], ...]) -> jax.Array:
    """At each pixel, the sum over the offsets of its coefficient times the image there."""
    coefficients, (rows, columns) = coefficients.astype(image.dtype), image.shape[-2:]
    padded = jnp.pad(image, [(0, 0)] * (image.ndim - 2) + [(REACH, REACH)] * 2)
    padded = jax.lax.optimization_barrier(padded)  # A padding fused into the sum is not vectorised.
    total = coefficients[0] * image
    for index, (row, column) in enumerate(offsets[1:], 1):
        top, left = REACH + row, REACH + column
        total += coefficients[index] * padded[..., top : top + rows, left : left + columns]
    return total


def _covariance(stamp: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """c between every pair of these offsets."""
    padded = np.pad(stamp, 2 * REACH)
    lags = offsets[:, None] - offsets[None] + len(padded) // 2
    return padded[lags[..., 0], lags[..., 1]]


def _prediction_weights(covariance: np.ndarray, extra: np.ndarray) -> np.ndarray:
    """For each row of added variances, the best linear prediction of the first pixel from the others."""
    count, size = extra.shape
    if size == 0:
        return extra
    matrices = np.tile(covariance[1:, 1:], (count, 1, 1))
    matrices[:, np.arange(size), np.arange(size)] += extra
    return np.linalg.solve(matrices, covariance[0, 1:])
