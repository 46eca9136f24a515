"""The statistics, against the numbers printed in Fassnacht et al. 2011 and against simulations."""

import numpy as np
import pytest
from scipy import stats

from refsdal.counts.statistics import (
    bootstrap,
    clustering_excess,
    h0_bias,
    integrate,
    ks_probability,
    mean_error,
)
from refsdal.counts.underlying import Interval, fit_underlying
from refsdal.files.tables import read_table

RADII, MAGNITUDES = (45, 31.8, 22.5, 15.9), np.arange(19, 25)


@pytest.fixture
def table3(sample_data):
    table = read_table(sample_data / "counts/fassnacht2011/table3_mu0.csv")
    return lambda name: table.numbers(name).reshape(4, 6)


def corrections(mu0):
    return np.array([clustering_excess(mu0 / (np.pi * 45**2), MAGNITUDES, 2.5, radius) for radius in RADII])


def test_clustering_corrections(table3):
    np.testing.assert_allclose(corrections(table3("mu0_cosmos")[0]), table3("delta_mu0"), atol=0.025)
    np.testing.assert_allclose(corrections(table3("mu0_pp")[0]).sum(axis=1), [2.0, 1.3, 0.9, 0.6], atol=0.11)


def test_uncorrected_excesses(table3):
    def totals(name):
        median, below, above = (table3(f"mu0_{name}{part}") for part in ("", "_minus", "_plus"))
        return [
            integrate(map(Interval, *row, strict=True))
            for row in zip(median, median - below, median + above, strict=True)
        ]

    excess = [lens.minus(control) for lens, control in zip(totals("lens"), totals("pp"), strict=True)]
    np.testing.assert_allclose([e.median for e in excess], [6.1, 2.2, 0.7, 2.9], atol=0.15)
    np.testing.assert_allclose([e.error for e in excess], [3.7, 3.8, 2.8, 1.9], rtol=0.2)


def test_ratios_and_bootstrap(sample_data, table3):
    table = read_table(sample_data / "counts/fassnacht2011/table4_counts.csv")
    ratios = table.numbers("n_int") / round(table3("mu0_pp")[0].sum())
    np.testing.assert_allclose(ratios, table.numbers("ratio_to_pp"), atol=0.005)
    galaxy_lenses = ratios[(table.text("kind") == "lens") & (table.text("field") != "SDSS 1004+4112")]
    for size, rms, mean, median in [
        (10, 0.11, 1.16, 1.09),
        (40, 0.055, 1.15, 1.08),
        (100, 0.033, 1.16, 1.08),
    ]:
        drawn = bootstrap(galaxy_lenses, size, np.random.default_rng(0))
        assert drawn.means.std() == pytest.approx(rms, rel=0.06)
        assert (drawn.means.mean(), drawn.medians.mean()) == pytest.approx((mean, median), abs=0.02)
        assert h0_bias(drawn.means).mean() == pytest.approx(0.02, abs=0.005)


def test_intervals_hold_the_truth():
    rng = np.random.default_rng(0)
    held = []
    for mu0 in np.geomspace(0.1, 40, 200):
        sigma0, size = mu0 * rng.uniform(0.1, 0.5), rng.choice([20, 80, 1000])
        mu = stats.truncnorm.rvs(-mu0 / sigma0, np.inf, mu0, sigma0, size, random_state=rng)
        coverage = rng.choice([0.8, 1.0], size)
        found = fit_underlying(rng.poisson(mu * coverage), coverage).mu0
        held.append(found.lower < mu0 < found.upper)
    assert 0.58 <= np.mean(held) <= 0.80
    assert 0.58 <= np.mean(held[:100]) <= 0.80  # the sparse half, with mu_0 below 2


def test_posterior_against_direct_integration():
    counts = np.array([0, 1, 1, 2, 3, 3, 5, 6, 9, 12])
    mean = (counts.sum() + 1) / 10
    mu0, mu = np.arange(0.02, 16, 0.04)[:, None, None], np.arange(0.02, 50, 0.04)
    sigma0 = np.geomspace(0.05 * mean**0.5, 3 * mean, 40)[:, None]
    density = stats.norm.pdf(mu, mu0, sigma0) / stats.norm.sf(0, mu0, sigma0)
    marginal = (density @ stats.poisson.pmf(counts, mu[:, None])).prod(axis=2).sum(axis=1)
    expected = np.interp([0.5, 0.16, 0.84], marginal.cumsum() / marginal.sum(), mu0.ravel() + 0.02)
    found = fit_underlying(counts)
    np.testing.assert_allclose(found.mu0, expected, atol=0.05)
    assert found.mean.median > found.mu0.median + 0.3


def test_repeated_apertures_add_nothing():
    counts = np.random.default_rng(1).poisson(8, 30)
    np.testing.assert_allclose(
        fit_underlying(np.tile(counts, 5), redundancy=5).mu0, fit_underlying(counts).mu0
    )
    assert mean_error(np.tile(counts, 5), np.arange(150) % 30) == pytest.approx(stats.sem(counts))


def test_empty_apertures_give_an_upper_limit():
    assert 0 < fit_underlying(np.zeros(20, int)).mu0.upper < 0.12


def test_ks_rejects_at_its_nominal_rate_on_whole_counts():
    rng = np.random.default_rng(2)
    chances = [ks_probability(rng.poisson(2, 20), rng.poisson(2, 80), rng) for _ in range(200)]
    assert 0.05 < np.mean(np.less(chances, 0.1)) < 0.16


def test_ks_agrees_with_scipy_where_nothing_ties():
    rng = np.random.default_rng(3)
    first, second = rng.integers(0, 10**9, 23), rng.integers(2 * 10**8, 10**9, 61)
    assert ks_probability(first, second, rng) == pytest.approx(
        stats.ks_2samp(first, second).pvalue, abs=0.015
    )
