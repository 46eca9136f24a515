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
from refsdal.runs.config_values import PLAIN_TYPES, read_path, read_setting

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
        for key, value in self.options.items():
            for path in value if isinstance(value, list) else [value]:
                if isinstance(path, Path):
                    file = _without_extension(root / path)
                    if not file.exists():
                        raise InputError(
                            f"{self.name}.{key}: there is no file {file}; "
                            "give its path relative to the configuration"
                        )
                    yield file


def _without_extension(path: Path) -> Path:
    if not path.name.endswith("]"):  # which spares loading astropy
        return path
    from refsdal.files.fits import split_extension

    return split_extension(path)[0]


def image_keywords() -> Table:
    """The keywords of `Image.read`, less those that it takes from the file, as (type names, default)."""
    from refsdal.imaging.image import Image

    return {
        key: ([held.__name__ for held in typing.get_args(one.annotation) or [one.annotation]], one.default)
        for key, one in inspect.signature(Image.from_arrays).parameters.items()
        if key not in ("pixels", "wcs", "header", "own_noise", "name")
    }


def check_image(table: Table, keywords: Table | None = None) -> Table:
    checked: Table = {"image": read_path(table["image"], "image")}
    for key, (types, default) in (keywords or image_keywords()).items():
        plain = next((held for name, held in PLAIN_TYPES.items() if name in types), str)
        if (value := table.get(key, default)) is not None:
            is_path = "Path" in types and (plain is str or isinstance(value, str))
            checked[key] = read_path(value, key) if is_path else read_setting(value, plain, key)
    return checked


def _load_image(options: Table) -> Any:
    from refsdal.imaging.image import Image

    return Image.read(options.pop("image"), **options)


def _visibility_keys() -> list[str]:
    from refsdal.radio.options import VisibilityOptions

    return ["visibilities", *VisibilityOptions.model_fields]


def _check_visibilities(table: Table) -> Table:
    from refsdal.radio.options import VisibilityOptions

    given = table.pop("visibilities")
    paths = [read_path(path, "visibilities") for path in (given if isinstance(given, list) else [given])]
    return {"visibilities": paths} | validate(VisibilityOptions, table, "").model_dump(exclude_none=True)


def _load_visibilities(options: Table) -> Any:
    from refsdal.radio.visibilities import Visibilities

    return Visibilities.read(options.pop("visibilities"), **options)


def _check_delays(table: Table) -> Table:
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
    "image": DataKind("data", check_image, _load_image, lambda: ["image", *image_keywords()], marker="image"),
    "visibilities": DataKind(
        "data", _check_visibilities, _load_visibilities, _visibility_keys, marker="visibilities"
    ),
    "delays": DataKind("delays", _check_delays, _load_delays, named=False),
    "fluxes": DataKind("fluxes", _check_fluxes, _load_fluxes, named=False),
    "kinematics": DataKind(
        "kinematics", _check_dispersions, _load_dispersions, lambda: [*_dispersion_hints()]
    ),
}
