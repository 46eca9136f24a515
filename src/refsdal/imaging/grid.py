"""Pixels on the sky. x is west and y north, in arcsec; pixels are 0-based (column, row)."""

from dataclasses import dataclass, replace
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.wcs import WCS


@dataclass(frozen=True, eq=False)
class PixelGrid:
    """(x, y) = matrix @ ((column, row) - reference): the WCS, linearised at the origin of the sky."""

    shape: tuple[int, int]
    matrix: np.ndarray
    reference: tuple[float, float]
    wcs: WCS | None = None

    @classmethod
    def from_scale(cls, shape: tuple[int, ...], pixel_scale: float) -> PixelGrid:
        """North up and east left, with the origin at the frame's centre."""
        rows, columns = shape
        return cls((rows, columns), pixel_scale * np.eye(2), ((columns - 1) / 2, (rows - 1) / 2))

    @classmethod
    def from_wcs(cls, shape: tuple[int, ...], wcs: WCS) -> PixelGrid:
        """With the origin at the frame's centre."""
        grid = cls.from_scale(shape, 1.0)
        return replace(grid, wcs=wcs).with_origin(*grid.reference)

    @property
    def scale(self) -> float:
        """The side of a square of one pixel's area, in arcsec."""
        return float(np.sqrt(abs(np.linalg.det(self.matrix))))

    def to_sky(self, column: Any, row: Any) -> tuple[Any, Any]:
        return _apply(self.matrix, column - self.reference[0], row - self.reference[1])

    def to_pixel(self, x: Any, y: Any) -> tuple[Any, Any]:
        column, row = _apply(np.linalg.inv(self.matrix), x, y)
        return column + self.reference[0], row + self.reference[1]

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """x and y of every pixel's centre."""
        rows, columns = np.indices(self.shape)
        return self.to_sky(columns, rows)

    def with_origin(self, column: float, row: float) -> PixelGrid:
        matrix = self.matrix if self.wcs is None else _jacobian(self.wcs, column, row)
        return replace(self, matrix=matrix, reference=(float(column), float(row)))

    def window(self, column: int, row: int, shape: tuple[int, int]) -> PixelGrid:
        """The grid of a cutout whose first pixel is (column, row). Every pixel keeps its x and y."""
        wcs = self.wcs and _shifted(self.wcs, column, row, shape)
        return PixelGrid(shape, self.matrix, (self.reference[0] - column, self.reference[1] - row), wcs)

    def on_sky_of(self, other: PixelGrid) -> PixelGrid:
        """This grid with a WCS, such that its origin is the other's."""
        if other.wcs is None:
            return self
        wcs = WCS(self.header())
        wcs.wcs.crval = WCS(other.header()).wcs.crval
        return replace(self, wcs=wcs)

    def header(self) -> fits.Header:
        """The linear WCS for products. Without a WCS, the origin is put at RA 180, Dec 0."""
        wcs = WCS(naxis=2)
        wcs.wcs.ctype = "RA---TAN", "DEC--TAN"
        wcs.wcs.crpix = np.add(self.reference, 1)
        wcs.wcs.pc = np.diag([-1, 1]) @ self.matrix / 3600
        wcs.wcs.crval = 180.0, 0.0
        if self.wcs is not None:
            origin = self.wcs.pixel_to_world(*self.reference).icrs
            wcs.wcs.crval = origin.ra.deg, origin.dec.deg
        header = wcs.to_header()
        if self.wcs is None:
            header["COMMENT"] = "The image had no WCS: CRVAL is a placeholder, and only offsets count."
        return header


def _apply(matrix: np.ndarray, first: Any, second: Any) -> tuple[Any, Any]:
    (a, b), (c, d) = matrix.tolist()
    return a * first + b * second, c * first + d * second


def _jacobian(wcs: WCS, column: float, row: float) -> np.ndarray:
    """d(x, y)/d(column, row) by central differences, with north that of the ICRS."""
    steps = np.array([[0, 1, 0, -1, 0], [0, 0, 1, 0, -1]])
    points = wcs.pixel_to_world(column + steps[0], row + steps[1]).icrs
    east, north = points[0].spherical_offsets_to(points[1:])
    offsets = np.array([-east.to_value(u.arcsec), north.to_value(u.arcsec)])
    return (offsets[:, :2] - offsets[:, 2:]) / 2


def _shifted(wcs: WCS, column: int, row: int, shape: tuple[int, int]) -> WCS:
    """As `WCS.slice`, for a window that may start outside the frame."""
    shifted = wcs.deepcopy()
    shifted.wcs.crpix -= (column, row)
    shifted.array_shape = shape
    if (sip := wcs.sip) is not None:
        shifted.sip = type(sip)(sip.a, sip.b, sip.ap, sip.bp, sip.crpix - (column, row))
    for table in (shifted.cpdis1, shifted.cpdis2, shifted.det2im1, shifted.det2im2):
        if table is not None:
            table.crval = table.crval - (column, row)
    return shifted
