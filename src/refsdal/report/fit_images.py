"""The pictures of one fitted image: its model, its sources and its PSF."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from refsdal.imaging.grid import PixelGrid
from refsdal.imaging.pixels import cutout, half_maximum_width, peak_of
from refsdal.report.sky import SkyMap, draw, label_bar, largest, stretched, symmetric
from refsdal.workflows.draws import places
from refsdal.workflows.result import ImageProducts, PsfProducts, Result

MAX_STEPS = 6
RESIDUAL = "(data \N{MINUS SIGN} model) / noise"
Pictures = Iterator[tuple[str, Figure]]  # each with its caption


def model_maps(result: Result, image: ImageProducts) -> Pictures:
    unit, noise = f"{image.unit or 'image unit'} per pixel", float(np.median(image.sigma[image.fitted]))
    sky, arcs = image.parts.get("sky", 0.0), image.parts.get("arcs", np.zeros(image.grid.shape))

    def shown(values: np.ndarray, scale: np.ndarray) -> SkyMap:
        norm = stretched(scale[image.fitted], noise)
        return SkyMap(np.where(image.fitted, values, np.nan), image.grid, unit, norm)

    quasar = places(result, "quasar.images.")
    data = shown(image.data - sky, image.model - sky).places(quasar)
    yield "The data, less the sky. Grey pixels were not fitted.", data.figure
    model = shown(image.model - sky, image.model - sky).curves(result.critical_curves)
    yield "The model, with its critical curves.", model.figure
    caption = f"Residuals, up to {largest(image.residual):.1f} sigma. Reduced χ²: {image.reduced_chi2:.3f}."
    yield caption, SkyMap(image.residual, image.grid, RESIDUAL, symmetric(5)).figure
    if arcs.any():
        yield "The data, less everything but the arcs.", shown(image.data - image.model + arcs, arcs).figure
        yield "The model's arcs.", shown(arcs, arcs).figure
    if image.model_error[image.fitted].any():
        excess = np.where(image.fitted, image.model_error / image.sigma, np.nan)
        caption = "The further error that the fit allows where the model falls short. It is left out of χ²."
        yield caption, SkyMap(excess, image.grid, "model error / noise").figure
    for name, source in image.sources.items():
        light = SkyMap(
            source.brightness,
            source.grid,
            unit,
            stretched(source.brightness, largest(source.brightness) / 20),
        )
        error = SkyMap(source.error, source.grid, unit)
        caption = f"The light of “{name}” before lensing"
        if name == "source":
            centre = places(result, "quasar.source")
            light.curves(result.caustics).places(centre)
            error.curves(result.caustics)
            caption += ", with the caustics" + " and the quasar" * bool(centre)
        yield caption + ".", light.figure
        yield "Its 1-sigma error.", error.figure


def psf_fwhm(psf: PsfProducts) -> float:
    """In samples."""
    return half_maximum_width(psf.values, *peak_of(psf.values))


def psf_core(image: ImageProducts, samples: np.ndarray) -> tuple[np.ndarray, PixelGrid]:
    """The middle of a map that is sampled like the PSF, over the PSF's peak, and its grid."""
    psf, middle = image.psf, len(samples) // 2
    half = min(middle, round(8 * psf_fwhm(psf)))
    values = cutout(samples / psf.values.max(), middle, middle, half, 0.0)
    return values, PixelGrid(values.shape, image.grid.matrix / psf.oversampling, (half, half))


def psf_maps(image: ImageProducts) -> Pictures:
    psf = image.psf
    values, grid = psf_core(image, psf.values)
    has_error = bool(psf.error.max() > 1e-6 * psf.values.max())  # That of a fixed PSF is only rounding.
    caption = f"The PSF, as a pixel sees it. Its FWHM is {psf_fwhm(psf) * grid.scale:.3f}\N{DOUBLE PRIME}."
    yield caption, SkyMap(values, grid, "share of the peak", stretched(values, 2e-4)).figure
    yield (
        "Its mean profile" + ", with the 1-sigma error of one point" * has_error + ".",
        _profile(psf, grid.scale),
    )
    if has_error:
        yield "Its 1-sigma error.", SkyMap(*psf_core(image, 100 * psf.error), "% of the peak").figure
    if psf.steps:
        change, _ = psf_core(image, 100 * (psf.values - psf.steps[0].psf))
        yield (
            "The sum of its corrections.",
            SkyMap(change, grid, "% of the peak", symmetric(largest(change), largest(change) / 30)).figure,
        )


def _profile(psf: PsfProducts, step: float) -> Figure:
    middle = len(psf.values) // 2
    radius = np.hypot(*np.indices(psf.values.shape) - middle)

    def mean(values: np.ndarray) -> np.ndarray:
        return ndimage.mean(values, radius.round().astype(int), np.arange(middle + 1))

    figure = Figure((3.9, 3.05), layout="constrained")
    axes, radii = figure.add_subplot(), step * mean(radius)
    profile, error = (mean(values) / psf.values.max() for values in (psf.values, psf.error))
    axes.plot(radii, profile, label="final")
    axes.fill_between(radii, profile - error, profile + error, alpha=0.3, lw=0)
    if psf.steps:
        axes.plot(radii, mean(psf.steps[0].psf) / psf.values.max(), "--", color="C1", label="uncorrected")
        axes.legend(frameon=False)
    axes.set_xscale("asinh", linear_width=2 * step * psf_fwhm(psf))
    axes.set_xticks(
        [
            0,
            *(
                tick
                for tick in np.outer(10.0 ** np.arange(-3, 3), [1, 3]).ravel()
                if step * psf_fwhm(psf) / 2 < tick < radii[-1]
            ),
        ]
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(
        xlabel="radius (arcsec)",
        ylabel="share of the peak",
        yscale="log",
        ylim=(1e-6, 1.5),
        xlim=(0, radii[-1]),
    )
    axes.yaxis.set_major_formatter("{x:g}")
    return figure


def psf_steps(image: ImageProducts) -> Figure:
    """As Figure 7 of Chen et al. 2016: a column for each of a few passes, the first and last among them."""
    steps = image.psf.steps
    chosen = np.unique(np.linspace(0, len(steps) - 1, MAX_STEPS).round().astype(int))
    changes = [psf_core(image, 100 * (steps[n].psf - steps[0].psf)) for n in chosen]
    limit = max(largest(change) for change, _ in changes)
    norm = symmetric(limit, limit / 30)
    figure = Figure((1.85 * len(chosen) + 0.9, 4.1), layout="constrained")
    panels = figure.subplots(2, len(chosen), squeeze=False)
    for (above, below), n, change in zip(panels.T, chosen, changes, strict=True):
        correction = draw(above, *change, norm, marks=n == 0)
        residual = np.where(image.fitted, steps[n].residual, np.nan)
        misfit = draw(below, residual, image.grid, symmetric(5), marks=n == 0)
        above.set_title(f"{steps[n].label[:26]}\nχ² = {steps[n].reduced_chi2:.3f}", fontsize=9)
    label_bar(figure.colorbar(correction, ax=panels[0], pad=0.01), "% of the peak")
    label_bar(figure.colorbar(misfit, ax=panels[1], pad=0.01), RESIDUAL)
    return figure
