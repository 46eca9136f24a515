"""The pictures of one fitted data set of visibilities."""

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from refsdal.report.fit_images import Pictures
from refsdal.report.sky import SkyMap, largest, stretched, symmetric
from refsdal.workflows.result import RadioProducts, Result


def radio_maps(result: Result, radio: RadioProducts) -> Pictures:
    def outlined(values: np.ndarray, unit: str, norm: Normalize, color: str) -> Figure:
        picture = SkyMap(values, radio.grid, unit, norm)
        picture.axes.contour(radio.mask, [0.5], colors=color, linewidths=0.5)
        return picture.figure

    yield "The uv coverage, from a sample of the baselines.", _coverage(radio.coverage)
    dirty, model, source = 1e3 * radio.dirty, 1e6 * radio.model, 1e6 * radio.source
    yield "The dirty image, and the mask.", outlined(dirty, "mJy per beam", stretched(dirty, np.inf), "white")
    unit, norm = "\N{MICRO SIGN}Jy per pixel", stretched(model, largest(model) / 30)
    sky = SkyMap(np.where(radio.mask, model, np.nan), radio.grid, unit, norm).curves(result.critical_curves)
    yield "The model of the sky, with its critical curves. It is zero where it is grey.", sky.figure
    caption = (
        f"The residual image. Its rms is {radio.residual_rms / radio.noise:.2f} times the noise, "
        f"and it reaches {radio.residual_peak:.1f} sigma."
    )
    yield caption, outlined(radio.residual / radio.noise, "residual / noise", symmetric(5), "black")
    light = SkyMap(source, radio.source_grid, unit, norm).curves(result.caustics)
    yield "The source before lensing, with the caustics.", light.figure
    error = SkyMap(1e6 * radio.source_error, radio.source_grid, unit).curves(result.caustics)
    yield "Its 1-sigma error, for the best lens.", error.figure
    others = {
        name: (each.source_grid, each.source) for name, each in result.radio.items() if each is not radio
    }
    for name, image in result.images.items():
        if (seen := image.sources.get("source")) is not None:
            others[name] = seen.grid, seen.brightness
    for name, (grid, brightness) in others.items():
        overlay, levels = SkyMap(brightness / largest(brightness), grid, "of its peak"), [0.1, 0.3, 0.7]
        pixels = grid.to_pixel(*radio.source_grid.coordinates())
        overlay.axes.contour(*pixels, source / largest(source), levels, colors="cyan", linewidths=0.7)
        yield f"Its contours at 10, 30 and 70% of the peak, on the source of {name}.", overlay.figure


def _coverage(coverage: np.ndarray) -> Figure:
    power = 3 if np.abs(coverage).max() < 5e6 else 6
    unit, (u, v) = {3: "k", 6: "M"}[power] + "λ", np.vstack([coverage, -coverage]).T / 10**power
    figure = Figure((3.9, 3.05), layout="constrained")
    axes = figure.add_subplot(xlabel=f"u ({unit})", ylabel=f"v ({unit})", aspect="equal")
    axes.plot(u, v, ".", ms=1, mew=0)
    axes.invert_xaxis()
    return figure
