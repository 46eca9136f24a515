"""The search for the mass that focuses arcs.

Lensing conserves surface brightness, so the light in one direction from the lens predicts the light wherever
else the same part of the source is seen. A mass is scored by the chi-square that these predictions remove.
No pixel predicts itself: a mass that lenses nothing scores zero, and so does an unrelated object.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize, sparse, stats

from refsdal.errors import InputError
from refsdal.workflows.simple_lens import SHAPE_SCATTER, Guess, trace

THETA_E_RANGE = (0.25, 3.6)  # arcsec
LEAST_SCORE = 15.0

# Lengths are in Einstein radii, so one table of rays serves every trial radius.
_BLUR, _CELL, _SIDE, _SECTORS = 0.045, 0.07, 34, 12
_RAYS = (np.arange(0.14, 2.0, 0.06) * np.exp(2j * np.pi * (np.arange(72)[:, None] + 0.5) / 72)).ravel()
_SECTOR = np.arange(_RAYS.size) * _SECTORS // _RAYS.size
_APART = (np.cos(2 * np.pi * np.subtract.outer(*[np.arange(_SECTORS)] * 2) / _SECTORS) < 0.7).astype("f4")


@dataclass(frozen=True, eq=False)
class ArcGuess(Guess):
    """`score` ranks the guesses of one search, and `arcs` is the map without the lens's light."""

    score: float
    arcs: np.ndarray


class _Samples(NamedTuple):
    """The map at each ray (rows) for each trial radius (columns). `area` counts independent measurements."""

    light: np.ndarray
    noise: np.ndarray
    area: np.ndarray


def focus_arcs(
    arcs: np.ndarray,
    noise: np.ndarray | float,
    x: np.ndarray,
    y: np.ndarray,
    theta_e_range: tuple[float, float] | None = None,
    doubt: np.ndarray | float = 0.0,
) -> list[ArcGuess]:
    """Up to four distinct guesses, best first, from a map on a regular grid with the lens at x = y = 0.

    `noise` is each pixel's, infinite where it is unusable, and may be correlated. `doubt` is an error that
    does not average down, such as that of subtracting the lens's light.
    """
    low, high = theta_e_range or THETA_E_RANGE
    if not 0 < low <= high < np.inf:
        raise InputError(f"theta_e: cannot be searched from {low} to {high}; give positive, finite bounds")
    radii = np.geomspace(low, high, int(np.log(high / low) / 0.05) + 2)
    samples = _sample(arcs, noise + 0 * arcs, doubt + 0 * arcs, x + 1j * y, radii)
    draws = stats.qmc.MultivariateNormalQMC(np.zeros(4), rng=0).random(64) * SHAPE_SCATTER
    shapes = np.concatenate([np.zeros((1, 4)), draws, -draws])
    scores = np.array([_score(np.r_[1, shape], samples) for shape in shapes])
    guesses: list[ArcGuess] = []
    for shape, trial in _starts(scores):
        near = _Samples(*(part[:, [trial]] for part in samples))
        guesses.append(_refine(shapes[shape], near, radii[trial], (low, high), arcs))
    distinct: list[ArcGuess] = []
    for guess in sorted(guesses, key=lambda guess: -guess.score):
        if guess.score > LEAST_SCORE and not any(_alike(guess, other) for other in distinct):
            distinct.append(guess)
    if not distinct:
        raise InputError(
            f'no lensed arcs show for an Einstein radius of {low:g}" to {high:g}"; '
            "check the lens's position and the pixel scale, or give the quasar's images"
        )
    return distinct[:4]


def _sample(
    arcs: np.ndarray, noise: np.ndarray, doubt: np.ndarray, z: np.ndarray, radii: np.ndarray
) -> _Samples:
    """The significant light, blurred in proportion to each radius and without its smooth background."""
    down, across = z[1, 0] - z[0, 0], z[0, 1] - z[0, 0]
    to_pixels = np.linalg.inv([[down.real, across.real], [down.imag, across.imag]])
    scale = abs(np.linalg.det(to_pixels)) ** -0.5
    valid = np.isfinite(noise + arcs)
    unit = np.median(noise[valid])
    layers = np.where(valid, [valid, arcs / unit, (noise / unit) ** 2, doubt / unit], 0)
    first, step, columns = z[0, 0], 1, []
    for radius in radii:
        while _BLUR * radius > 1.6 * step * scale and min(layers.shape[1:]) > 16:
            rows, across_count = np.array(layers.shape[1:]) // 2
            layers = layers[:, : 2 * rows, : 2 * across_count].reshape(4, rows, 2, -1, 2).mean((2, 4))
            first, step = first + step * (down + across) / 2, 2 * step
        width = max(_BLUR * radius / (step * scale), 0.7)
        offsets = radius * _RAYS - first
        at = to_pixels @ [offsets.real, offsets.imag] / step
        corner = (at.min(1) - 25).clip(0, np.array(layers.shape[1:]) - 2).astype(int)
        end = np.maximum(at.max(1) + 25, corner + 2).astype(int)
        window = layers[:, corner[0] : end[0], corner[1] : end[1]]
        cover, *sums = ndimage.gaussian_filter(window, width, mode="constant", axes=(1, 2))
        light, variance, floor = np.array(sums) / (cover + 1e-9)
        wide = ndimage.gaussian_filter(window[:2], 8 * width, mode="constant", axes=(1, 2), truncate=2.5)
        sigma = np.sqrt(variance / (4 * np.pi * (cover + 1e-9))) / (width * step) + 1e-9
        if (good := cover > 0.5).any():
            ratio = (light / np.hypot(sigma, floor))[good]
            sigma *= max(1, np.median(ratio) - np.quantile(ratio, 0.16))  # correlated noise
        light -= (wide[1] / (wide[0] + 1e-9)).clip(0)
        maps = light, np.hypot(sigma, floor), cover
        light, sigma, cover = (ndimage.map_coordinates(m, at - corner[:, None], order=1) for m in maps)
        sigma = np.where(cover > 0.5, sigma, 1e6)
        area = np.abs(_RAYS) * 0.06 * (2 * np.pi / 72) * (radius / (width * step * scale)) ** 2 / (4 * np.pi)
        columns.append([(light - sigma).clip(0), sigma, area])
    return _Samples(*np.array(columns, "f4").transpose(1, 2, 0).copy())


def _gains(beta: np.ndarray, samples: _Samples) -> np.ndarray:
    """The chi-square that each ray loses to the prediction from rays in other directions."""
    at = (np.array([beta.real, beta.imag]) / _CELL + _SIDE / 2).clip(0, _SIDE - 1.001)
    inside = (np.abs(beta) < _CELL * (_SIDE / 2 - 1))[:, None]
    (i, j), (u, v) = at.astype(int), at % 1
    cells = ((_SECTOR * _SIDE + i) * _SIDE + j)[:, None] + [0, 1, _SIDE, _SIDE + 1]
    shares = (np.array([(1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v]).T * inside).astype("f4")
    mapping = sparse.csr_array(
        (shares.ravel(), cells.ravel(), 4 * np.arange(len(beta) + 1)), shape=(len(beta), _SECTORS * _SIDE**2)
    )
    weight = samples.area / samples.noise**2
    source = mapping.T @ np.hstack([weight * samples.light, weight])
    total, norm = np.hsplit(mapping @ (_APART @ source.reshape(_SECTORS, -1)).reshape(source.shape), 2)
    predicted = total / (norm + 0.003 * weight + 1e-20)
    # Compressed, so that a faint arc with its counter-image outweighs a bright neighbour.
    seen, expected = (2 * np.arcsinh(light / (2 * samples.noise)) for light in (samples.light, predicted))
    missing = (expected - seen).clip(0)  # counts for more, since light that is due cannot hide
    return samples.area * (expected * (2 * seen - expected) - missing**2 / 2)


def _score(mass: np.ndarray, samples: _Samples) -> np.ndarray:
    prior = np.exp(-0.07 * np.sum((mass[1:] / SHAPE_SCATTER) ** 2))
    return _gains(trace(mass, _RAYS), samples).sum(0) * prior


def _starts(scores: np.ndarray) -> list[tuple[int, int]]:
    """The (shape, trial radius) of the best scores, with no two alike in radius unless they are the best."""
    best = scores.max(0)
    trials: list[int] = []
    for trial in np.argsort(-best):
        if all(abs(trial - other) > 2 for other in trials):
            trials.append(int(trial))
    starts = [(int(scores[:, trial].argmax()), trial) for trial in trials[:6]]
    return [*starts, (int(np.argsort(-scores[:, trials[0]])[1]), trials[0])]


def _refine(
    shape: np.ndarray, samples: _Samples, radius: float, bounds: tuple[float, float], arcs: np.ndarray
) -> ArcGuess:
    start = np.r_[1, shape]
    simplex = np.vstack([start, start + np.diag([0.03, *(SHAPE_SCATTER / 2)])])
    best = optimize.minimize(
        lambda mass: -float(_score(mass, samples)[0]),
        start,
        method="Nelder-Mead",
        options={"initial_simplex": simplex, "maxfev": 120},
    )
    beta = trace(best.x, _RAYS)
    # The flux in the source plane of each ray whose light has a counterpart.
    flux = (samples.light * (_gains(beta, samples) > 0))[:, 0] * samples.area[:, 0] + 1e-12
    center = np.average(beta, weights=flux**2)
    size = np.quantile(np.abs(beta - center), 0.5, weights=flux, method="inverted_cdf")
    source = radius * np.array([center.real, center.imag, max(size, _BLUR)])
    theta_e = np.clip(radius * best.x[0], *bounds)
    return ArcGuess(*np.r_[theta_e, best.x[1:], source, -best.fun].tolist(), arcs=arcs)  # type: ignore[misc]


def _alike(first: ArcGuess, second: ArcGuess) -> bool:
    apart = np.hypot(first.source_x - second.source_x, first.source_y - second.source_y)
    return abs(first.theta_e - second.theta_e) < 0.06 * second.theta_e and apart < 0.1 * second.theta_e
