"""Pictures of chains."""

from collections.abc import Mapping, Sequence

import corner
import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from refsdal.workflows.result import Result

MAX_PARAMETERS = 9
MAX_TRACE = 600  # draws shown of each chain
_IMPLIED = {"h0_model": "h0", "ddt_model": "ddt", "lens.mass.theta_e": "theta_e_total"}


def axis_label(name: str, unit: str) -> str:
    """A blind's unit is cut to its first word, which fits under a panel."""
    return name.removeprefix("lens.") + (f"\n({unit.partition(':')[0]})" if unit else "")


def plottable(results: Sequence[Result], names: Sequence[str]) -> list[str]:
    """Those of the names that are finite and vary in every result. Near-duplicates go first if too many."""

    def varies(draws: np.ndarray | None) -> bool:
        return draws is not None and bool(
            np.isfinite(draws).all() and np.ptp(draws) > 1e-12 * abs(draws).max()
        )

    names = [name for name in names if all(varies(result.draws.get(name)) for result in results)]
    if len(names) > MAX_PARAMETERS - 1:
        names = [name for name in names if _IMPLIED.get(name) not in names]
    return names[:MAX_PARAMETERS]


def aligned(name: str, draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """An angle's draws, turned by half-turns to lie nearest to the reference."""
    turns = np.round((np.median(draws) - np.median(reference)) / 180) if name.endswith("angle") else 0
    return draws - 180 * turns


def _inner_ticks(low: float, high: float) -> np.ndarray:
    """Clear of the ends, where a label would meet the next panel's."""
    ticks, margin = np.asarray(MaxNLocator(4).tick_values(low, high)), 0.1 * (high - low)
    return ticks[(ticks > low + margin) & (ticks < high - margin)]


def corner_plot(results: Mapping[str, Result], names: Sequence[str]) -> Figure:
    """The 68% and 95% regions of each result, with a legend if there are several."""
    first, count, side = next(iter(results.values())), len(names), 1.15 * len(names) + 1.6
    figure, ends = Figure((side, side)), []
    for n, result in enumerate(results.values()):
        samples = np.column_stack(
            [aligned(name, result.draws[name], first.draws[name]).ravel() for name in names]
        )
        low, high = np.quantile(samples, [0.001, 0.999], axis=0)
        ends.append(
            limits := np.column_stack([low, high]) + 0.12 * np.outer(np.ptp(samples, axis=0), [-1, 1])
        )
        corner.corner(
            samples,
            fig=figure,
            bins=24,
            range=limits.tolist(),
            color=f"C{n}",
            smooth=0.8,
            levels=(0.683, 0.954),
            plot_datapoints=False,
            plot_density=False,
            fill_contours=True,
            no_fill_contours=True,
            quiet=True,
            contour_kwargs={"linewidths": 0.8},
            contourf_kwargs={"colors": [to_rgba(f"C{n}", alpha) for alpha in (0, 0.12, 0.35)]},
            hist_kwargs={"density": True, "color": f"C{n}"},
        )
    span = np.column_stack([np.min(ends, axis=(0, 2)), np.max(ends, axis=(0, 2))])
    span += 0.02 * np.outer(np.ptp(span, axis=1), [-1, 1])  # A narrow posterior stays clear of the frame.
    labels = [axis_label(name, first.units.get(name, "")) for name in names]
    for index, axes in enumerate(figure.axes):
        row, column = divmod(index, count)
        if column > row:
            continue
        axes.set(xlim=span[column], xticks=_inner_ticks(*span[column]))
        axes.tick_params(labelsize=8)
        if row > column:
            axes.set(ylim=span[row], yticks=_inner_ticks(*span[row]))
        else:
            axes.set_ylim(0, 1.1 * axes.dataLim.ymax)
        if row == count - 1:
            axes.set_xlabel(labels[column], fontsize=9)
            axes.ticklabel_format(axis="x", useOffset=False)
        if column == 0 < row:
            axes.set_ylabel(labels[row], fontsize=9)
            axes.ticklabel_format(axis="y", useOffset=False)
    figure.subplots_adjust(1.1 / side, 1.1 / side, 0.99, 0.99, 0.06, 0.06)
    figure.align_labels()
    if len(results) > 1:
        lines = [Line2D([], [], color=f"C{n}", lw=4) for n in range(len(results))]
        figure.legend(
            lines, [f" {name[-40:]}" for name in results], frameon=False, fontsize=min(13, 6 + side)
        )
    return figure


def trace(result: Result, name: str) -> Figure:
    draws = result.draws[name][:8]
    every = -(-draws.shape[1] // MAX_TRACE)
    figure = Figure((3.9, 1.7))
    axes = figure.add_axes((0.19, 0.25, 0.78, 0.6))
    axes.plot(np.arange(draws.shape[1])[::every], draws[:, ::every].T, lw=0.4, alpha=0.7)
    axes.set_title(axis_label(name, result.units.get(name, "")).replace("\n", " ")[-55:], fontsize=9)
    axes.set_xlabel("draw", fontsize=8)
    axes.tick_params(labelsize=8)
    axes.ticklabel_format(useOffset=False)
    axes.margins(x=0)
    return figure
