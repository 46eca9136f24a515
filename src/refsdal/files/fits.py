"""Two-dimensional images in FITS files."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from astropy.wcs import WCS
from astropy.wcs.utils import wcs_to_celestial_frame

from refsdal.errors import InputError

MAX_PIXELS = 150_000_000


def split_extension(path: str | Path) -> tuple[Path, int | str | tuple[str, int] | None]:
    """The file and the extension in "file.fits[1]", "file.fits[SCI]" or "file.fits[SCI,2]"."""
    match = re.fullmatch(r"(.+)\[\s*([^\[\],]+?)\s*(?:,\s*(\d+)\s*)?\]", str(path))
    if match is None:
        return Path(path), None
    file, name, version = match.groups()
    if version:
        return Path(file), (name, int(version))
    return Path(file), int(name) if name.isdecimal() else name


@contextmanager
def open_fits(path: Path) -> Iterator[fits.HDUList]:
    """Open a FITS file, and turn any failure to read it into one line that names it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            with path.open("rb") as stream, fits.open(stream, memmap=False, uint=False) as hdus:
                yield hdus
    except InputError:
        raise
    except Exception as error:
        # Damage surfaces as any of a dozen classes, from astropy and the decompressors.
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{path}: {error.strerror}; give the path of a FITS file") from None
        raise InputError(
            f"{path}: not a FITS file, or one that is cut short; copy or export it again"
        ) from None


def read_fits_image(path: str | Path, max_pixels: int = MAX_PIXELS) -> tuple[np.ndarray, fits.Header]:
    """An image as floats, with blank pixels NaN, and its header with those of an empty primary added.

    Unless the path names an extension, the image is the one called SCI, or else the first.
    """
    file, extension = split_extension(path)
    with open_fits(file) as hdus:
        hdu = _science(hdus, file, max_pixels) if extension is None else _named(hdus, file, extension)
        data = _load(hdu, path, max_pixels)
        header = hdu.header.copy()
        if hdu is not hdus[0] and not _holds_image(hdus[0]):
            header.extend(hdus[0].header, unique=True)
        return data, _legible(header, path)


def companions(path: str | Path, header: fits.Header) -> dict[str, str]:
    """The paths, by name, of the file's other images that share the EXTVER of the one with this header."""
    file, _ = split_extension(path)
    version, own_name = header.get("EXTVER", 1), str(header.get("EXTNAME")).upper()
    with open_fits(file) as hdus:
        names = [hdu.name.upper() for hdu in hdus if _holds_image(hdu) and hdu.ver == version]
    return {name: f"{file}[{name},{version}]" for name in names if name != own_name}


def read_wcs(path: str | Path, header: fits.Header) -> WCS | None:
    """The celestial WCS with its distortions, or None where the header has no sky axes with a scale."""
    if not any(re.fullmatch(r"CD\d_\d|PC\d_\d|CDELT\d", key) for key in header):
        return None
    with open_fits(split_extension(path)[0]) as hdus:
        try:
            wcs = WCS(header, fobj=hdus, naxis=2)
            if wcs.has_celestial:
                wcs_to_celestial_frame(wcs)
        except (ValueError, KeyError, MemoryError) as error:
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"{path}: its WCS is invalid ({cause}); correct or remove those cards") from None
    return wcs if wcs.has_celestial else None


def _legible(header: fits.Header, path: str | Path) -> fits.Header:
    """Without the cards that cannot be parsed. Astropy's repair would read a bare COUNTS/S as COUNTS."""
    cards = []
    for card in header.cards:
        try:
            if card.value is not None:
                cards.append(card)
        except fits.VerifyError:
            if re.match(r"(CD|PC|CDELT|CROTA|CRPIX|CRVAL|CTYPE)\d", card.keyword):
                raise InputError(f"{path}: its {card.keyword} card cannot be read; correct it") from None
    return fits.Header(cards)


def _holds_image(hdu: fits.ImageHDU) -> bool:
    return hdu.is_image and not isinstance(hdu, fits.GroupsHDU) and len(hdu.shape) >= 2 and all(hdu.shape)


def _science(hdus: fits.HDUList, file: Path, max_pixels: int) -> fits.ImageHDU:
    images: list[fits.ImageHDU] = []
    for hdu in filter(_holds_image, hdus):
        if not images:
            # Before a compressed file is unpacked to reach the next header.
            _check_size(hdu, file, max_pixels)
        images.append(hdu)
    science = [hdu for hdu in images if hdu.name.upper() == "SCI"]
    if len(science) > 1:
        raise InputError(f'{file}: has {len(science)} SCI extensions; name one, as in "{file.name}[SCI,1]"')
    if not images:
        raise InputError(f"{file}: holds no image, or is cut short; give a FITS image")
    return (science or images)[0]


def _named(hdus: fits.HDUList, file: Path, extension: int | str | tuple[str, int]) -> fits.ImageHDU:
    try:
        if _holds_image(hdus[extension]):
            return hdus[extension]
    except KeyError, IndexError:
        pass
    choices = ", ".join(f"[{i}] {hdu.name}".strip() for i, hdu in enumerate(hdus) if _holds_image(hdu))
    raise InputError(f"{file}: has no image in extension {extension}; its images are: {choices or 'none'}")


def _check_size(hdu: fits.ImageHDU, path: str | Path, max_pixels: int) -> None:
    if math.prod(hdu.shape) > max_pixels:
        size = " x ".join(map(str, hdu.shape[::-1]))
        raise InputError(f"{path}: {size} pixels is over the limit of {max_pixels:,}; make a smaller cutout")


def _load(hdu: fits.ImageHDU, path: str | Path, max_pixels: int) -> np.ndarray:
    _check_size(hdu, path, max_pixels)
    if math.prod(hdu.shape[:-2]) > 1:
        size = " x ".join(map(str, hdu.shape[::-1]))
        raise InputError(f"{path}: is a {size} cube; save one plane of it as an image")
    data = hdu.data
    return data.reshape(data.shape[-2:]).astype(np.result_type(data.dtype, np.float32))
