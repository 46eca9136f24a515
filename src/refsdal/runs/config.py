"""A fit's configuration: from TOML to a model, settings and data, and from a model back to TOML."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from refsdal.errors import InputError
from refsdal.files.toml import join, read_toml, unknown_key
from refsdal.inference.layout import Layout
from refsdal.inference.parameters import Ref
from refsdal.inference.tree import map_parameters, replace_named, walk
from refsdal.model.declaration import Band, Model, Pixel
from refsdal.runs.config_data import DATA_KINDS, DataSet
from refsdal.runs.config_data_sets import check_delay_labels, read_data_sets
from refsdal.runs.config_model import field_hints, hint_of, model_table, read_model
from refsdal.runs.config_outline import OTHER_TABLES, check_top_keys
from refsdal.runs.config_settings import read_settings, settings_table
from refsdal.runs.config_text import toml_text
from refsdal.runs.config_values import check_label, naming, public_name, tree_name
from refsdal.workflows.settings import FitSettings


@dataclass(frozen=True)
class FitConfig:
    """`root` is the folder that paths are relative to, and `other` holds the tables of other commands."""

    model: Model
    settings: FitSettings = field(default_factory=FitSettings)
    data_sets: Mapping[str, DataSet] = field(default_factory=dict)
    root: Path = Path()
    other: Mapping[str, Any] = field(default_factory=dict)

    def input_files(self) -> list[Path]:
        """The data's files. A missing one is an error."""
        return [path for data_set in self.data_sets.values() for path in data_set.files(self.root)]

    def load_data(self) -> dict[str, Any]:
        """The data objects by name, in the order of the file."""
        self.input_files()
        data = {}
        for name, data_set in self.data_sets.items():
            with naming(data_set.name, data_set.options):
                data[name] = data_set.kind.load(data_set.with_paths(self.root.joinpath))
        return data

    def table(self, path_text: Callable[[Path], str] = Path.as_posix) -> dict[str, Any]:
        """The tables that `parse_config` reads back to this configuration."""
        table = model_table(self.model)
        bands = table.pop("data", {})
        for name, data_set in self.data_sets.items():
            kind, options = data_set.kind, data_set.with_paths(path_text)
            options |= bands.pop(name, {}) if kind.table == "data" else {}
            table[kind.table] = table.get(kind.table, {}) | ({name: options} if kind.named else options)
        if bands:
            table["data"] = table.get("data", {}) | bands
        return table | settings_table(self.settings, self.model) | dict(self.other)

    def text(self, path_text: Callable[[Path], str] = Path.as_posix) -> str:
        return toml_text(self.table(path_text))


def read_config(path: Path | str) -> FitConfig:
    """Read and check a configuration. The data's files are not opened, and need not exist yet."""
    return parse_config(read_toml(Path(path)), Path(path).parent, str(path))


def parse_config(table: dict[str, Any], root: Path = Path(), origin: str = "configuration") -> FitConfig:
    """As `read_config`, from the tables. `origin` stands for them in messages."""
    try:
        check_top_keys(table, field_hints(Model))
        data_sets, bands = read_data_sets(table, DATA_KINDS, field_hints(Band))
        owned = {key: table[key] for key in (*field_hints(Model), "quasar") if key in table}
        model = read_model(owned | {"data": bands}, root)
        settings = read_settings(table, model, root)
        check_model(model, settings, list(data_sets))
        check_delay_labels(data_sets, model.source.quasar.images if model.source.quasar else [])
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return FitConfig(model, settings, data_sets, root, {k: table[k] for k in OTHER_TABLES if k in table})


def check_model(model: Model, settings: FitSettings, data_names: list[str]) -> None:
    """Refuse the faults of a model and its variants that show without the data."""
    for name in data_names:
        check_label(name, "data")
    _check_parts(model, data_names)
    for name, choices in settings.variants.items():
        parent, _, key = tree_name(name).rpartition(".")
        if (node := dict(walk(model)).get(parent)) is None or isinstance(node, Pixel | Ref):
            continue  # The fit adds this part, and checks it then.
        for choice in choices:
            with naming("variants", [public_name(name)]):
                with naming(public_name(parent), [key]):
                    changed = replace_named(node, key, choice)
                _check_parts(replace_named(model, parent, changed) if parent else changed, data_names)


def _check_parts(model: Model, data_names: list[str]) -> None:
    for name, node in walk(model):
        if isinstance(node, dict):
            for label in node:
                check_label(label, public_name(name))
        elif isinstance(node, Pixel) and node.data is not None and node.data not in data_names:
            remedy = unknown_key(node.data, data_names)
            raise InputError(f"{public_name(name)}.data: no data set is '{node.data}'; {remedy}")
        elif isinstance(node, Ref):
            with naming(join(public_name(name), "ref")):
                hint_of(model, node.name)
    try:  # Ties are settled by the fit, once it has added the parts that they may refer to.
        Layout.of(map_parameters(model, lambda _, value, __: None if isinstance(value, Ref) else value))
    except InputError as error:
        raise InputError(public_name(str(error))) from None
