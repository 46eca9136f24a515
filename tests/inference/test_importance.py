from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from refsdal.inference.ascent import Peak
from refsdal.inference.diagnostics import estimates
from refsdal.inference.importance import MAX_TAIL_INDEX, WeightedDraws
from refsdal.inference.transport import Transport


def sampled(log_density, size, rounds, adapt=True):
    rng, draws = np.random.default_rng(0), WeightedDraws()
    proposal = Transport.around(Peak(np.ones(size), np.diag(np.linspace(1, 0.9, size))), 1.0)
    for _ in range(rounds):
        points = proposal.draw(150, rng)
        draws = draws.extended(proposal, points, log_density(points))
        proposal = draws.next_proposal() if adapt else proposal
    return draws


def test_a_gaussian_is_found_after_one_batch():
    target = stats.multivariate_normal(np.full(6, 0.5), 0.2 * np.eye(6) + 0.2)
    draws = sampled(lambda points: target.logpdf(points) + 7, 6, 5)
    value, error = draws.log_integral
    assert draws.effective_size > 500
    assert abs(value - 7) < 3 * error < 0.1


def test_a_curved_density_gets_its_integral_and_its_moments():
    def banana(points):
        return stats.norm.logpdf(points[:, 0]) + stats.norm.logpdf(points[:, 1], 0.3 * points[:, 0] ** 2, 0.5)

    draws = sampled(banana, 2, 12)
    value, error = draws.log_integral
    assert abs(value) < 3 * error < 0.1
    assert draws.effective_size > 0.75 * len(draws.points)
    chosen = draws.points[draws.resampled(2000, np.random.default_rng(1))]
    assert chosen.mean(axis=0) == pytest.approx([0, 0.3], abs=0.08)


def test_a_bent_and_skewed_proposal_draws_from_its_own_density():
    rng, plain = np.random.default_rng(0), Transport.around(Peak(np.ones(3), np.diag([1.0, 0.5, 0.2])), 1.0)
    bent = replace(plain, values=0.15 * rng.standard_normal(len(plain.values)))
    points = bent.draw(20_000, rng)
    inner = stats.multivariate_normal(points.mean(axis=0), np.cov(points.T) / 4)
    assert np.exp(inner.logpdf(points) - bent.log_density(points)).mean() == pytest.approx(1, abs=0.04)


def test_a_poor_proposal_shows_in_every_diagnostic():
    draws = sampled(lambda points: stats.cauchy.logpdf(points, 1, 10).sum(axis=1), 4, 8, adapt=False)
    chosen = draws.points[draws.resampled(1200, np.random.default_rng(1)), 0]
    assert draws.effective_size < 50
    assert draws.tail_index > MAX_TAIL_INDEX
    assert estimates({"x": chosen.reshape(4, -1)})["x"].ess < 100
