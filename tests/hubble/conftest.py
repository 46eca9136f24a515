import sys

import numpy as np
import pytest

import refsdal as rd
from refsdal.cli.main import main
from refsdal.inference.diagnostics import estimates


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `refsdal ...`, for its exit status and all that it printed."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["refsdal", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def result_of():
    """Make the result of a fit from its model and its draws."""

    def make(model, draws, **fields):
        draws = {name: np.reshape(values, (4, -1)) for name, values in draws.items()}
        units = {name: "Mpc" * name.startswith("dd") + "km/s/Mpc" * name.startswith("h0") for name in draws}
        empty = {"images": {}, "critical_curves": [], "caustics": [], "variants": (), "error_budget": {}}
        return rd.Result(model, draws, estimates(draws), units, (), (0.0, 0.1), **empty | fields)

    return make
