"""The same fit under several settings, and how their draws are pooled."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import rankdata

from refsdal.errors import InputError
from refsdal.inference.diagnostics import Estimate, estimates
from refsdal.inference.tree import replace_named
from refsdal.model.declaration import Model

MOST_VARIANTS = 64
RESOLUTION = "source resolution"
RESOLUTIONS = (1.0, 0.9, 0.8)  # of a source's size
STATISTICAL = "statistical"

Draws = Mapping[str, np.ndarray]


def declared_variants(
    model: Model, choices: Mapping[str, Sequence[Any]]
) -> list[tuple[dict[str, str], Model]]:
    """Every combination of the choices, with its settings as text."""
    if np.prod([len(values) for values in choices.values()]) > MOST_VARIANTS:
        raise InputError(f"variants: more than {MOST_VARIANTS} combinations; list fewer values")
    found = []
    for combination in itertools.product(*(enumerate(values, 1) for values in choices.values())):
        variant, labels = model, {}
        for name, (number, value) in zip(choices, combination, strict=True):
            variant = replace_named(variant, name, value)
            plain = value is None or isinstance(value, int | float | str)
            labels[name] = str(value) if plain else f"{number}: {type(value).__name__}"
        found.append((labels, variant))
    return found


def weights_of(log_evidences: Sequence[float], kind: str) -> np.ndarray:
    return softmax(np.array(log_evidences) * (kind == "evidence"))


def unwrapped(runs: Sequence[Draws]) -> list[dict[str, np.ndarray]]:
    """With each angle within 90 degrees of its circular mean, which lies in [0, 180)."""
    copies = [dict(run) for run in runs]
    for name in {name for run in runs for name in run if name.endswith("angle")}:
        holders = [run for run in copies if name in run]
        phase = np.angle(np.mean([np.exp(2j * np.deg2rad(run[name])).mean() for run in holders]))
        middle = np.rad2deg(phase) / 2 % 180
        for run in holders:
            run[name] = (run[name] - middle + 90) % 180 + middle - 90
    return copies


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    return ndtri((rankdata(draws).reshape(draws.shape) - 0.5) / draws.size)


def pooled(runs: Sequence[Draws], weights: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, Estimate]]:
    """Each chain joins a stretch of every variant, in proportion to its weight. Only common names are kept.

    The variants differ by design, so mixing is judged on each draw's rank within its own variant.
    """
    lengths = np.array([next(iter(run.values())).shape[1] for run in runs])
    counts = np.round(weights * np.min(lengths / weights.clip(1e-12))).astype(int)
    names = [name for name in runs[0] if all(name in run for run in runs) and np.ptp(runs[0][name]) != 0]
    draws, mixing = {}, {}
    for name in names:
        parts = [run[name][:, :count] for run, count in zip(runs, counts, strict=True) if count]
        draws[name] = np.concatenate(parts, axis=1)
        mixing[name] = np.concatenate(list(map(_normal_scores, parts)), axis=1)
    return draws, estimates(draws, mixing)


def error_budget(
    runs: Sequence[Draws], labels: Sequence[Mapping[str, str]], weights: np.ndarray, names: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Each parameter's standard deviation within the variants, and that of its mean across each setting."""
    budget = {}
    for name in names:
        means = np.array([run[name].mean() for run in runs])
        causes = {STATISTICAL: float(np.sqrt(weights @ [run[name].var() for run in runs]))}
        for setting in labels[0]:
            group = np.unique([label[setting] for label in labels], return_inverse=True)[1]
            share = np.bincount(group, weights)
            shifts = np.bincount(group, weights * (means - weights @ means)) / share.clip(1e-300)
            causes[setting] = float(np.sqrt(share @ shifts**2))
        budget[name] = causes
    return budget
