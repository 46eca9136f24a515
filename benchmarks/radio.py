"""The evidence of visibilities, as the sampler evaluates it, beside PyAutoLens. It needs autolens and numba.

Both codes get the same samples, mask and lens. Neither's set-up is counted; refsdal's is given in words.
"""

import autolens as al
import numpy as np
import radio_scenes as scenes
from timing import row, timed

from refsdal.inference.iterative import BATCH
from refsdal.model.posterior import Posterior

TARGETS = {1500: 2, 5000: 4, 45_000: 20}
MATRIX_FREE_SIDE = 212


def peer_data(data, reduction):
    """Its rows run from north to south, its grid is centred between pixels, and its v has the other sign."""
    parts = []
    for block in data.blocks():
        weight = block.weight.sum(axis=1)
        values = (block.weight * block.data).sum(axis=1)
        parts.append([a[weight > 0] for a in (block.wavelengths(0), -block.wavelengths(1), values, weight)])
    u, v, values, weight = map(np.concatenate, zip(*parts, strict=True))
    grid, scale = reduction.grid, reduction.grid.pixel_scale
    mask = al.Mask2D(~reduction.mask[::-1], scale, origin=(grid.y0 - scale / 2, grid.x0 - scale / 2))
    noise = al.VisibilitiesNoiseMap((1 + 1j) / np.sqrt(weight.astype(float)))
    visibilities = al.Visibilities((values / weight).astype(complex))
    return al.Interferometer(visibilities, noise, np.column_stack([u, v]), mask).apply_sparse_operator()


def peer_fit(data, model, origin, strength, values):
    """With a Delaunay vertex in each pixel, or else by the matrix-free route on a regular source."""
    mass, shear = model.lens.mass, model.lens.shear
    e1, e2, slope, (x, y) = float(mass.e1), float(mass.e2), float(mass.slope), map(float, mass.center.xy)
    q = (1 - np.hypot(e1, e2)) / (1 + np.hypot(e1, e2))
    radius = float(mass.theta_e) * ((1 + q) / 2) ** (1 / (slope - 1)) / np.sqrt(q)
    lens = al.Galaxy(
        0.3,
        mass=al.mp.PowerLaw((y + origin.imag, x + origin.real), (e2, e1), radius, slope),
        shear=al.mp.ExternalShear(float(shear.gamma1), float(shear.gamma2)),
    )
    free = len(values) > 10_000
    if free:
        prior = al.reg.MaternSparse(coefficient=1 / np.mean(values**2), scale=0.01)
        light = al.Pixelization(al.mesh.RectangularUniform((MATRIX_FREE_SIDE,) * 2), prior)
    else:
        light = al.Pixelization(al.mesh.Delaunay(len(values)), al.reg.Constant(np.sqrt(strength / 2)))
    source, vertices = al.Galaxy(0.7, pixelization=light), al.Grid2DIrregular(data.grids.lp.array)
    return al.FitInterferometer(
        data,
        al.Tracer([lens, source]),
        adapt_images=None if free else al.AdaptImages(galaxy_image_plane_mesh_grid_dict={source: vertices}),
        settings=al.Settings(
            use_positive_only_solver=False, interferometer_route="matrix_free" if free else None
        ),
        xp=np,
    )


def compared(vertices):
    data, reduction = scenes.like_the_paper(vertices)
    problem, posterior, peak = scenes.mode(reduction)
    points = scenes.typical_points(peak, BATCH)

    def prepare():
        prepared = scenes.ready(posterior, peak)
        prepared.log_evidence(peak.center[None])
        return prepared

    prepared, set_up = timed(prepare)
    ours = timed(lambda: prepared.log_evidence(points))[1] / len(points)
    values = prepared.sources["vlbi"].values(prepared.prior(peak.center, "vlbi"))
    model = Posterior(problem.tracer.layout, {}).model_at(peak.center[: len(problem.start)])
    settings = model, problem.tracer.origins["vlbi"], posterior.strength(peak.center, "vlbi"), values
    theirs, times = peer_data(data, reduction), []
    for _ in range(1 if vertices > 10_000 else 3):  # The smaller cases have compiled its kernels.
        fit = peer_fit(theirs, *settings)
        times.append(timed(lambda fit=fit: fit.figure_of_merit)[1])
    images = reduction.image(values), np.asarray(fit.inversion.mapped_reconstructed_data.native)[::-1]
    chi2 = [reduction.chi2(image) / (2 * reduction.totals.count) for image in images]
    agreement = "reduced chi2 {:.3f} and {:.3f}".format(*chi2)
    if prepared.iterative:
        agreement += f"; refsdal's determinant takes {set_up:.0f} s once"
    peer = "PyAutoLens" + ", matrix-free" * (vertices > 10_000)
    return row(
        f"visibility evidence, {vertices:,} source elements",
        TARGETS[vertices],
        ours,
        peer,
        min(times),
        agreement,
    )


def rows(sizes=tuple(TARGETS)):
    return [compared(vertices) for vertices in sizes]
