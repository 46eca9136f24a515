"""`blind`, `[variants]` and `[sampler]`, in both directions."""

import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from refsdal.errors import InputError
from refsdal.files.toml import join
from refsdal.model.declaration import Model
from refsdal.runs.config_model import hint_of, read_node, written_node
from refsdal.runs.config_text import Inline
from refsdal.runs.config_values import checked_table, naming, public_name, read_setting, shown, tree_name
from refsdal.workflows.settings import FitSettings

DEFAULT = "default"  # TOML has no None, so this word is the variant that leaves a choice to the fit.


def sampler_hints() -> dict[str, Any]:
    hints = typing.get_type_hints(FitSettings)
    return {name: hint for name, hint in hints.items() if not name.startswith(("variant", "blind"))}


def read_settings(table: Mapping[str, Any], model: Model, root: Path) -> FitSettings:
    hints = sampler_hints()
    given = {
        key: read_setting(value, hints[key], join("sampler", key))
        for key, value in checked_table(table.get("sampler", {}), "sampler", hints).items()
    }
    listed = dict(checked_table(table.get("variants", {}), "variants"))
    if "weights" in listed:
        given["variant_weights"] = listed.pop("weights")
    variants = {}
    for name, choices in _dotted(listed):
        if not isinstance(choices, list):
            raise InputError(
                f"variants.{name}: is {shown(choices)}; give a list of the values to try."
                ' The only other key is weights = "equal" or "evidence"'
            )
        if tree_name(name) in variants:
            raise InputError(f"variants.{name}: is given twice; keep one")
        with naming("variants", [name]):
            hint = hint_of(model, name)
            variants[tree_name(name)] = [
                None if choice == DEFAULT else read_node(choice, hint, name, root) for choice in choices
            ]
    return FitSettings(variants, blind=table.get("blind", False), **given)


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A dotted name without quotes reaches here as nested tables."""
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _dotted(value, join(prefix, key))
        else:
            yield join(prefix, key), value


def settings_table(settings: FitSettings, model: Model) -> dict[str, Any]:
    variants: dict[str, Any] = {"weights": settings.variant_weights}
    for name, choices in settings.variants.items():
        with naming("variants"):
            hint = hint_of(model, name)
        written = [DEFAULT if choice is None else written_node(choice, hint) for choice in choices]
        variants[public_name(name)] = [Inline(one) if isinstance(one, dict) else one for one in written]
    chosen = {key: getattr(settings, key) for key in sampler_hints()}
    sampler = {key: written_node(value, Any) for key, value in chosen.items() if value is not None}
    return ({"blind": True} if settings.blind else {}) | {"variants": variants, "sampler": sampler}
