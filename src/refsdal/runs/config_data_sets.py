"""Finding the data sets among a configuration's tables."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from refsdal.errors import InputError
from refsdal.files.toml import join
from refsdal.runs.config_data import DATA_KINDS, DataKind, DataSet
from refsdal.runs.config_values import check_label, checked_table, naming


def read_data_sets(
    table: Mapping[str, Any], known: Mapping[str, DataKind], bands_take: Iterable[str]
) -> tuple[dict[str, DataSet], dict[str, Any]]:
    """The data sets, and what is left of the tables under `data` for their bands."""
    data_sets: dict[str, DataSet] = {}
    bands = {}
    for label, name, given, kinds in _data_tables(table, known):
        band_keys = list(bands_take) if kinds[0].table == "data" else []
        kind = _kind_of(given, name, kinds, band_keys)
        if label in data_sets:
            raise InputError(f"{name}: has the same name as {data_sets[label].name}; rename one")
        with naming(name, given):
            options = kind.check({key: value for key, value in given.items() if key not in band_keys})
        data_sets[label] = DataSet(kind, name, options)
        band = {key: value for key, value in given.items() if key in band_keys}
        if band or kind.marker == "image":
            bands[label] = band
    return data_sets, bands


def _data_tables(
    table: Mapping[str, Any], known: Mapping[str, DataKind]
) -> Iterator[tuple[str, str, dict[str, Any], list[DataKind]]]:
    """Each data set's label, dotted name and keys, and the kinds that it may be."""
    for top in dict.fromkeys(kind.table for kind in known.values() if kind.table in table):
        kinds = [kind for kind in known.values() if kind.table == top]
        held = checked_table(table[top], top)
        for label, given in held.items() if kinds[0].named else [(top, held)]:
            check_label(label, top)
            if not isinstance(given, dict):
                raise InputError(
                    f"{top}.{label}: each data set needs a name; put this key under [{top}.NAME]"
                )
            yield label, join(top, label) if kinds[0].named else top, given, kinds


def _kind_of(given: dict[str, Any], name: str, kinds: list[DataKind], band_keys: list[str]) -> DataKind:
    marked = [kind for kind in kinds if kind.marker is None or kind.marker in given]
    keys = [key for kind in marked or kinds for key in (kind.keys() if kind.keys else given)]
    checked_table(given, name, keys + band_keys)
    if len(marked) != 1:
        raise InputError(f"{name}: give the file as one of {' and '.join(str(k.marker) for k in kinds)}")
    return marked[0]


def check_delay_labels(data_sets: Mapping[str, DataSet], images: Iterable[str]) -> None:
    for each in data_sets.values():
        if each.kind is DATA_KINDS["delays"]:
            each.kind.load(dict(each.options)).differences(list(images))
