import gzip

import numpy as np
import pytest
from astropy.io import fits

from refsdal import InputError
from refsdal.files.fits import read_fits_image

PIXELS = np.random.default_rng(0).integers(0, 1000, (20, 30)).astype(np.float32)


def write(path, *hdus):
    fits.HDUList([fits.PrimaryHDU(header=fits.Header({"EXPTIME": 50})), *hdus]).writeto(path)
    return path


def scaled(dtype, **scaling):
    hdu = fits.ImageHDU(PIXELS.copy())
    hdu.scale(dtype, **scaling)
    return hdu


FORMS = {
    "extension.fits": lambda: [fits.ImageHDU(PIXELS)],
    "zipped.fits.gz": lambda: [fits.ImageHDU(PIXELS)],
    "after_others.fits": lambda: [
        fits.BinTableHDU.from_columns([fits.Column("a", "E", array=[1])]),
        fits.ImageHDU(PIXELS + 1, name="ERR"),
        fits.ImageHDU(PIXELS, name="SCI"),
    ],
    "tiled.fits.fz": lambda: [fits.CompImageHDU(PIXELS.astype(np.int32))],
    "unsigned.fits": lambda: [fits.ImageHDU(PIXELS.astype(np.uint16))],
    "scaled.fits": lambda: [scaled("int16", bscale=0.5, bzero=100)],
    "degenerate.fits": lambda: [fits.ImageHDU(PIXELS[None, None])],
}


@pytest.mark.parametrize("name", FORMS)
def test_ordinary_forms_read_alike(tmp_path, name):
    data, header = read_fits_image(write(tmp_path / name, *FORMS[name]()))
    np.testing.assert_array_equal(data, PIXELS)
    assert data.dtype.isnative and data.dtype.kind == "f"
    assert header["EXPTIME"] == 50


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize(("dtype", "value", "blank"), [("i2", -99, -99), ("i2", 0, 0), ("u2", 0, -32768)])
def test_blank_integers_become_nan(tmp_path, kind, dtype, value, blank):
    counts = (PIXELS + 1).astype(dtype)
    counts[3, 4] = value
    hdu = kind(counts)
    hdu.header["BLANK"] = blank
    data, _ = read_fits_image(write(tmp_path / "blank.fits", hdu))
    assert np.argwhere(np.isnan(data)).tolist() == [[3, 4]]
    assert data[0, 0] == PIXELS[0, 0] + 1


def test_extensions_by_name_number_and_version(tmp_path):
    path = write(tmp_path / "chips.fits", *(fits.ImageHDU(PIXELS * v, name="SCI", ver=v) for v in (1, 2)))
    for suffix, factor in {"[sci]": 1, "[2]": 2, "[SCI, 2]": 2}.items():
        np.testing.assert_array_equal(read_fits_image(f"{path}{suffix}")[0], PIXELS * factor)
    with pytest.raises(InputError, match="2 SCI extensions"):
        read_fits_image(path)
    for suffix in ("[ERR]", "[0]", "[7]"):
        with pytest.raises(InputError, match=r"its images are: \[1\] SCI, \[2\] SCI"):
            read_fits_image(f"{path}{suffix}")


@pytest.mark.parametrize("name", ["extension.fits", "zipped.fits.gz", "tiled.fits.fz"])
def test_a_file_cut_short_is_refused(tmp_path, name):
    path = write(tmp_path / name, *FORMS[name]())
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2 if name.endswith("gz") else 2 * 2880 + 500])
    with pytest.raises(InputError, match=f"{name}.*cut short"):
        read_fits_image(path)


def test_what_is_no_image_is_refused(tmp_path):
    (tmp_path / "text.fits").write_text("not found")
    (tmp_path / "empty.fits").touch()
    write(tmp_path / "bare.fits")
    write(tmp_path / "cube.fits", fits.ImageHDU(np.zeros((3, 4, 5))))
    causes = {
        "text": "not a FITS",
        "empty": "not a FITS",
        "bare": "no image",
        "cube": "cube",
        "gone": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.fits: .*{cause}"):
            read_fits_image(tmp_path / f"{name}.fits")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_size_is_refused_from_the_header_alone(tmp_path, pack):
    header = fits.PrimaryHDU(PIXELS).header
    header.update(NAXIS1=100_000, NAXIS2=100_000)
    (tmp_path / "huge.fits").write_bytes(pack(header.tostring().encode()))
    with pytest.raises(InputError, match="over the limit"):
        read_fits_image(tmp_path / "huge.fits")


def test_a_malformed_card_is_not_guessed_at(tmp_path):
    path = write(tmp_path / "card.fits", fits.ImageHDU(PIXELS, fits.Header({"BUNIT": "COUNTS/S"})))
    path.write_bytes(path.read_bytes().replace(b"'COUNTS/S'", b" COUNTS/S "))
    assert "BUNIT" not in read_fits_image(path)[1]
    path.write_bytes(path.read_bytes().replace(b"BUNIT ", b"CTYPE1"))
    with pytest.raises(InputError, match="CTYPE1 card"):
        read_fits_image(path)
