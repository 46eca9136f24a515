"""The configuration of `refsdal h0`: lenses from run folders or from published posteriors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np

from refsdal.errors import InputError
from refsdal.files.tables import Table, read_table
from refsdal.files.toml import read_toml
from refsdal.inference.parameters import Parameter
from refsdal.inference.priors import Normal
from refsdal.model.dispersions import Dispersions
from refsdal.runs.config_data import DATA_KINDS
from refsdal.runs.config_model import read_component, written_node
from refsdal.runs.config_parameters import read_parameter
from refsdal.runs.config_values import checked_table, naming, read_path, read_setting
from refsdal.workflows.hubble.dispersions import PowerLawKinematics
from refsdal.workflows.hubble.lenses import TWICE, SampleLens, ShiftedLogNormal
from refsdal.workflows.hubble.sample import Universe

_COLUMNS = {
    "ddt": ("ddt", "ddt_mpc", "dt"),
    "ddt_model": ("ddt_model", "ddt_model_mpc"),
    "dd": ("dd", "dd_mpc"),
}
_SHARED = {"z_lens": float, "z_source": float}
_PAIR = tuple[float, float]
_POWER_LAW = ("theta_e", "slope", "r_eff")


@dataclass(frozen=True)
class RunLens:
    """A run folder as a lens of a sample, with what its fit lacks."""

    run: Path | str
    kappa_ext: Parameter = None
    z_lens: float | None = None
    z_source: float | None = None


def read_sample(path: Path) -> dict[str, Any]:
    """The keywords of `hubble_constant`."""
    table = read_toml(path)
    try:
        checked_table(table, "", ("lenses", "cosmology", "population", "blind", "seed"))
        cosmology = written_node(Universe().cosmology, Any) | checked_table(
            table.get("cosmology", {}), "cosmology"
        )
        given = {"cosmology": cosmology, "population": table.get("population", {})}
        universe = read_component(given, Universe, "", path.parent)
        lenses = checked_table(table.get("lenses", {}), "lenses")
        return {
            "lenses": {name: _lens(lens, f"lenses.{name}", path.parent) for name, lens in lenses.items()},
            "cosmology": universe.cosmology,
            "population": universe.population,
        } | _settings(table, {"blind": bool, "seed": int}, "")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _settings(table: Mapping[str, Any], hints: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key: read_setting(table[key], hint, prefix + key) for key, hint in hints.items() if key in table}


def _lens(table: Any, name: str, root: Path) -> RunLens | SampleLens:
    is_run = "run" in checked_table(table, name)
    hints = _SHARED | ({} if is_run else {"prior": str})
    others = ["run", "kappa_ext"] if is_run else ["run", "kappa_ext", "lambda_int", "dispersion", *_COLUMNS]
    checked_table(table, name, [*hints, *others])
    given: dict[str, Any] = dict.fromkeys(_SHARED) | _settings(table, hints, f"{name}.")
    for key in table.keys() & {"kappa_ext", "lambda_int"}:
        given[key] = read_parameter(table[key], f"{name}.{key}", root)
    if is_run:
        return RunLens(root / read_path(table["run"], f"{name}.run"), **given)
    if "dispersion" in table:
        given["dispersion"] = _dispersion(table["dispersion"], f"{name}.dispersion")
    with naming(name, [*hints, *others]):
        return SampleLens(**given, **_distances(table, root))


def _distances(lens: Mapping[str, Any], root: Path) -> dict[str, Any]:
    found: dict[str, Any] = {}
    paths, read = set(), cache(read_table)
    for key in filter(lens.__contains__, _COLUMNS):
        forms = set(given) if isinstance(given := lens[key], dict) else set()
        if forms == {"normal"}:
            found[key] = Normal(*read_setting(given["normal"], _PAIR, key, "give normal = [mean, sigma]"))
        elif forms == {form := "shifted_log_normal"}:
            remedy = f"give {form} = [shift, mu, sigma]"
            found[key] = ShiftedLogNormal(*read_setting(given[form], tuple[float, float, float], key, remedy))
        elif "file" in forms:
            checked_table(given, key, ("file", "column", "weights"))
            paths.add(path := root / read_path(given["file"], f"{key}.file"))
            names, table = _settings(given, {"column": str, "weights": str}, f"{key}."), read(path)
            found[key] = _column(table, names.get("column") or _usual_column(table, key, "kappa_ext" in lens))
            if weights := names.get("weights") or table.find("weight", "weights"):
                found["weights"] = _column(table, weights)
        else:
            raise InputError(
                f'{key}: give {{ file = "chain.csv" }}, {{ normal = [mean, sigma] }}'
                " or { shifted_log_normal = [shift, mu, sigma] }, in Mpc"
            )
    if len(paths) > 1:
        raise InputError("dd: is correlated with the time-delay distance; give both as columns of one file")
    return found


def _usual_column(table: Table, key: str, corrects: bool) -> str:
    if not table.has_header and len(table.names) == 1:
        return table.names[0]
    if not table.has_header:
        raise InputError(f'{key}: {table.path} has no header; name its column, as in column = "col2"')
    if key == "ddt_model" and corrects and not table.find(*_COLUMNS[key]) and table.find(*_COLUMNS["ddt"]):
        raise InputError(
            f"{TWICE} the column of {table.path.name} is the corrected ddt; give it as ddt alone,"
            " or name the column if it is not corrected"
        )
    return table.require(*_COLUMNS[key])


def _column(table: Table, name: str) -> np.ndarray:
    values = table.numbers(name)
    if (faulty := ~np.isfinite(values)).any():
        raise InputError(f"{table.where(int(faulty.argmax()))}: {name} is missing; correct or remove the row")
    return values


def _dispersion(table: Any, name: str) -> PowerLawKinematics:
    """The keys of a fit's [kinematics.NAME], and those of the model."""
    kind, hints = DATA_KINDS["kinematics"], dict.fromkeys(_POWER_LAW, _PAIR) | {"n": float}
    keys = [*hints, *get_type_hints(Dispersions)]
    given = _settings(checked_table(table, name, keys), hints, f"{name}.")
    for key in _POWER_LAW:
        if key not in given:
            raise InputError(f"{name}.{key}: missing; give [value, error]")
    with naming(name, keys):
        measured = kind.load(kind.check({key: value for key, value in table.items() if key not in hints}))
        return PowerLawKinematics(measured, **given)
