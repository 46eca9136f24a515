"""Lens fields against control fields: the analysis of Fassnacht et al. 2011."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from refsdal.counts.settings import Apertures, Selection
from refsdal.counts.statistics import (
    Bootstrap,
    bootstrap,
    clustering_excess,
    integrate,
    ks_probability,
    with_error,
)
from refsdal.counts.underlying import Interval, Underlying, fit_underlying
from refsdal.errors import InputError
from refsdal.progress import progress_bar
from refsdal.workflows.counts_samples import (
    Control,
    LensField,
    Sample,
    control_sample,
    lens_sample,
)

LENSES = "lenses"  # the name of the lens sample
_BOOTSTRAP_SIZES = (10, 40, 100)
_FEWEST_TO_RESAMPLE = 5


@dataclass
class Comparison:
    """Everything found at one radius. Samples go by name, and `reference` is the first control's."""

    radius: float
    reference: str
    samples: dict[str, Sample]
    by_bin: dict[str, list[Underlying]]
    total: dict[str, Underlying]  # fitted to the counts summed over magnitude
    ks: dict[tuple[str, str], list[float]]
    correction: np.ndarray  # for clustering around a galaxy, by bin

    def corrected(self) -> list[Interval]:
        """The lenses' mu_0 in each bin, less the clustering."""
        pairs = zip(self.by_bin[LENSES], self.correction, strict=True)
        return [fit.mu0.minus(with_error(excess)) for fit, excess in pairs]

    def excess(self, name: str) -> dict[str, Interval]:
        """A sample's surplus of galaxies over the reference, before and after the clustering correction.

        The paper sums mu_0 over bins as if they were independent. Clustering ties them together, so the
        error of the fit to the totals is the one to trust.
        """
        own, reference = (integrate(fit.mu0 for fit in self.by_bin[n]) for n in (name, self.reference))
        correction = with_error(float(self.correction.sum()))
        direct = self.total[name].mean.minus(self.total[self.reference].mean)
        return {
            "summed": own.minus(reference),
            "correction": correction,
            "summed_corrected": own.minus(reference).minus(correction),
            "total": direct,
            "total_corrected": direct.minus(correction),
        }

    def ratios(self) -> np.ndarray:
        """Each lens's count over the reference's mean."""
        lenses, reference = (self.samples[name].corrected.sum(axis=1) for name in (LENSES, self.reference))
        return lenses / reference.mean()


@dataclass
class CountAnalysis:
    lenses: Sequence[LensField]
    controls: Sequence[Control]
    selection: Selection
    apertures: Apertures
    comparisons: list[Comparison]  # from the largest radius down
    bootstraps: list[Bootstrap]


def compare_fields(
    lenses: Sequence[LensField], controls: Sequence[Control], selection: Selection, apertures: Apertures
) -> CountAnalysis:
    """Count galaxies around the lenses and in the controls. The first control is the reference."""
    if not lenses or not controls:
        raise InputError("give at least one lens and one control sample")
    if controls[0].placement.placement == "bright" or LENSES in (control.name for control in controls):
        raise InputError(
            f"the first control must be on a grid or at random, and none may be named '{LENSES}'"
        )
    rng = np.random.default_rng(0)
    comparisons = []
    with progress_bar("Counting galaxies", len(apertures.radii)) as update:
        for radius in apertures.radii:
            samples = {LENSES: lens_sample(lenses, radius, apertures, selection.edges)}
            for control in controls:
                samples[control.name] = control_sample(control, lenses, radius, apertures, selection.edges)
            comparisons.append(_compare(samples, controls[0].name, selection, apertures.inner_radius, rng))
            update(advance=1)
    ratios = comparisons[0].ratios()[[not lens.is_cluster for lens in lenses]]
    sizes = _BOOTSTRAP_SIZES if len(ratios) >= _FEWEST_TO_RESAMPLE else ()
    return CountAnalysis(
        lenses, controls, selection, apertures, comparisons, [bootstrap(ratios, n, rng) for n in sizes]
    )


def _compare(
    samples: dict[str, Sample], reference: str, selection: Selection, inner: float, rng: np.random.Generator
) -> Comparison:
    radius = samples[reference].radius
    density = samples[reference].corrected.mean(axis=0) / (np.pi * (radius**2 - inner**2))
    if not density.any():
        raise InputError(
            f"control {reference}: its apertures of {radius:g} arcsec hold no galaxy; check its fields"
        )
    vega = selection.centers + selection.shift(selection.system, "vega")
    return Comparison(
        radius,
        reference,
        samples,
        by_bin={
            name: [fit_underlying(column, s.coverage, s.redundancy) for column in s.counts.T]
            for name, s in samples.items()
        },
        total={
            name: fit_underlying(s.counts.sum(axis=1), s.coverage, s.redundancy)
            for name, s in samples.items()
        },
        ks={(a, b): _ks_by_bin(samples[a], samples[b], rng) for a, b in combinations(samples, 2)},
        correction=clustering_excess(density, vega, inner, radius),
    )


def _ks_by_bin(first: Sample, second: Sample, rng: np.random.Generator) -> list[float]:
    """Galaxies are dropped at random until all apertures have the same usable area, which keeps the counts
    whole. Where apertures overlap, only as many are used as are independent."""
    least = min(first.coverage.min(), second.coverage.min())
    thinned = []
    for sample in (first, second):
        rows = rng.permutation(len(sample.counts))[: round(sample.independent)]
        thinned.append(rng.binomial(sample.counts[rows], least / sample.coverage[rows, None]).T)
    return [ks_probability(a, b, rng) for a, b in zip(*thinned, strict=True)]
