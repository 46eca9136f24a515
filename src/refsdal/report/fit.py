"""The page of a fit."""

from dataclasses import replace
from math import hypot
from typing import Any

from refsdal.report import fit_images, posterior
from refsdal.report.numbers import headline
from refsdal.report.page import embed, page_text, plain_text
from refsdal.report.radio import radio_maps
from refsdal.report.sky import lens_diagram
from refsdal.workflows.draws import places
from refsdal.workflows.result import Result


def _embedded(pictures: fit_images.Pictures) -> list[tuple[str, str]]:
    return [(caption, embed(figure)) for caption, figure in pictures]


def _image_section(result: Result, name: str) -> dict[str, Any]:
    image = result.images[name]
    for offset in places(result, f"data.{name}.offset").values():  # Curves are drawn from the model's origin.
        image = replace(image, grid=image.grid.with_origin(*image.grid.to_pixel(*offset)))
    middle = len(image.correlation) // 2
    neighbours = image.correlation[[middle, middle - 1], [middle - 1, middle]].mean() if middle else 0.0
    return {
        "products": image,
        "variance": image.correlation[middle, middle],
        "correlation": neighbours / image.correlation[middle, middle],
        "maps": _embedded(fit_images.model_maps(result, image)),
        "psf": _embedded(fit_images.psf_maps(image)),
        "steps": embed(fit_images.psf_steps(image)) if image.psf.steps else None,
    }


def _lens_picture(result: Result) -> str | None:
    """Where no image shows the critical curves, a diagram does."""
    if result.images or result.radio or not result.critical_curves:
        return None
    images, source = (places(result, prefix) for prefix in ("quasar.images.", "quasar.source"))
    return embed(lens_diagram(result.critical_curves, result.caustics, images, source))


def fit_report(result: Result, title: str, origin_text: str = "") -> str:
    """A self-contained HTML page. `origin_text` says where east = north = 0 lies."""
    found, main = result.parameters, headline(result.parameters)
    plotted = posterior.plottable([result], main)
    varying = [name for name in found if name in result.draws and found[name].sigma > 0]
    slowest = min(varying, key=lambda name: found[name].ess, default=None)
    worst = max(varying, key=lambda name: found[name].r_hat, default=None)
    traced = dict.fromkeys(filter(None, [*plotted[: posterior.MAX_PARAMETERS - 2], slowest, worst]))
    with plain_text():
        pictures = {
            "images": {name: _image_section(result, name) for name in result.images},
            "radio": {name: _embedded(radio_maps(result, each)) for name, each in result.radio.items()},
            "diagram": _lens_picture(result),
            "corner": embed(posterior.corner_plot({title: result}, plotted), 100) if plotted else None,
            "traces": {name: embed(posterior.trace(result, name)) for name in traced},
        }
    return page_text(
        "fit.html",
        result=result,
        title=title,
        origin=origin_text,
        main=main,
        slowest=slowest,
        worst=worst,
        causes=list(dict.fromkeys(cause for name in main for cause in result.error_budget.get(name, {}))),
        hypot=hypot,
        **pictures,
    )
