"""A PSF and its uncertainty from the point sources of any image, with no lens model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from refsdal.errors import InputError
from refsdal.imaging.detection import MAX_SKIRT, Pixel
from refsdal.imaging.grid import PixelGrid
from refsdal.imaging.image import Image
from refsdal.imaging.pixels import FWHM_PER_SIGMA, half_maximum_width, peak_of, windowed_centroid
from refsdal.workflows.psf_fit import SMALL_STEP, PsfFit, fit_psf, sample
from refsdal.workflows.psf_points import Points, cutouts, usable_points
from refsdal.workflows.result import ImageProducts, PsfProducts

OVERSAMPLING = 3
LEAK = 0.25  # the 1-sigma share of the extended light under the points that is mistaken for their own
_PIXEL_PHASE = 0.001  # FWHM; the rms shift of a noiseless point, from the ripple between the PSF's knots
_REACH = 10  # FWHM
_DRAWS = 48
_LARGEST_ERROR = 0.25
_LARGEST_MISMATCH = 0.05


class MeasuredPoint(NamedTuple):
    """x and y are 0-based pixels. `mismatch` is the rms residual beyond the noise, over the point's light."""

    x: float
    y: float
    flux: float
    x_error: float
    y_error: float
    flux_error: float
    mismatch: float
    saturated: bool


@dataclass(frozen=True)
class MeasuredPsf:
    """All maps are centred, of unit sum, and have `oversampling` samples to a pixel.

    `optical` is the PSF before a pixel integrates it, which `psf_oversampling` expects. `values` is the PSF
    as a pixel sees it, and `draws` are samples of that, whose scatter is `error`.
    """

    optical: np.ndarray
    values: np.ndarray
    draws: np.ndarray
    error: np.ndarray
    oversampling: int
    points: tuple[MeasuredPoint, ...]
    grid: PixelGrid  # of the frame
    stamps: tuple[ImageProducts, ...]
    converged: bool
    warnings: tuple[str, ...]

    def at_pixels(self, samples: np.ndarray) -> np.ndarray:
        """`values`, `error` or `draws` for a point at the centre of a pixel, one sample to a pixel."""
        return samples[..., :: self.oversampling, :: self.oversampling] * self.oversampling**2

    @property
    def fwhm(self) -> float:
        """In pixels."""
        return half_maximum_width(self.values, *peak_of(self.values)) / self.oversampling

    @property
    def relative_error(self) -> float:
        """The rms of the error over the rms of the PSF."""
        return float(np.linalg.norm(self.error) / np.linalg.norm(self.values))

    @property
    def reduced_chi2(self) -> float:
        return float(np.mean(np.concatenate([one.residual[one.fitted] for one in self.stamps]) ** 2))


def measure_psf(
    image: Image, positions: Sequence[Pixel] | None = None, *, radius: int | None = None
) -> MeasuredPsf:
    """Fit one PSF to the points near these 0-based (x, y), or else to the brightest that are found.

    `image.psf`, if any, is a first guess. The PSF reaches out to `radius` pixels; by default, ten FWHM.
    """
    image, points = usable_points(image, positions)
    least, most = int(np.ceil(3 * points.fwhm)), int(40 * points.fwhm)
    if radius is not None and radius not in range(least, most + 1):
        raise InputError(f"radius: is {radius}; give a whole number of pixels from {least} to {most}")
    reach = int(radius or min(round(_REACH * points.fwhm), max(max(image.pixels.shape) // 2, least)))
    fit, converged = fit_psf(cutouts(image, points, reach), points, reach)

    offsets = np.arange(-reach * OVERSAMPLING, reach * OVERSAMPLING + 1) / OVERSAMPLING
    integrate, undo = _pixel_response(len(offsets))
    samples, table = _centred(fit, fit.x, offsets)
    changes = [_centred(fit, x, offsets) for x in fit.nearby(fit.freeing_first_psf().expansion(), _DRAWS)]
    drawn = np.array([samples + (one - samples) / SMALL_STEP for one, _ in changes])
    tables = np.array([table + (one - table) / SMALL_STEP for _, one in changes])
    leaks = np.random.default_rng(1).normal(0, LEAK, _DRAWS)
    drawn += leaks[:, None, None] * _light_beneath(fit, table, offsets)
    tables[:, :, 2] *= drawn.sum((1, 2))[:, None]

    optical = undo @ np.r_[[samples], drawn] @ undo.T
    maps = integrate @ optical @ integrate.T
    maps /= maps.sum((1, 2), keepdims=True)
    psf = PsfProducts(maps[0], maps[1:].std(0), OVERSAMPLING, ())
    if not (share := np.linalg.norm(psf.error) / np.linalg.norm(psf.values)) < _LARGEST_ERROR:
        raise InputError(
            f"these points do not constrain a PSF: its error would be {share:.0%}; "
            "give brighter or more isolated points with --at X,Y"
        )
    stamps = _stamp_products(fit, psf)
    errors = np.hypot(tables.std(0), _PIXEL_PHASE * fit.fwhm * np.array([1, 1, 0]))
    rows = zip(table, errors, _mismatches(fit, stamps, table), ~points.whole, strict=True)
    found = tuple(
        MeasuredPoint._make([*np.r_[row, error, off].tolist(), bool(cut)]) for row, error, off, cut in rows
    )
    kept = optical[0, 1:-1, 1:-1] / optical[0, 1:-1, 1:-1].sum()
    warnings = tuple(_warnings(found, points, converged))
    return MeasuredPsf(
        kept, psf.values, maps[1:], psf.error, OVERSAMPLING, found, image.grid, stamps, converged, warnings
    )


def _pixel_response(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that integrates samples over a pixel, and its inverse, smooth where a pixel is blind."""
    wider = size + OVERSAMPLING - 1
    integrate = np.mean([np.eye(size, wider, shift) for shift in range(OVERSAMPLING)], axis=0)
    curvature = np.diff(np.eye(wider), 2, axis=0)
    return integrate, np.linalg.solve(integrate.T @ integrate + 1e-3 * curvature.T @ curvature, integrate.T)


def _centred(fit: PsfFit, x: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The PSF, centred as a `Kernel` is and of unit sum, and the points' (x, y, flux) that go with that."""
    psf, middle = fit.psf_at(x), len(offsets) // 2
    width = max(OVERSAMPLING * fit.fwhm / FWHM_PER_SIGMA, 1.5)
    centre = windowed_centroid(np.asarray(sample(psf, offsets, offsets)), middle, middle, width)
    column, row = (np.array(centre) - middle) / OVERSAMPLING
    samples = np.asarray(sample(psf, offsets + row, offsets + column))
    points = (fit.points_at(x) + np.array([column, row, 0])) * [1, 1, samples.sum() / OVERSAMPLING**2]
    return samples / samples.sum(), points


def _light_beneath(fit: PsfFit, table: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """What the PSF would gain if it took all the extended light that peaks under the points."""
    total, radius = np.zeros((len(offsets),) * 2), np.hypot(offsets, offsets[:, None]) / offsets[-1]
    for stamp, parts in zip(fit.stamps, fit.parts, strict=True):
        for column, row, flux in table[stamp.members] - np.r_[stamp.corner, 0]:
            at = np.broadcast_arrays(row + offsets[:, None], column + offsets)
            total += flux * ndimage.map_coordinates(
                parts["galaxies"] + parts["arcs"], at, order=1, mode="nearest"
            )
    above = (total - np.quantile(total[radius < 1], 0.05)) * (1 - radius**2).clip(0)
    return above / np.sum(table[:, 2] ** 2) / OVERSAMPLING**2


def _stamp_products(fit: PsfFit, psf: PsfProducts) -> tuple[ImageProducts, ...]:
    return tuple(
        ImageProducts(
            grid=stamp.image.grid,
            unit=stamp.image.unit,
            data=stamp.image.pixels,
            fitted=stamp.image.usable,
            sigma=np.sqrt(stamp.image.variance(np.asarray(sum(parts.values())))),
            model_error=np.sqrt(excess),
            correlation=fit.correlation,
            parts=parts,
            sources={},
            psf=psf,
        )
        for stamp, parts, excess in zip(fit.stamps, fit.parts, fit.excess, strict=True)
    )


def _mismatches(fit: PsfFit, products: Sequence[ImageProducts], table: np.ndarray) -> np.ndarray:
    """Within two FWHM of each point. A residual counts where chi-square is five sigma too high."""
    found = np.zeros(len(table))
    for stamp, image in zip(fit.stamps, products, strict=True):
        rows, columns = np.indices(image.data.shape) + stamp.corner[::-1, None, None]
        for member in stamp.members:
            near = image.fitted & (
                np.hypot(columns - table[member, 0], rows - table[member, 1]) < 2 * fit.fwhm
            )
            if np.sum(image.residual[near] ** 2 - 1) > 5 * np.sqrt(2 * near.sum()):
                excess = np.sum((image.data - image.model)[near] ** 2 - image.sigma[near] ** 2)
                found[member] = np.sqrt(max(excess, 0) / np.sum(image.parts["points"][near] ** 2))
    return found


def _warnings(found: Sequence[MeasuredPoint], points: Points, converged: bool) -> list[str]:
    notes = [] if converged else ["the fit did not settle; leave out points that are not stars or quasars"]
    clear = [point.flux > 5 * point.flux_error and not point.saturated for point in found]
    if sum(clear) < 2:
        notes.append("one point alone sets the PSF, so any host galaxy or close companion is part of it")
    if points.skirts[points.whole].min() > MAX_SKIRT:
        notes.append("every point has a skirt as wide as a galaxy's; check that they are stars or quasars")
    for point, start in zip(found, points.pixels, strict=True):
        place = f"({start[0]:.1f}, {start[1]:.1f})"
        if point.saturated:
            notes.append(f"{place}: its core is saturated or masked, so only its wings count")
        elif point.flux < 3 * point.flux_error or np.hypot(*(point[:2] - start)) > points.fwhm:
            notes.append(f"{place}: no point source is detected there; leave it out")
        elif point.mismatch > _LARGEST_MISMATCH:
            notes.append(
                f"{place}: differs from the PSF by {point.mismatch:.0%}; "
                "it may be extended or saturated, or the PSF may vary across the frame"
            )
    return notes
