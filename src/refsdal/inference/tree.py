"""Components as a tree whose parameters and settings have dotted names."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from refsdal.errors import InputError
from refsdal.files.toml import join, unknown_key
from refsdal.inference.parameters import Component


def children(node: Any) -> dict[str, Any]:
    """A node's parts by key; a sequence's are numbered from 0."""
    if isinstance(node, Component):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    if isinstance(node, tuple):
        return {str(index): part for index, part in enumerate(node)}
    return dict(node) if isinstance(node, dict) else {}


def with_children[T](node: T, parts: Mapping[str, Any]) -> T:
    """A copy of a node with some parts replaced, unchecked."""
    merged = children(node) | dict(parts)
    if isinstance(node, tuple):
        return tuple(merged.values())  # type: ignore[return-value]
    if isinstance(node, dict):
        return merged  # type: ignore[return-value]
    copy = object.__new__(type(node))
    for key, part in merged.items():
        object.__setattr__(copy, key, part)
    return copy


def walk(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every node below and including this one, with its dotted name."""
    yield prefix, node
    for key, part in children(node).items():
        yield from walk(part, join(prefix, key))


def map_parameters[T](node: T, change: Callable[[str, Any, Mapping[str, Any]], Any], prefix: str = "") -> T:
    """Replace each parameter that is present by `change(name, parameter, field metadata)`."""
    fields = dataclasses.fields(node) if isinstance(node, Component) else ()
    metadata = {field.name: field.metadata for field in fields}
    parts = {}
    for key, part in children(node).items():
        about: Mapping[str, Any] = metadata.get(key, {})
        if "bounds" in about and part is not None:
            parts[key] = change(join(prefix, key), part, about)
        elif not about.get("static"):
            parts[key] = map_parameters(part, change, join(prefix, key))
    return with_children(node, parts) if parts else node


def replace_named[T](node: T, name: str, value: Any, prefix: str = "") -> T:
    """A copy of the tree with the part of this dotted name replaced."""
    key, _, rest = name.partition(".")
    parts = children(node)
    if key not in parts:
        raise InputError(f"{join(prefix, name)}: no such name; {unknown_key(key, parts)}")
    new = replace_named(parts[key], rest, value, join(prefix, key)) if rest else value
    if isinstance(node, Component):
        return dataclasses.replace(node, **{key: new})  # type: ignore[return-value]
    return with_children(node, {key: new})
