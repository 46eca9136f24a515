"""`refsdal demo imaging`: an adaptive-optics quad, written to files and fitted with no PSF given."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from refsdal.progress import console
from refsdal.runs.compilation import cache_compiled_code
from refsdal.runs.config import read_config
from refsdal.runs.fit import fit_into, run_folder
from refsdal.runs.simulate import FIT_CONFIG, write_mock
from refsdal.workflows.mocks import random_quad
from refsdal.workflows.result import Result

SEED, SIDE = 1, 80


def run_demo(out: Path) -> tuple[Result, dict[str, float]]:
    """Fill an ordinary run folder, with the mock under `inputs`. Returns the fit and the truth."""
    cache_compiled_code()
    console.print("Simulating a quadruply lensed quasar, seen with adaptive optics")
    mock = random_quad(SEED, SIDE)
    with TemporaryDirectory() as scratch:  # A run folder is claimed by its inputs, so they must exist first.
        write_mock(mock, Path(scratch))
        config = read_config(Path(scratch) / FIT_CONFIG)
        with run_folder(config, out) as folder:
            (inputs := folder / "inputs").mkdir(exist_ok=True)
            write_mock(mock, inputs)
            return fit_into(folder, replace(config, root=inputs), config.load_data()), mock.truth
