"""One mock quad, fitted as it is, turned, mirrored and in another flux unit.

    python benchmarks/invariance.py

It prints how far each result moves, in its sigma and in the sampling error of that difference.
"""

from dataclasses import replace

import numpy as np

import refsdal as rd
from refsdal.imaging.grid import PixelGrid
from refsdal.progress import console

SEED, SIDE, UNIT = 5, 64, 1000.0


def moved(model, image, change):
    """`change` rearranges an array's pixels. The grid and the quasar's pixels follow, so the sky is kept."""
    x, y = map(change, image.grid.coordinates())
    matrix = np.array([[each[0, 1] - each[0, 0], each[1, 0] - each[0, 0]] for each in (x, y)])
    grid = PixelGrid(x.shape, matrix, tuple(-np.linalg.solve(matrix, [x[0, 0], y[0, 0]])))
    maps = {key: change(getattr(image, key)).copy() for key in ("pixels", "usable", "sigma", "exposure")}
    places = {k: grid.to_pixel(*image.grid.to_sky(p.x, p.y)) for k, p in model.source.quasar.images.items()}
    source = replace(model.source, quasar=rd.Quasar(places))
    return replace(model, source=source), replace(image, grid=grid, **maps)


def rescaled(model, image):
    return model, replace(
        image, pixels=UNIT * image.pixels, sigma=UNIT * image.sigma, exposure=image.exposure / UNIT
    )


if __name__ == "__main__":
    console.quiet = True
    model, data = rd.random_quad(SEED, SIDE).fit_inputs()
    first = rd.fit(model, data).parameters
    for label, (changed, image) in {
        "turned": moved(model, data["image"], np.rot90),
        "mirrored": moved(model, data["image"], np.fliplr),
        "rescaled": rescaled(model, data["image"]),
    }.items():
        shifts = {}
        for name, found in rd.fit(changed, data | {"image": image}).parameters.items():
            unit = UNIT if label == "rescaled" and name.endswith(".flux") else 1.0
            shift = (found.median / unit - first[name].median) / first[name].sigma
            shifts[name] = shift, shift / np.sqrt(np.pi / 2 * (1 / found.ess + 1 / first[name].ess))
        sigmas, errors = np.abs(list(shifts.values())).T
        print(
            f"{label}: rms {np.sqrt(np.mean(errors**2)):.2f} sampling errors over {len(errors)} results;"
            f" the largest is {errors.max():.1f}, or {sigmas[errors.argmax()]:.2f} sigma,"
            f" in {list(shifts)[errors.argmax()]}; slope {shifts['lens.mass.slope'][0]:+.2f} sigma,"
            f" ddt_model {shifts['ddt_model'][0]:+.2f} sigma",
            flush=True,
        )
