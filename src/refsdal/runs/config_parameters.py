"""Parameters, priors and pixels in a configuration, in both directions."""

from pathlib import Path
from typing import Any

import numpy as np

from refsdal.errors import InputError
from refsdal.inference.parameters import Ref
from refsdal.inference.priors import Empirical, LogUniform, Normal, Prior, TruncatedNormal, Uniform
from refsdal.model.declaration import Pixel
from refsdal.runs.config_text import Inline
from refsdal.runs.config_values import PRIOR_FORMS, RULE, naming, parameter_form, public_name

PRIORS: dict[str, type[Prior]] = {"uniform": Uniform, "log_uniform": LogUniform, "normal": Normal}


def read_parameter(value: Any, name: str, root: Path) -> float | Prior | Ref:
    """A number is fixed, a prior is free, and a reference is tied."""
    form, held = parameter_form(value, name)
    with naming(name):
        if form == "file":
            from refsdal.counts.kappa_prior import read_kappa_prior

            return read_kappa_prior(root / held)
        if form == "quantiles":
            return _empirical(held)
        return held if form == "number" else Ref(*held) if form == "ref" else PRIORS[form](*held)


def _empirical(quantiles: list[float]) -> Empirical:
    count = len(Empirical.from_samples(np.zeros(1)).quantiles)
    if len(quantiles) != count or (np.diff(quantiles) < 0).any():
        raise InputError(
            f'quantiles are {count} rising numbers, as a run writes them; or give {{ file = "..." }}'
        )
    return Empirical(np.array(quantiles))


def written_value(value: Any) -> Any:
    """A parameter, pixel or setting as TOML holds it."""
    if isinstance(value, Ref):
        scatter = {"scatter": float(value.scatter)} if value.scatter else {}
        return Inline(ref=public_name(value.name), **scatter)
    if isinstance(value, Pixel):
        pair = [float(value.x), float(value.y)]
        return pair if value.data is None else Inline(pixel=pair, data=value.data)
    if isinstance(value, Empirical):
        return Inline(quantiles=np.asarray(value.quantiles, float).tolist())
    for form, prior in PRIORS.items():
        if type(value) is prior or (prior is Normal and isinstance(value, TruncatedNormal)):
            return Inline({form: [float(getattr(value, end)) for end in PRIOR_FORMS[form]]})
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, bool | int | float | str):
        return value
    raise InputError(f"a {type(value).__name__} cannot be stored in a run folder; {RULE}")
