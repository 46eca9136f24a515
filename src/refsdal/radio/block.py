"""What every reader of visibilities yields, and what it tells about its file."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from refsdal.errors import InputError

ARCSEC = np.pi / 648_000
BLOCK_SAMPLES = 2**19


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one field and one spectral set-up: V = sum I exp(+2 pi i (u east + v north)).

    `uvw` times `frequency` is in wavelengths. Files that hold wavelengths have a frequency of 1.
    """

    uvw: np.ndarray  # (rows, 3), seconds
    frequency: np.ndarray  # (windows, channels), Hz
    data: np.ndarray  # (rows, hands, windows, channels), Jy
    weight: np.ndarray  # like data: 1 / sigma^2 of each of the real and imaginary parts; 0 where flagged
    time: np.ndarray  # (rows,), seconds since MJD 0; 0 where the file has no times
    antennas: np.ndarray  # (rows, 2); -1 where the file has no antennas
    setup: int = 0
    field: int = 0

    @property
    def baselines(self) -> np.ndarray:
        """One integer for each ordered pair of antennas."""
        return (self.antennas[:, 0].astype(np.int64) + 1) << 16 | (self.antennas[:, 1] + 1)

    def wavelengths(self, axis: int) -> np.ndarray:
        """u, v or w, as (rows, windows, channels)."""
        return self.uvw[:, axis, None, None] * self.frequency

    def flagged(self, where: np.ndarray) -> Block:
        return replace(self, weight=np.where(where, 0, self.weight))

    def screened(self) -> Block:
        """Flag autocorrelations, weights that are not positive and anything that is not finite."""
        first, second = self.antennas.T
        rows = ((first != second) | (first < 0)) & np.isfinite(self.uvw).all(1) & np.isfinite(self.time)
        good = (self.weight > 0) & np.isfinite(self.weight) & np.isfinite(self.data)
        if rows.all() and good.all():
            return self
        good &= rows[:, None, None, None]
        return replace(
            self,
            uvw=np.where(rows[:, None], self.uvw, 0),
            time=np.where(rows, self.time, 0),
            data=np.where(good, self.data, 0),
            weight=np.where(good, self.weight, 0),
        )

    def stokes_i(self) -> Block:
        """The weighted mean of the hands, with their summed weight, in double precision."""
        weight = self.weight.sum(axis=1, keepdims=True, dtype=float)
        total = (self.data * self.weight.astype(float)).sum(axis=1, keepdims=True)
        return replace(self, data=total / np.where(weight > 0, weight, 1), weight=weight)


@dataclass(frozen=True)
class Field:
    name: str
    center: tuple[float, float] | None  # the phase centre: RA and Dec in degrees


class Reader(ABC):
    """One file. Opening it checks it; `blocks` streams it."""

    format: str
    path: Path
    antennas: dict[int, str]
    fields: dict[int, Field]  # those that have rows
    dish_diameter: float | None = None  # metres
    primary_beam: float | None = None  # FWHM in arcsec

    @abstractmethod
    def blocks(self, fields: Collection[int]) -> Iterator[Block]:
        """The parallel hands of `fields`, as stored."""

    def digest(self) -> str:
        """A hash of everything that is read."""
        with self.path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()


def parallel_hands(path: Path, products: Sequence[str]) -> list[int]:
    """The places of the correlations that measure Stokes I."""
    for wanted in (("I",), ("RR", "LL"), ("XX", "YY")):
        if found := [place for place, product in enumerate(products) if product in wanted]:
            return found
    raise InputError(
        f"{path}: no Stokes I, only {', '.join(products)}; export the data with I, RR, LL, XX or YY"
    )


def row_groups(setups: np.ndarray, fields: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each pair of a set-up and a field, with the numbers of its rows."""
    for setup in np.unique(setups):
        for field in np.unique(fields[setups == setup]):
            yield int(setup), int(field), np.flatnonzero((setups == setup) & (fields == field))


def sky_axes(ra: float, dec: float) -> np.ndarray:
    """The unit vectors of u, v and w (east, north and towards the source), as rows. Degrees."""
    ra, dec = np.radians([ra, dec])
    east = np.array([-np.sin(ra), np.cos(ra), 0])
    towards = np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    return np.stack([east, np.cross(towards, east), towards])
