"""Lenses of one shape share compiled code."""

import logging
from dataclasses import replace

import jax
import pytest

import refsdal as rd


@pytest.fixture
def compiled(caplog):
    """Gives the names of the functions that were compiled since it was last called."""

    def names():
        found = [text.split()[1] for text in caplog.messages if text.startswith("Compiling ")]
        caplog.clear()
        return found

    with caplog.at_level(logging.DEBUG, "jax._src.interpreters.pxla"):
        jax.jit(lambda x: x + 1)(0.0)
        assert names()
        yield names


def fit(seed, z_behind):
    """A ring with a pixelated source, and a slight galaxy in a second plane."""
    mock = rd.random_galaxy_lens(seed, 40, clumps=2)
    image = replace(mock.image, pixels=mock.image.pixels - mock.parts["galaxies"])
    mass = replace(mock.model.lens.mass, theta_e=rd.Uniform(0.3, 0.6))
    model = rd.Model(
        replace(mock.model.lens, position=rd.Position(), mass=mass, light=()),
        rd.Galaxy(z=mock.model.source.z),
        {"behind": rd.Galaxy(z_behind, rd.Position(4.0, z_behind), rd.SIE(theta_e=0.01, q=1.0))},
        {"image": rd.Band(radius=0.75, oversample=1)},
    )
    return rd.fit(model, {"image": image}, max_draws=20, chains=2, variants={"source.light.size": [16]})


def test_a_second_fit_with_other_data_and_redshifts_compiles_none_of_its_model(compiled):
    first = fit(3, 0.9)
    assert len(compiled()) > 10
    second = fit(4, 1.1)
    # The sampler's factor has a row for each node that rays reach, so its size follows the data.
    assert set(compiled()) <= {"jit(stage)", "jit(_colour)", "jit(_whiten)"}
    assert first.model.lens.z != second.model.lens.z and first.model.source.z != second.model.source.z
