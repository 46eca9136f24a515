"""Reasons not to trust a fit, each with its remedy."""

from collections.abc import Iterator, Mapping, Sequence

import jax
import numpy as np

from refsdal.imaging.correlation import REACH
from refsdal.inference.diagnostics import MAX_R_HAT, MIN_ESS, Estimate
from refsdal.inference.layout import Layout
from refsdal.lensing.curves import CriticalCurve
from refsdal.model.term import SCALARS
from refsdal.workflows.first_fit import residuals_of
from refsdal.workflows.pilot import Pilot
from refsdal.workflows.result import ImageProducts

_MOST_UNEXPLAINED = 0.25  # of the arcs' rms
_LEAST_ARCS = 8.0  # signal-to-noise ratio
_MOST_NEGATIVE = 0.3  # of a PSF's absolute light
_LARGEST_MISS = 5.0  # sigma
_PRIOR_EDGE = 3.5  # sigma


def of_chains(parameters: Mapping[str, Estimate], totals: Mapping[str, float]) -> Iterator[str]:
    slow = sorted(
        (name for name, e in parameters.items() if not e.converged), key=lambda n: parameters[n].ess
    )
    if slow:
        worst = parameters[slow[0]]
        yield (
            f"The chains miss R-hat <= {MAX_R_HAT} or ESS >= {MIN_ESS} for {len(slow)} of the parameters;"
            f" {slow[0]} has R-hat {worst.r_hat:.4f} and ESS {worst.ess:.0f}."
            " Raise sampler.max_draws, or narrow its prior."
        )
    if totals["divergences"] > 0.05 * totals["trajectories"]:
        yield (
            f"{totals['divergences'] / totals['trajectories']:.0%} of the trajectories diverged, so part of"
            " the posterior may be missed. Fix the parameters that the data do not measure."
        )


def unexplained_arcs(image: ImageProducts) -> float:
    """The rms of the residuals beyond the noise, over that of the arcs, away from bright points and cores."""
    parts, fitted = image.parts, image.fitted
    weights = 1 / (image.sigma**2 + (0.3 * parts["points"]) ** 2 + (0.05 * parts["galaxies"]) ** 2)[fitted]
    noise = image.correlation[REACH, REACH] * image.sigma[fitted] ** 2
    # A fifth of the noise is allowed for, since a stated noise may be that far off.
    excess = weights @ ((image.data - image.model)[fitted] ** 2 - 1.2 * noise)
    return float(np.sqrt(max(excess, 0) / (weights @ parts["arcs"][fitted] ** 2 + 1e-300)))


def of_images(images: Mapping[str, ImageProducts], has_quasar: bool) -> Iterator[str]:
    if has_quasar:
        # Its images hold the model, and `of_quasar` checks them; the host may be too faint to see.
        images = {name: image for name, image in images.items() if _arc_signal(image) > 10 * _LEAST_ARCS}
    elif images and max(map(_arc_signal, images.values())) < _LEAST_ARCS:
        yield "No lensed light stands out from the noise, so the mass is not measured. Check lens.position."
        return
    for name, image in images.items():
        if not (share := unexplained_arcs(image)) < _MOST_UNEXPLAINED:
            yield (
                f"data.{name}: the residuals are structured, at {share:.0%} of the arcs' light. Look at"
                " them for a galaxy to add or to mask, and check lens.position, the PSF and the noise."
            )


def of_psfs(images: Mapping[str, ImageProducts]) -> Iterator[str]:
    for name, image in images.items():
        values = image.psf.values
        if image.psf.steps and (share := -values[values < 0].sum() / np.abs(values).sum()) > _MOST_NEGATIVE:
            yield (
                f"data.{name}.psf: {share:.0%} of the reconstructed PSF is negative, so it has taken up other"
                " light. Give a PSF from a star, and set fit_psf = false."
            )


def _arc_signal(image: ImageProducts) -> float:
    return float(np.linalg.norm((image.parts["arcs"] / image.sigma)[image.fitted]))


def of_quasar(
    pilot: Pilot, draws: np.ndarray, parameters: Mapping[str, Estimate], curves: Sequence[CriticalCurve]
) -> Iterator[str]:
    """The listed images must be the model's own, with none missing, and arrive as measured.

    `draws` holds rows of x.
    """
    posterior, count = pilot.posterior, len(pilot.problem.points)
    if not count:
        return
    term, layout = posterior.terms["quasar"], posterior.layout
    misses = np.abs(
        np.median([residuals_of(term, layout, posterior.split(x)) for x in draws.astype(float)], 0)
    )
    if (worst := np.hypot(*misses[: 2 * count].reshape(2, -1)).max()) > _LARGEST_MISS:
        yield (
            f"The model misses a quasar image by {worst:.0f} times"
            " its error. Check that each listed point is an image, and add any nearby galaxy"
            ' or a mass of type "multipoles".'
        )
    elif misses.max() > _LARGEST_MISS:
        yield (
            f"The model misses a delay or a flux by {misses.max():.0f} sigma."
            ' Check the labels, and that "X-Y" is t_X - t_Y.'
        )
    for name, flux in parameters.items():
        if ".quasar." in name and name.endswith(".flux") and flux.median < -3 * flux.sigma:
            yield f"{name}: is negative, so the host has taken its light. Check that a point source is there."
    if curves and count < 4 and "quasar.source.east" in parameters:
        source = -parameters["quasar.source.east"].median + 1j * parameters["quasar.source.north"].median
        turns = np.unwrap(np.angle(curves[0].caustic @ [1, 1j] - source))
        if abs(turns[-1] - turns[0]) > np.pi:
            yield (
                f"The model makes four images of the quasar, but {count} are listed."
                " List them all, or fix the mass."
            )


def of_priors(pilot: Pilot, draws: np.ndarray) -> Iterator[str]:
    """`draws` holds rows of x."""
    layout, middle = pilot.posterior.layout, np.median(draws[:, pilot.posterior.spans[SCALARS]], axis=0)
    # The variable of a `Coordinate` says nothing of its prior's edge, so the values are located anew.
    normals = Layout.locate(layout, jax.jit(type(layout).values)(layout, middle.astype(float)))
    for name, u in zip(layout.free_names, normals, strict=True):
        if (
            abs(u) > _PRIOR_EDGE
            and name.startswith(("lens.mass", "cosmology", "ddt_model"))
            and ".center." not in name
        ):
            yield (
                f"{name}: the data push it to the edge of its prior."
                " Widen that, or look for a fault in the model."
            )
