"""The evidence of a Delaunay source must not jump where the lens flips an edge of its mesh."""

import numpy as np
import pytest

import refsdal as rd
from refsdal.model.visibility_posterior import MarginalPosterior
from refsdal.model.visibility_source import DenseSource


def sphere(u, name, places):
    offsets = places - 0.0051 - 0.0252j
    return offsets - (0.04 + 0.002 * u[0]) * offsets / np.abs(offsets)


@pytest.mark.parametrize("concentrated", [False, True])
def test_the_evidence_is_continuous_across_a_flip(simulate, tmp_path, concentrated):
    path = simulate(noise=5e-3, integration=900, channels=1, windows=1, frequency=6e8, bandwidth=1e6)
    whole = rd.Visibilities.read(path, size=64, pixel_scale=0.005, noise="stored").reduce(tmp_path)
    x, y = whole.grid.coordinates()
    source = DenseSource(
        whole.with_mask((np.hypot(x + 0.03, y - 0.05) < 0.02) | (np.hypot(x - 0.04, y) < 0.02))
    )
    posterior = MarginalPosterior(sphere, {"a": source}, {"a": 1e3 * whole.noise**-2}, concentrated)

    def at(radius):
        return np.r_[radius, np.full(posterior.source_variables, -0.9)]

    def same_mesh(*radii):
        return np.array_equal(*(posterior.prior(at(radius), "a").toarray() != 0 for radius in radii))

    def step(*radii):
        return np.ptp(posterior.log_evidence(np.array([at(radius) for radius in radii])))

    low, high = 0.0, 1.0
    assert step(low, high) > 0.1
    while high - low > 1e-7:
        middle = (low + high) / 2
        low, high = (middle, high) if same_mesh(low, middle) else (low, middle)
    assert not same_mesh(low, high) and step(low, high) < 1e-4
