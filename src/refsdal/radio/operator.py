"""The weight operator W = D^T C^-1 D on images: a convolution with the dirty beam."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike
from scipy import fft

from refsdal.inference.rows import Rowwise


class WeightOperator(eqx.Module):
    """W m = P (B * (P m)) for the pixels of a mask, with the dirty beam B and the primary beam P.

    Values are in Jy per pixel, in the order of `image[mask]`, with any leading batch axes.
    chi2(m) = m . W m - 2 m . data + a constant, which the reduction keeps.
    """

    transfer: Array  # the beam's transform, which is real
    primary_beam: Array
    data: Array  # d_x = D^T C^-1 d
    diagonal: Array  # of W
    pixels: Array  # flat places in the box
    box: tuple[int, int] = eqx.field(static=True)
    fft_shape: tuple[int, int] = eqx.field(static=True)

    @classmethod
    def build(
        cls, beam: np.ndarray, dirty: np.ndarray, primary_beam: np.ndarray, mask: np.ndarray, dtype: DTypeLike
    ) -> WeightOperator:
        """From the beam at every lag, centred on [n, n], and from n x n images."""
        places = [index - index.min() for index in np.nonzero(mask)]
        rows, columns = (int(index.max()) + 1 for index in places)
        shape = fft.next_fast_len(2 * rows - 1, real=True), fft.next_fast_len(2 * columns - 1, real=True)
        lags = np.arange(1 - rows, rows)[:, None], np.arange(1 - columns, columns)
        wrapped = np.zeros(shape)
        wrapped[lags] = beam[lags[0] + len(mask), lags[1] + len(mask)]
        gain = primary_beam[mask]
        arrays = (fft.rfft2(wrapped).real, gain, gain * dirty[mask], gain**2 * wrapped[0, 0])
        transfer, gains, data, diagonal = (jnp.asarray(array, dtype) for array in arrays)
        pixels = jnp.asarray(places[0] * columns + places[1], jnp.int32)
        return cls(transfer, gains, data, diagonal, pixels, (rows, columns), shape)

    def __call__(self, values: ArrayLike) -> Array:
        apparent = self.primary_beam * jnp.asarray(values, self.transfer.dtype)
        batch, (rows, columns) = apparent.shape[:-1], self.box
        image = jnp.zeros((*batch, rows * columns), apparent.dtype)
        image = image.at[..., self.pixels].set(apparent, indices_are_sorted=True, unique_indices=True)
        # One axis at a time, so that rows of padding are never transformed.
        spectrum = jnp.fft.rfft(image.reshape(*batch, rows, columns), self.fft_shape[1])
        spectrum = jnp.fft.fft(spectrum, self.fft_shape[0], axis=-2) * self.transfer
        image = jnp.fft.irfft(jnp.fft.ifft(spectrum, axis=-2)[..., :rows, :], self.fft_shape[1])
        return self.primary_beam * image[..., :columns].reshape(*batch, -1)[..., self.pixels]

    def misfit(self, values: ArrayLike) -> Array:
        """chi2 less its constant."""
        return jnp.sum(jnp.asarray(values) * (self(values) - 2 * self.data), axis=-1)


_apply = Rowwise(WeightOperator.__call__)


def apply_weight(operator: WeightOperator, values: np.ndarray) -> np.ndarray:
    """Compiled, for NumPy callers: on one vector, or on rows."""
    return _apply(operator, np.asarray(values, operator.transfer.dtype))


class Convolution:
    """The dirty image of a whole image of apparent brightness, for NumPy callers."""

    def __init__(self, beam: np.ndarray, dtype: DTypeLike = np.float64) -> None:
        ones = np.ones(np.array(beam.shape) // 2)
        self._operator = WeightOperator.build(beam, ones, ones, ones > 0, dtype)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return apply_weight(self._operator, image.ravel()).reshape(image.shape)
