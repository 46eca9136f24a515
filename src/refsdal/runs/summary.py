"""summary.json: a fit's numbers, for programs."""

import dataclasses
import json
from importlib.metadata import version
from typing import Any

from refsdal.model.declaration import Pixel
from refsdal.runs.config_values import public_name
from refsdal.runs.folder import FORMAT
from refsdal.runs.gate import Blind
from refsdal.runs.products import image_folders, radio_folders
from refsdal.workflows.result import Result

_RADIO_KEYS = ("count", "reduced_chi2", "noise", "residual_rms", "residual_peak")


def json_text(table: Any) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    loose = json.dumps(table, default=lambda number: number.tolist())
    return json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=1) + "\n"


def posterior_summary(result: Any, blind: Blind) -> dict[str, Any]:
    """What the summaries of a fit and of a sample of lenses share."""
    return {
        "format": FORMAT,
        "version": version("refsdal"),
        "converged": result.converged,
        "problems": result.problems,
        **blind._asdict(),
        "parameters": {name: dataclasses.asdict(estimate) for name, estimate in result.parameters.items()},
        "units": result.units,
    }


def fit_summary(result: Result, blind: Blind) -> dict[str, Any]:
    return posterior_summary(result, blind) | {
        "reduced_chi2": result.reduced_chi2,
        "log_evidence": _with_error(result.log_evidence),
        "origin": origin(result),
        "images": {
            name: {"reduced_chi2": result.images[name].reduced_chi2, "folder": folder}
            for name, folder in image_folders(result).items()
        },
        "visibilities": {
            name: {key: getattr(result.radio[name], key) for key in _RADIO_KEYS} | {"folder": folder}
            for name, folder in radio_folders(result).items()
        },
        "variants": [
            dataclasses.asdict(variant)
            | {
                "settings": {public_name(name): value for name, value in variant.settings.items()},
                "log_evidence": _with_error(variant.log_evidence),
            }
            for variant in result.variants
        ],
        "error_budget": result.error_budget,
        "sampler": result.sampler,
    }


def _with_error(pair: tuple[float, float] | None) -> dict[str, float] | None:
    return None if pair is None else {"value": pair[0], "error": pair[1]}


def origin(result: Result) -> dict[str, Any] | None:
    """Where east = north = 0 lies: on the sky, in the user's image, and in the first image's products."""
    if not (result.images or result.radio):
        return None
    fitted: dict[str, Any] = result.images or result.radio
    name, image = next(iter(fitted.items()))
    header, place = image.grid.header(), result.model.lens.position
    return {
        "ra": image.grid.wcs and header["CRVAL1"],
        "dec": image.grid.wcs and header["CRVAL2"],
        "data": (place.data or name) if isinstance(place, Pixel) else None,
        "pixel": [place.x, place.y] if isinstance(place, Pixel) else None,
    }


def origin_text(result: Result) -> str:
    """The same in words, for the report."""
    found, places = origin(result), []
    if found and found["ra"] is not None:
        places.append(f"RA {found['ra']:.7f}, Dec {found['dec']:+.7f} (ICRS degrees)")
    if found and found["pixel"]:
        places.append("pixel ({:.2f}, {:.2f}) of {}".format(*found["pixel"], found["data"]))
    return ", ".join(places)
