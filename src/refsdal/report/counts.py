"""The page of `refsdal counts`."""

from pathlib import Path

import numpy as np

from refsdal.counts.field import Field
from refsdal.counts.statistics import PERMUTATIONS, h0_bias
from refsdal.report import counts_fields, counts_figures
from refsdal.report.page import embed, plain_text, render
from refsdal.workflows.counts import LENSES, CountAnalysis
from refsdal.workflows.counts_kappa import LineOfSight

_FEW_APERTURES = 20


def _fields(analysis: CountAnalysis) -> list[Field]:
    fields = [lens.field for lens in analysis.lenses] + [
        f for control in analysis.controls for f in control.fields
    ]
    return list({id(field): field for field in fields}.values())


def _some(fields: list[Field]) -> str:
    more = f" and {len(fields) - 3} more" if len(fields) > 3 else ""
    return ", ".join(field.sources.path.name for field in fields[:3]) + more


def doubts(analysis: CountAnalysis, lines: list[LineOfSight]) -> list[str]:
    """What the user should look at before trusting the numbers."""
    remarks = []
    if shallow := [field for field in _fields(analysis) if field.complete_to < analysis.selection.faint]:
        remarks.append(f"The faintest bin may be incomplete in {_some(shallow)}.")
    if starry := [field for field in _fields(analysis) if field.keeps_stars]:
        remarks.append(
            f"No stars were found to remove in {_some(starry)}. If there are any, set min_fwhm or keep."
        )
    sample = analysis.comparisons[0].samples[analysis.comparisons[0].reference]
    if sample.independent < _FEW_APERTURES:
        remarks.append(
            f"The reference has only {sample.independent:.0f} independent apertures, so its "
            "mean and that mean's error are rough. Add control fields."
        )
    noise = 1 / np.sqrt(2 * sample.independent)
    if prior_and_scatter := next(((line.prior, line.control_scatter) for line in lines if line.prior), None):
        simulated, real = prior_and_scatter[0].count_scatter, prior_and_scatter[1]
        if real > simulated * (1.2 + 2 * noise):
            remarks.append(
                f"The control counts scatter by {real:.0%}, and the simulated ones by {simulated:.0%}. "
                "Artefacts, uneven depth or stronger clustering would each make a count ratio mean less "
                "than the priors assume."
            )
    return remarks


def write_report(
    path: Path, analysis: CountAnalysis, lines: list[LineOfSight], files: dict[str, str]
) -> None:
    fields = _fields(analysis)
    priors = {line.lens.name: line.prior for line in lines if line.prior}
    paper = (
        "differential",
        "distributions",
        "against_poisson",
        "posterior",
        "by_radius",
        "offsets",
        "each_lens",
    )
    with plain_text():
        figures = {name: embed(getattr(counts_figures, name)(analysis)) for name in paper}
        figures["maps"] = embed(counts_fields.maps(analysis, fields))
        figures["selection"] = embed(counts_fields.selection(analysis, fields))
        if analysis.bootstraps:
            figures["resampled"] = embed(counts_figures.resampled(analysis))
        if priors:
            figures["priors"] = embed(counts_fields.priors(priors))
        bright = [c.name for c in analysis.controls if c.placement.placement == "bright"]
        tests = {name: embed(counts_figures.bright_galaxies(analysis, name)) for name in bright}
    render(
        "counts.html",
        path,
        analysis=analysis,
        lines=lines,
        measures=list(dict.fromkeys(measure for line in lines for measure in line.ratios)),
        files=files,
        fields=fields,
        figures=figures,
        bright_tests=tests,
        warnings=doubts(analysis, lines),
        LENSES=LENSES,
        h0_bias=h0_bias,
        permutations=PERMUTATIONS,
        max_panels=counts_fields.MAX_PANELS,
    )
