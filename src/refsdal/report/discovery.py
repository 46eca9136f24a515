"""The picture of what `refsdal init` found."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from refsdal.imaging.image import Image
from refsdal.radio.reduction import Reduction
from refsdal.report.page import plain_text
from refsdal.report.sky import WORD_BOX
from refsdal.workflows.discovery import Discovery

_LENS, _QUASAR, _SATELLITE, _UNRELATED = "#ff9f1c", "#2ee6ff", "#7dff6b", "#ff5c8a"
_COLUMNS = 3


def draw_discovery(
    path: Path,
    found: Discovery | None,
    images: Mapping[str, Image],
    reductions: Mapping[str, Reduction],
    labels: Mapping[str, tuple[float, float]],
) -> None:
    """`images` have their origins on the lens, and `labels` names pixels of the first."""
    count = len(images) + bool(found) + len(reductions)
    columns, rows = min(count, _COLUMNS), -(-count // _COLUMNS)
    with plain_text():
        figure = Figure(figsize=(5.2 * columns, 5.3 * rows + 0.3), layout="constrained")
        panels = (figure.add_subplot(rows, columns, number + 1) for number in range(count))
        if found:
            (name, first), *others = images.items()
            places = {label: first.grid.to_sky(*pixel) for label, pixel in labels.items()}
            shown = [(name, first), (f"{name}, less the lens's light", found.residual), *others]
            for title, image in shown:
                _draw_image(next(panels), title, image, found, places)
            if found.unrelated.any():
                x, y = found.residual.grid.coordinates()
                figure.axes[1].contour(-x, y, found.unrelated, [0.5], colors=_UNRELATED, linewidths=0.8)
                figure.axes[0].plot([], [], color=_UNRELATED, label="unrelated objects")
            figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
        for name, reduction in reductions.items():
            _draw_dirty(next(panels), name, reduction)
        for axes in figure.axes:
            axes.set(xlabel="east (arcsec)", ylabel="north (arcsec)", aspect="equal", facecolor="0.25")
        figure.savefig(path, format="png", dpi=110)


def _draw_image(
    axes: Axes, title: str, image: Image, found: Discovery, places: Mapping[str, tuple[float, float]]
) -> None:
    x, y = found.residual.grid.coordinates()
    reach = min(3.5 * (found.theta_e or np.inf), np.abs([x, y])[:, found.residual.usable].max())
    stamp = image.crop(*image.grid.reference, int(1.42 * reach / image.grid.scale) + 1)
    x, y = stamp.grid.coordinates()
    values, sigma = np.ma.array(stamp.pixels, mask=~stamp.usable), np.quantile(stamp.sigma, 0.3)
    low, high = np.quantile(values.compressed(), [0.1, 0.9995])
    norm = AsinhNorm(4 * sigma, -sigma, max(high - low, 10 * sigma))
    axes.pcolormesh(-x, y, values - low, norm=norm, cmap="gray", shading="nearest")
    axes.plot(0, 0, "+", color=_LENS, markersize=10, label="lens")
    if found.theta_e:
        label = f'Einstein radius, about {found.theta_e:.2f}"'
        axes.add_patch(Circle((0, 0), found.theta_e, fill=False, color=_LENS, linestyle=":", label=label))
    for number, (name, (west, north)) in enumerate(places.items()):
        is_quasar = number < len(found.quasar_images)
        marker, color, kind = ("o", _QUASAR, "quasar image") if is_quasar else ("s", _SATELLITE, "satellite")
        first = number in (0, len(found.quasar_images))
        axes.plot(-west, north, marker, color=color, mfc="none", markersize=14, label=kind * first)
        axes.annotate(name, (-west, north), (9, 7), textcoords="offset points", color=color, bbox=WORD_BOX)
    axes.set(title=title, xlim=(reach, -reach), ylim=(-reach, reach))


def _draw_dirty(axes: Axes, name: str, reduction: Reduction) -> None:
    """Positions are from the phase centre."""
    x, y = reduction.grid.axes
    half = reduction.grid.pixel_scale / 2
    extent = (half - x[0], -half - x[-1], y[0] - half, y[-1] + half)
    axes.imshow(reduction.dirty_image, origin="lower", extent=extent, cmap="gray")
    axes.contour(-x, y, reduction.mask, [0.5], colors=_QUASAR, linewidths=0.6)
    axes.locator_params(nbins=5)
    axes.set(title=f"{name}: dirty image, and the emission's mask", xlim=extent[:2])
