"""What the benchmarks share: CPU times, a table's rows, and the steps that the peers' samplers need."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return jax.block_until_ready(work()), time.process_time() - start


def seconds(function: Callable[[Any], Any], arguments: Sequence[Any], passes: int = 3) -> float:
    """For one call, in the best of several passes over the arguments. Compile the function first."""

    def one_pass() -> None:
        for argument in arguments:
            jax.block_until_ready(function(argument))

    return min(timed(one_pass)[1] for _ in range(passes)) / len(arguments)


def row(work: str, target: float, ours: float, peer: str, theirs: float, agreement: str, **more: Any) -> dict:
    times = {"seconds": ours, "peer": peer, "peer_seconds": theirs}
    return {"work": work, "target": target, "ratio": theirs / ours, **times, "agreement": agreement, **more}


def emcee_steps(dimensions: int) -> float:
    """Likelihood calls for an independent sample of a Gaussian, whose covariance emcee is blind to."""
    import emcee

    walkers = 4 * dimensions
    sampler = emcee.EnsembleSampler(walkers, dimensions, lambda x: -(x**2).sum(1) / 2, vectorize=True)
    start = np.random.default_rng(0).normal(size=(walkers, dimensions))
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(0).get_state()), 1500, thin_by=10)
    return 10 * float(sampler.get_autocorr_time(tol=20).mean())


def nuts_steps(dimensions: int) -> float:
    """Gradients for an independent sample of a Gaussian, with a perfect mass matrix."""
    from numpyro import diagnostics, infer

    kernel = infer.NUTS(potential_fn=lambda x: x @ x / 2, adapt_mass_matrix=False)
    chain = infer.MCMC(kernel, num_warmup=300, num_samples=2000, progress_bar=False)
    chain.run(jax.random.key(0), init_params=np.zeros(dimensions), extra_fields=["num_steps"])
    independent = diagnostics.effective_sample_size(np.asarray(chain.get_samples(True))).mean()
    return float(chain.get_extra_fields()["num_steps"].sum() / independent)
