"""The inputs of `refsdal demo imaging`: an adaptive-optics quad, to be fitted with no PSF given."""

from pathlib import Path
from tempfile import TemporaryDirectory

from refsdal.progress import console
from refsdal.runs.compilation import cache_compiled_code
from refsdal.runs.config import read_config
from refsdal.runs.fit import run_folder
from refsdal.runs.simulate import FIT_CONFIG, write_mock
from refsdal.workflows.mocks import random_quad

SEED, SIDE = 1, 64


def prepare_demo(out: Path) -> tuple[Path, dict[str, float]]:
    """Write the mock under `inputs`, in its fit's run folder. Returns the configuration and the truth."""
    cache_compiled_code()
    console.print("Simulating a quadruply lensed quasar, seen with adaptive optics")
    mock, inputs = random_quad(SEED, SIDE), out / "inputs"
    with TemporaryDirectory() as scratch:  # A run folder is claimed by its inputs, so they must exist first.
        write_mock(mock, Path(scratch))
        with run_folder(read_config(Path(scratch) / FIT_CONFIG), out):
            inputs.mkdir(exist_ok=True)
            write_mock(mock, inputs)
    return inputs / FIT_CONFIG, mock.truth
