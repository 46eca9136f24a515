import numpy as np
import pytest
from astropy.wcs import WCS

from refsdal import InputError
from refsdal.files.ds9 import read_regions, region_mask

ROWS, COLUMNS = np.indices((40, 50))
PREAMBLE = "# Region file format: DS9 version 4.1\nglobal color=green include=1 source=1\n"


def mask_of(tmp_path, text, wcs=None, **options):
    (tmp_path / "mask.reg").write_bytes(text.encode())
    return region_mask(read_regions(tmp_path / "mask.reg", **options), ROWS.shape, wcs)


def disc(column, row, radius):
    return np.hypot(COLUMNS - column, ROWS - row) < radius


@pytest.mark.parametrize(
    "text",
    [
        PREAMBLE + "image\ncircle(21,11,6.5)\n-circle(21,11,2.5)\npoint(3,3)\n# text(4,4) text={a}\n",
        "\ufeffIMAGE\r\n-CIRCLE(21,11,2.5)\r\nCIRCLE(21,11,6.5)\r\n",
        "image; annulus 21 11 2.5 6.5; circle(-500,-500,3)",
    ],
)
def test_a_ring_counted_from_pixel_one(tmp_path, text):
    np.testing.assert_array_equal(mask_of(tmp_path, text), disc(20, 10, 6.5) & ~disc(20, 10, 2.5))


def test_exclusions_alone_cut_holes_in_the_frame(tmp_path):
    np.testing.assert_array_equal(mask_of(tmp_path, "image\n-circle(1,1,5.5)"), ~disc(0, 0, 5.5))


def test_physical_coordinates_need_the_callers_word(tmp_path):
    text = PREAMBLE + "physical\ncircle(21,11,6.5)"
    np.testing.assert_array_equal(mask_of(tmp_path, text, physical_is_image=True), disc(20, 10, 6.5))
    with pytest.raises(InputError, match="physical"):
        mask_of(tmp_path, text)


@pytest.mark.parametrize("handedness", [-1, 1])
def test_sky_shapes_follow_the_wcs(tmp_path, handedness):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---TAN", "DEC--TAN"], [30, 60], [21, 16]
    wcs.wcs.cd = np.array([[0.8 * handedness, 0.6], [-0.6 * handedness, 0.8]]) / 3600
    text = 'icrs\nellipse(30,60,12.3",4.2",30)'
    east, north = np.tensordot(wcs.wcs.cd * 3600, [COLUMNS - 20, ROWS - 15], 1)
    turned = (-east + 1j * north) * np.exp(-1j * np.radians(30))
    expected = np.hypot(turned.real / 12.3, turned.imag / 4.2) < 1
    np.testing.assert_array_equal(mask_of(tmp_path, text, wcs), expected)
    with pytest.raises(InputError, match="need a WCS"):
        mask_of(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("POLYGON(1,1,9,1,9,9)", "no coordinate-system line"),
        ("", "no coordinate-system line"),
        ("circle(9,9,2)\nimage\ncircle(3,3,2)", "skipping"),
        ("image\npoint(3,3)", "no shape with an area"),
        ("image\ncircle(3,3,2)\npanda(9,9,0,360,4,1,5,1)", "panda"),
        ("image\ncircle(3,3,2)\ncircle(3,x,2)", "mask.reg"),
        ("image\ncircle(3,3,2)\ncircle(3,3", "mask.reg"),
    ],
)
def test_no_shape_is_lost_in_silence(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        mask_of(tmp_path, text)


def test_real_files(sample_data):
    folder = sample_data / "counts" / "formats"
    assert len(read_regions(folder / "macs1115_aster.reg")) == 63
    with pytest.raises(InputError, match="no coordinate-system line"):
        read_regions(folder / "zw2089_edgemask.reg")
