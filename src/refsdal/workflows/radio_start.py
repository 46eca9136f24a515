"""A first lens for visibilities: guessed from the CLEAN image, and chosen by a coarse evidence."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import ndimage, optimize

from refsdal.errors import InputError
from refsdal.inference.ascent import Peak, climb
from refsdal.model.visibility_posterior import MarginalPosterior
from refsdal.radio.reduction import Reduction
from refsdal.workflows import simple_lens
from refsdal.workflows.arc_focus import focus_arcs

_PEAKS = 5
_CLIMBERS, _POPULATION, _GENERATIONS = 6, 27, 25
_LOG_WIDTHS = 0.0, 2.5  # of the envelope
_CENTER_ERROR = 0.25  # Einstein radii, of the ring's centre


def first_lens(coarse: MarginalPosterior, full: Reduction, given: complex | None) -> dict[str, np.ndarray]:
    """The best SIE with shear for the one data set of `coarse`, whose tracer is not used.

    It returns `mass` as `simple_lens` takes it, `center` as x + i y, the `source`'s variables, and
    the `gain` in ln E over no lens at all. `given` is the user's position of the lens.
    """
    peaks = _peaks(full)
    center, radius = _ring(full, given)
    center_error = radius * (_CENTER_ERROR if given is None else _CENTER_ERROR / 5)
    means = np.r_[radius, np.zeros(4), center.real, center.imag]
    widths = np.r_[0.3 * radius, 1.5 * simple_lens.SHAPE_SCATTER, center_error, center_error]

    def tracer(u: np.ndarray, _: str, places: np.ndarray) -> np.ndarray:
        lens = means + widths * u
        return simple_lens.trace(lens[:5], places - complex(*lens[5:]))

    posterior = replace(coarse, tracer=tracer)
    guesses = np.array([means, *_guesses(full, peaks, center, radius, center_error)])
    # A compact source and a spread one favour different lenses, so the guesses are ranked for each.
    envelopes = [[log] for log in _LOG_WIDTHS] if coarse.concentrated else [[]]
    found, unlensed = [], -np.inf
    for log_width in envelopes:
        source, value = _best_strength(replace(coarse, tracer=lambda u, name, places: places), log_width)
        points = np.column_stack([(guesses - means) / widths, np.tile(source, (len(guesses), 1))])
        heights, axes = posterior.log_density(points), 0.1 * np.eye(points.shape[1])
        ranked = [Peak(point, axes, height) for point, height in zip(points, heights, strict=True)]
        found += [climb(posterior, peak, 2) for peak in _best_distinct(ranked, _CLIMBERS // len(envelopes))]
        unlensed = max(unlensed, value)
    best = _evolved(posterior, found)
    lens = means + widths * best[:7]
    gain = np.array(posterior.log_evidence(best[None])[0] - unlensed)
    return {"mass": lens[:5], "center": lens[5] + 1j * lens[6], "source": best[7:], "gain": gain}


def _evolved(posterior: MarginalPosterior, peaks: list[Peak]) -> np.ndarray:
    """A coarse mesh makes many small peaks, which a population steps over."""
    rng, peaks = np.random.default_rng(0), _best_distinct(peaks, _CLIMBERS // 2)
    shape = _POPULATION // len(peaks), len(peaks[0].center)
    wide = [peak.center + 2.2 * rng.standard_normal(shape) @ peak.axes for peak in peaks]
    return optimize.differential_evolution(
        lambda u: -posterior.log_density(u[None])[0],
        [(-6, 6)] * len(peaks[0].center),
        strategy="randtobest1bin",
        maxiter=_GENERATIONS,
        tol=0,
        atol=1,
        recombination=0.95,
        rng=rng,
        polish=False,
        init=np.vstack([*(peak.center for peak in peaks), *wide]),
    ).x


def _best_strength(unlensed: MarginalPosterior, log_width: list[float]) -> tuple[np.ndarray, float]:
    """The source's variables, and their ln E."""
    best = optimize.minimize_scalar(
        lambda u: -unlensed.log_evidence(np.r_[log_width, u][None])[0],
        bounds=(-3, 4),
        options={"xatol": 0.01},
    )
    return np.r_[log_width, best.x], -best.fun


def _best_distinct(peaks: list[Peak], count: int) -> list[Peak]:
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.height):
        if np.isfinite(peak.height) and all(np.linalg.norm(peak.center - o.center) > 0.2 for o in kept):
            kept.append(peak)
    return kept[:count]


def _peaks(reduction: Reduction) -> np.ndarray:
    """x + i y of the brightest separate peaks, brightest first."""
    (x, y), light = reduction.grid.coordinates(), reduction.clean * reduction.mask
    highest = (light == ndimage.maximum_filter(light, 3)) & (light > max(0.03 * light.max(), 0))
    places, kept = (x + 1j * y)[highest][np.argsort(-light[highest])], list[complex]()
    for place in places:
        if len(kept) < _PEAKS and all(abs(place - other) > 0.15 * places.std() for other in kept):
            kept.append(place)
    return np.array(kept)


def _ring(reduction: Reduction, given: complex | None) -> tuple[complex, float]:
    """The circle nearest to the emission. Faint light counts almost as much as bright, for counter-images."""
    x, y = reduction.grid.coordinates()
    places, light = (x + 1j * y)[reduction.mask], reduction.clean[reduction.mask]
    weights = np.sqrt((light - min(5 * reduction.noise, light.max() / 2)).clip(0))
    if not weights.any():
        raise InputError("mask: it holds no emission; check its position")
    center = given
    if center is None:
        middle = np.average(places, weights=weights)
        offsets, root = places - middle, np.sqrt(weights / weights.sum())
        design = root[:, None] * np.column_stack([2 * offsets.real, 2 * offsets.imag, np.ones(len(root))])
        # The ridge settles what two images leave open.
        ridge = 0.2 * np.linalg.norm(root * offsets) * np.eye(2, 3)
        shift = np.linalg.lstsq(np.r_[design, ridge], np.r_[root * np.abs(offsets) ** 2, 0, 0])[0]
        center = middle + complex(*shift[:2])
    return center, float(np.average(np.abs(places - center), weights=weights))


def _guesses(
    reduction: Reduction, peaks: np.ndarray, center: complex, radius: float, center_error: float
) -> Iterator[np.ndarray]:
    """Lenses that bring any few of the peaks together, and those that focus the arcs about `center`."""
    for count in (4, 3, 2):
        for images in itertools.combinations(peaks, count):
            fit = simple_lens.fit_points(np.array(images), center, center_error, 0.005 * radius)
            if fit.mass[0] > 0:
                yield np.r_[fit.mass, fit.center.real, fit.center.imag]
    x, y = reduction.grid.coordinates()
    with suppress(InputError):  # Compact images have no arcs.
        span = 0.75 * radius, 1.3 * radius
        for arc in focus_arcs(reduction.clean, reduction.noise, x - center.real, y - center.imag, span):
            yield np.array([arc.theta_e, arc.e1, arc.e2, arc.gamma1, arc.gamma2, center.real, center.imag])
