"""Matching sight lines, and the file of the prior."""

import json

import numpy as np
import pytest
from astropy.table import Table

from refsdal.counts.kappa_prior import read_kappa_prior
from refsdal.counts.matching import match_sight_lines
from refsdal.counts.observed import BeyondSimulation, ObservedCounts
from refsdal.counts.sight_lines import SightLineTable
from refsdal.counts.weights import Counting, Measure
from refsdal.errors import InputError
from refsdal.files.tables import read_table

COUNT, INV_R = Measure("count", 45), Measure("inv_r", 45)
KAPPA = ("kappa", "--control-count", 66, "--radius", 45, "--z-source", 1.4)


def quantiles(prior):
    return np.asarray(prior.from_normal(np.array([-0.9945, 0, 0.9945])))


@pytest.fixture(scope="module")
def gaussian_table(tmp_path_factory):
    """kappa = 0.2 (count - 1) + 0.4 (inv_r - count) + 0.5 (gamma - 0.1) + noise of 0.01, all Gaussian."""
    count, extra, gamma, noise = np.random.default_rng(0).normal(
        [[1], [0], [0.1], [0]], [[0.1], [0.05], [0.015], [0.01]], (4, 300_000)
    )
    kappa = 0.2 * (count - 1) + 0.4 * extra + 0.5 * (gamma - 0.1) + noise
    path = tmp_path_factory.mktemp("lines") / "lines.fits"
    Table({"kappa": kappa, "count": 66 * count, "inv_r_45": 3 * (count + extra), "gamma": gamma}).write(path)
    return SightLineTable(path)


@pytest.mark.parametrize(
    ("ratios", "shear", "median", "variances"),
    [
        ({COUNT: (1.25, 0)}, None, 0.05, [0.02**2, 0.0075**2]),
        ({COUNT: (1.2, 0.1)}, None, 0.02, [0.02**2 / 2, 0.02**2, 0.0075**2]),
        ({COUNT: (1.1, 0), INV_R: (1.2, 0)}, None, 0.06, [0.0075**2]),
        ({COUNT: (1.0, 0), INV_R: (1.0, 0)}, (0.12, 0), 0.01, []),
    ],
)
def test_matching_gives_the_conditional_distribution(gaussian_table, ratios, shear, median, variances):
    found = match_sight_lines(ObservedCounts(1.4, 66, 45, ratios, shear=shear), gaussian_table).summary()
    assert found["median"] == pytest.approx(median, abs=0.0025)
    assert (found["upper"] - found["lower"]) / 2 == pytest.approx(np.sqrt(sum(variances) + 0.01**2), rel=0.15)


@pytest.mark.parametrize("ratios", [{COUNT: (1.5, 0)}, {COUNT: (5.0, 0)}, {COUNT: (1.2, 0), INV_R: (0.9, 0)}])
def test_nothing_is_extrapolated(gaussian_table, ratios):
    with pytest.raises(BeyondSimulation, match="too few simulated sight lines"):
        match_sight_lines(ObservedCounts(1.4, 66, 45, ratios), gaussian_table)


def test_the_cone_grows_only_when_it_must(cone, monkeypatch):
    traced, trace = [], type(cone)._trace
    monkeypatch.setattr(
        type(cone), "_trace", lambda self, seed, seen: traced.append(seed) or trace(self, seed, seen)
    )
    for ratio, patches in ((1.0, 3), (1.7, 6)):
        traced.clear()
        match_sight_lines(ObservedCounts(1.4, 66, 45, {COUNT: (ratio, 0)}))
        assert len(traced) == patches


def test_slacs_against_millennium(sample_data):
    """The small cone has sight lines enough for ratios up to 1.5; benchmarks/ has the rest."""
    table = read_table(sample_data / "counts/millennium_kappa/slacs_summary.csv")
    rows = np.array(
        [
            table.numbers(n)
            for n in ("z_source", "ratio_n", "ratio_inv_r", "kappa_p16", "kappa_p50", "kappa_p84")
        ]
    ).T
    close, as_wide = [], []
    for z_source, count, inv_r, lower, median, upper in rows[
        (rows[:, 1] <= 1.5) & (np.abs(rows[:, 2] / rows[:, 1] - 1) < 0.2)
    ]:
        ratios = {Measure("count", 120): (count, 0), Measure("inv_r", 120): (inv_r, 0)}
        found = match_sight_lines(ObservedCounts(z_source, 63, 120, ratios, Counting(1, "median"))).summary()
        close.append(abs(found["median"] - median) <= 0.005 + abs(median) / 4)
        as_wide.append(abs((found["upper"] - found["lower"]) / (upper - lower) - 1) <= 0.3)
    assert len(close) > 20
    assert np.mean(close) >= 4 / 5
    assert np.mean(as_wide) >= 2 / 3


def test_j1206_against_millennium():
    """The ratios and the median are those of Birrer et al. 2019, whose half-width is 0.029."""
    ratios = {
        COUNT: (1.28, 0.115),
        Measure("z_over_r", 45): (1.25, 0.095),
        Measure("count", 120): (0.90, 0.04),
        Measure("z_over_r", 120): (1.00, 0.06),
    }
    seen = ObservedCounts(1.789, 35 / 1.28, 45, ratios, Counting(5, "median", z_limit=1.789))
    found = match_sight_lines(seen).summary()
    assert found["median"] == pytest.approx(-0.004, abs=0.015)
    assert 0.025 <= (found["upper"] - found["lower"]) / 2 <= 0.04


def test_the_file_carries_the_systematic_error_into_a_fit(refsdal, gaussian_table, tmp_path):
    command = (*KAPPA, "--sight-lines", gaussian_table.path, "--json", "--out", tmp_path / "kappa.csv")
    status, out, _ = refsdal(*command, "--count", 85)
    found, (lower, median, upper) = json.loads(out), quantiles(read_kappa_prior(tmp_path / "kappa.csv"))
    assert status == 0
    assert median == pytest.approx(found["median"], abs=0.002)
    assert found["systematic"] > 0.01
    assert (upper - lower) / 2 == pytest.approx(
        np.hypot((found["upper"] - found["lower"]) / 2, found["systematic"]), rel=0.04
    )
    assert refsdal(*command, "--count", 85)[0] == 0
    assert "already holds something else" in refsdal(*command, "--count", 66)[2]


def test_weights_and_shear_move_the_prior(refsdal):
    def median(*flags):
        return json.loads(refsdal(*KAPPA, "--count", 73, "--json", *flags)[1])["median"]

    assert median("--ratio", "inv_r=1.0") < median() < median("--ratio", "inv_r@45=1.25+-0.02")
    assert median("--shear", "0.08+-0.01") > median() + 0.01


def test_an_empty_centre_lowers_and_narrows_the_prior(refsdal):
    anything, empty = (
        json.loads(refsdal(*KAPPA, "--count", 66, "--inner-radius", 5, "--json", *flags)[1])
        for flags in ((), ("--empty-center",))
    )
    assert empty["median"] < anything["median"] - 0.002
    assert empty["upper"] - empty["lower"] < 0.9 * (anything["upper"] - anything["lower"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--count", 600), "too few simulated sight lines"),
        (("--count", -3), "not negative"),
        (("--count", "many"), "is no number"),
        (("--count", 60, "--ratio", "mass=2"), "is no count"),
        (("--count", 60, "--z-source", 7), "covers sources at"),
        (("--count", 60, "--radius", 5), "count to a brighter magnitude"),
        (("--count", 60, "--radius", 9000), "apertures up to"),
        (("--count", 60, "--control-count", 0), "control count at least 1"),
    ],
)
def test_bad_requests_are_named(refsdal, flags, message):
    status, out, error = refsdal(*KAPPA, *flags)
    assert (status, out) == (2, "")
    assert message in error


def test_priors_as_people_save_them(tmp_path):
    samples = np.random.default_rng(0).normal(0.05, 0.02, 20_000)
    weights, edges = np.histogram(samples, 60)
    uneven = np.quantile(samples, np.linspace(0, 1, 41))
    files = {
        "": [samples],
        "chi2,Kappa_ext": [samples**2, samples],
        "# LOS: 20000": [(edges[1:] + edges[:-1]) / 2, weights],
        "kappa_low,kappa_high,weight": [edges[:-1], edges[1:], weights],
        "kappa_low,kappa_high,pdf": [uneven[:-1], uneven[1:], 1 / np.diff(uneven)],
    }
    for header, columns in files.items():
        np.savetxt(
            tmp_path / "k",
            np.transpose(columns),
            delimiter="," if "," in header else " ",
            header=header,
            comments="",
        )
        np.testing.assert_allclose(
            quantiles(read_kappa_prior(tmp_path / "k")), [0.03, 0.05, 0.07], atol=0.001
        )
    for column in (weights / weights.sum() * (weights > 9), weights + 2, edges):
        np.savetxt(tmp_path / "k", column)
        with pytest.raises(InputError, match="weights"):
            read_kappa_prior(tmp_path / "k")


def test_published_priors(sample_data):
    """The published percentiles of the last are good to its bins, which are 0.0044 wide."""
    for name, expected in {
        "counts/millennium_kappa/B1608_kext.txt": [0.0576, 0.1026, 0.1864],
        "counts/millennium_kappa/slacs/SDSSJ0008-0004_n_and_inv_r.cat": [-0.001, 0.0197, 0.062],
        "cosmography/tdcosmo2020_powerlaw/RXJ1131-1231_kappa_ext.csv": [0.046, 0.068, 0.112],
    }.items():
        np.testing.assert_allclose(quantiles(read_kappa_prior(sample_data / name)), expected, atol=0.003)
    with pytest.raises(InputError, match="histogram's weights"):
        read_kappa_prior(sample_data / "counts/j1206_field/j1206_kappahist.cat")
