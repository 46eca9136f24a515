"""Galaxies in the haloes: one central each and a Poisson number of satellites, ranked by luminosity."""

import numpy as np

from refsdal.counts.cone.haloes import Haloes, Slab
from refsdal.counts.cone.profile import draw_offsets, whole_mass

# A Schechter function for the i band (AB, h = 1). Evolution is taken to cancel the K-correction.
_PHI_STAR, _M_STAR, _ALPHA = 0.011, -21.0, -1.25
_MAGNITUDE_SCATTER = 0.4  # at fixed halo mass
_RICHNESS_SCATTER = 0.2  # in the logarithm, at fixed halo mass and beyond Poisson
_FAINTEST = 26.5

_ABSOLUTE = np.linspace(-25.0, -8.0, 851)
_LUMINOSITY = 10 ** (0.4 * (_M_STAR - _ABSOLUTE))
_BRIGHTER = np.cumsum(  # the number density of galaxies brighter than each of _ABSOLUTE
    0.4 * np.log(10) * _PHI_STAR * _LUMINOSITY ** (_ALPHA + 1) * np.exp(-_LUMINOSITY) * np.gradient(_ABSOLUTE)
)


def _distance_modulus(distance: np.ndarray | float, z: np.ndarray | float) -> np.ndarray:
    return 5 * np.log10(distance * (1 + z)) + 25


def lightest_host(slab: Slab) -> float:
    """The halo mass above which there are as many haloes as the slab has visible galaxies."""
    needed = np.interp(_FAINTEST - _distance_modulus(slab.distance, slab.z), _ABSOLUTE, _BRIGHTER)
    return float(np.interp(needed, np.cumsum(slab.abundance[::-1]), slab.masses[::-1]))


def draw_galaxies(rng: np.random.Generator, slab: Slab, haloes: Haloes, lightest: float) -> np.ndarray:
    """Rows of x, y, redshift and apparent magnitude.

    A halo of mass M has M / (ratio m) satellites in its virial radius that came from haloes above m, and
    more in its outskirts. Centrals and satellites together are matched in order of that mass to the
    luminosity function.
    """
    spare = np.maximum(haloes.mass / lightest - 1, 0)
    richness = spare / slab.settings.satellite_mass_ratio * whole_mass(haloes.concentration)
    richness *= rng.lognormal(-(_RICHNESS_SCATTER**2) / 2, _RICHNESS_SCATTER, len(spare))
    host = np.repeat(np.arange(len(spare)), rng.poisson(richness))
    mass = np.concatenate([haloes.mass, haloes.mass[host] / (1 + spare[host] * rng.random(len(host)))])
    scale = haloes.radius[host] / haloes.distance[host] / slab.settings.radians
    offsets = draw_offsets(rng, haloes.concentration[host]) * scale[:, None]
    position = np.concatenate([haloes.position, (haloes.position[host] + offsets) % 1])
    distance, z = (np.concatenate([values, values[host]]) for values in (haloes.distance, haloes.z))
    absolute = np.empty(len(mass))
    absolute[np.argsort(-mass)] = np.interp((np.arange(len(mass)) + 0.5) / slab.volume, _BRIGHTER, _ABSOLUTE)
    magnitude = absolute + _distance_modulus(distance, z) + rng.normal(0, _MAGNITUDE_SCATTER, len(mass))
    return np.column_stack([position, z, magnitude])[magnitude < _FAINTEST]
