import os
import sys
from pathlib import Path

import pytest

from refsdal.cli.main import main

os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # Tests leave the user's cache alone.

SAMPLE_DATA = Path(os.environ.get("REFSDAL_SAMPLE_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def sample_data():
    """The folder of real data, which belong to other people and are not distributed with the project."""
    if not SAMPLE_DATA.is_dir():
        pytest.skip("the real sample data are absent; set REFSDAL_SAMPLE_DATA to their folder")
    return SAMPLE_DATA


@pytest.fixture
def refsdal(monkeypatch, capsys):
    """Run the command, and return its exit status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["refsdal", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
