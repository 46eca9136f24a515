"""Priors, ties and convergence diagnostics."""

import numpy as np
import pytest
from scipy import stats

import refsdal as rd
from refsdal.inference.diagnostics import estimates
from refsdal.inference.layout import Layout


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (rd.Uniform(1.5, 2.5), stats.uniform(1.5, 1.0)),
        (rd.LogUniform(1.1, 2.9), stats.loguniform(1.1, 2.9)),
        (rd.Normal(2.0, 0.05), stats.norm(2.0, 0.05)),
        (rd.Normal(2.6, 0.4), stats.truncnorm(-4, 1, 2.6, 0.4)),  # cut where a slope is unphysical
    ],
)
def test_a_standard_normal_maps_to_the_prior(prior, reference):
    layout = Layout.of(rd.PowerLaw(theta_e=1.0, q=1.0, slope=prior))
    for u in (-2.0, 0.3, 1.7):
        slope = float(layout.values(np.array([u]))["slope"])
        assert slope == pytest.approx(reference.ppf(stats.norm.cdf(u)))
        assert layout.locate({"slope": slope}) == pytest.approx([u])


def test_a_tie_follows_its_target_within_its_scatter():
    place = rd.Position(east=rd.Normal(1.0, 0.5), north=rd.Ref("east", scatter=0.1))
    values = Layout.of(place).values(np.array([2.0, -1.0]))
    assert (values["east"], values["north"]) == pytest.approx((2.0, 1.9))


def test_a_loop_of_ties_is_refused():
    with pytest.raises(rd.InputError, match="loop"):
        Layout.of(rd.Position(east=rd.Ref("north"), north=rd.Ref("east")))


def test_chains_that_disagree_or_repeat_have_not_converged():
    good = np.random.default_rng(0).normal(size=(4, 400))
    found = estimates(
        {"good": good, "apart": good + np.array([[0], [0], [0], [0.6]]), "slow": good[:, :40].repeat(10, 1)}
    )
    assert [estimate.converged for estimate in found.values()] == [True, False, False]
    assert (found["good"].lower, found["good"].upper) == pytest.approx((-1, 1), abs=0.08)
