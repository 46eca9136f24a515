"""`refsdal h0`: H0 and cosmology from a sample of lenses, and the folder that it fills."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from refsdal.errors import InputError
from refsdal.files.atomic import write_bytes, write_text
from refsdal.lensing.distances import Cosmology
from refsdal.runs.compilation import cache_compiled_code
from refsdal.runs.config_model import written_node
from refsdal.runs.config_text import toml_text
from refsdal.runs.config_values import check_label, naming
from refsdal.runs.described_data import describe_data
from refsdal.runs.folder import REPORT, STAMP, SUMMARY, output_folder
from refsdal.runs.gate import blind_of, seal, true_result
from refsdal.runs.h0_config import RunLens, read_sample
from refsdal.runs.measurements import read_dispersions
from refsdal.runs.store import packed, reading, unpacked, write_posterior
from refsdal.runs.summary import json_text, posterior_summary
from refsdal.workflows.hubble.from_fit import lens_of_fit
from refsdal.workflows.hubble.lenses import Population, SampleLens
from refsdal.workflows.hubble.sample import SampleResult, Universe, combine
from refsdal.workflows.settings import RANGES

SAMPLE = "sample.npz"


def hubble_constant(
    lenses: Mapping[str, SampleLens | RunLens | Path | str] | Sequence[Path | str],
    out: Path | str | None = None,
    *,
    cosmology: Cosmology | None = None,
    population: Population | None = None,
    blind: bool = False,
    seed: int = 0,
) -> SampleResult:
    """Combine lenses by name, or a list of run folders. One blind run makes the whole result blind.

    The default cosmology is flat LCDM, with h0 uniform in [0, 150] and omega_m in [0.05, 0.5].
    """
    if not (isinstance(seed, int) and 0 <= seed <= RANGES["seed"][1]):
        raise InputError(f"seed: is {seed!r}; give a whole number from 0 to {RANGES['seed'][1]}")
    cache_compiled_code()
    given, universe = _named(lenses), Universe(cosmology or Universe().cosmology, population or Population())
    runs = {name: Path(lens.run) for name, lens in given.items() if isinstance(lens, RunLens)}
    sample = {name: _lens(name, lens) for name, lens in given.items()}
    _check_distinct(runs)
    priors = toml_text(written_node(universe, Universe))
    hidden = blind or any(blind_of(run).blind for run in runs.values())
    if out is None:
        result = replace(combine(sample, universe, seed), priors=priors)
        return result.blinded() if hidden else result
    settings = {"data": describe_data(sample)[0], "priors": priors, "blind": blind, "seed": seed}
    with output_folder(Path(out), "h0", settings) as folder:
        if (folder / SAMPLE).exists():
            with reading(folder, SAMPLE):
                result = unpacked((folder / SAMPLE).read_bytes(), SampleResult)
        else:
            places = {name: os.path.relpath(run.resolve(), folder.resolve()) for name, run in runs.items()}
            result = replace(combine(sample, universe, seed), priors=priors, runs=places)
            if hidden:
                seal(result, folder)
                result = result.blinded()
        write_sample(result, folder)
    return result


def hubble_config(path: Path | str, out: Path | str | None = None) -> SampleResult:
    """What `refsdal h0 CONFIG` does."""
    return hubble_constant(out=out, **read_sample(Path(path)))


def _named(lenses: Mapping[str, Any] | Sequence[Path | str]) -> dict[str, SampleLens | RunLens]:
    if isinstance(lenses, str) or not isinstance(lenses, Mapping | Sequence) or not lenses:
        raise InputError(
            'lenses: none given; add a table [lenses.NAME] with run = "DIR", or list run folders'
        )
    if not isinstance(lenses, Mapping):
        if len({Path(run).resolve() for run in lenses}) < len(lenses):
            raise InputError("lenses: a run is listed twice; give each once")
        return {Path(run).as_posix(): RunLens(run) for run in lenses}
    for name in lenses:
        check_label(name, "lenses")
    return {
        name: one if isinstance(one, SampleLens | RunLens) else RunLens(one) for name, one in lenses.items()
    }


def _lens(name: str, lens: SampleLens | RunLens) -> SampleLens:
    if isinstance(lens, SampleLens):
        return lens
    options = dict(vars(lens))
    folder = Path(options.pop("run"))
    result = true_result(folder)
    with naming(f"lenses.{name}", options):
        return lens_of_fit(result, read_dispersions(folder), **options)


def _check_distinct(runs: Mapping[str, Path]) -> None:
    seen: dict[str, str] = {}
    for name, run in runs.items():
        with reading(run, STAMP):
            digest = json.loads((run / STAMP).read_bytes())["data"]
        if (first := seen.setdefault(digest, name)) != name:
            raise InputError(
                f"lenses: {first} and {name} fit the same data, which would count twice; keep one,"
                " or fit them as [variants] of one run"
            )


def write_sample(result: SampleResult, folder: Path) -> None:
    from refsdal.report.h0 import sample_report

    blind = blind_of(folder)
    write_bytes(folder / SAMPLE, packed(result))
    write_posterior(folder, result.draws, result.units, result.problems)
    lenses = {
        name: {"h0": {end: getattr(found, end) for end in ("median", "lower", "upper")}}
        for name, found in result.lenses.items()
    }
    summary = posterior_summary(result, blind) | {
        "lenses": lenses,
        "notes": result.notes,
        "runs": result.runs,
    }
    write_text(folder / SUMMARY, json_text(summary))
    write_text(folder / REPORT, sample_report(result, folder.resolve().name + blind.label))
