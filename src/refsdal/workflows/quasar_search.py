"""Which of the peaks in an image are one quasar's images. Positions are x + i y on the image's grid."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from refsdal.imaging import peaks
from refsdal.imaging.defects import mended
from refsdal.imaging.detection import MAX_SKIRT, PointSource, point_width, rank_galaxies, round_peaks
from refsdal.imaging.image import Image
from refsdal.workflows.arc_search import LIGHT_ERROR
from refsdal.workflows.galaxy_light import galaxy_light
from refsdal.workflows.simple_lens import PointFit, fit_points, images_of

_CANDIDATES = 8
_WIDEST_SKIRT = 0.3  # of an image that is blended, saturated or on an arc
_LARGEST_RADIUS = 5.0  # arcsec, of an image from its lens
_LARGEST_MISFIT = {2: 7.0, 3: 16.0, 4: 30.0}  # chi-square, by the number of images
_FLUX_SCATTER = 0.7  # of ln(flux / magnification), from microlensing, dust and the model's roughness


class LensedQuasar(NamedTuple):
    """`galaxy` is the pixel of the lens, or None where it does not show."""

    images: list[PointSource]
    galaxy: np.ndarray | None
    fit: PointFit
    odds: float


class _Scene(NamedTuple):
    """An image with one galaxy subtracted. `limit` is the height at which a peak cannot be missed."""

    image: Image
    fwhm: float
    galaxy: np.ndarray | None
    peaks: list[PointSource]
    limit: np.ndarray

    def sky(self, sources: list[PointSource]) -> np.ndarray:
        x, y = self.image.grid.to_sky(*np.reshape(sources, (-1, len(PointSource._fields))).T[:2])
        return x + 1j * y


def search_quasar(image: Image) -> LensedQuasar | None:
    """The most probable lensed quasar in a cutout, with its images brightest first."""
    values = mended(image)
    fwhm, variance = point_width(image, values), image.variance(values)
    points = round_peaks(values, variance, fwhm, 10, MAX_SKIRT)[:12]
    if not points:
        return None
    pixels = np.array(points)[:, :2]
    ranked = rank_galaxies(image, pixels, 1 / (1 + np.hypot(*image.grid.coordinates()) ** 2))
    galaxies = [
        (2 * np.log(rank / ranked[0][0]), at, pixels) for rank, at in ranked if rank > ranked[0][0] / 10
    ]
    central = np.hypot(*image.grid.to_sky(*pixels.T)).argmin()  # A compact galaxy can pass for a point.
    galaxies.append((-4.0, pixels[central], np.delete(pixels, central, 0)))
    found = list(_explanations(_Scene(image, fwhm, None, points, np.inf * variance), -6.0))
    for prior, pixel, others in galaxies:
        glare = peaks.point_light(values, others, fwhm)
        light = galaxy_light(without_points(image, others, fwhm), *pixel)
        error = variance + (2 * LIGHT_ERROR * (light - light.min())) ** 2
        left = round_peaks(values - light, error, fwhm, 5, _WIDEST_SKIRT)
        left = [peak for peak in left if np.hypot(*(peak[:2] - pixel)) > 1.2 * fwhm]
        limit = np.where(image.usable, 15 * np.sqrt(error) + 3 * glare, np.inf)
        found += _explanations(_Scene(image, fwhm, pixel, left, limit), prior)
    return max(found, key=lambda quasar: quasar.odds, default=None)


def without_points(image: Image, pixels: np.ndarray, fwhm: float) -> Image:
    """The image with the cores of these point sources unusable."""
    rows, columns = np.indices(image.pixels.shape)
    usable = image.usable.copy()
    for column, row in pixels:
        usable &= np.hypot(columns - column, rows - row) > 1.5 * fwhm
    return replace(image, usable=usable if usable.any() else image.usable)


def _explanations(scene: _Scene, prior: float) -> Iterator[LensedQuasar]:
    """Each set of peaks that a lens explains. Without a galaxy to centre it on, that takes four."""
    grid = scene.image.grid
    center = 0j if scene.galaxy is None else complex(*grid.to_sky(*scene.galaxy))
    nearby = [
        p
        for p, z in zip(scene.peaks, scene.sky(scene.peaks), strict=True)
        if abs(z - center) < _LARGEST_RADIUS
    ]
    for count in (4,) if scene.galaxy is None else (2, 3, 4):
        for chosen in map(list, combinations(nearby[:_CANDIDATES], count)):
            if _look_alike(scene, chosen):
                yield from _vetted(scene, chosen, prior)
                wide = scene.image.psf is None or chosen[0].fwhm > 1.08 * scene.fwhm
                if count == 3 and wide and chosen[0].height > 2 * chosen[1].height:
                    yield from _vetted(scene, [*_split(scene, chosen[0]), *chosen[1:]], prior - 5)


def _split(scene: _Scene, peak: PointSource) -> list[PointSource]:
    """A peak as a pair of images that merge on a fold, along the ring."""
    outward = complex(*(np.array(peak[:2]) - scene.galaxy))
    step = 0.35j * peak.fwhm * outward / abs(outward)
    half = peak._replace(height=0.7 * peak.height)
    return [half._replace(column=peak.column + at.real, row=peak.row + at.imag) for at in (step, -step)]


def _vetted(scene: _Scene, chosen: list[PointSource], prior: float) -> Iterator[LensedQuasar]:
    fit = _fit(scene, chosen, 0.02)
    if len(chosen) == 4 and fit.misfit > 8:  # A satellite's pull is like a shift of the centre.
        fit, prior = _fit(scene, chosen, 0.12), prior - 2
    if fit.misfit < _LARGEST_MISFIT[4]:
        images, mismatch = _compare(scene, chosen, fit)
        if (misfit := fit.misfit + mismatch) < _LARGEST_MISFIT[len(images)]:
            yield LensedQuasar(images, scene.galaxy, fit, prior + _odds(scene, images, fit) - misfit / 2)


def _look_alike(scene: _Scene, chosen: list[PointSource]) -> bool:
    """Whether the peaks could be points from one quasar. A pair must be sharp, for lack of other proof."""
    first, last = chosen[0], chosen[-1]
    sharp = [peak for peak in chosen if peak.skirt < MAX_SKIRT and peak.fwhm < 1.5 * scene.fwhm]
    if not sharp or sharp[0].height < 0.3 * first.height or last.height < 0.003 * first.height:
        return False
    if len(chosen) > 2:
        # Saturation widens the brightest images only.
        if 2 * sum(p.fwhm > 1.4 * scene.fwhm and p.height < sharp[0].height for p in chosen) >= len(chosen):
            return False
        # Without a PSF, the sharpest peak is a point by definition, so it takes a second to tell.
        return scene.image.psf is not None or sum(peak.fwhm < 1.3 * scene.fwhm for peak in chosen) > 1
    return max(first.fwhm, last.fwhm) < 1.3 * scene.fwhm or (
        len(sharp) == 2 and 0.85 < first.fwhm / last.fwhm < 1.18
    )


def _odds(scene: _Scene, images: list[PointSource], fit: PointFit) -> float:
    """Log odds against chance: many, sharp, bright images, close together, with no other peak among them."""
    inside = np.abs(scene.sky(scene.peaks) - fit.center) < 1.2 * fit.mass[0]
    others = [peak for peak, near in zip(scene.peaks, inside, strict=True) if near and peak not in images]
    strangers = sum(peak.height > 0.2 * images[-1].height for peak in others)
    sharp = sum(peak.skirt < MAX_SKIRT and peak.fwhm < 1.3 * scene.fwhm for peak in images)
    brightness = np.log(sum(peak.height for peak in images))
    return float(3.5 * len(images) + 1.5 * sharp + 2 * brightness - 4 * np.log(fit.mass[0]) - 2 * strangers)


def _fit(scene: _Scene, chosen: list[PointSource], stray: float) -> PointFit:
    """`stray` is how far the mass may lie from the galaxy, in Einstein radii."""
    z, grid = scene.sky(chosen), scene.image.grid
    size = np.abs(z - z[:, None]).max() / 2
    error = np.hypot(0.02 * size, 0.1 * scene.fwhm * grid.scale)
    if scene.galaxy is None:
        return fit_points(z, z.mean(), 0.5 * size, error)
    return fit_points(z, complex(*grid.to_sky(*scene.galaxy)), max(stray * size, error), error)


def _compare(scene: _Scene, chosen: list[PointSource], fit: PointFit) -> tuple[list[PointSource], float]:
    """The images, with any fainter one that the lens predicts, and the chi-square of their fluxes.

    Images that blend count as one. A predicted image that should show, and does not, counts against.
    """
    grid, z = scene.image.grid, scene.sky(chosen)
    predicted, magnification = images_of(fit.mass, fit.source)
    predicted, magnification = predicted + fit.center, np.abs(magnification).clip(0, 30)
    if len(predicted) < 2:
        return chosen, np.inf
    distance = np.abs(predicted - z[:, None])
    own = distance.argmin(1)
    blended = distance < max(1.5 * scene.fwhm * grid.scale, 0.15 * fit.mass[0])
    blended[:, own] = False
    # A satellite may split or move images near a fold or cusp, which a simple lens then lacks.
    mismatch = float(np.sum(np.minimum(distance.min(1) / (0.15 * fit.mass[0]), 4) ** 2))
    mismatch += 6 * (len(own) - len(set(own)))
    ratios = np.log([peak.height for peak in chosen] / (magnification[own] + blended @ magnification))
    mismatch += np.sum(4 * np.log1p(((ratios - np.median(ratios)) / _FLUX_SCATTER) ** 2 / 4))
    images = list(chosen)
    for index in set(np.flatnonzero(~blended.any(0))) - set(own):
        height = magnification[index] * np.exp(np.median(ratios))
        near = np.abs(scene.sky(scene.peaks) - predicted[index]) < 0.2 * fit.mass[0]
        spare = [peak for peak, close in zip(scene.peaks, near, strict=True) if close and peak not in images]
        if spare and 0.1 < spare[0].height / height < 5 and len(images) < 4:
            images.append(spare[0])
            mismatch += 4
            continue
        column, row = np.round(grid.to_pixel(predicted[index].real, predicted[index].imag)).astype(int)
        if 0 <= row < grid.shape[0] and 0 <= column < grid.shape[1]:
            mismatch += 3 + min(8 * np.log1p(height / scene.limit[row, column]), 12)
    return sorted(images, key=lambda peak: -peak.height), float(mismatch)
