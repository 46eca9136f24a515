"""A fit's maps as FITS files, one folder to an image."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from refsdal.files.atomic import write_bytes
from refsdal.imaging.grid import PixelGrid
from refsdal.runs.folder import file_stems
from refsdal.workflows.result import ImageProducts, RadioProducts, Result


def image_folders(result: Result) -> dict[str, str]:
    return {name: f"images/{stem}" for name, stem in file_stems(result.images).items()}


def radio_folders(result: Result) -> dict[str, str]:
    return {name: f"visibilities/{stem}" for name, stem in file_stems(result.radio).items()}


def write_products(result: Result, folder: Path) -> None:
    for name, place in radio_folders(result).items():
        (folder / place).mkdir(parents=True, exist_ok=True)
        _write_radio(result.radio[name], folder / place, fits.Header({"CONVERGE": result.converged}))
    for name, place in image_folders(result).items():
        (folder / place).mkdir(parents=True, exist_ok=True)
        _write_image(result.images[name], folder / place, fits.Header({"CONVERGE": result.converged}))


def _write_image(image: ImageProducts, folder: Path, cards: fits.Header) -> None:
    unit = image.unit
    maps = {
        "model": (image.model, unit),
        "data": (image.data, unit),
        "residual": (image.residual, ""),
        "sigma": (image.sigma, unit),
        "model_error": (image.model_error, unit),
        "fitted": (image.fitted.astype(np.uint8), ""),
    } | {part: (values, unit) for part, values in image.parts.items()}
    write_maps(folder / "model.fits", maps, image.grid.header() + cards)
    for name, stem in file_stems(image.sources).items():
        source = image.sources[name]
        maps = {"brightness": (source.brightness, unit), "error": (source.error, unit)}
        write_maps(folder / f"light_{stem}.fits", maps, source.grid.header() + cards)
    write_psf(image, folder, cards)


def write_psf(image: ImageProducts, folder: Path, cards: fits.Header) -> None:
    """Its header states its sampling, so a fit takes it with no further key."""
    psf, header = image.psf, psf_grid(image).header() + cards
    header["OVERSAMP"] = psf.oversampling, "samples to a pixel"
    header["INTEGRAT"] = True, "already integrated over a pixel"
    write_maps(folder / "psf.fits", {"psf": (psf.values, ""), "error": (psf.error, "")}, header)


def _write_radio(radio: RadioProducts, folder: Path, cards: fits.Header) -> None:
    major, minor, angle = radio.beam
    beam = fits.Header({"BMAJ": major / 3600, "BMIN": minor / 3600, "BPA": angle, "NOISE": radio.noise})
    maps = {
        "model": (radio.model, "Jy/pixel"),
        "dirty": (radio.dirty, "Jy/beam"),
        "residual": (radio.residual, "Jy/beam"),
        "mask": (radio.mask.astype(np.uint8), ""),
    }
    write_maps(folder / "model.fits", maps, radio.grid.header() + beam + cards)
    light = {"brightness": radio.source, "error": radio.source_error}
    source = {name: (values / radio.grid.scale**2, "Jy/arcsec2") for name, values in light.items()}
    write_maps(folder / "light_source.fits", source, radio.source_grid.header() + cards)


def psf_grid(image: ImageProducts) -> PixelGrid:
    """The PSF's samples on the sky, for a point source at the origin."""
    grid, (rows, columns) = image.grid, image.psf.values.shape
    middle = (columns - 1) / 2, (rows - 1) / 2
    wcs = grid.wcs and WCS(grid.header())
    if wcs:
        wcs.wcs.crpix = np.add(middle, 1)
    return PixelGrid((rows, columns), grid.matrix / image.psf.oversampling, middle, wcs)


def write_maps(path: Path, maps: Mapping[str, tuple[np.ndarray, str]], header: fits.Header) -> None:
    """The first map is the primary image, so that any viewer shows it."""
    hdus = fits.HDUList()
    for name, (values, unit) in maps.items():
        hdu = (fits.ImageHDU if hdus else fits.PrimaryHDU)(np.asarray(values), header)
        hdu.header["EXTNAME"] = name.upper()
        if unit:
            hdu.header["BUNIT"] = unit.encode("unicode_escape").decode()
        hdus.append(hdu)
    stream = io.BytesIO()
    hdus.writeto(stream)
    write_bytes(path, stream.getvalue())
