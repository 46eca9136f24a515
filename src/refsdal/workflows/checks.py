"""Reasons not to trust a fit, each with its remedy."""

from collections.abc import Iterator, Mapping

import numpy as np

from refsdal.inference.diagnostics import MAX_R_HAT, MIN_ESS, Estimate
from refsdal.workflows.pilot import Pilot
from refsdal.workflows.result import ImageProducts


def of_chains(parameters: Mapping[str, Estimate], totals: Mapping[str, float]) -> Iterator[str]:
    slow = sorted(
        (name for name, e in parameters.items() if not e.converged), key=lambda n: parameters[n].ess
    )
    if slow:
        worst = parameters[slow[0]]
        yield (
            f"{len(slow)} parameters miss R-hat <= {MAX_R_HAT} or ESS >= {MIN_ESS}; the worst is {slow[0]}, with"
            f" R-hat {worst.r_hat:.3f} and ESS {worst.ess:.0f}. Raise sampler.max_draws, or narrow its prior."
        )
    if totals["divergences"] > 0.05 * totals["trajectories"]:
        yield (
            f"{totals['divergences'] / totals['trajectories']:.0%} of the trajectories diverged, so part of the"
            " posterior may be missed. Fix the parameters that the data do not measure."
        )


def of_model(pilot: Pilot, images: Mapping[str, ImageProducts]) -> Iterator[str]:
    for name, image in images.items():
        if np.isnan(image.reduced_chi2):
            yield f"data.{name}: the model image is not finite."
