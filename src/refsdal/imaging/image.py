"""An image with everything needed to model it: noise, masks, sky grid and PSF."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from refsdal.errors import InputError
from refsdal.files.fits import companions, read_fits_image, read_wcs
from refsdal.imaging.grid import PixelGrid
from refsdal.imaging.kernel import Kernel
from refsdal.imaging.masks import Map, read_mask
from refsdal.imaging.noise import EXTENSIONS, find_noise
from refsdal.imaging.pixels import cutout, typical

MAX_PIXELS = 8192**2


@dataclass(frozen=True, eq=False)
class Image:
    """`pixels` are finite, and zero where they hold no valid value; `sigma` is positive everywhere.

    With an `exposure` map, `sigma` is the sky's noise alone, and the variance is sigma^2 + signal / exposure.
    `source_mask` is where the lensed source may lie; None leaves that to the fit.
    """

    pixels: np.ndarray
    usable: np.ndarray
    sigma: np.ndarray
    exposure: np.ndarray | None
    grid: PixelGrid
    psf: Kernel | None = None
    source_mask: np.ndarray | None = None
    unit: str = ""
    noise_origin: str = ""

    def variance(self, signal: np.ndarray) -> np.ndarray:
        """Each pixel's variance, when the sources' light is `signal`."""
        if self.exposure is None:
            return self.sigma**2
        return self.sigma**2 + np.maximum(signal, 0) / self.exposure

    def crop(self, column: float, row: float, half_width: int) -> Image:
        """The odd square around the nearest pixel, unusable beyond the frame. Pixels keep their x and y."""
        column, row, half_width = round(column), round(row), int(half_width)

        def cut(values: Any, fill: Any) -> Any:
            return None if values is None else cutout(values, column, row, half_width, fill)

        usable = cut(self.usable, False)
        if not usable.any():
            raise InputError(f"the image has no usable pixel near ({column}, {row}); check that position")
        return replace(
            self,
            pixels=cut(self.pixels, 0),
            usable=usable,
            sigma=_filled(cut(self.sigma, np.nan)),
            exposure=None if self.exposure is None else _filled(cut(self.exposure, np.nan)),
            source_mask=cut(self.source_mask, False),
            grid=self.grid.window(column - half_width, row - half_width, usable.shape),
        )

    @classmethod
    def read(cls, path: str | Path, **options: Any) -> Image:
        """From a FITS file, with the keywords of `from_arrays`. Its own noise extension is the default."""
        pixels, header = read_fits_image(path, MAX_PIXELS)
        present = companions(path, header)
        own = next(((kind, present[name]) for name, kind in EXTENSIONS.items() if name in present), None)
        wcs = read_wcs(path, header)
        return cls.from_arrays(pixels, wcs=wcs, header=header, own_noise=own, name=str(path), **options)

    @classmethod
    def from_arrays(
        cls,
        pixels: np.ndarray,
        *,
        psf: Map | Kernel | None = None,
        psf_oversampling: int = 1,
        pixel_scale: float | None = None,
        noise: Map | float | None = None,
        weight: Map | None = None,
        exposure_time: Map | float | None = None,
        background_rms: Map | float | None = None,
        gain: float | None = None,
        saturation: float | None = None,
        mask: Map | None = None,
        source_mask: Map | None = None,
        wcs: WCS | None = None,
        header: fits.Header | None = None,
        own_noise: tuple[str, str] | None = None,
        name: str = "image",
    ) -> Image:
        """Each map is an array or a file's path.

        `header` supplies the unit, exposure time and gain, and `own_noise` the kind and path of a noise map,
        where no keyword does. `name` stands for the image in messages.
        """
        for key, value in {"pixel_scale": pixel_scale, "gain": gain, "saturation": saturation}.items():
            if value is not None and not 0 < value < np.inf:
                raise InputError(f"{key}: is {value}; give a positive number")
        header = header or fits.Header()
        pixels = np.ma.array(pixels, float, copy=True).filled(np.nan)
        grid = _grid(pixels.shape, wcs, pixel_scale, name)
        pixels[~np.isfinite(pixels) | (pixels >= (saturation or np.inf))] = np.nan
        if mask is not None:
            pixels[read_mask("mask", mask, grid, header)] = np.nan
        if np.isnan(pixels).all():
            raise InputError(
                f"{name}: every pixel is blank, saturated or masked; a mask marks what to leave out"
            )
        given = _only_one(noise=noise, weight=weight, background_rms=background_rms)
        found = find_noise(pixels, header, given or own_noise, exposure_time, gain)
        usable = np.isfinite(pixels) & np.isfinite(found.sigma)
        usable &= found.exposure is None or np.isfinite(found.exposure)
        pixels[~usable] = 0
        arcs = None if source_mask is None else read_mask("source_mask", source_mask, grid, header)
        if arcs is not None and not (arcs & usable).any():
            raise InputError("source_mask: marks no usable pixel; make it nonzero on the arcs")
        return cls(
            pixels=pixels,
            usable=usable,
            sigma=_filled(found.sigma),
            exposure=None if found.exposure is None else _filled(found.exposure),
            grid=grid,
            psf=_kernel(psf, psf_oversampling),
            source_mask=arcs,
            unit=str(header.get("BUNIT", "")),
            noise_origin=found.origin,
        )


def _only_one(**options: Map | float | None) -> tuple[str, Map | float] | None:
    given = {key: value for key, value in options.items() if value is not None}
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)}: each sets the noise; give only one")
    return next(iter(given.items()), None)


def _filled(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), typical(values), values)


def _kernel(psf: Map | Kernel | None, oversampling: int) -> Kernel | None:
    if psf is None or isinstance(psf, Kernel):
        return psf
    return (
        Kernel.read(psf, oversampling)
        if isinstance(psf, str | Path)
        else Kernel.from_array(psf, oversampling)
    )


def _grid(shape: tuple[int, ...], wcs: WCS | None, pixel_scale: float | None, name: str) -> PixelGrid:
    if len(shape) != 2 or min(shape) < 3:
        raise InputError(f"{name}: has the shape {shape}; give a two-dimensional image")
    if wcs is None:
        if pixel_scale is None:
            raise InputError(f"{name}: has no WCS; give pixel_scale, in arcsec")
        return PixelGrid.from_scale(shape, pixel_scale)
    grid = PixelGrid.from_wcs(shape, wcs)
    if not 0 < grid.scale < 100:
        raise InputError(f'{name}: its WCS has {grid.scale:.4g}" pixels; correct or remove the WCS cards')
    if pixel_scale is not None and not np.isclose(pixel_scale, grid.scale, rtol=0.02, atol=0):
        raise InputError(
            f'{name}: its WCS has {grid.scale:.4g}" pixels but pixel_scale is {pixel_scale}; '
            "remove pixel_scale, or correct the WCS"
        )
    return grid
