"""The page of `refsdal compare`."""

import numpy as np

from refsdal.report import posterior
from refsdal.report.fit_images import Pictures
from refsdal.report.numbers import headline
from refsdal.report.page import embed, page_text, plain_text
from refsdal.report.sky import SkyMap, largest, symmetric
from refsdal.workflows.comparison import Comparison


def _convergence_maps(found: Comparison) -> Pictures:
    if found.grid is None:
        return
    reference, *others = found.differences
    maps = {name: 100 * found.differences[name].convergence for name in others}
    limit = largest(np.nanpercentile(np.abs(list(maps.values())), 98, axis=(1, 2)))  # Cusps would dominate.
    for name, values in maps.items():
        picture = SkyMap(values, found.grid, "change in convergence (%)", symmetric(limit))
        picture.curves(found.results[reference].critical_curves, "black").places(found.places)
        yield f"{name}, with the reference's critical curves.", picture.figure


def comparison_report(found: Comparison) -> str:
    results = list(found.results.values())
    main = headline(dict.fromkeys(name for result in results for name in result.parameters))
    shared = headline(name for name in results[0].draws if all(name in one.draws for one in results))
    plotted = posterior.plottable(results, shared)
    with plain_text():
        corner = embed(posterior.corner_plot(found.results, plotted), 100) if plotted else None
        maps = [(caption, embed(figure)) for caption, figure in _convergence_maps(found)]
    return page_text(
        "compare.html",
        found=found,
        main=main,
        units={name: unit for result in results for name, unit in result.units.items()},
        corner=corner,
        maps=maps,
    )
