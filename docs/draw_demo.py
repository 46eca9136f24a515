"""Draw the README's picture from the folder of `refsdal demo`: `python docs/draw_demo.py demo-imaging`."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import refsdal as rd
from refsdal.report.fit_images import psf_core
from refsdal.report.sky import draw, largest, stretched, symmetric

result = rd.load(sys.argv[1])
(image,) = result.images.values()
source, noise = image.sources["source"], np.median(image.sigma)
data, arcs = (np.where(image.fitted, values, np.nan) for values in (image.data, image.parts["arcs"]))
psf, psf_grid = psf_core(image, image.psf.values)
panels = {
    "data": (data, image.grid, stretched(data, noise)),
    "fitted PSF": (psf, psf_grid, stretched(psf, 2e-4)),
    "fitted arcs": (arcs, image.grid, stretched(arcs, noise)),
    "source": (source.brightness, source.grid, stretched(source.brightness, largest(source.brightness) / 20)),
    "residuals, ±5 sigma": (image.residual, image.grid, symmetric(5)),
}
figure = Figure((11, 2.5), layout="constrained")
for axes, (title, panel) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
    draw(axes, *panel)
    axes.set_title(title)
figure.savefig(Path(__file__).with_name("demo.png"), dpi=90, bbox_inches="tight")
