"""The posterior of a PSF measurement, and its first values."""

import math

import numpy as np
from scipy import ndimage

from refsdal.errors import InputError
from refsdal.imaging.defects import mended
from refsdal.imaging.psf import GaussianPsf, Psf
from refsdal.inference.layout import Layout
from refsdal.model.posterior import Posterior
from refsdal.model.stamp_term import Stamp, StampTerm
from refsdal.model.term import SCALARS
from refsdal.workflows.psf_background import HOSTS
from refsdal.workflows.psf_points import Cutout, Points

_BLEND_NODES = 32  # across the cutouts that hold several points, all together
_MOST_SAMPLES = 220  # across a cutout, in the Hessian, which then takes about 2 GB
_STAR_NODES = 5  # across a cutout with one point


def grouped(cutouts: list[Cutout]) -> dict[str, list[Cutout]]:
    """Cutouts of one kind and size share a term, and so its compiled code."""
    groups: dict[str, list[Cutout]] = {}
    for cutout in cutouts:
        kind = "blend" if len(cutout.members) > 1 else "star"
        groups.setdefault(f"{kind}.{len(cutout.image.pixels)}", []).append(cutout)
    return groups


def first_posterior(
    groups: dict[str, list[Cutout]], points: Points, reach: int, unit: float
) -> tuple[Posterior, np.ndarray]:
    """With light counted in `unit`. Its terms still lack their noise and their blurred light."""
    cutouts = [cutout for group in groups.values() for cutout in group]
    guess, fwhm = cutouts[0].image.psf, points.fwhm
    psf, first = (
        Psf.build(guess, fwhm, 1.1 * reach),
        np.c_[points.pixels, 3 * fwhm**2 * points.heights / unit],
    )
    blended = math.sqrt(sum(cutout.image.pixels.size for cutout in cutouts if len(cutout.members) > 1))
    terms = {}
    for name, group in groups.items():
        pixels = np.stack([cutout.image.pixels / unit for cutout in group])
        places = np.stack([first - np.r_[cutout.corner, 0] for cutout in group])
        spacing = blended / _BLEND_NODES if len(group[0].members) > 1 else 2 * reach / _STAR_NODES
        stamps = Stamp(pixels, None, places, np.zeros((len(group), HOSTS, 1, 1)))  # type: ignore[arg-type]
        spacing, stride = math.ceil(max(spacing, 0.75 * fwhm)), max(int(fwhm / 2.7), 1)
        if len(pixels[0]) > _MOST_SAMPLES * stride:
            raise InputError(
                f"the points' light overlaps across {len(pixels[0])} pixels, over the limit of "
                f"{_MOST_SAMPLES * stride}; give a --radius below {reach}, or fewer points with --at X,Y"
            )
        terms[name] = StampTerm(name, spacing, stride, psf, stamps, None)  # type: ignore[arg-type]
    # A Gaussian that is nearly flat within the PSF's reach could not be told from the light around it.
    posterior = Posterior(Layout.of(GaussianPsf.default(guess is not None, 0.6 * reach / fwhm)), terms)
    x = np.zeros(posterior.spans[SCALARS].stop)
    for name, term in terms.items():
        x[posterior.spans[name]] = np.ravel([_first_light(one, term, fwhm) for one in groups[name]]) / unit
    return posterior, x


def _first_light(cutout: Cutout, term: StampTerm, fwhm: float) -> np.ndarray:
    """A stamp's own block. In a blend, the nodes hold what is left once the narrow peaks are cut off."""
    values = ndimage.gaussian_filter(mended(cutout.image), fwhm / 3)
    smooth, sky = ndimage.grey_opening(values, 2 * round(1.5 * fwhm) + 1), np.quantile(values, 0.05)
    nodes = smooth.take(term.nodes, 0, mode="clip").take(term.nodes, 1, mode="clip")
    return np.r_[(nodes - sky).clip(0).ravel() * (len(cutout.members) > 1), np.zeros(HOSTS), sky]
