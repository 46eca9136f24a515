"""A `Result` on disk and back: its draws in netCDF, and all else as JSON and arrays. Nothing is pickled."""

import dataclasses
import io
import json
import typing
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray
from astropy.io import fits
from astropy.wcs import WCS

from refsdal.errors import InputError
from refsdal.files.atomic import write_bytes
from refsdal.imaging.grid import PixelGrid
from refsdal.model.declaration import Model
from refsdal.runs.config_model import model_table, read_model
from refsdal.runs.folder import FORMAT
from refsdal.workflows.result import Result

POSTERIOR = "posterior.nc"
STORE = "result.npz"


def encoded(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON, in which each container is [kind, contents]. Its arrays are added to `arrays`."""
    if isinstance(value, Model):
        return ["Model", model_table(value)]
    if isinstance(value, PixelGrid):  # Only the linearised WCS counts; a full one may need lookup tables.
        header = value.wcs and value.header().tostring()
        plain = dataclasses.replace(value, wcs=None)
        return ["PixelGrid", _encoded_fields(plain, arrays) | {"wcs": header and ["WCS", header]}]
    if dataclasses.is_dataclass(value):
        return [type(value).__name__, _encoded_fields(value, arrays)]
    if isinstance(value, dict):
        return ["dict", {key: encoded(part, arrays) for key, part in value.items()}]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", [encoded(part, arrays) for part in value]]
    if not hasattr(value, "__array__"):
        return value
    if not np.ndim(value):
        return value.item()
    arrays[key := f"array_{len(arrays)}"] = np.asarray(value)
    return ["array", key]


def _encoded_fields(value: Any, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return {field.name: encoded(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}


def _classes(hint: Any) -> dict[str, Any]:
    """The dataclasses that a value of this type can hold: the only ones that a file may name."""
    if not (isinstance(hint, type) and dataclasses.is_dataclass(hint)) or hint is Model:
        return {name: held for inner in typing.get_args(hint) for name, held in _classes(inner).items()}
    found = {hint.__name__: hint}
    for inner in typing.get_type_hints(hint).values():
        found |= _classes(inner)
    return found


def _decoded(value: Any, arrays: Any, classes: dict[str, Any]) -> Any:
    if not isinstance(value, list):
        return value
    kind, contents = value
    if kind == "array":
        return arrays[contents]
    if kind == "Model":
        return read_model(contents)
    if kind == "WCS":
        return WCS(fits.Header.fromstring(contents))
    if kind in ("list", "tuple"):
        parts = [_decoded(part, arrays, classes) for part in contents]
        return parts if kind == "list" else tuple(parts)
    fields = {key: _decoded(part, arrays, classes) for key, part in contents.items()}
    return fields if kind == "dict" else classes[kind](**fields)


def packed(value: Any) -> bytes:
    """A dataclass as the contents of an .npz file."""
    arrays: dict[str, Any] = {}
    text = json.dumps({"format": FORMAT, "result": encoded(value, arrays)})
    store = io.BytesIO()
    np.savez_compressed(store, contents=np.frombuffer(text.encode(), np.uint8), **arrays)
    return store.getvalue()


def unpacked[T](contents: bytes, kind: type[T]) -> T:
    with np.load(io.BytesIO(contents), allow_pickle=False) as arrays:
        tree = json.loads(arrays["contents"].tobytes())
        if tree["format"] != FORMAT:
            raise InputError("written by another version of refsdal; read it with that version")
        return _decoded(tree["result"], arrays, _classes(kind))


@contextmanager
def reading(folder: Path, files: str) -> Iterator[None]:
    """Turn any failure to read these files of a folder into one line."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None
    except OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error:
        raise InputError(
            f"{folder}: {files} is missing or damaged; restore it, or fit into a new folder"
        ) from None


def save(result: Result, folder: Path) -> None:
    """The store is written last, so that it stands for both files."""
    write_posterior(folder, result.draws, result.units, result.problems)
    write_bytes(folder / STORE, packed(dataclasses.replace(result, draws={})))


def write_posterior(
    folder: Path, draws: Mapping[str, np.ndarray], units: Mapping[str, str], problems: Sequence[str]
) -> None:
    """The `posterior` group of ArviZ's InferenceData. Built in memory: HDF5 fails badly on a full disk."""
    variables = {
        name: (("chain", "draw"), np.asarray(values), {"units": units.get(name, "")})
        for name, values in draws.items()
    }
    about = {
        "inference_library": "refsdal",
        "inference_library_version": version("refsdal"),
        "converged": int(not problems),
        "problems": "\n".join(problems),
    }
    posterior = xarray.Dataset(variables, attrs=about)
    posterior = posterior.assign_coords({axis: np.arange(size) for axis, size in posterior.sizes.items()})
    posterior.to_netcdf(chains := io.BytesIO(), group="posterior", engine="h5netcdf")
    write_bytes(folder / POSTERIOR, chains.getvalue())


def load(folder: Path | str) -> Result:
    """The result of a finished fit, from its run folder."""
    folder = Path(folder)
    if not (folder / STORE).is_file():
        raise InputError(
            f"{folder}: holds no finished fit; give the folder of one, or run the fit to its end"
        )
    with reading(folder, f"{STORE} or {POSTERIOR}"):
        result = unpacked((folder / STORE).read_bytes(), Result)
        posterior = xarray.load_dataset(folder / POSTERIOR, group="posterior", engine="h5netcdf")
        return dataclasses.replace(result, draws={name: posterior[name].values for name in result.parameters})
