"""Mocks of a lensed jet on the global VLBI array, and the fit's steps on them, for the radio benchmarks."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

import refsdal as rd
from refsdal.runs.compilation import cache_compiled_code
from refsdal.workflows import radio_mocks
from refsdal.workflows.journal import Journal
from refsdal.workflows.radio_fit import Ladder
from refsdal.workflows.radio_steps import Steps
from refsdal.workflows.settings import FitSettings

SCRATCH = tempfile.TemporaryDirectory()
POSITION = rd.Position(-radio_mocks.CENTER[0], radio_mocks.CENTER[1])
cache_compiled_code()


def steps(seed=0):
    return Steps(Journal(), FitSettings(seed=seed), lambda **_: None)


def small(name, mhz, noise, size, padding, **mock):
    """A data set whose pixels are just under half of the finest fringe, and its truth."""
    path, pixel = Path(SCRATCH.name) / f"{name}.uvfits", 2.58 / mhz
    truth = radio_mocks.simulate_jet(path, 1e6 * mhz, noise, size=size, **mock)
    grid = {"pixel_scale": pixel, "size": 2 * round(1.03 / pixel)}
    return rd.Visibilities.read(path, mask_padding=padding, **grid), truth


def like_the_paper(vertices):
    """The data and their reduction. With 45,000 vertices: 1.65 GHz, 1024 pixels of 1.17 mas and 20 uJy.

    Fewer vertices cover the same sky, at a lower frequency and with more noise.
    """
    shrink, path = np.sqrt(45_000 / vertices), Path(SCRATCH.name) / f"{vertices}.uvfits"
    radio_mocks.simulate_jet(path, 1.65e9 / shrink, 2e-5 * shrink, size=0.3 * np.sqrt(shrink))
    grid = {"size": 2 * round(512 / shrink), "pixel_scale": 1.17e-3 * shrink}
    data = rd.Visibilities.read(path, center={"east": POSITION.east, "north": POSITION.north}, **grid)
    reduction = data.reduce(SCRATCH.name)
    light = ndimage.gaussian_filter(reduction.clean * reduction.mask, 6 / shrink)
    return data, reduction.with_mask(light >= np.sort(light, axis=None)[-vertices])


def mode(reduction, model=None):
    """The problem, its posterior and its peak, with no starting values but the lens's position."""
    model, journal = model or rd.Model(rd.Galaxy(position=POSITION)), steps()
    return Ladder({"vlbi": reduction}, journal.journal).find_mode(model, journal)


def ready(posterior, peak, seed=0):
    """The posterior as the sampler takes it."""
    if posterior.iterative:
        posterior = replace(posterior, correction=steps(seed).correction(posterior, peak))
        posterior.anchor(peak.center)
    return posterior


def by_route(posterior, kind):
    return replace(posterior, sources={"vlbi": kind(posterior.sources["vlbi"].reduction)})


def typical_points(peak, count):
    return peak.center + np.random.default_rng(1).standard_normal((count, len(peak.center))) @ peak.axes
