"""The syntax of single values in a configuration. Nothing here loads JAX."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import pydantic

from refsdal.errors import InputError
from refsdal.files.toml import join, unknown_key

PRIOR_FORMS = {"uniform": ("lower", "upper"), "log_uniform": ("lower", "upper"), "normal": ("mean", "sigma")}
RULE = 'give a number, a prior such as { uniform = [0, 1] }, or a tie such as { ref = "lens.light.q" }'
PLAIN_TYPES = {held.__name__: held for held in (float, int, bool, str)}
_FINITE = pydantic.ConfigDict(allow_inf_nan=False)


def public_name(name: str) -> str:
    """A dotted name as users write it: the source's quasar is plain `quasar`."""
    return re.sub(r"^source\.quasar\b", "quasar", name)


def tree_name(name: str) -> str:
    return re.sub(r"^quasar\b", "source.quasar", name)


@contextmanager
def naming(name: str, keys: Iterable[str] = ()) -> Iterator[None]:
    """Put the table's dotted name before a fault that names only one of its `keys`, or nothing."""
    try:
        yield
    except InputError as error:
        text = str(error)
        if not name or text.startswith((f"{name}.", f"{name}:")):
            raise
        names_key = any(re.match(rf"{re.escape(key)}(:|\.\w+[.:]| is| \(| and)", text) for key in keys)
        raise InputError(f"{name}.{text}" if names_key else f"{name}: {text}") from None


def checked_table(value: Any, name: str, keys: Iterable[str] | None = None) -> dict[str, Any]:
    """`value`, if it is a table that has no other keys than these."""
    if not isinstance(value, dict):
        raise InputError(f"{name}: is {shown(value)}; give a table, as [{name}]")
    known = list(value if keys is None else keys)
    for key in value:
        if key not in known:
            raise InputError(f"{join(name, key)}: unknown key; {unknown_key(key, known)}")
    return value


def check_label(label: Any, name: str) -> None:
    """A user's label becomes part of dotted names, and of the names of netCDF variables."""
    if not (isinstance(label, str) and label.isprintable() and re.fullmatch(r"[^./]*[^./\s]", label)):
        raise InputError(
            f"{name}: {label!r} cannot be a name; choose one without dots, slashes or end spaces"
        )


def shown(value: Any) -> str:
    text = json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."


def read_setting(value: Any, hint: Any, name: str, remedy: str = "") -> Any:
    """A plain value of the annotated type. Text is never taken for a number, nor a number for a switch."""
    try:
        return pydantic.TypeAdapter(hint, config=_FINITE).validate_json(
            json.dumps(value, default=str), strict=True
        )
    except pydantic.ValidationError as error:
        advice = error.errors()[0]["msg"].replace("Input should be", "give").replace("a valid ", "a ")
        advice = advice.replace("a integer", "a whole number").replace("a boolean", "true or false")
        raise InputError(f"{name}: is {shown(value)}; {remedy or advice}") from None


def read_path(value: Any, name: str) -> Path:
    text = Annotated[str, pydantic.Field(min_length=1)]
    return Path(read_setting(value, text, name, "give a file's path, in quotes")).expanduser()


def ref_form(table: dict[str, Any], name: str) -> tuple[str, float]:
    """A tie's target and scatter."""
    checked_table(table, name, ("ref", "scatter"))
    target = read_setting(table["ref"], str, join(name, "ref"), "give a dotted name, in quotes")
    scatter = read_setting(table.get("scatter", 0.0), pydantic.NonNegativeFloat, join(name, "scatter"))
    return tree_name(target), scatter


def parameter_form(value: Any, name: str) -> tuple[str, Any]:
    """How a parameter is written, which is "number" or the key of its table, and what it holds."""
    if not isinstance(value, dict):
        return "number", read_setting(value, float, name, RULE)
    if "ref" in value:
        return "ref", ref_form(value, name)
    checked_table(value, name, (*PRIOR_FORMS, "ref", "scatter", "file", "quantiles"))
    if len(value) != 1 or "scatter" in value:
        raise InputError(f"{name}: is {shown(value)}; {RULE}")
    ((form, given),) = value.items()
    if form == "file":
        return form, read_path(given, join(name, form))
    if form == "quantiles":
        return form, read_setting(given, list[float], join(name, form))
    remedy = f"give [{', '.join(PRIOR_FORMS[form])}]"
    return form, read_setting(given, tuple[float, float], join(name, form), remedy)


def is_pixel(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, dict) and "pixel" in value)


def pixel_form(value: list[Any] | Mapping[str, Any], name: str) -> tuple[float, float, str | None]:
    """A pixel's x, y and data set."""
    table = checked_table({"pixel": value} if isinstance(value, list) else value, name, ("pixel", "data"))
    x, y = read_setting(table["pixel"], tuple[float, float], name, "give a pixel as [x, y]")
    return x, y, read_setting(table.get("data"), str | None, join(name, "data"))


def profile_tables(value: Any, name: str, types: Iterable[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The dotted name and the keys of each profile, in a field that holds one or several."""
    for key, part in enumerate(value or ()) if are_several(value) else [(None, value)]:
        own = name if key is None else join(name, key)
        if not isinstance(part, dict | str):
            example = f'{{ type = "{next(iter(types))}" }}'
            raise InputError(f"{own}: is {shown(part)}; give a table such as {example}, or [] for none")
        yield own, {"type": part} if isinstance(part, str) else dict(part)


def are_several(profiles: Any) -> bool:
    return isinstance(profiles, list) or profiles is False


def profile_type(value: Any, name: str, listed: Iterable[str], unlisted: Iterable[str] = ()) -> str:
    chosen = read_setting(value, str, join(name, "type"))
    if chosen not in (*listed, *unlisted):
        raise InputError(f"{name}.type: no profile is '{chosen}'; {unknown_key(chosen, listed)}")
    return chosen
