"""A fit, from Python or from a configuration, and the run folder that it fills."""

import dataclasses
import os
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from refsdal.errors import InputError
from refsdal.files.atomic import write_text
from refsdal.files.toml import unknown_key
from refsdal.model.declaration import Model
from refsdal.radio.visibilities import Visibilities
from refsdal.runs.compilation import cache_compiled_code
from refsdal.runs.config import FitConfig, check_model, read_config
from refsdal.runs.config_settings import settings_table
from refsdal.runs.config_text import toml_text
from refsdal.runs.config_values import tree_name
from refsdal.runs.described_data import describe_data
from refsdal.runs.folder import REPORT, SUMMARY, output_folder
from refsdal.runs.gate import SEALED, blind_of, release
from refsdal.runs.measurements import write_dispersions
from refsdal.runs.products import write_products
from refsdal.runs.store import STORE, load, save
from refsdal.runs.summary import fit_summary, json_text, origin_text
from refsdal.workflows.result import Result
from refsdal.workflows.settings import FitSettings

JOURNAL = "journal"


def fit(model: Model, data: Mapping[str, Any], out: Path | str | None = None, **settings: Any) -> Result:
    """Fit a model to named data sets. The keywords are those of `FitSettings`.

    With `out`, the fit fills that run folder. Called again, it resumes, or reads the finished result.
    """
    config = FitConfig(model, _checked_settings(model, data, settings))
    if out is None:
        return _released_fit(config, data, None)
    digests, files = describe_data(data)
    with output_folder(Path(out), "fit", {"config": config.text(), "data": digests}, files) as folder:
        return fit_into(folder, config, data)


def fit_config(path: Path | str | FitConfig, out: Path | str) -> Result:
    """What `refsdal fit` does, from a configuration's file or from what `read_config` made of it."""
    config = dataclasses.replace(path if isinstance(path, FitConfig) else read_config(path), other={})
    if not config.data_sets:
        raise InputError('data: missing; add a table [data.NAME] with image = "FILE.fits"')
    data = config.load_data()
    with run_folder(config, Path(out)) as folder:
        return fit_into(folder, config, data)


def run_folder(config: FitConfig, out: Path) -> AbstractContextManager[Path]:
    """Delays and the readers' options count as data, since `refsdal compare` goes by the data's digest."""
    options = [data_set.with_paths(lambda _: "") for data_set in config.data_sets.values()]
    return output_folder(out, "fit", {"config": config.text(), "data": options}, config.input_files())


def _checked_settings(model: Model, data: Mapping[str, Any], keywords: dict[str, Any]) -> FitSettings:
    if not isinstance(model, Model):
        raise InputError(f"model: is a {type(model).__name__}; give a refsdal.Model")
    if not isinstance(data, Mapping) or not data:
        raise InputError('data: give the data sets by name, as in {"acs": refsdal.Image.read("sci.fits")}')
    for name, held in data.items():
        if not (dataclasses.is_dataclass(held) or isinstance(held, Visibilities)):
            raise InputError(
                f"data.{name}: is a {type(held).__name__}; give an Image, Visibilities or Delays"
            )
    known = [field.name for field in dataclasses.fields(FitSettings)]
    for key in keywords.keys() - known:
        raise InputError(f"{key}: no such setting; {unknown_key(key, known)}")
    variants = {tree_name(name): choices for name, choices in keywords.get("variants", {}).items()}
    settings = dataclasses.replace(FitSettings(**keywords), variants=variants)
    check_model(model, settings, list(data))
    return settings


def _released_fit(config: FitConfig, data: Mapping[str, Any], folder: Path | None) -> Result:
    from refsdal.workflows.fit import fit_model

    cache_compiled_code()
    result = fit_model(config.model, data, config.settings, folder and _journal(folder, config))
    return release(result, config.settings.blind, folder)


def _journal(folder: Path, config: FitConfig) -> Path:
    return folder / (f"{SEALED}/{JOURNAL}" if config.settings.blind else JOURNAL)


def fit_into(folder: Path, config: FitConfig, data: Mapping[str, Any]) -> Result:
    """Each stage is skipped if its last file is there. The journal goes only once all of them are."""
    journal = _journal(folder, config)
    for scratch in folder.rglob(".partial-*"):  # of a run that was killed while it wrote
        scratch.unlink()
    if (folder / STORE).exists():
        result = load(folder)
    else:
        try:
            journal.parent.mkdir(exist_ok=True)
            result = _released_fit(config, data, folder)
        finally:
            for empty in (journal, folder / SEALED):
                with suppress(OSError):  # A fit that failed before its first step has no claim on the folder.
                    empty.rmdir()
        save(result, folder)
    write_dispersions(folder, data)
    if not (folder / SUMMARY).exists():
        _write_config(folder, config, result.model)
        write_products(result, folder)
        write_summary(result, folder)
    if not (folder / REPORT).exists():
        write_report(result, folder)
    shutil.rmtree(journal, ignore_errors=True)
    return result


def write_summary(result: Result, folder: Path) -> None:
    write_text(folder / SUMMARY, json_text(fit_summary(result, blind_of(folder))))


def write_report(result: Result, folder: Path) -> None:
    from refsdal.report.fit import fit_report

    title = folder.resolve().name + blind_of(folder).label
    write_text(folder / REPORT, fit_report(result, title, origin_text(result)))


def _write_config(folder: Path, config: FitConfig, filled: Model) -> None:
    def from_folder(path: Path) -> str:
        relative = (
            path if path.is_absolute() else os.path.relpath((config.root / path).resolve(), folder.resolve())
        )
        return Path(relative).as_posix()

    note = "Paths are relative to this file." if config.data_sets else "The data were given in Python."
    heading = f"# The configuration of this run, with every default filled in. {note}\n\n"
    table = dataclasses.replace(config, model=filled, settings=FitSettings()).table(from_folder)
    table |= settings_table(config.settings, config.model)  # The variants name parts of the declared model.
    write_text(folder / "config.toml", heading + toml_text(table))
