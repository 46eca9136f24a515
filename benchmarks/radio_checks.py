"""Checks of the fit to visibilities, on mocks of a lensed jet.

Usage: python benchmarks/radio_checks.py CHECK [--count N] [--vertices V] [--out DIR]

determinant  ln E at V vertices over N seeds, against the dense value where that can be had
pulls        the lens's errors over N mocks, each with its own lens and noise, from 640 draws
nested       the fast evidence beside nested sampling (pip install nautilus-sampler)
models       the seven models of Powell et al. 2022 on a complex and a plain mock
joint        visibilities and an image in one fit, with a run folder if DIR is given
"""

import argparse
import time

import numpy as np
import radio_scenes as scenes
from scipy.special import ndtri

import refsdal as rd
from refsdal.model.visibility_source import DenseSource, IterativeSource
from refsdal.workflows.comparison import compare
from refsdal.workflows.fit import fit_model
from refsdal.workflows.radio_mocks import MASS, SHEAR
from refsdal.workflows.radio_sampling import sample

MOST_DENSE = 12_000
FIELD = {"near": (1.9, -1.1, 0.15), "far": (-0.8, 2.7, 0.1)}  # east, north and Einstein radius


def determinant(options):
    _, posterior, peak = scenes.mode(scenes.like_the_paper(options.vertices)[1])
    points, found = scenes.typical_points(peak, 4), []
    dense = (
        scenes.by_route(posterior, DenseSource).log_evidence(points)
        if options.vertices <= MOST_DENSE
        else None
    )
    for seed in range(options.count):
        fast = scenes.ready(scenes.by_route(posterior, IterativeSource), peak, seed)
        found.append(fast.log_evidence(points))
        print(f"seed {seed}: ln E = {found[-1].mean():.2f} +- {fast.correction.error:.2f}", flush=True)
        if dense is not None:
            print("  less the dense value, at each draw:", (found[-1] - dense).round(2), flush=True)
    print(f"scatter between seeds: {np.mean(found, axis=1).std(ddof=1):.2f}")


def pulls(options):
    found = []
    for seed in range(options.count):
        rng = np.random.default_rng(seed)
        mass = {
            key: rng.normal(MASS[key], width)
            for key, width in zip(MASS, (0.01, 0.1, 0.02, 0.02), strict=True)
        }
        shear = {key: rng.normal(value, 0.01) for key, value in SHEAR.items()}
        data, truth = scenes.small(seed, 70, 6e-4, 2.5, 0.3, seed=seed, mass=mass, shear=shear)
        result = fit_model(rd.Model(), {"vlbi": data}, rd.FitSettings(max_draws=160))
        origin, estimates = result.model.lens.position, result.parameters
        truth["lens.mass.center.east"] = scenes.POSITION.east - origin.east
        truth["lens.mass.center.north"] = scenes.POSITION.north - origin.north
        found.append(
            [(estimates[name].median - value) / estimates[name].sigma for name, value in truth.items()]
        )
        print(seed, np.round(found[-1], 1), f"ESS {result.sampler['weights_ess']:.0f}", flush=True)
    for name, values in zip(truth, np.transpose(found), strict=True):
        print(f"{name}: mean {values.mean():+.2f}, width {values.std(ddof=1):.2f}")
    print(f"rms of all: {np.sqrt(np.mean(np.square(found))):.2f}")


def nested(options):
    import nautilus

    mass = rd.PowerLaw(center=rd.Position(), theta_e=rd.Uniform(0.3, 0.5), slope=MASS["slope"])
    model = rd.Model(rd.Galaxy(position=scenes.POSITION, mass=mass, shear=rd.Shear(**SHEAR)))
    reduction = scenes.small("nested", 60, 1.5e-3, 2.5, 0.3)[0].reduce(scenes.SCRATCH.name)
    problem, posterior, peak = scenes.mode(reduction, model)
    fast = sample(scenes.steps(), problem, posterior, peak).log_evidence
    print("{} vertices; importance sampling: ln E = {:.2f} +- {:.2f}".format(reduction.mask.sum(), *fast))
    sampler = nautilus.Sampler(
        ndtri, posterior.log_evidence, len(peak.center), 300, n_networks=0, vectorized=True, seed=0
    )
    sampler.run(n_eff=500, discard_exploration=True)
    value, error = sampler.log_z + posterior.log_constant, sampler.n_eff**-0.5
    print(f"nested sampling: ln E = {value:.2f} +- {error:.2f}, from {sampler.n_like} evaluations")


def seven_models():
    """PL, with multipoles (MP), a Sersic (SR), the third-order external potential (EP) or field galaxies."""
    extras = {
        "MP": rd.Multipoles(slope=rd.Ref("lens.mass.0.slope")),
        "SR": rd.SersicMass(kappa_eff=rd.Uniform(0, 0.3), r_eff=0.4, n=4.0, e1=0.05, e2=-0.05),
        "EP": rd.ThirdOrder(),
    }
    for label in ("PL", "PL+EP", "PL+SR+EP", "PL+MP+EP", "PL+MP+SR+EP"):
        yield label, rd.Model(rd.Galaxy(mass=[rd.PowerLaw(), *(extras[key] for key in label.split("+")[1:])]))
    for label, prior in {"PL+FG-fixed": float, "PL+FG-free": lambda r: rd.Uniform(0, 4 * r)}.items():
        galaxies = {
            name: rd.Galaxy(position=rd.Position(east, north), mass=rd.SIE(theta_e=prior(radius), q=1.0))
            for name, (east, north, radius) in FIELD.items()
        }
        yield label, rd.Model(rd.Galaxy(mass=[rd.PowerLaw()]), galaxies=galaxies)


def models(options):
    multipoles = rd.Multipoles(a3=0.008, b3=-0.01, a4=0.012, b4=-0.007, slope=MASS["slope"])
    external = rd.ThirdOrder(tau1=0.05, tau2=-0.04, delta1=-0.03, delta2=0.05)
    for name, extra in {"complex": [multipoles, external], "plain": []}.items():
        data, results = scenes.small(name, 70, 3e-4, 2.5, 0.3, extra=extra)[0], {}
        for label, model in seven_models():
            result = results[label] = fit_model(model, {"vlbi": data})
            found = np.round(result.log_evidence, 2), result.sampler["importance_draws"], *result.problems
            print(name, label, f"{time.process_time():.0f} s", *found, flush=True)
        ranking = compare(results)
        for label, gap in ranking.log_bayes.items():
            print(f"{label}: {gap.value:.2f} +- {gap.error:.2f}, {ranking.verdict(label)}", flush=True)


def joint(options):
    """The camera's pixels are 0.025 arcsec, and its source is a galaxy about the jet."""
    origin = rd.Position()
    galaxy = rd.Sersic(center=origin, e1=0.05, e2=-0.05, r_eff=0.3, n=2.5, flux=100.0)
    host = rd.Sersic(center=rd.Position(-0.01, 0.02), e1=-0.1, e2=0.1, r_eff=0.06, n=1.0, flux=10.0)
    lens = rd.Galaxy(mass=rd.PowerLaw(center=origin, **MASS), shear=rd.Shear(**SHEAR), light=galaxy)
    image = rd.simulate(rd.Model(lens, rd.Galaxy(light=host)), rd.Simulation(60, 0.025)).image
    data, truth = scenes.small("joint", 70, 6e-4, 2.5, 0.3)
    model = rd.Model(rd.Galaxy(light=rd.Sersic()), rd.Galaxy(light=rd.Pixels(20)))
    result = rd.fit(model, {"vlbi": data, "image": image}, out=options.out)
    for name, value in truth.items():
        print(
            f"{name}: {result.parameters[name].median:.4f} +- {result.parameters[name].sigma:.4f} ({value})"
        )
    print(result.log_evidence, result.sampler, *result.problems)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (determinant, pulls, nested, models, joint)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=checks)
    for flag, default in {"count": 10, "vertices": 11_250}.items():
        parser.add_argument(f"--{flag}", type=type(default), default=default)
    parser.add_argument("--out")
    options = parser.parse_args()
    checks[options.check](options)
