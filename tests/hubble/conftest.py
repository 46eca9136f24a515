import numpy as np
import pytest

import refsdal as rd
from refsdal.inference.diagnostics import estimates


@pytest.fixture(scope="session")
def result_of():
    """Make the result of a fit from its model and its draws."""

    def make(model, draws, **fields):
        draws = {name: np.reshape(values, (4, -1)) for name, values in draws.items()}
        units = {name: "Mpc" * name.startswith("dd") + "km/s/Mpc" * name.startswith("h0") for name in draws}
        empty = {"images": {}, "critical_curves": [], "caustics": [], "variants": (), "error_budget": {}}
        return rd.Result(model, draws, estimates(draws), units, (), (0.0, 0.1), **empty | fields)

    return make
