"""Each lens's weighted count ratios, and the prior on external convergence that they give."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from refsdal.counts.field import Field
from refsdal.counts.kappa_samples import KappaPrior
from refsdal.counts.matching import match_sight_lines
from refsdal.counts.observed import BeyondSimulation, ObservedCounts
from refsdal.counts.settings import Matching
from refsdal.counts.sight_lines import LightCone, SightLineTable
from refsdal.counts.weights import WEIGHTS, Counting, Measure
from refsdal.errors import InputError
from refsdal.progress import progress_bar
from refsdal.workflows.counts import CountAnalysis
from refsdal.workflows.counts_samples import LensField

_MEDIAN_INEFFICIENCY = 1.25  # the error of a median over that of a mean


@dataclass
class LineOfSight:
    lens: LensField
    ratios: dict[Measure, tuple[float, float]]  # each with its error
    control_scatter: float  # of the first ratio among the control apertures
    prior: KappaPrior | None = None
    refusal: str | None = None  # why there is no prior, though the source's redshift is known


def lines_of_sight(
    analysis: CountAnalysis, matching: Matching, simulation: LightCone | SightLineTable
) -> list[LineOfSight]:
    """Ratios are to the first control. Every lens with a source redshift gets a prior, or a refusal."""
    samples = {found.radius: found.samples[found.reference] for found in analysis.comparisons}
    matched = matching.measures(analysis.apertures.radii)
    foreground = matching.foreground or any(measure.needs_redshifts for measure in matched)
    plain = Measure("count", matched[0].radius)

    @cache
    def control(measure: Measure, counting: Counting) -> tuple[float, float, float]:
        """The typical value, and the fractional error of that and scatter about it."""
        values = samples[measure.radius].measure(partial(Field.corrected, measure=measure, counting=counting))
        if not (typical := float(counting.typical(values))):
            raise InputError(
                f"kappa.match: a typical control aperture is empty for {measure}; use a larger radius"
            )
        error = samples[measure.radius].mean_error(values)
        error *= _MEDIAN_INEFFICIENCY if counting.statistic == "median" else 1
        return typical, error / typical, float(values.std()) / typical

    lines = []
    with progress_bar("Matching sight lines", len(analysis.lenses)) as update:
        for lens in analysis.lenses:
            counting = Counting(
                analysis.apertures.inner_radius, matching.statistic, lens.z_source if foreground else None
            )
            shown = dict.fromkeys([*matched, *(Measure(weight, plain.radius) for weight in WEIGHTS)])
            usable = [measure for measure in shown if counting.z_limit or not measure.needs_redshifts]
            ratios = {
                m: _ratio(
                    lens, m, counting, control(m, counting), control(Measure("count", m.radius), counting)[0]
                )
                for m in usable
            }
            line = LineOfSight(lens, ratios, control(usable[0], counting)[2])
            if lens.z_source:
                wanted = {measure: ratios[measure] for measure in matched}
                seen = ObservedCounts(
                    lens.z_source,
                    control(plain, counting)[0],
                    plain.radius,
                    wanted,
                    counting,
                    lens.shear,
                    matching.empty_center,
                )
                try:
                    line.prior = match_sight_lines(seen, simulation)
                except BeyondSimulation as refusal:
                    line.refusal = str(refusal)
            lines.append(line)
            update(advance=1)
    return lines


def _ratio(
    lens: LensField,
    measure: Measure,
    counting: Counting,
    control: tuple[float, float, float],
    control_count: float,
) -> tuple[float, float]:
    """The error is that of the control's typical value, and of the guess at what the masks hide. The Poisson
    noise of what is seen is no error: the simulated sight lines have it too."""
    typical, error, _ = control
    ratio = float(lens.field.corrected(lens.direction, measure, counting)[0]) / typical
    (covered,) = lens.field.coverage(lens.direction, counting.inner_radius, measure)
    return ratio, float(np.hypot(ratio * error, np.sqrt(ratio / control_count * (1 - covered) / covered)))
