"""Where control apertures go: on a grid, at random, or on bright galaxies."""

import numpy as np

from refsdal.counts.field import Field
from refsdal.counts.footprint import Footprint
from refsdal.counts.sky import arc, chord, deproject, neighbours, search_tree


def _frame(footprint: Footprint) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The axes of the smallest rectangle around the field, and its low and high corners along them."""
    sides = np.roll(footprint.corners, 1, axis=0) - footprint.corners
    along = sides / np.linalg.norm(sides, axis=1, keepdims=True)
    axes = np.stack([along, along[:, ::-1] * [-1, 1]], axis=1)
    turned = axes @ footprint.corners.T
    best = np.ptp(turned, axis=2).prod(axis=1).argmin()
    return axes[best], turned[best].min(axis=1), turned[best].max(axis=1)


def on_grid(footprint: Footprint, radius: float) -> np.ndarray:
    """As many apertures as fit without overlap on a grid along the field's sides, spread to its edges."""
    axes, low, high = _frame(footprint)
    steps = []
    for start, end in zip(low, high, strict=True):
        number = max(int((end - start) / (2 * radius)), 1)
        steps.append(np.linspace(start + radius, end - radius, number) if number > 1 else [(start + end) / 2])
    return deproject(np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 2) @ axes, footprint.center)


def at_random(footprint: Footprint, number: int, rng: np.random.Generator) -> np.ndarray:
    """About `number` centres, uniform within the field's outline."""
    axes, low, high = _frame(footprint)
    tries = round(number * np.prod(high - low) / footprint.outline_area)
    centers = deproject(rng.uniform(low, high, (tries, 2)) @ axes, footprint.center)
    return centers[footprint.clearance(centers) > 0]


def on_bright_galaxies(field: Field, brighter_than: float) -> np.ndarray:
    return field.galaxies.directions[field.galaxies.magnitude < brighter_than]


def overlap(centers: np.ndarray, radius: float) -> float:
    """The sum over all pairs of apertures, each with itself too, of the fraction of area that they share.

    Divided by their number, it is how many times over the apertures count the same sky.
    """
    total = 0.0
    for _, pairs in neighbours(search_tree(centers), centers, chord(2 * radius)):
        x = np.minimum(arc(pairs["v"]) / (2 * radius), 1)
        total += np.sum(np.arccos(x) - x * np.sqrt(1 - x**2)) * 2 / np.pi
    return total
