"""The projected profile that a halo's mass and its satellites both follow.

It is NFW times (1 + (r / r_t)^2)^-2, with r_t = 2.6 virial radii (Oguri & Hamana 2011), cut in projection at
r_t. The tables have a row for each concentration, and columns evenly spaced in the square root of R / r_t.
"""

from functools import cache

import numpy as np

TRUNCATION = 2.6
RADIAL_NODES = 1024
_CONCENTRATIONS = np.geomspace(1.5, 30, 48)


@cache
def profile_tables() -> tuple[np.ndarray, np.ndarray]:
    """Surface density, and mass within R, where the virial mass and r_t are 1."""

    def density(r: np.ndarray) -> np.ndarray:
        x = r * TRUNCATION * _CONCENTRATIONS.reshape(-1, *[1] * r.ndim)
        return 1 / (x * (1 + x) ** 2 * (1 + r**2) ** 2)

    r = np.linspace(1e-6, 1 / TRUNCATION, 1000)
    virial = np.trapezoid(4 * np.pi * r**2 * density(r), r)
    edges = np.linspace(0, 1, RADIAL_NODES + 1)
    radius = ((edges[1:] + edges[:-1]) / 2)[:, None] ** 2
    t = np.linspace(0, 1, 48) * np.arcsinh(10 / radius)  # the depth is R sinh(t)
    along = radius * np.cosh(t)
    surface = 2 * np.trapezoid(density(along) * along, t[None]) / virial[:, None]
    rings = surface * np.pi * np.diff(edges**4)
    return surface, np.cumsum(rings, axis=1) - rings / 2


def profile_row(concentration: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sqrt(_CONCENTRATIONS[1:] * _CONCENTRATIONS[:-1]), concentration)


def whole_mass(concentration: np.ndarray) -> np.ndarray:
    """The mass out to r_t, in virial masses."""
    return profile_tables()[1][profile_row(concentration), -1]


def draw_offsets(rng: np.random.Generator, concentration: np.ndarray) -> np.ndarray:
    """Projected positions that trace the mass, in virial radii."""
    enclosed = profile_tables()[1]
    ladder = (
        enclosed / enclosed[:, -1:] + np.arange(len(enclosed))[:, None]
    )  # every row in one rising sequence
    node = np.searchsorted(ladder.ravel(), profile_row(concentration) + rng.random(len(concentration)))
    radius = TRUNCATION * ((node % RADIAL_NODES) / RADIAL_NODES) ** 2
    angle = rng.uniform(0, 2 * np.pi, len(radius))
    return radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
