"""Mass sheets, which change distances and velocities but no image."""

from collections.abc import Mapping

import equinox as eqx
from jax import Array

from refsdal.errors import InputError
from refsdal.inference.parameters import Component, Parameter, parameter


class LineOfSight(Component):
    """`kappa_ext` is the convergence of the mass that the model leaves out, against the mean universe."""

    kappa_ext: Parameter = eqx.field(metadata=parameter(bounds=(-1.0, 1.0)).metadata)  # with no default

    def __check_init__(self) -> None:
        if self.kappa_ext is None or (isinstance(self.kappa_ext, int | float) and self.kappa_ext == 1):
            raise InputError('kappa_ext: give a number below 1, a prior, or { file = "kappa.csv" }')


def sheet_factor(values: Mapping[str, Parameter]) -> Array | float:
    """lambda_int (1 - kappa_ext), which is ddt_model / ddt, from parameters by dotted name."""
    return values.get("lambda_int", 1.0) * (1 - values.get("line_of_sight.kappa_ext", 0.0))
