"""What tells data in memory apart, so that a run folder is never resumed with others."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np

from refsdal.radio.visibilities import Visibilities
from refsdal.runs.store import encoded


def describe_data(data: Mapping[str, Any]) -> tuple[list[Any], list[Path]]:
    """A description of what is in memory, and the files that are not."""
    descriptions: list[Any] = []
    files: list[Path] = []
    for name, held in data.items():
        if isinstance(held, Visibilities):
            descriptions.append([name, held.options.model_dump(mode="json", exclude={"mask"})])
            files += [*held.paths, *filter(None, [held.options.mask])]
            continue
        arrays: dict[str, np.ndarray] = {}
        tree = json.dumps(encoded(held, arrays), default=_described_function)
        digests = [(part.shape, hashlib.sha256(part.tobytes()).hexdigest()) for part in arrays.values()]
        descriptions.append([name, tree, digests])
    return descriptions, files


def _described_function(function: Any) -> Any:
    """A `Constraint`'s own code, and the numbers outside it that it names."""
    if not inspect.isfunction(function):
        return repr(function)
    code, outside = function.__code__, inspect.getclosurevars(function)
    named = sorted({**outside.globals, **outside.nonlocals}.items())
    constants = [repr(value) for value in code.co_consts if not inspect.iscode(value)]
    numbers = [np.asarray(value).tolist() for _, value in named if eqx.is_array_like(value)]
    return [code.co_code.hex(), code.co_names, constants, numbers]
