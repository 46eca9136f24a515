"""The figures of Fassnacht et al. 2011, for the user's own fields."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import poisson

from refsdal.counts.underlying import Interval
from refsdal.report.counts_panels import panels, with_legend
from refsdal.workflows.counts import LENSES, Comparison, CountAnalysis


def _styles(found: Comparison) -> dict[str, dict[str, Any]]:
    # The space keeps matplotlib from hiding a name that begins with an underscore.
    return {name: {"color": f"C{n}", "label": f" {name[:30]}"} for n, name in enumerate(found.samples)}


def _bars(axes: Axes, x: np.ndarray, intervals: Sequence[Interval], **style: Any) -> None:
    median, lower, upper = np.transpose(intervals)
    axes.errorbar(x, median, [median - lower, upper - median], fmt="o", ms=4, **style)


def _three_bins(analysis: CountAnalysis) -> list[int]:
    return list(range(len(analysis.selection.centers)))[::-2][:3][::-1]


def differential(analysis: CountAnalysis) -> Figure:
    found, m = analysis.comparisons[0], analysis.selection.centers
    figure, each = panels(list(found.samples), 3, "magnitude", "galaxies in the aperture")
    for axes, name in each:
        counts, color = found.samples[name].corrected, _styles(found)[name]["color"]
        for share in (68, 90):
            axes.fill_between(
                m,
                *np.percentile(counts, [50 - share / 2, 50 + share / 2], axis=0),
                color=color,
                alpha=0.2,
                lw=0,
            )
        axes.plot(m, counts.mean(axis=0), "o-", color=color, ms=3)
        axes.set(
            title=name[:30],
            yscale="log",
            ylim=(0.2, 3 * found.samples[found.reference].corrected.mean(axis=0).max() + 1),
        )
        axes.yaxis.set_major_formatter("{x:g}")
    return figure


def distributions(analysis: CountAnalysis) -> Figure:
    extremes = analysis.comparisons[:: max(len(analysis.comparisons) - 1, 1)]
    bins = _three_bins(analysis)
    figure, each = panels(
        [(c, n) for c in extremes for n in bins],
        len(bins),
        "galaxies in the aperture",
        "fraction with no more",
    )
    for axes, (found, n) in each:
        for name, sample in found.samples.items():
            axes.ecdf(sample.corrected[:, n], **_styles(found)[name])
        axes.set_title(f'{found.radius:g}", m = {analysis.selection.centers[n]:g}')
    return with_legend(figure)


def against_poisson(analysis: CountAnalysis) -> Figure:
    found, bins = analysis.comparisons[0], _three_bins(analysis)
    items = [(name, n) for name in (found.reference, LENSES) for n in bins]
    figure, each = panels(items, len(bins), "galaxies in the aperture", "fraction of apertures")
    for axes, (name, n) in each:
        counts, mean = (
            found.samples[name].corrected[:, n],
            found.samples[found.reference].corrected[:, n].mean(),
        )
        k = np.arange(int(max(counts.max(), mean + 4 * mean**0.5)) + 3)
        axes.hist(counts, list(k[:: 1 + len(k) // 30] - 0.5), density=True, alpha=0.6, **_styles(found)[name])
        axes.plot(k, poisson.pmf(k, mean), "k", lw=1, label="Poisson, with the reference's mean")
        axes.set_title(f"m = {analysis.selection.centers[n]:g}")
    return with_legend(figure)


def posterior(analysis: CountAnalysis) -> Figure:
    found = analysis.comparisons[0]
    figure, each = panels(["σ₀ (galaxies)", "probability density"], 2, "μ₀ (galaxies)", "")
    (joint, _), (marginal, _) = pairs = list(each)
    for name, fit in found.total.items():
        ranked = np.sort(fit.posterior, axis=None)
        levels = np.unique(np.interp([0.05, 0.32], ranked.cumsum(), ranked))
        joint.contour(
            fit.mu0_grid, fit.sigma0_grid, fit.posterior.T, levels, colors=_styles(found)[name]["color"]
        )
        marginal.plot(
            fit.mu0_grid, fit.posterior.sum(axis=1) / np.gradient(fit.mu0_grid), **_styles(found)[name]
        )
    ends = [fit.mu0.median + side * 4 * fit.mu0.error for fit in found.total.values() for side in (-1, 1)]
    reach = max(min(ends), 0), max(ends)
    for axes, label in pairs:
        axes.set_ylabel(label)
        axes.set_xlim(*reach)
    joint.set_yscale("log")
    joint.yaxis.set(major_formatter="{x:g}", minor_formatter="")
    return with_legend(figure)


def by_radius(analysis: CountAnalysis) -> Figure:
    figure, each = panels(list(enumerate(analysis.selection.centers)), 3, "radius (arcsec)", "μ₀ (galaxies)")
    for axes, (n, m) in each:
        for k, (name, style) in enumerate(_styles(analysis.comparisons[0]).items()):
            radii = np.array(analysis.apertures.radii) * (1 + 0.015 * k)
            _bars(axes, radii, [found.by_bin[name][n].mu0 for found in analysis.comparisons], **style)
        axes.set_title(f"m = {m:g}")
    return with_legend(figure)


def offsets(analysis: CountAnalysis) -> Figure:
    m = analysis.selection.centers
    figure, each = panels(analysis.comparisons, 2, "magnitude", "μ₀ less the reference's (galaxies)")
    for axes, found in each:
        zero = [Interval(*[fit.mu0.median] * 3) for fit in found.by_bin[found.reference]]
        for k, (name, style) in enumerate(_styles(found).items()):
            _bars(
                axes,
                m + 0.12 * k,
                [fit.mu0.minus(z) for fit, z in zip(found.by_bin[name], zero, strict=True)],
                **style,
            )
        corrected = [mu0.minus(z) for mu0, z in zip(found.corrected(), zero, strict=True)]
        _bars(axes, m - 0.12, corrected, color="C0", mfc="white", label="lenses, corrected")
        axes.axhline(0, color="0.6", lw=0.8)
        axes.set_title(f'{found.radius:g}"')
    return with_legend(figure)


def bright_galaxies(analysis: CountAnalysis, name: str) -> Figure:
    m = analysis.selection.centers
    figure, each = panels(analysis.comparisons, 2, "magnitude", "mean count less the reference's")
    for axes, found in each:
        pairs = zip(found.by_bin[name], found.by_bin[found.reference], strict=True)
        _bars(axes, m, [own.mean.minus(reference.mean) for own, reference in pairs], **_styles(found)[name])
        axes.fill_between(
            m, found.correction / 2, found.correction * 1.5, color="0.85", label="the clustering correction"
        )
        axes.axhline(0, color="0.6", lw=0.8)
        axes.set_title(f'{found.radius:g}"')
    return with_legend(figure)


def each_lens(analysis: CountAnalysis) -> Figure:
    found, m = analysis.comparisons[0], analysis.selection.edges[1:]
    figure = Figure((10, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    lenses, reference = (found.samples[name].corrected.cumsum(axis=1) for name in (LENSES, found.reference))
    mean = reference.mean(axis=0)
    left.fill_between(
        m,
        *np.percentile(reference - mean, [5, 95], axis=0),
        color="C1",
        alpha=0.2,
        label="90% of the reference",
    )
    left.plot(m, (lenses - mean).T, color="0.6", lw=0.7)
    left.plot(m, lenses.mean(axis=0) - mean, "o-", color="C0", label="mean of the lenses")
    left.plot(
        m, np.median(lenses, axis=0) - mean, "d--", color="C0", mfc="white", label="median of the lenses"
    )
    underlying = np.cumsum([fit.mu0.median for fit in found.by_bin[LENSES]]) - mean
    left.plot(m, underlying, "^", color="k", mfc="white", ms=5, label="μ₀ of the lenses")
    left.plot(
        m, underlying - found.correction.cumsum(), "^", color="k", ms=4, label="μ₀, less the clustering"
    )
    left.set(xlabel="limiting magnitude", ylabel="count less the reference's mean")
    totals = {name: sample.corrected.sum(axis=1) for name, sample in found.samples.items()}
    edges = np.histogram_bin_edges(np.concatenate(list(totals.values())), 20)
    for name, total in totals.items():
        right.hist(total, edges, density=True, histtype="step", lw=1.5, **_styles(found)[name])
    right.axvline(mean[-1], color="C1", ls=":")
    right.set(xlabel="galaxies in the aperture", ylabel="probability density")
    return with_legend(figure)


def resampled(analysis: CountAnalysis) -> Figure:
    figure, each = panels(analysis.bootstraps, 3, "count over the reference's mean", "probability density")
    widest = [analysis.bootstraps[0].means, analysis.bootstraps[0].medians]
    edges = np.histogram_bin_edges(widest, 20, tuple(np.percentile(widest, [0.1, 99.9]))).tolist()
    for axes, drawn in each:
        axes.hist(drawn.means, edges, density=True, histtype="step", label="means")
        axes.hist(drawn.medians, edges, density=True, histtype="step", ls="--", label="medians")
        axes.set_title(f"{drawn.size} lenses")
    return with_legend(figure)
