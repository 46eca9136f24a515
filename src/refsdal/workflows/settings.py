"""How a model is fitted: its variants, and the sampler's limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from refsdal.errors import InputError

WEIGHTS = ("equal", "evidence")
# R-hat needs two chains, and diagnostics mean nothing on a handful of draws.
RANGES = {"chains": (2, 256), "max_draws": (20, 1_000_000), "seed": (0, 2**32 - 1)}


@dataclass(frozen=True)
class FitSettings:
    """`variants` maps a dotted name in the model to the numbers, priors or components that it takes in turn.

    Their posteriors are combined with "equal" or "evidence" weights. Each of the `chains` stops once the fit
    has converged, or after `max_draws`. With `blind`, D_dt, H0 and what gives them are shown only as ratios.
    """

    variants: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    variant_weights: Literal["equal", "evidence"] = "equal"
    chains: int = 4
    max_draws: int = 8000
    seed: int = 0
    blind: bool = False

    def __post_init__(self) -> None:
        for name, values in self.variants.items():
            if isinstance(values, str) or not isinstance(values, Sequence) or not values:
                raise InputError(f"variants.{name}: give a list of the values to try, not {values!r}")
        if self.variant_weights not in WEIGHTS:
            raise InputError(f'variants.weights: is {self.variant_weights!r}; give "equal" or "evidence"')
        if not isinstance(self.blind, bool):
            raise InputError(f"blind: is {self.blind!r}; give true or false")
        for key, (least, most) in RANGES.items():
            value = getattr(self, key)
            if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
                raise InputError(f"sampler.{key}: is {value!r}; give a whole number from {least} to {most}")
