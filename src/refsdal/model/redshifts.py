"""The checks of a model's redshifts, which need no JAX."""

from collections.abc import Mapping
from typing import Any

from refsdal.errors import InputError


def checked_redshifts(given: Mapping[str, Any]) -> dict[str, float | None]:
    """From each galaxy's z, or None, by dotted name."""
    for name, z in given.items():
        if z is not None and not (hasattr(z, "__float__") and 0 < float(z) < 20):
            raise InputError(f"{name}.z: {z} is no redshift; give a number between 0 and 20")
    redshifts = {name: None if z is None else float(z) for name, z in given.items()}
    lens, source = redshifts["lens"], redshifts["source"]
    for name, z in redshifts.items():
        if z and name.startswith("galaxies.") and not (lens and source):
            raise InputError(f"{name}.z: a further redshift needs lens.z and source.z; give them too")
    if lens and source and source <= lens:
        raise InputError(
            f"source.z: the source (z = {source}) is not behind the lens (z = {lens});"
            " check whether the redshifts are swapped"
        )
    return redshifts
