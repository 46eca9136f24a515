"""What a fit returns: plain arrays, with nothing left to compute."""

from dataclasses import dataclass, field

import numpy as np

from refsdal.imaging.grid import PixelGrid
from refsdal.inference.diagnostics import Estimate
from refsdal.model.declaration import Model


@dataclass(frozen=True)
class SourceProducts:
    """Surface brightness on the source plane and its error, in the image's unit per image pixel."""

    grid: PixelGrid
    brightness: np.ndarray
    error: np.ndarray


@dataclass(frozen=True)
class PsfStep:
    """The state after one pass of the PSF loop. The PSF is sampled as in `PsfProducts`."""

    label: str
    psf: np.ndarray
    residual: np.ndarray  # (data - model) / sigma
    reduced_chi2: float


@dataclass(frozen=True)
class PsfProducts:
    """The pixel-integrated PSF on the image's axes: `oversampling` samples a pixel, centred, unit sum."""

    values: np.ndarray
    error: np.ndarray
    oversampling: int
    steps: tuple[PsfStep, ...]  # empty where the PSF was fixed; the first is the uncorrected PSF


@dataclass(frozen=True)
class ImageProducts:
    """One fitted image and its model at the posterior's mode. Maps share `grid` and the image's unit."""

    grid: PixelGrid
    unit: str
    data: np.ndarray
    fitted: np.ndarray  # the pixels that the fit used
    sigma: np.ndarray  # the noise of the data alone, against which chi2 is reported
    model_error: np.ndarray  # the further 1-sigma error that the fit found it needs
    correlation: np.ndarray  # the autocovariance of noise / sigma, by lag
    parts: dict[str, np.ndarray]  # "galaxies", "arcs", "points" and "sky", after blurring
    sources: dict[str, SourceProducts]
    psf: PsfProducts

    @property
    def model(self) -> np.ndarray:
        return np.sum(list(self.parts.values()), axis=0)

    @property
    def residual(self) -> np.ndarray:
        """(data - model) / sigma, and NaN outside the fit."""
        return np.where(self.fitted, (self.data - self.model) / self.sigma, np.nan)

    @property
    def reduced_chi2(self) -> float:
        """The mean squared residual of the fitted pixels."""
        return float(np.nanmean(self.residual**2))


@dataclass(frozen=True)
class RadioProducts:
    """One data set of visibilities and its best model. Maps share `grid`, and are naturally weighted."""

    grid: PixelGrid
    mask: np.ndarray  # the pixels that hold a vertex of the source
    dirty: np.ndarray  # Jy per beam
    model: np.ndarray  # Jy per pixel, before the primary beam
    residual: np.ndarray  # the dirty image of the data less the model, in Jy per beam
    noise: float  # Jy per beam
    beam: tuple[float, float, float]  # the major and minor FWHM in arcsec, and degrees east of north
    coverage: np.ndarray  # a sample of (u, v) in wavelengths
    count: int  # of complex samples
    chi2: float  # over all of them
    source_grid: PixelGrid
    source: np.ndarray  # Jy per pixel of `grid`, and NaN where no ray falls
    source_error: np.ndarray  # for the best lens

    @property
    def reduced_chi2(self) -> float:
        return self.chi2 / (2 * self.count)

    @property
    def residual_rms(self) -> float:
        return float(np.sqrt(np.mean(self.residual**2)))

    @property
    def residual_peak(self) -> float:
        """In units of the noise."""
        return float(np.abs(self.residual).max() / self.noise)


@dataclass(frozen=True)
class Variant:
    """One of the fits that a result combines."""

    settings: dict[str, str]  # dotted name -> value, as text
    weight: float
    log_evidence: tuple[float, float] | None  # value and error
    medians: dict[str, float]
    sigmas: dict[str, float]


@dataclass(frozen=True)
class Result:
    """A posterior, its diagnostics and its pictures' contents. Curves are (points, 2) arrays of (x, y)."""

    model: Model  # with every default filled in
    draws: dict[str, np.ndarray]  # dotted name -> (chain, draw)
    parameters: dict[str, Estimate]
    units: dict[str, str]
    problems: tuple[str, ...]  # each reason why the numbers cannot be trusted, with its remedy
    log_evidence: tuple[float, float] | None  # value and error
    images: dict[str, ImageProducts]
    critical_curves: list[np.ndarray]
    caustics: list[np.ndarray]
    variants: tuple[Variant, ...]
    error_budget: dict[str, dict[str, float]]  # dotted name -> cause -> its part of the error, in quadrature
    sampler: dict[str, float] = field(default_factory=dict)  # gradients, acceptance, divergences, seconds
    radio: dict[str, RadioProducts] = field(default_factory=dict)

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def reduced_chi2(self) -> float | None:
        """The mean squared residual of all fitted pixels, or else of all visibilities."""
        if not self.images and (radio := self.radio.values()):
            return sum(each.chi2 for each in radio) / sum(2 * each.count for each in radio)
        squares = [image.residual[image.fitted] ** 2 for image in self.images.values()]
        return float(np.concatenate(squares).mean()) if squares else None
