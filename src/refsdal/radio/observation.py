"""The plan of an observation, and the baselines that the Earth's rotation gives it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import erfa
import numpy as np
from scipy.constants import speed_of_light

from refsdal.errors import InputError
from refsdal.radio.block import Block, sky_axes
from refsdal.radio.selection import mjd_seconds
from refsdal.radio.stations import GLOBAL_ARRAY, Station
from refsdal.radio.uvfits import MJD_ZERO

EFFICIENCY = 0.88  # of two-bit sampling
MIN_ELEVATION = 10.0  # degrees
_BLOCK_SAMPLES = 2**22


@dataclass(frozen=True)
class Observation:
    """By default a global track like that on MG J0751+2716, averaged to few samples. Degrees, s and Hz."""

    ra: float = 117.92283
    dec: float = 27.27544
    start: datetime = datetime(2012, 10, 21, tzinfo=UTC)
    hours: float = 18.5
    integration: float = 60.0
    frequency: float = 1.65e9  # the middle of the band
    bandwidth: float = 64e6
    windows: int = 2
    channels: int = 1  # in each window
    stations: Sequence[Station] = GLOBAL_ARRAY

    def __post_init__(self) -> None:
        for name in ("hours", "integration", "bandwidth", "windows", "channels"):
            if not getattr(self, name) > 0:
                raise InputError(f"{name}: must be positive")
        if not 2 <= len(self.stations) <= 255 or self.frequency <= self.bandwidth / 2:
            raise InputError("an observation needs 2 to 255 stations, and a band above 0 Hz")

    @property
    def channel_width(self) -> float:
        return self.bandwidth / (self.windows * self.channels)

    @property
    def frequencies(self) -> np.ndarray:
        steps = np.arange(self.windows * self.channels).reshape(self.windows, -1) + 0.5
        return self.frequency - self.bandwidth / 2 + steps * self.channel_width

    @property
    def positions(self) -> np.ndarray:
        return np.array([station[1:4] for station in self.stations], float)

    def blocks(self) -> Iterator[Block]:
        """Empty RR and LL samples with radiometer weights, while the source is up at both ends."""
        pairs = np.transpose(np.triu_indices(len(self.stations), 1))
        sefd = np.array([station.sefd for station in self.stations], float)
        weights = 2 * EFFICIENCY**2 * self.channel_width * self.integration / sefd[pairs].prod(axis=1)
        times = mjd_seconds(self.start) + np.arange(self.integration / 2, self.hours * 3600, self.integration)
        step = max(1, _BLOCK_SAMPLES // (len(pairs) * self.frequencies.size))
        for chunk in np.split(times, range(step, len(times), step)):
            days = chunk / 86400
            slow = erfa.c2i00b(MJD_ZERO, days[0] // 1)  # precession and nutation
            to_earth = erfa.c2tcio(slow, erfa.era00(MJD_ZERO, days), np.eye(3))
            uvw = self.positions @ to_earth @ sky_axes(self.ra, self.dec).T
            up = uvw[..., 2] > np.sin(np.radians(MIN_ELEVATION)) * np.linalg.norm(self.positions, axis=1)
            when, pair = np.nonzero(up[:, pairs].all(axis=-1))
            if len(when):
                baselines = (uvw[when, pairs[pair, 0]] - uvw[when, pairs[pair, 1]]) / speed_of_light
                shape = (len(when), 2, *self.frequencies.shape)
                weight = np.broadcast_to(weights[pair, None, None, None].astype(np.float32), shape)
                stored = baselines.astype(np.float32).astype(float)  # as the file will hold them
                yield Block(
                    stored, self.frequencies, np.zeros(shape, np.complex64), weight, chunk[when], pairs[pair]
                )
