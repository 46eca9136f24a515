"""Haloes in a periodic patch of sky, one slab of distance at a time.

Lengths are comoving Mpc/h and masses are virial, in solar masses / h. Sky positions are fractions of the
patch's side.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from colossus.cosmology import cosmology as colossus_cosmology
from colossus.halo import concentration, mass_so
from colossus.lss import bias, mass_function

SLAB_DEPTH = 150.0
_NEAREST = 50.0  # nearer haloes would be larger than the patch
_LOG_MASS_EDGES = np.linspace(9.0, 15.8, 69)
_CONCENTRATION_SCATTER = 0.11  # dex


@dataclass(frozen=True)
class ConeSettings:
    """All that decides a patch's content, apart from its seed."""

    side: float = 7200.0  # arcsec
    rays: int = 256  # sight lines along a side
    z_max: float = 4.0
    max_density: float = 80.0  # galaxies per square arcminute, brightest first
    satellite_mass_ratio: float = 17.0  # a halo this many times a galaxy's own has one satellite as bright
    cosmology: str = "planck18"  # one of colossus's names
    sigma8: float | None = None  # left out, the cosmology's

    @property
    def radians(self) -> float:
        return float(np.deg2rad(self.side / 3600))


@contextmanager
def current_cosmology(settings: ConeSettings) -> Iterator[colossus_cosmology.Cosmology]:
    """Set colossus's global cosmology for the block, with its pickled cache turned off."""
    earlier = colossus_cosmology.current_cosmo
    changes = {"sigma8": settings.sigma8} if settings.sigma8 else {}
    try:
        yield colossus_cosmology.setCosmology(settings.cosmology, persistence="", **changes)
    finally:
        colossus_cosmology.setCurrent(earlier)


@dataclass
class Haloes:
    position: np.ndarray  # (n, 2)
    distance: np.ndarray
    z: np.ndarray
    mass: np.ndarray
    radius: np.ndarray  # virial
    concentration: np.ndarray

    def heavier_than(self, mass: float) -> Haloes:
        kept = self.mass > mass
        return Haloes(**{name: values[kept] for name, values in vars(self).items()})


class Slab:
    """The part of the patch between two distances, with the mass function and bias of Tinker et al."""

    def __init__(
        self, cosmology: colossus_cosmology.Cosmology, settings: ConeSettings, near: float, far: float
    ) -> None:
        self.cosmology, self.settings, self.near, self.far = cosmology, settings, near, far
        self.distance = (near + far) / 2
        self.z = float(self.redshift(self.distance))
        self.volume = settings.radians**2 * (far**3 - near**3) / 3
        self.masses = 10 ** ((_LOG_MASS_EDGES[1:] + _LOG_MASS_EDGES[:-1]) / 2)
        # The fit ends at 200 times the mean density, which the virial density passes on its way down to 178.
        mdef = "vir" if mass_so.deltaVir(self.z) / cosmology.Om(self.z) > 200 else "200m"
        per_log = mass_function.massFunction(self.masses, self.z, mdef=mdef, model="tinker08", q_out="dndlnM")
        self.abundance = per_log * np.diff(_LOG_MASS_EDGES) * np.log(10)
        self.bias = bias.haloBias(self.masses, self.z, mdef=mdef, model="tinker10")

    def redshift(self, distance: np.ndarray | float) -> np.ndarray:
        z = np.linspace(0, self.settings.z_max + 1, 200)
        return np.asarray(np.interp(distance, self.cosmology.luminosityDistance(z) / (1 + z), z))

    def draw_contrast(self, rng: np.random.Generator) -> np.ndarray:
        """A lognormal map of the mean density contrast through the slab, with the linear power spectrum."""
        n, width = self.settings.rays, self.distance * self.settings.radians
        k = 2 * np.pi * np.hypot(np.fft.fftfreq(n, width / n)[:, None], np.fft.rfftfreq(n, width / n))
        k[0, 0] = k[0, 1]
        power = self.cosmology.matterPowerSpectrum(k.ravel(), self.z).reshape(k.shape) / (
            self.far - self.near
        )
        power[0, 0] = 0
        correlation = np.fft.irfft2(power, (n, n)) * (n / width) ** 2
        amplitude = np.sqrt(np.maximum(np.fft.rfft2(np.log1p(correlation)).real, 0))
        density = np.exp(np.fft.irfft2(amplitude * np.fft.rfft2(rng.standard_normal((n, n))), (n, n)))
        return density / density.mean() - 1

    def draw_haloes(self, rng: np.random.Generator, contrast: np.ndarray, lightest: float) -> Haloes:
        """A Poisson sample of 1 + bias * contrast, in each bin of mass above `lightest`."""
        numbers = rng.poisson(self.abundance * self.volume) * (self.masses > lightest)
        cells = []
        for number, halo_bias in zip(numbers[numbers > 0], self.bias[numbers > 0], strict=True):
            cumulative = np.cumsum(np.maximum(1 + halo_bias * contrast, 0))
            cells.append(np.searchsorted(cumulative, np.sort(rng.random(number)) * cumulative[-1]))
        row, column = np.divmod(np.concatenate([np.zeros(0, int), *cells]), self.settings.rays)
        n = len(row)
        position = (np.column_stack([column, row]) + rng.uniform(-0.5, 0.5, (n, 2))) / self.settings.rays % 1
        step = _LOG_MASS_EDGES[1] - _LOG_MASS_EDGES[0]
        mass = np.repeat(self.masses, numbers) * 10 ** (step * rng.uniform(-0.5, 0.5, n))
        distance = np.cbrt(rng.uniform(self.near**3, self.far**3, n))
        typical = concentration.modelDutton14(mass, self.z, "vir")[0]
        return Haloes(
            position,
            distance,
            self.redshift(distance),
            mass,
            radius=mass_so.M_to_R(mass, self.z, "vir") / 1000 * (1 + self.z),
            concentration=typical * 10 ** rng.normal(0, _CONCENTRATION_SCATTER, n),
        )


def slabs(cosmology: colossus_cosmology.Cosmology, settings: ConeSettings) -> list[Slab]:
    farthest = cosmology.comovingDistance(0.0, settings.z_max)
    edges = np.linspace(_NEAREST, farthest, round((farthest - _NEAREST) / SLAB_DEPTH) + 1)
    return [Slab(cosmology, settings, near, far) for near, far in pairwise(edges)]
