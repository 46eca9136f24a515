"""Catalogues, masks, footprints and apertures."""

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import Angle, SkyCoord
from astropy.io import fits
from astropy.table import Table

from refsdal.counts.apertures import on_grid, overlap
from refsdal.counts.field import read_field
from refsdal.counts.selection import completeness_limit, star_cut
from refsdal.counts.settings import Apertures, Placement, Reading, Selection
from refsdal.counts.sky import deproject, unit_vectors
from refsdal.counts.weights import Counting, Measure
from refsdal.errors import InputError
from refsdal.workflows.counts_samples import Control, control_sample

PLAIN, EDGES = Reading(system="vega", min_fwhm=0), Selection().edges
CENTER, COUNT = unit_vectors(150.0, -0.02), Measure("count", 45)


@pytest.fixture
def field_of(tmp_path):
    def read(columns, *masks, reading=PLAIN, form="fits"):
        Table(columns).write(tmp_path / "field", format=form, overwrite=True)
        return read_field(tmp_path / "field", reading, Selection(), masks)

    return read


@pytest.mark.parametrize(("ra", "dec"), [(150, 30), (0, 0), (0, 90), (200, -89.99)])
def test_counts_agree_with_astropy_anywhere(mock_catalogue, field_of, ra, dec):
    columns = mock_catalogue(ra, dec)
    columns["redshift"] = z = np.linspace(0.1, 2, 3000)
    field, center = field_of(columns), unit_vectors(ra + 0.003, np.clip(dec - 0.002, -90, 90))
    r = (
        SkyCoord(columns["ra"], columns["dec"], unit="deg")
        .separation(SkyCoord(ra + 0.003, dec - 0.002, unit="deg"))
        .arcsec
    )
    inside = (r > 2.5) & (r <= 45) & (columns["mag"] >= 18.5) & (columns["mag"] < 24.5)
    assert (
        field.galaxies.count(center, 2.5, 45, EDGES)[0].tolist()
        == np.histogram(columns["mag"][inside], EDGES)[0].tolist()
    )
    weights = ((1.5 * z - z**2) / np.maximum(r, 10))[inside & (z <= 1.5)]
    for statistic, expected in (("mean", weights.sum()), ("median", len(weights) * np.median(weights))):
        found = field.corrected(center, Measure("z_over_r", 45), Counting(2.5, statistic, 1.5))
        assert found == pytest.approx(expected)
    grid = on_grid(field.footprint, 45)
    assert len(grid) == 16
    assert overlap(grid, 45) == pytest.approx(16)
    assert field.coverage(grid, 2.5, COUNT).min() > 0.95


def test_catalogues_as_people_save_them_give_the_same_counts(mock_catalogue, field_of, tmp_path):
    columns = mock_catalogue(number=300)
    clean = field_of(columns).galaxies.count(CENTER, 2.5, 150, EDGES)
    ra = Angle(columns["ra"], u.deg).to_string(u.hourangle, sep=":", precision=5)
    dec = Angle(columns["dec"], u.deg).to_string(sep=" ", precision=4)  # many begin with -0
    rows = [f"{a};{d};{m + 0.42:.3f}" for a, d, m in zip(ra, dec, columns["mag"], strict=True)]
    rows[5:5] = [";;", f"{ra[0]};{dec[1]};99", ""]
    (tmp_path / "saved.csv").write_text("\n".join(["Field 3, AB", "Ra;DEC;Mag_Auto", *rows]))
    saved = read_field(tmp_path / "saved.csv", Reading(system="ab", min_fwhm=0), Selection())
    assert saved.galaxies.count(CENTER, 2.5, 150, EDGES).tolist() == clean.tolist()
    in_radians = columns | {name: np.deg2rad(columns[name]) * u.rad for name in ("ra", "dec")}
    assert (
        field_of(in_radians, form="votable").galaxies.count(CENTER, 2.5, 150, EDGES).tolist()
        == clean.tolist()
    )


def test_each_cut_rejects_on_its_own(mock_catalogue, field_of):
    columns = mock_catalogue() | {"FWHM_IMAGE": np.geomspace(0.6, 4, 3000), "A_IMAGE": np.ones(3000)}
    columns |= {"B_IMAGE": np.ones(3000), "flags": np.zeros(3000)}
    columns["mag"][:5] = [20, 20, 20, 18.4, 20]
    columns["FWHM_IMAGE"][0], columns["B_IMAGE"][1], columns["flags"][2] = 0.25, 0.11, 4
    field = field_of(columns, reading=Reading(system="vega", keep={"flags": {"max": 3}}))
    assert sorted(field.galaxies.magnitude) == sorted(m for m in columns["mag"][4:] if 18.5 <= m < 24.5)


@pytest.mark.parametrize("kind", ["sky", "pixels", "fits"])
def test_masked_area_is_corrected_for(mock_catalogue, field_of, tmp_path, kind):
    """A disc of radius 20 at the centre of an aperture of 45."""
    path = tmp_path / ("mask.fits" if kind == "fits" else "mask.reg")
    if kind == "fits":
        fits.writeto(path, (np.hypot(*(np.indices((800, 800)) - 400)) < 40).astype(np.uint8))
    else:
        path.write_text('icrs\ncircle(150,-0.02,20")\n' if kind == "sky" else "image\ncircle(401,401,40)\n")
    field = field_of(mock_catalogue(), path)
    assert field.galaxies.count(CENTER, 0, 19.5, EDGES).sum() == 0
    assert field.coverage(CENTER, 0, COUNT) == pytest.approx(1 - (20 / 45) ** 2, abs=0.01)
    assert field.coverage(CENTER, 0, Measure("inv_r", 45)) == pytest.approx(25 / 40, abs=0.01)
    seen = field.galaxies.count(CENTER, 0, 45, EDGES).sum()
    assert field.corrected(CENTER, COUNT, Counting(0)) == pytest.approx(seen / (1 - (20 / 45) ** 2), rel=0.01)


def test_edges_and_gaps_are_not_empty_sky(mock_catalogue, field_of):
    columns = mock_catalogue(number=12000)
    kept = (columns["X_IMAGE"] < 401) | (columns["Y_IMAGE"] < 401)  # one quadrant was never observed
    field = field_of({name: values[kept] for name, values in columns.items()})
    centers = deproject(np.array([[-100.0, -100], [-200, -100], [70, 70], [100, 0], [9000, 0]]), CENTER[0])
    np.testing.assert_allclose(field.coverage(centers, 0, COUNT), [1, 0.5, 0, 0.5, 0], atol=0.06)


def test_a_sparse_outline_has_the_true_area(mock_catalogue, field_of):
    areas = [field_of(mock_catalogue(number=60, seed=seed)).footprint.outline_area for seed in range(20)]
    assert np.mean(areas) == pytest.approx(400**2, rel=0.04)


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        ("POLYGON(1,1,50,1,50,50)\n", "no coordinate-system line"),
        ("image\npoint(3,3)\n", "no shape"),
        ('icrs\ncircle(151,0,20")\n', "masks no part"),
        ("image\nbox(400,400,2000,2000,0)\n", "leave no galaxy"),
    ],
)
def test_useless_masks_are_named(mock_catalogue, field_of, tmp_path, regions, message):
    (tmp_path / "mask.reg").write_text(regions)
    with pytest.raises(InputError, match=message):
        field_of(mock_catalogue(), tmp_path / "mask.reg")


def test_faulty_catalogues_are_named(mock_catalogue, field_of):
    columns = mock_catalogue()
    for lost, message in (("dec", "no column for dec"), ("mag", "no column for magnitude")):
        with pytest.raises(InputError, match=message):
            field_of({name: values for name, values in columns.items() if name != lost})
    with pytest.raises(InputError, match=r"no column for fwhm.*min_fwhm = 0"):
        field_of(columns, reading=Reading(system="ab"))
    with pytest.raises(InputError, match="complete only to magnitude 23"):
        field_of(columns | {"mag": columns["mag"] - 2})
    with pytest.raises(InputError, match="row 1: dec is missing or no angle"):
        field_of(columns | {"dec": columns["ra"]})


def test_completeness_limit():
    rng = np.random.default_rng(0)
    magnitude = 27 - rng.exponential(1 / (0.3 * np.log(10)), 30_000)
    found = magnitude[rng.random(30_000) < 1 / (1 + np.exp((magnitude - 24.3) / 0.2))]
    assert completeness_limit(found) == pytest.approx(24.3 - 0.2 * np.log(4), abs=0.3)


def test_the_cut_against_stars_follows_the_seeing():
    rng = np.random.default_rng(0)
    galaxies = rng.lognormal(np.log(1.6), 0.3, 500)
    assert star_cut(np.append(galaxies, rng.normal(0.7, 0.015, 40))) == pytest.approx(0.91, abs=0.02)
    assert star_cut(np.append(galaxies, rng.normal(0.1, 0.003, 40))) == 0.13
    assert star_cut(galaxies) == star_cut(galaxies[galaxies > 1.3]) == 0.13


def test_stars_that_stay_are_flagged_despite_a_cosmic_ray(mock_catalogue, field_of):
    columns = mock_catalogue() | {"fwhm_arcsec": np.random.default_rng(1).lognormal(0.4, 0.3, 3000)}
    columns["fwhm_arcsec"][0], columns["mag"][0] = 0.05, 21
    assert field_of(columns, reading=Reading(system="Vega")).keeps_stars
    columns["fwhm_arcsec"][::10] = 0.7
    assert not field_of(columns, reading=Reading(system="Vega")).keeps_stars


def test_one_bad_position_is_blamed_on_its_own_line(mock_catalogue, field_of):
    columns = mock_catalogue()
    columns["ra"] = columns["ra"].astype(str)
    columns["ra"][40] = "#DIV/0!"  # in the first column, it must not pass for a remark
    with pytest.raises(InputError, match="line 42: ra is '#DIV/0!'"):
        field_of(columns, form="csv")


@pytest.mark.parametrize("placement", ["grid", "random"])
def test_the_error_of_a_small_control_is_its_real_scatter(mock_catalogue, field_of, placement):
    """Many apertures on one small field say no more than the field's galaxies do."""
    means, errors = [], []
    for seed in range(25):
        field = field_of(mock_catalogue(side=280.0, number=1500, seed=seed))
        control = Control("own", [field], Placement(placement=placement, number=300))
        sample = control_sample(control, [], 45, Apertures(), EDGES)
        means.append(sample.corrected.sum(axis=1).mean())
        errors.append(sample.mean_error(sample.corrected.sum(axis=1)))
    # The total number of sources is fixed here, so only those within the magnitude limits can scatter.
    assert np.mean(errors) == pytest.approx(np.sqrt(np.mean(means) / sample.independent), rel=0.25)
    assert np.std(means) < 1.3 * np.mean(errors)


def test_j1206_counts(sample_data):
    columns = {"ra": "iunconv_X_WORLD", "dec": "iunconv_Y_WORLD", "magnitude": "i", "redshift": "zb"}
    reading = Reading(system="ab", columns=columns, min_fwhm=0, keep={"class": {"min": 0}})
    selection = Selection(bright=17, faint=24.001, system="ab")
    field = read_field(sample_data / "counts/j1206_field/j1206_galaxies.cat", reading, selection)
    lens, counting = unit_vectors(181.62354, 43.53822), Counting(5, z_limit=1.789)
    assert [field.galaxies.weigh(lens, Measure("count", r), counting)[0] for r in (45, 120)] == [35, 197]
