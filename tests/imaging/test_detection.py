import numpy as np
import pytest

from refsdal import Image, InputError
from refsdal.imaging.detection import (
    find_bad_pixels,
    find_lens,
    find_neighbours,
    find_point_sources,
    refine_peak,
)

SIDE = 101
ROWS, COLUMNS = np.indices((SIDE, SIDE))
FINE_ROWS, FINE_COLUMNS = (np.indices((3 * SIDE, 3 * SIDE)) - 1) / 3
LENS = (53.3, 47.6)
QUASARS = {
    "cross": [(30.2, 52.5), (75.6, 44.1), (57.4, 68.8), (49.1, 27.3)],
    "cusp": [(24.5, 49.2), (28.3, 62.6), (27.7, 34.9), (68.2, 47.1)],
    "double": [(22.4, 60.3), (65.7, 44.2)],
}


def render(profile, column, row):
    fine = profile(np.hypot(FINE_COLUMNS - column, FINE_ROWS - row))
    return fine.reshape(SIDE, 3, SIDE, 3).sum((1, 3)) / fine.sum()


def point(column, row, fwhm=2.2):
    return render(lambda radius: (1 + (radius / (0.88 * fwhm)) ** 2) ** -2.5, column, row)


def galaxy(column, row):
    return render(lambda radius: np.exp(-3.67 * (np.hypot(radius, 1.2) / 7) ** 0.5), column, row)


def observe(light, **options):
    noise = np.sqrt(1 + light / 30) * np.random.default_rng(0).normal(size=light.shape)
    return Image.from_arrays(light + noise, pixel_scale=0.05, background_rms=1, exposure_time=30, **options)


@pytest.mark.parametrize("name", QUASARS)
@pytest.mark.parametrize("options", [{}, {"psf": point(50, 50)}])
def test_a_lens_a_hundred_times_fainter_than_each_quasar(name, options):
    ring = render(lambda radius: np.exp(-0.5 * ((radius - 23) / 2) ** 2), *LENS)
    light = 3e5 * sum(point(*at) for at in QUASARS[name]) + 3e3 * galaxy(*LENS) + 1e4 * ring
    image = observe(light + 4e3 * galaxy(88, 88), **options)
    found = sorted(source[:2] for source in find_point_sources(image))
    assert np.array(found) == pytest.approx(np.array(sorted(QUASARS[name])), abs=0.1)
    assert find_lens(image, QUASARS[name]) == pytest.approx(LENS, abs=0.5)


def test_without_quasars_the_lens_is_the_central_galaxy():
    light = 2e4 * galaxy(*LENS) + 4e4 * galaxy(10, 85) + 1e5 * point(40, 30)
    assert find_lens(observe(light, psf=point(50, 50))) == pytest.approx(LENS, abs=0.2)
    assert find_lens(observe(2e4 * galaxy(*LENS))) == pytest.approx(LENS, abs=0.2)


def test_with_no_galaxy_to_see():
    image = observe(1e4 * sum(point(*at) for at in QUASARS["cross"]))
    assert find_lens(image, QUASARS["cross"]) == pytest.approx(np.mean(QUASARS["cross"], axis=0))
    with pytest.raises(InputError, match="no galaxy"):
        find_lens(observe(np.zeros((SIDE, SIDE))))


@pytest.mark.parametrize("fwhm", [2, 7])
@pytest.mark.parametrize("damage", ["none", "saturated", "masked", "hot"])
def test_a_peak_is_refined_despite_its_core(fwhm, damage):
    light = 1e6 * point(40.3, 60.8, fwhm) + 2.0 * COLUMNS
    level = 0.15 * light.max()
    if damage == "hot":
        light[62, 41] += 10 * light.max()
    image = observe(
        light.clip(0, level) if damage == "saturated" else light, mask=(light > level) & (damage == "masked")
    )
    assert refine_peak(image, 41.8, 59.6) == pytest.approx(
        (40.3, 60.8), abs=0.05 if damage == "none" else 0.4
    )


def test_defects_are_found():
    image = observe(1e5 * point(30, 30) + 1e5 * galaxy(60, 60))
    defects = {
        (5, 7): 30,
        (90, 20): -30,
        (80, 80): 500,
        (80, 81): 400,
        (66, 62): 900,
        (58, 53): 0,
        (0, 0): 99,
    }
    defects |= {(10 + row, 80 + column): -99 for row, column in np.ndindex(4, 4)}
    for at, value in defects.items():
        image.pixels[at] = value
    bad = find_bad_pixels(image)
    assert [at for at in defects if not bad[at]] == []
    assert bad.sum() <= len(defects) + 16


@pytest.mark.parametrize("fwhm", [2, 7])
def test_a_saturated_core_is_found(fwhm):
    light = 1e6 * point(40.3, 60.8, fwhm)
    level = 0.2 * light.max()
    bad = find_bad_pixels(observe(light.clip(0, level)))
    assert bad[light > level].all() and not bad[light < 0.7 * level].any()


@pytest.mark.parametrize("fwhm", [0.6, 0.9, 1.3, 2, 4, 15])
@pytest.mark.parametrize("known", [False, True])
def test_true_peaks_are_never_flagged(fwhm, known):
    for flux, at in ((1e7, (50, 50)), (1e5, (50.5, 50.5)), (1e5, (50.5, 50)), (60, (50, 50))):
        image = observe(flux * point(*at, fwhm), psf=point(50, 50, fwhm) if known else None)
        assert not find_bad_pixels(image).any()


def test_neighbours_are_masked_and_arcs_are_not():
    radius = np.hypot(COLUMNS - 50, ROWS - 50)
    noise = np.random.default_rng(1).normal(size=radius.shape)
    arcs, protected = 20 * np.exp(-0.5 * ((radius - 20) / 3) ** 2), radius < 24
    neighbours = 100 * point(10, 15) + 1500 * galaxy(85, 80)
    mask = find_neighbours(noise + arcs + neighbours, protected)
    assert mask[neighbours > 1].all() and not mask[radius < 30].any()
    assert not find_neighbours(noise, protected).any()


REAL = {
    "RXJ1131-1231/acs_f814w_tdcosmo/RXJ1131_F814W_cutout_sci.fits": (0.05, (87.0, 79.2), (108.8, 84.7)),
    "B1422+231/B1422_nirc2_n_Kp_6x6.fits": (0.01, (264.8, 272.2), (244.2, 257.2)),
}


@pytest.mark.parametrize("name", REAL)
def test_real_quads(sample_data, name):
    scale, lens, faintest = REAL[name]
    image = Image.read(sample_data / "imaging" / name, pixel_scale=scale)
    quasars = [source[:2] for source in find_point_sources(image)[:4]]
    assert quasars[3] == pytest.approx(faintest, abs=0.3)
    assert find_lens(image, quasars) == pytest.approx(lens, abs=0.02 / scale)
