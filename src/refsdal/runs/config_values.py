"""Single values in a configuration: parameters, priors, positions and settings, in both directions."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from refsdal.errors import InputError
from refsdal.files.toml import unknown_key
from refsdal.inference.parameters import Ref
from refsdal.inference.priors import Empirical, LogUniform, Normal, Prior, TruncatedNormal, Uniform
from refsdal.inference.tree import join
from refsdal.model.declaration import Pixel
from refsdal.runs.config_text import Inline

PRIORS: dict[str, tuple[type[Prior], tuple[str, str]]] = {
    "uniform": (Uniform, ("lower", "upper")),
    "log_uniform": (LogUniform, ("lower", "upper")),
    "normal": (Normal, ("mean", "sigma")),
}
_RULE = 'give a number, a prior such as { uniform = [0, 1] }, or a tie such as { ref = "lens.light.q" }'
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


def read_ref(table: dict[str, Any], name: str) -> Ref:
    checked_table(table, name, ("ref", "scatter"))
    target = read_setting(table["ref"], str, join(name, "ref"), "give a dotted name, in quotes")
    scatter = read_setting(table.get("scatter", 0.0), pydantic.NonNegativeFloat, join(name, "scatter"))
    return Ref(tree_name(target), scatter)


def read_parameter(value: Any, name: str, root: Path) -> float | Prior | Ref:
    """A number is fixed, a prior is free, and a reference is tied."""
    if not isinstance(value, dict):
        return read_setting(value, float, name, _RULE)
    if "ref" in value:
        return read_ref(value, name)
    checked_table(value, name, (*PRIORS, "ref", "scatter", "file", "quantiles"))
    if len(value) != 1 or "scatter" in value:
        raise InputError(f"{name}: is {shown(value)}; {_RULE}")
    ((form, given),) = value.items()
    with naming(name):
        if form == "file":
            from refsdal.counts.kappa_prior import read_kappa_prior

            return read_kappa_prior(root / read_path(given, join(name, form)))
        if form == "quantiles":
            return _empirical(read_setting(given, list[float], join(name, form)))
        prior, ends = PRIORS[form]
        return prior(*read_setting(given, tuple[float, float], join(name, form), f"give [{', '.join(ends)}]"))


def _empirical(quantiles: list[float]) -> Empirical:
    count = len(Empirical.from_samples(np.zeros(1)).quantiles)
    if len(quantiles) != count or (np.diff(quantiles) < 0).any():
        raise InputError(
            f'quantiles are {count} rising numbers, as a run writes them; or give {{ file = "..." }}'
        )
    return Empirical(np.array(quantiles))


def read_pixel(value: list[Any] | Mapping[str, Any], name: str) -> Pixel:
    table = checked_table({"pixel": value} if isinstance(value, list) else value, name, ("pixel", "data"))
    x, y = read_setting(table["pixel"], tuple[float, float], name, "give a pixel as [x, y]")
    return Pixel(x, y, read_setting(table.get("data"), str | None, join(name, "data")))


def written_value(value: Any) -> Any:
    """A parameter, pixel or setting as TOML holds it."""
    if isinstance(value, Ref):
        scatter = {"scatter": float(value.scatter)} if value.scatter else {}
        return Inline(ref=public_name(value.name), **scatter)
    if isinstance(value, Pixel):
        pair = [float(value.x), float(value.y)]
        return pair if value.data is None else Inline(pixel=pair, data=value.data)
    if isinstance(value, Empirical):
        return Inline(quantiles=np.asarray(value.quantiles, float).tolist())
    for form, (prior, ends) in PRIORS.items():
        if type(value) is prior or (prior is Normal and isinstance(value, TruncatedNormal)):
            return Inline({form: [float(getattr(value, end)) for end in ends]})
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, bool | int | float | str):
        return value
    raise InputError(f"a {type(value).__name__} cannot be stored in a run folder; {_RULE}")
