"""Visibilities reduced, without loss, to a dirty image, a beam and a few numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from astropy.wcs import WCS
from jax.typing import DTypeLike

from refsdal.errors import InputError
from refsdal.radio.block import ARCSEC, Block
from refsdal.radio.emission import FWHM, main_lobe
from refsdal.radio.grid import RadioGrid
from refsdal.radio.operator import Convolution, WeightOperator

MAX_W_PHASE = 0.1  # radians, rms


@dataclass
class Totals:
    """Sums over the unflagged samples."""

    count: int = 0  # of complex samples: there are twice as many data
    chi2_constant: float = 0.0  # d^T C^-1 d
    log_det_noise: float = 0.0  # ln det(2 pi C)
    weight: float = 0.0
    weighted_frequency: float = 0.0
    weighted_w_squared: float = 0.0

    def counting(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Pass the blocks on, and add each to the sums."""
        for block in blocks:
            weight, parts = (
                block.weight.ravel(),
                block.data.ravel().view(block.data.real.dtype).reshape(-1, 2),
            )
            used = weight if weight.all() else weight[weight > 0]
            self.count += len(used)
            self.log_det_noise += 2 * float(len(used) * np.log(2 * np.pi) - np.log(used, dtype=float).sum())
            for part in parts.T:
                self.chi2_constant += float(np.einsum("i,i,i", weight, part, part, dtype=float))
            by_row = block.weight.sum(axis=(1, 2, 3)).astype(float)
            frequency = float(block.frequency.mean())
            self.weight += float(by_row.sum())
            self.weighted_frequency += float(by_row.sum()) * frequency
            self.weighted_w_squared += float(by_row @ block.uvw[:, 2] ** 2) * frequency**2
            yield block


@dataclass(frozen=True, eq=False)
class Reduction:
    """All that a fit needs of its visibilities. Model images are true brightness in Jy per pixel of `grid`.

    chi2(m) = m^T W m - 2 m^T d_x + chi2_constant, and 2 ln L = -chi2 - log_det_noise.
    """

    grid: RadioGrid
    dirty_sum: np.ndarray  # Re sum w V exp(-2 pi i (u east + v north))
    beam_sum: np.ndarray  # the same of w, at every lag: twice the grid's side
    totals: Totals
    primary_beam: np.ndarray
    mask: np.ndarray
    clean: np.ndarray  # a restored CLEAN image in Jy per beam, for starting values and pictures
    coverage: np.ndarray  # a sample of (u, v) in wavelengths, for pictures
    phase_center: tuple[float, float] | None  # RA and Dec in degrees
    fingerprint: str  # the same for the same samples and weights, whatever the grid and the mask

    @property
    def wcs(self) -> WCS:
        return self.grid.wcs(self.phase_center)

    @property
    def noise(self) -> float:
        """The thermal noise of the dirty image, in Jy per beam."""
        return float(self._peak**-0.5)

    @property
    def dirty_image(self) -> np.ndarray:
        """Naturally weighted, in Jy per beam."""
        return self.dirty_sum / self._peak

    @property
    def resolution(self) -> tuple[float, float, float]:
        """The major and minor FWHM of the beam's peak in arcsec, and its angle in degrees east of north."""
        variances, axes = np.linalg.eigh(main_lobe(self.beam_sum))
        minor, major = FWHM * self.grid.pixel_scale * np.sqrt(variances)
        return float(major), float(minor), float(np.degrees(np.arctan2(-axes[1, 1], axes[0, 1])) % 180)

    def with_mask(self, mask: np.ndarray) -> Reduction:
        if mask.shape != self.dirty_sum.shape or not mask.any():
            raise InputError("mask: it covers no pixel of the grid; check its position, and center and size")
        # The transform leaves out a phase of pi w r^2, whose rms is bounded here.
        radius = np.hypot(*self.grid.coordinates())[mask > 0].max()
        w = np.sqrt(self.totals.weighted_w_squared / self.totals.weight)
        if np.pi * w * (radius * ARCSEC) ** 2 > MAX_W_PHASE:
            raise InputError(
                f"phase_center: the mask reaches {radius:.3g} arcsec from it, too far for a flat sky; "
                "set it to the lens's [RA, Dec]"
            )
        return replace(self, mask=mask > 0)

    def operator(self, dtype: DTypeLike = np.float64) -> WeightOperator:
        """W and d_x on the pixels of the mask."""
        return WeightOperator.build(self.beam_sum, self.dirty_sum, self.primary_beam, self.mask, dtype)

    def image(self, values: np.ndarray) -> np.ndarray:
        """An image with `values` in the mask and zero outside."""
        image = np.zeros(self.mask.shape)
        image[self.mask] = values
        return image

    def residual_image(self, model: np.ndarray) -> np.ndarray:
        """The dirty image of the data less a model image, in Jy per beam, over the whole grid."""
        return (self.dirty_sum - self._convolve(self.primary_beam * model)) / self._peak

    def chi2(self, model: np.ndarray) -> float:
        apparent = self.primary_beam * model
        misfit = np.vdot(apparent, self._convolve(apparent) - 2 * self.dirty_sum)
        return float(misfit + self.totals.chi2_constant)

    @property
    def _peak(self) -> float:
        return self.beam_sum[self.grid.size, self.grid.size]

    @cached_property
    def _convolve(self) -> Convolution:
        return Convolution(self.beam_sum)
