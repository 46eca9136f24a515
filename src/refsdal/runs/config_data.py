"""The data sets of a configuration. A further kind of data is one more entry in `DATA_KINDS`.

The readers are imported when they are used, so that the names of the tables are known at once.
"""

import inspect
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refsdal.errors import InputError
from refsdal.files.toml import validate

Table = dict[str, Any]


@dataclass(frozen=True)
class DataKind:
    """How one kind of data is written and read.

    table: its top-level table. With `named`, that holds one table for each data set.
    marker: the key that tells it from other kinds in the same table.
    check: from the keys as written to the same with defaults filled in, and each file as a `Path`.
    load: from the checked keys, with paths that open from here, to the data object.
    keys: the reader's keys; None where the user names them.
    """

    table: str
    check: Callable[[Table], Table]
    load: Callable[[Table], Any]
    keys: Callable[[], list[str]] | None = None
    named: bool = True
    marker: str | None = None


@dataclass(frozen=True)
class DataSet:
    """One data set's description. `name` is its table's dotted name, and paths are as the user wrote them."""

    kind: DataKind
    name: str
    options: Table

    def with_paths(self, change: Callable[[Path], Any]) -> Table:
        def changed(value: Any) -> Any:
            if isinstance(value, list):
                return [changed(part) for part in value]
            return change(value) if isinstance(value, Path) else value

        return {key: changed(value) for key, value in self.options.items()}

    def files(self, root: Path) -> Iterator[Path]:
        """Its files, each of which must exist."""
        from refsdal.files.fits import split_extension

        for key, value in self.options.items():
            for path in value if isinstance(value, list) else [value]:
                if isinstance(path, Path):
                    file = split_extension(root / path)[0]
                    if not file.exists():
                        raise InputError(
                            f"{self.name}.{key}: there is no file {file}; "
                            "give its path relative to the configuration"
                        )
                    yield file


def image_keywords() -> dict[str, inspect.Parameter]:
    """The keywords of `Image.read`, less those that it takes from the file."""
    from refsdal.imaging.image import Image

    keywords = inspect.signature(Image.from_arrays).parameters.items()
    return {key: one for key, one in keywords if key not in ("pixels", "wcs", "header", "own_noise", "name")}


def _check_image(table: Table) -> Table:
    from refsdal.runs.config_values import read_path, read_setting

    checked: Table = {"image": read_path(table["image"], "image")}
    for key, keyword in image_keywords().items():
        types = typing.get_args(keyword.annotation) or (keyword.annotation,)
        number = next((one for one in (float, int, bool) if one in types), None)
        if (value := table.get(key, keyword.default)) is None:
            continue
        is_path = Path in types and (number is None or isinstance(value, str))
        checked[key] = read_path(value, key) if is_path else read_setting(value, number or str, key)
    return checked


def _load_image(options: Table) -> Any:
    from refsdal.imaging.image import Image

    return Image.read(options.pop("image"), **options)


def _visibility_keys() -> list[str]:
    from refsdal.radio.options import VisibilityOptions

    return ["visibilities", *VisibilityOptions.model_fields]


def _check_visibilities(table: Table) -> Table:
    from refsdal.radio.options import VisibilityOptions
    from refsdal.runs.config_values import read_path

    given = table.pop("visibilities")
    paths = [read_path(path, "visibilities") for path in (given if isinstance(given, list) else [given])]
    return {"visibilities": paths} | validate(VisibilityOptions, table, "").model_dump(exclude_none=True)


def _load_visibilities(options: Table) -> Any:
    from refsdal.radio.visibilities import Visibilities

    return Visibilities.read(options.pop("visibilities"), **options)


def _check_delays(table: Table) -> Table:
    from refsdal.runs.config_values import read_setting

    rows = (list[list[float]], "give rows of numbers, in days squared")
    pair = (tuple[float, float], 'give "X-Y" = [days, error]; the only other key is covariance')
    checked = {}
    for key, value in table.items():
        hint, remedy = rows if key == "covariance" else pair
        checked[key] = read_setting(value, hint, f"delays.{key}", remedy)
    _load_delays(dict(checked))
    return checked


def _load_delays(options: Table) -> Any:
    from refsdal.model.delays import Delays

    covariance = options.pop("covariance", None)
    return Delays(options, covariance)


def _dispersion_hints() -> Table:
    from refsdal.model.dispersions import Dispersions

    return typing.get_type_hints(Dispersions)


def _check_dispersions(table: Table) -> Table:
    from refsdal.runs.config_values import read_setting

    remedies = {
        "sigma": "give [km/s, error]",
        "slit": "give [length, width]",
        "seeing": "give its FWHM in arcsec",
    }
    for key in sorted({"sigma", "seeing"} - table.keys()):
        raise InputError(f"has no {key}; {remedies[key]}")
    hints = _dispersion_hints()
    checked = {
        key: read_setting(value, hints[key], key, remedies.get(key, "")) for key, value in table.items()
    }
    _load_dispersions(checked)
    return checked


def _load_dispersions(options: Table) -> Any:
    from refsdal.model.dispersions import Dispersions

    return Dispersions(**options)


def _check_fluxes(table: Table) -> Table:
    from refsdal.runs.config_values import read_setting

    pair = tuple[float, float]
    checked = {
        key: read_setting(value, pair, f"fluxes.{key}", "give [flux, error]") for key, value in table.items()
    }
    _load_fluxes(checked)
    return checked


def _load_fluxes(options: Table) -> Any:
    from refsdal.model.fluxes import Fluxes

    return Fluxes(options)


DATA_KINDS = {
    "image": DataKind(
        "data", _check_image, _load_image, lambda: ["image", *image_keywords()], marker="image"
    ),
    "visibilities": DataKind(
        "data", _check_visibilities, _load_visibilities, _visibility_keys, marker="visibilities"
    ),
    "delays": DataKind("delays", _check_delays, _load_delays, named=False),
    "fluxes": DataKind("fluxes", _check_fluxes, _load_fluxes, named=False),
    "kinematics": DataKind(
        "kinematics", _check_dispersions, _load_dispersions, lambda: [*_dispersion_hints()]
    ),
}
