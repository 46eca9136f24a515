"""The page of `refsdal h0`."""

from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure

from refsdal.report import posterior
from refsdal.report.page import embed, page_text, plain_text
from refsdal.workflows.hubble.sample import SampleResult


def _lens_by_lens(result: SampleResult) -> Figure:
    joint, rows = result.parameters["h0"], [*result.lenses.values(), result.parameters["h0"]]
    figure = Figure((6.5, 1.0 + 0.3 * len(rows)), layout="constrained")
    axes = figure.add_subplot()
    axes.axvspan(joint.lower, joint.upper, color="C0", alpha=0.15, lw=0)
    for n, found in enumerate(rows):
        errors = [[found.median - found.lower], [found.upper - found.median]]
        axes.errorbar(found.median, n, xerr=errors, fmt="o", color="C0" if found is joint else "black")
    axes.set_yticks(range(len(rows)), [*(name[-30:] for name in result.lenses), "all lenses"])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"h0 ({result.units['h0']})")
    return figure


def _corner(result: SampleResult, names: list[str]) -> Figure:
    short = {name: "\n".join(name.split(".")[1:]) or name for name in names}
    draws = {label: result.draws[name] for name, label in short.items()}
    shown: Any = replace(result, draws=draws)  # It has all that the picture needs of a fit's result.
    return posterior.corner_plot({"": shown}, list(draws))


def sample_report(result: SampleResult, title: str) -> str:
    names = sorted(result.draws, key=lambda name: (name != "h0", name))
    with plain_text():
        pictures = {
            "lenses": embed(_lens_by_lens(result)),
            "corner": embed(_corner(result, names), 100),
        }
    return page_text("h0.html", result=result, title=title, names=names, **pictures)
