"""TOML text laid out as people write it, with each prior and position on one line."""

from collections.abc import Iterator, Mapping
from typing import Any

import tomli_w


class Inline(dict[str, Any]):
    """A table that is written on its key's line."""


def toml_text(table: Mapping[str, Any]) -> str:
    return "\n".join(_lines(table, "")).strip() + "\n"


def inline_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_key(key)} = {inline_text(part)}" for key, part in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline_text, value)) + "]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").strip()


def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")


def _is_section(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(type(part) is dict for part in value)
    return type(value) is dict


def _lines(table: Mapping[str, Any], prefix: str) -> Iterator[str]:
    yield from (
        f"{_key(key)} = {inline_text(value)}" for key, value in table.items() if not _is_section(value)
    )
    for key, value in table.items():
        if not _is_section(value):
            continue
        name = prefix + _key(key)
        for part in value if isinstance(value, list) else [value]:
            if isinstance(value, list):
                yield f"\n[[{name}]]"
            elif not part or not all(map(_is_section, part.values())):
                yield f"\n[{name}]"
            yield from _lines(part, f"{name}.")
