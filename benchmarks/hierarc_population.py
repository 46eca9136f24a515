"""A population fit beside hierArc's, on the same distances, kappa_ext and kinematic models.

    python benchmarks/hierarc_population.py [CONFIG] [--draws 400] [--inner 150]

Needs hierarc. Its likelihood is too slow to sample here, so it reweights our draws: if the two agree, the
weights are even but for its own Monte Carlo noise, and the posterior stays where it is.
"""

import argparse
import json
import time
from pathlib import Path

import jax
import numpy as np
from astropy.cosmology import FlatLambdaCDM
from hierarc.Likelihood.lens_sample_likelihood import LensSampleLikelihood
from lenstronomy.Cosmo.cosmo_interp import CosmoInterp
from scipy.special import softmax

import refsdal as rd
from refsdal.report.numbers import interval
from refsdal.runs.h0_config import read_sample
from refsdal.runs.hierarc import hierarc_keywords
from refsdal.runs.summary import json_text
from refsdal.workflows.hubble.sample import Universe, likelihoods

NAMES = ["h0", "cosmology.omega_m"]
NAMES += [f"population.{key}.{part}" for key in ("lambda_int", "a_ani") for part in ("mean", "scatter")]


def moments(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    return weights @ values, float(np.sqrt(weights @ (values - weights @ values) ** 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default=Path(__file__).parents[1] / "examples/tdcosmo_five.toml")
    parser.add_argument("--draws", type=int, default=400, help="of our posterior")
    parser.add_argument("--inner", type=int, default=150, help="hierArc's num_distribution_draws")
    parser.add_argument("--out", help="a folder that keeps our fit for the next time")
    options = parser.parse_args()
    sample = read_sample(Path(options.config))
    began = time.process_time()
    result = rd.hubble_constant(out=options.out, **sample)
    print(f"refsdal: {time.process_time() - began:.0f} s of CPU, converged: {result.converged}")
    for name, found in result.parameters.items():
        print(f"  {name:32}", *interval(found))

    exported = [hierarc_keywords(lens, name, "a_ani") for name, lens in sample["lenses"].items()]
    theirs = LensSampleLikelihood(
        [lens | {"num_distribution_draws": options.inner} for lens in json.loads(json_text(exported))],
        normalized=True,  # The model's error grows with the prediction, so its determinant counts.
        kwargs_global_model={
            "lambda_mst_distribution": "GAUSSIAN",
            "anisotropy_sampling": True,
            "anisotropy_distribution": "GAUSSIAN",
        },
    )
    terms = likelihoods(sample["lenses"], Universe(sample["cosmology"], sample["population"]))

    @jax.jit
    def ours(row: jax.Array) -> jax.Array:
        population = rd.Population(lambda_int=rd.Spread(*row[2:4]), a_ani=rd.Spread(*row[4:]))
        return sum(term.log(rd.Cosmology(*row[:2]), population) for term in terms)

    def hierarc(row: np.ndarray) -> float:
        return theirs.log_likelihood(
            CosmoInterp(FlatLambdaCDM(*row[:2]), z_stop=5, num_interp=200),
            kwargs_lens={"lambda_mst": row[2], "lambda_mst_sigma": row[3]},
            kwargs_kin={"a_ani": row[4], "a_ani_sigma": row[5]},
        )

    generator = np.random.default_rng(0)
    np.random.seed(0)  # noqa: NPY002  hierArc draws from the global generator.
    rows = generator.choice(
        np.transpose([result.draws[name].ravel() for name in NAMES]), options.draws, False
    )
    began = time.process_time()
    gaps = np.array([hierarc(row) - ours(row) for row in rows])
    print(f"hierArc: {(time.process_time() - began) / len(rows):.2f} s of CPU for one likelihood")
    even = np.full(len(rows), 1 / len(rows))
    print(f"effective draws after reweighting: {1 / np.sum(softmax(gaps) ** 2):.0f} of {len(rows)}")
    print(f"{'mean and standard deviation':32} {'refsdal':16} {'hierArc':16} shift in sigmas")
    for name, values in zip(NAMES, rows.T, strict=True):
        first, second = moments(values, even), moments(values, softmax(gaps))
        again = generator.integers(len(rows), size=(200, len(rows)))
        noise = np.std([softmax(gaps[n]) @ values[n] - values[n].mean() for n in again])
        texts = ("{:.3f} +-{:.3f}".format(*pair).ljust(16) for pair in (first, second))
        print(f"{name:32}", *texts, f"{(second[0] - first[0]) / first[1]:+.2f} +-{noise / first[1]:.2f}")


if __name__ == "__main__":
    main()
