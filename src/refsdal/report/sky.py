"""Maps of the sky. Each is shown as its pixels lie, with a compass and a scale bar."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.figure import Figure

from refsdal.imaging.grid import PixelGrid

WORD_BOX = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 1}
_OUTLINE = [patheffects.withStroke(linewidth=2.2, foreground="black")]
_MARKS: dict[str, Any] = {"color": "white", "path_effects": _OUTLINE}
_WORDS: dict[str, Any] = {"color": "white", "fontsize": 9, "ha": "center", "va": "center", "bbox": WORD_BOX}


def largest(values: np.ndarray) -> float:
    """The largest finite size among the values, or 1 if there is none."""
    return float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0


def stretched(values: np.ndarray, faint: float) -> Normalize:
    """Linear up to a few times `faint`, and logarithmic beyond."""
    top = largest(values)
    faint = float(np.clip(np.nan_to_num(faint), 1e-7 * top, top / 10))
    return AsinhNorm(3 * faint, vmin=-faint, vmax=top)


def symmetric(limit: float, linear: float | None = None) -> Normalize:
    """About zero, and logarithmic beyond `linear` if that is given."""
    return AsinhNorm(linear, -limit, limit) if linear else Normalize(-limit, limit)


def _is_signed(norm: Normalize | None) -> bool:
    return norm is not None and norm.vmin == -(norm.vmax or 0)


def label_bar(bar: Colorbar, unit: str) -> None:
    bar.set_label(unit[:45], size=9, labelpad=2)
    bar.ax.tick_params(labelsize=8)
    if isinstance(norm := bar.norm, AsinhNorm):
        top = norm.vmax or 1.0
        steps = np.outer(10.0 ** np.arange(-12, 12), [1] if top > 50 * norm.linear_width else [1, 3])
        ticks = steps[(steps >= norm.linear_width / 1.5) & (steps <= top)]
        bar.set_ticks([0, *ticks, *(-ticks if _is_signed(norm) else [])])
        bar.ax.minorticks_off()
    bar.ax.yaxis.set_major_formatter("{x:g}")


class SkyMap:
    """A map with its colour bar. NaN is grey, and the view is cropped to what is not NaN."""

    def __init__(self, values: np.ndarray, grid: PixelGrid, unit: str, norm: Normalize | None = None) -> None:
        self.grid, self.figure = grid, Figure((3.9, 3.05))
        self.axes = self.figure.add_axes((0.005, 0.025, 0.745, 0.95))
        picture = draw(self.axes, values, grid, norm)
        label_bar(self.figure.colorbar(picture, self.figure.add_axes((0.765, 0.025, 0.03, 0.95))), unit)

    def curves(self, curves: Iterable[np.ndarray], color: str = "cyan") -> SkyMap:
        for curve in curves:
            self.axes.plot(*self.grid.to_pixel(*curve.T), color=color, lw=0.8)
        return self

    def places(self, places: Mapping[str, tuple[float, float]]) -> SkyMap:
        for label, place in places.items():
            pixel = self.grid.to_pixel(*place)
            self.axes.plot(*pixel, "o", mfc="none", ms=9, mew=0.8, **_MARKS)
            self.axes.annotate(label[:12], pixel, (10, 10), textcoords="offset points", **_WORDS)
        return self


def draw(axes: Axes, values: np.ndarray, grid: PixelGrid, norm: Normalize | None, marks: bool = True) -> Any:
    colors = colormaps["RdBu_r" if _is_signed(norm) else "magma"].with_extremes(bad="0.75")
    picture = axes.imshow(values, colors, norm, origin="lower", interpolation="nearest")
    shown = np.argwhere(np.isfinite(values) | ~np.isfinite(values).any())
    (row, column), side = (shown.max(0) + shown.min(0)) / 2, np.ptp(shown, axis=0).max() + 1
    axes.set(xticks=[], yticks=[], facecolor="0.75")
    axes.set(xlim=(column - side / 2, column + side / 2), ylim=(row - side / 2, row + side / 2))
    if marks:
        _compass(axes, grid)
        _scale_bar(axes, side * grid.scale)
    return picture


def _compass(axes: Axes, grid: PixelGrid) -> None:
    steps = np.linalg.solve(grid.matrix, [[0, -1], [1, 0]]).T
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    tips = np.vstack([0.13 * steps, [0, 0]])
    root = np.array([0.96 - tips[:, 0].max(), 0.04 - tips[:, 1].min()])
    for label, step in zip("NE", steps, strict=True):
        axes.plot(*np.transpose([root, root + 0.08 * step]), transform=axes.transAxes, lw=1, **_MARKS)
        axes.text(*root + 0.13 * step, s=label, transform=axes.transAxes, **_WORDS)  # type: ignore[misc]


def _scale_bar(axes: Axes, width: float) -> None:
    """`width` is that of the view, in arcsec."""
    power = 10 ** np.floor(np.log10(width / 3))
    length = max(step * power for step in (1, 2, 5) if step * power <= width / 3 * 1.001)
    label = f"{length:g}\N{DOUBLE PRIME}" if length >= 0.1 else f"{1000 * length:g} mas"
    axes.plot([0.05, 0.05 + length / width], [0.04, 0.04], transform=axes.transAxes, lw=1.2, **_MARKS)
    axes.text(0.05 + length / width / 2, 0.095, label, transform=axes.transAxes, **_WORDS)


def lens_diagram(
    critical_curves: Iterable[np.ndarray],
    caustics: Iterable[np.ndarray],
    images: Mapping[str, tuple[float, float]],
    sources: Mapping[str, tuple[float, float]],
) -> Figure:
    """Curves and labelled places with no image beneath, north up and east left."""
    figure = Figure((4.6, 4.4), layout="constrained")
    axes = figure.add_subplot(xlabel="east (arcsec)", ylabel="north (arcsec)", aspect="equal")
    for curves, places, color, marker in (
        (critical_curves, images, "C0", "o"),
        (caustics, sources, "C1", "*"),
    ):
        for x, y in map(np.transpose, curves):
            axes.plot(-x, y, color=color, lw=1)
        for label, (x, y) in places.items():
            axes.plot(-x, y, marker, color=color)
            axes.annotate(label[:12], (-x, y), (5, 5), textcoords="offset points")
    axes.margins(0.1)
    axes.invert_xaxis()
    return figure
