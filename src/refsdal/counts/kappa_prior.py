"""A prior on the external convergence, read from a file for a fit."""

from pathlib import Path

import numpy as np

from refsdal.errors import InputError
from refsdal.files.tables import Table, read_table
from refsdal.inference.priors import Empirical

_KAPPA = ("kappa_ext", "kappa", "kext", "k_ext")
_WEIGHT = ("weight", "weights", "probability", "prob", "pdf", "p", "density", "count", "counts", "n")
_FEWEST_SAMPLES = 20


def read_kappa_prior(path: Path | str) -> Empirical:
    """A prior from a column of samples, samples with weights, or a histogram by bin centres or by edges."""
    table = read_table(path)
    *kappa, weights = _columns(table)
    faulty = ~np.isfinite([*kappa, weights]).all(axis=0) | (weights < 0)
    if faulty.any():
        raise InputError(
            f"{table.where(int(faulty.argmax()))}: a missing value or a negative weight; correct it"
        )
    if not weights.any():
        raise InputError(f"{path}: every weight is zero; give a distribution of kappa_ext")
    if (beyond := (np.abs(np.mean(kappa, axis=0)) > 1) * weights).sum() > 0.01 * weights.sum():
        raise InputError(
            f"{table.where(int((beyond > 0).argmax()))}: kappa_ext must lie between -1 and 1; "
            "if these are a histogram's weights, add a first column with each bin's kappa_ext"
        )
    if len(kappa) == 2 and not (kappa[1] > kappa[0]).all():
        raise InputError(f"{path}: a bin's upper edge is not above its lower one; check the columns' order")
    if len(kappa) == 2:  # each bin's weight is spread evenly across it
        values = np.linspace(kappa[0], kappa[1], 41)[1::2].ravel()
        weights = np.tile(weights, 20)
    else:
        values = kappa[0]
    physical = np.abs(values) < 1
    return Empirical.from_samples(values[physical], weights[physical])


def _columns(table: Table) -> list[np.ndarray]:
    """Either kappa and weight, or the lower edge, the upper edge and weight."""
    if len(table.names) == 1:
        return _samples(table, table.names[0])
    if not table.has_header and len(table.names) <= 3:
        columns = [table.numbers(name) for name in table.names]
        if (np.diff(columns[0]) > 0).all():
            return columns
        raise InputError(
            f"{table.path}: not a histogram in rising kappa; name its columns kappa_ext and weight"
        )
    if table.find("kappa_low"):
        low, high, weights = table.numbers("kappa_low"), table.numbers("kappa_high"), table.numbers(*_WEIGHT)
        is_density = table.require(*_WEIGHT) == table.find("pdf", "density")
        return [low, high, weights * (high - low) if is_density else weights]
    name = table.require(*_KAPPA)
    return [table.numbers(name), table.numbers(*_WEIGHT)] if table.find(*_WEIGHT) else _samples(table, name)


def _samples(table: Table, name: str) -> list[np.ndarray]:
    """Unweighted samples. A histogram's grid or its bare weights must not pass for them."""
    values = table.numbers(name)
    if len(values) < _FEWEST_SAMPLES:
        raise InputError(f"{table.path}: {len(values)} samples are too few; give at least {_FEWEST_SAMPLES}")
    if np.allclose(np.diff(values), values[1] - values[0], rtol=0.05, atol=0):
        raise InputError(f"{table.path}: {name} is an even grid; name the column of its weights 'weight'")
    if values.min() >= 0 and np.mean(values == 0) > 0.05:
        raise InputError(
            f"{table.path}: these look like a histogram's weights; add a first column, kappa_ext"
        )
    return [values, np.ones(len(values))]
