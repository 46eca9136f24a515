"""Blinding: whatever gives D_dt or H0 at once is divided by its own median."""

import re
from collections.abc import Mapping
from dataclasses import replace

from refsdal.inference.diagnostics import Estimate
from refsdal.inference.priors import Uniform
from refsdal.workflows.result import Result

BLIND_UNIT = "blind: over the median"

# Going by the unit also catches quantities that a user's own terms report.
_HIDDEN_UNIT = re.compile(r"pc\b|solar|square arcsec|arcsec\^?2")
# H0 is proportional to the internal mass sheet, so that gives it to whoever knows the power law's H0.
_HIDDEN_NAME = re.compile(r"(^|\.)(fermat\w*(\..*)?|lambda_int(\.mean)?)$")


def hidden_medians(parameters: Mapping[str, Estimate], units: Mapping[str, str]) -> dict[str, float]:
    """The size of the median of each quantity that a blind hides."""
    return {
        name: abs(found.median) or 1.0
        for name, found in parameters.items()
        if _HIDDEN_NAME.search(name) or _HIDDEN_UNIT.search(units.get(name, ""))
    }


def _over[T](value: T, median: float) -> T:
    if isinstance(value, Estimate):
        ends = {end: getattr(value, end) / median for end in ("median", "lower", "upper")}
        return replace(value, **ends)  # type: ignore[return-value]
    if isinstance(value, dict):
        return {key: part / median for key, part in value.items()}  # type: ignore[return-value]
    return value / median  # type: ignore[operator, return-value]


def relative[T](values: Mapping[str, T], medians: Mapping[str, float]) -> dict[str, T]:
    """Draws, numbers, estimates or tables of errors, each over its median if it has one there."""
    return {name: _over(value, medians[name]) if name in medians else value for name, value in values.items()}


def blinded(result: Result, reference: Result | None = None) -> Result:
    """Relative errors, correlations and the variants' differences survive.

    The medians are those of `reference` where it has them, so that two fits can be told apart.
    """
    medians = hidden_medians(result.parameters, result.units)
    if reference is not None:
        shared = hidden_medians(reference.parameters, reference.units)
        medians = {name: shared.get(name, own) for name, own in medians.items()}
    # Unless the distance is free to follow them, the model's delays over the measured ones give H0.
    cosmology = result.model.cosmology
    follows = isinstance(cosmology.h0 if cosmology else result.model.ddt_model, Uniform)
    # What only some variants report has no unit to judge it by, so it goes too.
    kept = [name for name in result.parameters if follows or not name.startswith("delays.")]

    def shown[T](values: Mapping[str, T]) -> dict[str, T]:
        return relative({name: values[name] for name in kept if name in values}, medians)

    return replace(
        result,
        draws=shown(result.draws),
        parameters=shown(result.parameters),
        units={name: BLIND_UNIT if name in medians else result.units.get(name, "") for name in kept},
        variants=tuple(
            replace(one, medians=shown(one.medians), sigmas=shown(one.sigmas)) for one in result.variants
        ),
        error_budget=shown(result.error_budget),
    )
