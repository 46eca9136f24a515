"""TOML configurations, checked against a schema."""

import difflib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import pydantic

from refsdal.errors import InputError

MAX_BYTES = 20_000_000


def join(prefix: str, key: str | int) -> str:
    """A key's dotted name."""
    return f"{prefix}.{key}" if prefix else str(key)


def unknown_key(key: str, known: Iterable[str]) -> str:
    """The remedy for a misspelt key."""
    known = sorted(known)
    close = difflib.get_close_matches(key, known, n=1)
    return f"did you mean '{close[0]}'?" if close else f"the choices are {', '.join(known)}"


class Section(pydantic.BaseModel):
    """A table of a configuration, in which an unknown key is an error."""

    model_config: ClassVar[pydantic.ConfigDict] = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, dict):
            for key in table:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'; {unknown_key(key, cls.model_fields)}")
        return table


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path}: over the limit of {MAX_BYTES / 1e6:g} MB; give a TOML configuration")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a TOML configuration") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save the configuration as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        found = error.doc[error.pos :][:20].partition("\n")[0]
        raise InputError(f"{path}: not valid TOML: {error}" + f", at {found!r}" * bool(found)) from None


def validate[S: Section](schema: type[S], table: dict[str, Any], origin: Path | str) -> S:
    """Check `table`, and report its first fault by dotted key."""
    try:
        return schema.model_validate(table)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ").replace("Field required", "missing; add it")
        raise InputError(": ".join(filter(None, (str(origin), key, message)))) from None
