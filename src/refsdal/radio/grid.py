"""The pixels on which visibilities are imaged."""

from dataclasses import dataclass

import numpy as np
from astropy.wcs import WCS


@dataclass(frozen=True)
class RadioGrid:
    """A square of pixels with north up: columns run west (x) and rows north (y).

    Pixel [size // 2, size // 2] lies at (x0, y0) arcsec from the phase centre.
    """

    size: int
    pixel_scale: float
    x0: float = 0.0
    y0: float = 0.0

    @property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """x of each column and y of each row, in arcsec."""
        offsets = (np.arange(self.size) - self.size // 2) * self.pixel_scale
        return self.x0 + offsets, self.y0 + offsets

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """x and y of each pixel."""
        x, y = np.meshgrid(*self.axes)
        return x, y

    def wcs(self, phase_center: tuple[float, float] | None) -> WCS:
        """The SIN projection about the phase centre, which is put at RA = Dec = 0 if it is not known."""
        wcs = WCS(naxis=2)
        wcs.wcs.ctype = ["RA---SIN", "DEC--SIN"]
        wcs.wcs.crval = phase_center or (0.0, 0.0)
        wcs.wcs.cdelt = np.array([-1, 1]) * self.pixel_scale / 3600
        wcs.wcs.crpix = self.size // 2 + 1 - np.array([self.x0, self.y0]) / self.pixel_scale
        return wcs
