import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from refsdal.counts.detection import detect, detect_sources
from refsdal.counts.selection import completeness_limit
from refsdal.counts.settings import Reading
from refsdal.counts.sky import arc, search_tree, unit_vectors
from refsdal.files.fits import read_fits_image
from refsdal.files.tables import read_table


@pytest.mark.parametrize(
    ("image", "weight", "catalogue", "zero_point"),
    [
        ("xdf_f814w_sci.fits", "xdf_f814w_wht.fits", "xdf_sextractor.cat", 25.94),
        ("ntt_galaxies.fits", "ntt_galaxies.weight.fits", "ntt_sextractor.cat", 30.0),
    ],
)
def test_against_sextractor(sample_data, image, weight, catalogue, zero_point):
    folder = sample_data / "counts/images"
    found, table = (
        detect(read_fits_image(folder / image)[0], read_fits_image(folder / weight)[0]),
        read_table(folder / catalogue),
    )
    ours, theirs = zero_point - 2.5 * np.log10(found["flux"]), table.numbers("MAG_AUTO")
    limit = completeness_limit(theirs[theirs < 90])
    assert np.sum(ours < limit) == pytest.approx(np.sum(theirs < limit), rel=0.05)
    positions = np.column_stack([table.numbers("X_IMAGE"), table.numbers("Y_IMAGE")]) - 1
    nearest = search_tree(np.column_stack([found["x"], found["y"]])).query(positions)[1]
    assert np.median(np.abs(ours[nearest] - theirs)[theirs < limit]) < 0.03


def test_positions_magnitudes_and_widths_on_a_simulated_image(tmp_path):
    rng = np.random.default_rng(0)
    pixels = np.mgrid[30:300:50, 30:300:50].reshape(2, -1).T + rng.random((36, 2))
    y, x = np.indices((310, 360))
    image = rng.normal(5, 0.1, x.shape)
    for x0, y0 in pixels:
        image += 1000 / (8 * np.pi) * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / 8)
    image[:, 320:] = 0  # a mosaic's margin
    wcs = WCS({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL2": 40, "CDELT1": -1e-4, "CDELT2": 1e-4})
    fits.writeto(tmp_path / "image.fits", image, wcs.to_header())
    sources = detect_sources(tmp_path / "image.fits", None, Reading(system="ab", zero_point=27.5))
    distance, nearest = search_tree(sources.directions).query(unit_vectors(*wcs.wcs_pix2world(pixels, 0).T))
    assert len(sources.z) == 36
    assert arc(distance).max() < 0.02
    np.testing.assert_allclose(sources.magnitude[nearest], 20, atol=0.02)
    np.testing.assert_allclose(sources.fwhm, 2.355 * 2 * 0.36, rtol=0.05)
    assert sources.blank.sum() == 310 * 40
