"""Checks of the fit to visibilities, on mocks of a lensed jet.

Usage: python benchmarks/radio.py CHECK... [--mhz F] [--noise JY] [--size S] [--padding P] [--count N]
The defaults give about 320 vertices. They grow with the frequency and with the knots' size.

routes       one fit by dense factors and one by conjugate gradients with the corrected determinant
nested       the fast evidence beside nested sampling (pip install nautilus-sampler)
determinant  ln E over N seeds of the determinant, against the dense value, and the time of one evaluation
             (the estimate is exact, and so tests nothing, up to 3,000 vertices)
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import ndtri

import refsdal as rd
from refsdal.inference.importance import propose
from refsdal.model import visibility_source
from refsdal.model.visibility_correction import Shortfall
from refsdal.workflows import radio_mocks
from refsdal.workflows.journal import Journal
from refsdal.workflows.radio_fit import Ladder
from refsdal.workflows.radio_sampling import sample
from refsdal.workflows.radio_steps import Steps
from refsdal.workflows.settings import FitSettings

STEPS = Steps(Journal(), FitSettings(), lambda **_: None)
SMALL_MODEL = rd.Model(
    lens=rd.Galaxy(
        position=rd.Position(-radio_mocks.CENTER[0], radio_mocks.CENTER[1]),
        mass=rd.PowerLaw(center=rd.Position(), theta_e=rd.Uniform(0.3, 0.5), slope=radio_mocks.MASS["slope"]),
        shear=rd.Shear(**radio_mocks.SHEAR),
    )
)


def mock():
    path = Path(scratch) / "jet.uvfits"
    radio_mocks.simulate_jet(path, 1e6 * options.mhz, options.noise, size=options.size)
    pixel = 2.58 / options.mhz  # just under half of the finest fringe
    grid = {"pixel_scale": pixel, "size": 2 * round(1.03 / pixel)}
    return rd.Visibilities.read(path, mask_padding=options.padding, **grid)


def mode():
    ladder = Ladder({"vlbi": mock().reduce(scratch)}, STEPS.journal)
    problem, posterior, peak = ladder.find_mode(SMALL_MODEL, STEPS)
    print(f"{len(posterior.sources['vlbi'].places)} vertices", flush=True)
    return problem, posterior, peak


def by_route(posterior, kind):
    return replace(posterior, sources={"vlbi": kind(posterior.sources["vlbi"].reduction)})


def show(label, sampled):
    theta_e = sampled.draws["theta_e_total"]
    print("{}: ln E = {:.2f} +- {:.2f},".format(label, *sampled.log_evidence), end=" ")
    print(f"theta_e = {theta_e.mean():.5f} +- {theta_e.std():.5f}", *sampled.problems, flush=True)


def routes():
    problem, posterior, peak = mode()
    for kind in (visibility_source.DenseSource, visibility_source.IterativeSource):
        posterior = by_route(posterior, kind)
        show(kind.__name__, sample(STEPS, problem, posterior, STEPS.climb(posterior, peak)))


def nested():
    import nautilus

    problem, posterior, peak = mode()
    show("importance sampling", sample(STEPS, problem, posterior, peak))
    sampler = nautilus.Sampler(ndtri, posterior.log_evidence, len(peak.center), 300, n_networks=0, seed=0)
    sampler.run(n_eff=500, discard_exploration=True)
    value, error = sampler.log_z + posterior.log_constant, sampler.n_eff**-0.5
    print(f"nested sampling: ln E = {value:.2f} +- {error:.2f}, from {sampler.n_like} evaluations")


def determinant():
    _, posterior, peak = mode()
    points = np.vstack([peak.center, propose(peak, 2, np.random.default_rng(0))])
    fast = by_route(posterior, visibility_source.IterativeSource)
    fast.anchor(peak.center)
    began = time.process_time()
    rough = [fast.log_evidence(point) for point in points[1:]]
    print(f"one evaluation as used in sampling: {(time.process_time() - began) / 2:.3f} CPU s")
    rough = np.r_[fast.log_evidence(points[0]), rough]
    found = []
    for seed in range(options.count):
        shortfall = Shortfall(fast, peak.center, seed)
        found.append(rough + [shortfall(point)["value"] for point in points])
    print(f"scatter of ln E between seeds: {np.std(found, axis=0, ddof=1)[0]:.3f}")
    if len(fast.sources["vlbi"].places) <= 15_000:
        dense = by_route(posterior, visibility_source.DenseSource)
        errors = np.array(found) - [dense.log_evidence(point) for point in points]
        print(f"largest error of ln E: {np.abs(errors).max():.3f}")
        print(f"largest error of its differences: {np.ptp(errors, axis=1).max():.3f}")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (routes, nested, determinant)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="+", choices=checks)
    for flag, default in {"mhz": 60.0, "noise": 1.5e-3, "size": 2.5, "padding": 0.3, "count": 10}.items():
        parser.add_argument(f"--{flag}", type=type(default), default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for check in options.checks:
            checks[check]()
