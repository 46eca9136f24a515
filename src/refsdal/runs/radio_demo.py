"""`refsdal demo vlbi`: a lensed jet on the global VLBI array, written to UVFITS and fitted."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from refsdal.files.atomic import write_text
from refsdal.progress import console
from refsdal.runs.compilation import cache_compiled_code
from refsdal.runs.config import read_config
from refsdal.runs.fit import fit_into, run_folder
from refsdal.runs.simulate import FIT_CONFIG
from refsdal.workflows.radio_mocks import simulate_jet
from refsdal.workflows.result import Result

FREQUENCY, NOISE, SIZE = 110e6, 3e-4, 1.5  # Hz; Jy per beam; of the knots
CONFIG = """\
[data.vlbi]
visibilities = "jet.uvfits"
# These two, and the low frequency, keep the source small and the fit quick.
pixel_scale = 0.023
mask_padding = 0.5
"""


def run_demo(out: Path) -> tuple[Result, dict[str, float]]:
    """Fill an ordinary run folder, with the mock under `inputs`. Returns the fit and the truth."""
    cache_compiled_code()
    console.print("Simulating a lensed radio jet, seen by 24 stations")
    with TemporaryDirectory() as scratch:  # A run folder is claimed by its inputs, so they must exist first.
        truth = simulate_jet(Path(scratch) / "jet.uvfits", FREQUENCY, NOISE, size=SIZE)
        write_text(Path(scratch) / FIT_CONFIG, CONFIG)
        config = read_config(Path(scratch) / FIT_CONFIG)
        with run_folder(config, out) as folder:
            inputs = shutil.copytree(scratch, folder / "inputs", dirs_exist_ok=True)
            return fit_into(folder, replace(config, root=Path(inputs)), config.load_data()), truth
