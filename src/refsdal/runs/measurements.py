"""The measured dispersions of a fit, which `refsdal h0` and `export` need beside its draws."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from refsdal.files.atomic import write_text
from refsdal.model.dispersions import Dispersions
from refsdal.runs.store import reading

DISPERSIONS = "dispersions.json"


def write_dispersions(folder: Path, data: Mapping[str, Any]) -> None:
    if sets := {name: held for name, held in data.items() if isinstance(held, Dispersions)}:
        table = {
            "names": [one for name, held in sets.items() for one in held.names(name)],
            "sigma": np.concatenate([held.values for held in sets.values()]).tolist(),
            "covariance": block_diag(*(held.error_matrix for held in sets.values())).tolist(),
        }
        write_text(folder / DISPERSIONS, json.dumps(table))


def read_dispersions(folder: Path) -> tuple[list[str], np.ndarray, np.ndarray] | None:
    """The names of their draws, their values in km/s, and their covariance."""
    if not (folder / DISPERSIONS).exists():
        return None
    with reading(folder, DISPERSIONS):
        table = json.loads((folder / DISPERSIONS).read_bytes())
        return table["names"], np.array(table["sigma"], float), np.array(table["covariance"], float)
