"""Pictures of what went into the counts, and of the priors that came out."""

import numpy as np
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure

from refsdal.counts.field import Field
from refsdal.counts.kappa_samples import KappaPrior, percentiles
from refsdal.counts.sky import deproject, project
from refsdal.report.counts_panels import panels, with_legend
from refsdal.workflows.counts import LENSES, CountAnalysis

MAX_PANELS = 16
_MAX_POINTS, _MAX_CIRCLES = 20_000, 400


def maps(analysis: CountAnalysis, fields: list[Field]) -> Figure:
    found = analysis.comparisons[0]
    figure, each = panels(fields[:MAX_PANELS], 4, "east (arcsec)", "north (arcsec)")
    figure.set_figheight(figure.get_figheight() * (1.2 if len(fields) > 1 else 1.6))
    for axes, field in each:
        center, corners = field.footprint.center, field.footprint.corners
        x, y = np.meshgrid(*np.linspace(corners.min(axis=0), corners.max(axis=0), 200).T)
        usable = field.footprint.contains(deproject(np.column_stack([x.ravel(), y.ravel()]), center))
        axes.pcolormesh(x, y, usable.reshape(x.shape), cmap="gray", vmin=-4, vmax=1)
        shown = field.galaxies.directions[:: 1 + len(field.galaxies.z) // _MAX_POINTS]
        axes.plot(*project(shown, center).T, "k.", ms=2 if len(shown) < 2000 else 0.5, mew=0)
        for name, color, width in ((found.reference, "C1", 0.5), (LENSES, "C0", 1.5)):
            for placed, centers in found.samples[name].placed:
                if placed is field:
                    offsets, size = project(centers[:_MAX_CIRCLES], center), 2 * found.radius
                    style = {"facecolors": "none", "edgecolors": color, "linewidths": width}
                    axes.add_collection(
                        EllipseCollection(
                            size,
                            size,
                            0,
                            units="xy",
                            offsets=offsets,
                            offset_transform=axes.transData,
                            **style,
                        )
                    )
        axes.set_title(field.sources.path.name[:34], fontsize=9)
        axes.set_aspect(1)
        axes.xaxis.set_major_formatter(lambda west, _: f"{-west:zg}".replace("-", "\N{MINUS SIGN}"))
    return figure


def selection(analysis: CountAnalysis, fields: list[Field]) -> Figure:
    limits = analysis.selection
    figure, each = panels(
        ["FWHM (arcsec)", "sources a magnitude and square arcminute"],
        2,
        f"magnitude ({limits.system_name})",
        "",
    )
    figure.set_size_inches(10, 4)
    (widths, _), (depth, _) = pairs = list(each)
    edges = np.arange(limits.bright - 1, limits.faint + 3, 0.5)
    for field in fields[:100]:
        sources = field.sources
        some = slice(None, None, 1 + len(sources.fwhm) * min(len(fields), 100) // _MAX_POINTS)
        widths.plot(sources.magnitude[some], sources.fwhm[some], "k.", ms=2, mew=0, alpha=0.5)
        if field.star_cut:
            widths.axhline(field.star_cut, color="C3", lw=0.8)
        density = np.histogram(sources.magnitude, edges)[0] / 0.5 / (field.footprint.outline_area / 3600)
        depth.plot(edges[1:] - 0.25, np.where(density, density, np.nan), color="0.3", lw=0.7)
        depth.axvline(field.complete_to, color="C3", lw=0.8)
    for axes, label in pairs:
        axes.axvspan(limits.bright, limits.faint, color="C0", alpha=0.1)
        axes.set(ylabel=label, yscale="log", xlim=edges[[0, -1]])
        axes.yaxis.set(major_formatter="{x:g}", minor_formatter="")
    widths.set(ylim=(0.04, 6), visible=any(np.isfinite(field.sources.fwhm).any() for field in fields))
    return figure


def priors(found: dict[str, KappaPrior]) -> Figure:
    figure, each = panels(list(found.items())[:MAX_PANELS], 4, "external convergence", "probability density")
    for axes, (name, prior) in each:
        edges, blurred, _ = prior.histogram()
        low, high = (
            percentiles(prior.samples, prior.weights, (0.001, 0.985)) + np.array([-3, 3]) * prior.systematic
        )
        axes.hist(
            prior.samples,
            39,
            range=(low, high),
            weights=prior.weights * 39 / (high - low),
            color="0.8",
            label="matched sight lines",
        )
        axes.stairs(blurred / np.diff(edges), edges, color="C0", label="with the systematic error")
        axes.set(title=name[:26], xlim=(low, high))
        axes.locator_params("x", nbins=4)
    return with_legend(figure)
