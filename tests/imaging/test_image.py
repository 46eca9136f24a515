import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from scipy import ndimage

from refsdal import Image, InputError

SHAPE = (90, 100)
ROWS, COLUMNS = np.indices(SHAPE)
GALAXY = 3 * np.exp(-3 * (np.hypot(COLUMNS - 50, ROWS - 45) / 8) ** 0.5)
SKY = 0.01 * np.random.default_rng(1).normal(size=SHAPE)
PIXELS = GALAXY + SKY


def sky_cards(angle=0, handedness=-1, form="CD"):
    cosine, sine = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    matrix = np.array([[handedness * cosine, sine], [-handedness * sine, cosine]])
    cards = {
        "CTYPE1": "RA---TAN",
        "CTYPE2": "DEC--TAN",
        "CRVAL1": 0.0,
        "CRVAL2": 70,
        "CRPIX1": 9,
        "CRPIX2": 5,
    }
    scale = 0.05 / 3600
    if form == "PC":
        cards |= {"CDELT1": scale, "CDELT2": scale}
    matrix = matrix * (scale if form == "CD" else 1)
    return cards | {f"{form}{i + 1}_{j + 1}": matrix[i, j] for i, j in np.ndindex(2, 2)}


@pytest.fixture
def write(tmp_path):
    def write(pixels=PIXELS, cards=(), name="sci.fits", **extensions):
        hdus = [fits.ImageHDU(values, name=key) for key, values in extensions.items()]
        fits.HDUList([fits.PrimaryHDU(pixels, fits.Header(dict(cards))), *hdus]).writeto(tmp_path / name)
        return tmp_path / name

    return write


SIP = {
    "CTYPE1": "RA---TAN-SIP",
    "CTYPE2": "DEC--TAN-SIP",
    "A_ORDER": 2,
    "B_ORDER": 2,
    "A_2_0": 2e-4,
    "B_1_1": 1e-4,
}
GALACTIC = {"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN"}
SWAPPED = {"CTYPE1": "DEC--TAN", "CTYPE2": "RA---TAN"}
HEADERS = [
    sky_cards(115),
    sky_cards(-30, 1, "PC"),
    *(sky_cards(20) | more for more in (SIP, GALACTIC, SWAPPED)),
]


@pytest.mark.parametrize("cards", HEADERS)
def test_offsets_are_west_and_north_for_any_wcs(write, cards):
    grid = Image.read(write(cards=cards)).crop(80, 20, 30).grid.with_origin(31, 29)
    wcs = WCS(cards)
    origin, point = wcs.pixel_to_world(81, 19).icrs, wcs.pixel_to_world(83, 22).icrs
    distance, angle = origin.separation(point).arcsec, origin.position_angle(point).rad
    x, y = grid.to_sky(33, 32)
    assert (x, y) == pytest.approx((-distance * np.sin(angle), distance * np.cos(angle)), abs=1e-4)
    assert grid.to_pixel(x, y) == pytest.approx((33, 32))
    assert WCS(grid.header()).pixel_to_world(33, 32).separation(point) < 0.1 * u.mas


def test_a_plane_of_a_cube_keeps_its_wcs(write):
    cards = sky_cards(form="PC") | {"CTYPE3": "FREQ", "CRVAL3": 1e9, "CDELT3": 1e6, "CTYPE4": "STOKES"}
    assert Image.read(write(PIXELS[None, None], cards)).grid.matrix == pytest.approx(
        0.05 * np.eye(2), abs=1e-5
    )


def test_without_a_wcs_north_is_up_and_east_is_left():
    grid = Image.from_arrays(PIXELS, pixel_scale=0.1).grid
    x, y = grid.coordinates()
    assert (x[0, -1], y[0, -1]) == pytest.approx((4.95, -4.45))
    wcs = WCS(grid.header())
    east, north = wcs.pixel_to_world(*grid.reference).spherical_offsets_to(wcs.pixel_to_world(99, 0))
    assert (east.arcsec, north.arcsec) == pytest.approx((-4.95, -4.45))


def test_a_crop_past_the_edge_is_padded():
    image = Image.from_arrays(PIXELS, pixel_scale=0.1, exposure_time=100, source_mask=GALAXY > 0)
    crop = image.crop(2.2, 86.7, 5)
    assert crop.pixels.shape == crop.grid.shape == (11, 11)
    assert crop.pixels[5, 5] == PIXELS[87, 2]
    assert crop.usable.sum() == crop.source_mask.sum() == 8 * 8
    assert (crop.variance(crop.pixels) > 0).all()
    assert crop.grid.to_sky(5, 5) == pytest.approx(image.grid.to_sky(2, 87))
    with pytest.raises(InputError, match="no usable pixel"):
        image.crop(500, 500, 5)


def test_sky_noise_is_measured_through_light_correlation_and_blanks():
    noise = ndimage.convolve(SKY, np.outer([1, 2, 1], [1, 2, 1]) / 6)
    pixels = 20 * GALAXY + 0.01 * COLUMNS + noise
    pixels[:, :20], pixels[70, 70], pixels[10, 80] = 0, np.inf, 1e4
    image = Image.from_arrays(pixels, pixel_scale=0.1)
    assert image.sigma == pytest.approx(0.01, rel=0.08)
    assert np.count_nonzero(~image.usable) == 20 * 90 + 1


@pytest.mark.parametrize("pedestal", [0, 0.1])
@pytest.mark.parametrize(
    ("per_rate", "cards", "options"),
    [
        (1, {"BUNIT": "ELECTRONS/S", "EXPTIME": 2000, "CCDGAIN": 2}, {}),
        (1, {"EXPTIME": 2000}, {}),
        (1, {"EXPTIME": 5}, {"exposure_time": 2000}),
        (2000, {"BUNIT": "electron", "EXPTIME": 2000}, {}),
        (500, {"BUNIT": "ADU", "GAIN": 4}, {"exposure_time": 2000}),
        (500, {"EXPTIME": 2000}, {"gain": 4}),
        (0.25, {"BUNIT": "count s-1", "GAIN": 4, "EXPTIME": 2000}, {}),
        (0.4, {"BUNIT": "MJy/sr", "PHOTMJSR": 0.4, "XPOSURE": 2000}, {}),
        (50, {"BUNIT": "nJy"}, {"exposure_time": 2000, "gain": 1 / 50}),
    ],
)
def test_the_variance_is_the_same_in_every_unit(write, per_rate, cards, options, pedestal):
    light = GALAXY + pedestal
    rate = np.random.default_rng(2).poisson(2000 * light) / 2000 + SKY
    image = Image.read(write(rate * per_rate, cards), pixel_scale=0.1, **options)
    assert image.variance(light * per_rate) / per_rate**2 == pytest.approx(1e-4 + light / 2000, rel=0.1)


@pytest.mark.parametrize("cards", [{"EXPTIME": 2000}, {"BUNIT": "nJy", "EXPTIME": 2000}, {"BUNIT": "e/s"}])
def test_a_doubtful_header_adds_no_photon_noise(write, cards):
    assert Image.read(write(1000 * PIXELS, cards), pixel_scale=0.1).exposure is None


TOTAL = np.sqrt(1e-4 + GALAXY / 2000)


@pytest.mark.parametrize(
    "extension", [{"ERR": TOTAL}, {"VAR": TOTAL**2}, {"IVAR": TOTAL**-2}, {"IVAR": np.full(SHAPE, 1e4)}]
)
@pytest.mark.parametrize("options", [{}, {"exposure_time": 2000}])
def test_photon_noise_is_counted_once(write, extension, options):
    path = write(cards={"BUNIT": "e-/s", "EXPTIME": 2000}, **extension)
    assert Image.read(path, pixel_scale=0.1, **options).variance(GALAXY) == pytest.approx(TOTAL**2)


def test_a_weight_extension_gives_only_the_pattern(write):
    seconds = np.where(COLUMNS < 40, 500.0, 2000.0)
    sigma = 0.01 * np.sqrt(2000 / seconds)
    seconds[0, 0] = 0
    image = Image.read(write(GALAXY + 100 * SKY * sigma, WHT=seconds), pixel_scale=0.1)
    assert image.sigma[1:] == pytest.approx(sigma[1:], rel=0.05)
    assert not image.usable[0, 0]


@pytest.mark.parametrize("marker", [0, np.nan, np.inf, 1e8])
def test_markers_in_a_noise_map_mask_their_pixels(write, marker):
    sigma = np.where(ROWS < 60, marker, 0.01)
    image = Image.read(write(), pixel_scale=0.1, noise=write(sigma, name="sigma.fits"))
    np.testing.assert_array_equal(image.usable, ROWS >= 60)
    assert (image.sigma == 0.01).all() and not image.pixels[:60].any()


def test_masks_and_saturation(write, tmp_path):
    (tmp_path / "arcs.reg").write_text("physical\nbox(11,21,3,5,0)")
    sigma = np.where(ROWS < 3, -1, 0.01)
    mask = write((ROWS < 3).astype(np.uint8), name="mask.fits")
    options = {"pixel_scale": 0.1, "source_mask": tmp_path / "arcs.reg"}
    image = Image.read(write(), noise=sigma, mask=mask, saturation=1, **options)
    np.testing.assert_array_equal(image.usable, (ROWS >= 3) & (PIXELS < 1))
    np.testing.assert_array_equal(image.source_mask, (abs(COLUMNS - 10) <= 1) & (abs(ROWS - 20) <= 2))
    with pytest.raises(InputError, match="physical"):
        Image.read(write(cards={"LTV1": -40}, name="cut.fits"), **options)


@pytest.mark.parametrize(
    ("cards", "options", "message"),
    [
        ({}, {"pixel_scale": None}, "sci.fits: has no WCS; give pixel_scale"),
        ({}, {"pixel_scale": -1}, "pixel_scale: is -1"),
        (sky_cards(), {}, 'WCS has 0.05" pixels but pixel_scale is 0.1'),
        (sky_cards() | {"CD1_1": 1, "CD2_2": 1}, {}, "correct or remove the WCS"),
        (sky_cards() | {"CD1_1": 1, "CD1_2": 1, "CD2_1": 1, "CD2_2": 1}, {}, "WCS"),
        (sky_cards() | {"CTYPE1": "RA---XYZ"}, {}, "WCS is invalid"),
        ({}, {"noise": -0.1}, "noise: is negative"),
        ({}, {"noise": 0}, "noise: is zero"),
        ({}, {"noise": SKY}, r"noise \(.*noise.fits\): is negative in \d+ pixels"),
        ({}, {"noise": TOTAL**2}, "standard deviation"),
        ({}, {"noise": "absent.fits"}, "absent.fits: No such file"),
        ({}, {"noise": 1, "background_rms": 1}, "give only one"),
        ({}, {"weight": TOTAL.T}, "is 90 x 100 pixels but the image is 100 x 90"),
        ({}, {"exposure_time": -5}, "exposure_time: is negative"),
        ({"BUNIT": "MJy/sr"}, {"exposure_time": 100}, "add gain"),
        ({}, {"mask": np.ones(SHAPE)}, "a mask marks what to leave out"),
        ({}, {"source_mask": np.zeros(SHAPE)}, "source_mask: marks no usable pixel"),
        ({}, {"psf": SKY}, "psf.fits: is not a PSF"),
    ],
)
def test_bad_input_gets_one_line(write, cards, options, message):
    options = {k: write(v, name=f"{k}.fits") if isinstance(v, np.ndarray) else v for k, v in options.items()}
    with pytest.raises(InputError, match=message) as caught:
        Image.read(write(cards=cards), **{"pixel_scale": 0.1} | options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("pixels", [np.zeros(SHAPE), np.ones(SHAPE), PIXELS[:10, :10]])
def test_noise_cannot_be_measured_without_sky(pixels):
    with pytest.raises(InputError, match="give noise or background_rms"):
        Image.from_arrays(pixels, pixel_scale=0.1)
    assert Image.from_arrays(pixels, pixel_scale=0.1, noise=1, exposure_time=5).usable.all()


def test_real_noise_matches_the_published_recipe(sample_data):
    folder = sample_data / "imaging" / "B0712+472"
    image = Image.read(folder / "B0712_nirc2_n_Kp_6x6.fits", pixel_scale=0.01)
    published = fits.getdata(folder / "B0712_nirc2_n_Kp_6x6_rms.fits")
    assert np.median(np.sqrt(image.variance(image.pixels)) / published) == pytest.approx(1, abs=0.1)
