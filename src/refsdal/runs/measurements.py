"""The measured dispersions of a fit, which `refsdal h0` and `export` need beside its draws."""

import json
from pathlib import Path

import numpy as np

from refsdal.runs.store import reading

DISPERSIONS = "dispersions.json"


def read_dispersions(folder: Path) -> tuple[list[str], np.ndarray, np.ndarray] | None:
    """The names of their draws, their values in km/s, and their covariance."""
    if not (folder / DISPERSIONS).exists():
        return None
    with reading(folder, DISPERSIONS):
        table = json.loads((folder / DISPERSIONS).read_bytes())
        return table["names"], np.array(table["sigma"], float), np.array(table["covariance"], float)
