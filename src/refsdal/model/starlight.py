"""The main lens's stars: where they are, and how they move."""

import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.errors import InputError
from refsdal.inference.parameters import Component, Parameter, parameter, setting
from refsdal.lensing.kinematics import Anisotropy
from refsdal.lensing.profiles.composite import sersic_b

_HERNQUIST_HALF_LIGHT = 1.8153  # in scale radii
_DEPTHS = np.cosh(0.4 * (np.arange(48) + 0.5))  # r / R along a line of sight, at even steps of dz / r


class Starlight(Component):
    """The light that weights a dispersion: as fitted in the image `data`, by default the first.

    With `r_eff` it is declared instead: a Hernquist sphere of that half-light radius, or with `n` a Sersic
    profile. `data` is also the image whose light a `Stars` mass follows.
    """

    data: str | None = setting(None)
    r_eff: Parameter = parameter(bounds=(1e-3, 1e3), unit="arcsec")
    n: Parameter = parameter(bounds=(0.5, 10.0))

    def __check_init__(self) -> None:
        if self.n is not None and self.r_eff is None:
            raise InputError("r_eff: missing; a Sersic index needs a half-light radius in arcsec")

    def brightness(self, radius: Array) -> Array:
        """Of the declared profile, in an arbitrary unit."""
        if self.n is not None:
            return jnp.exp(-sersic_b(self.n) * (radius / self.r_eff) ** (1 / self.n))
        scaled = jnp.outer(_HERNQUIST_HALF_LIGHT / self.r_eff * radius, jnp.array(_DEPTHS, float))
        return jnp.sum((1 / (1 + scaled)) ** 3, axis=1)


class Orbits(Anisotropy):
    """An `Anisotropy` whose radius may be given in half-light radii, as `a_ani` = r_ani / r_eff."""

    a_ani: Parameter = parameter(bounds=(0.0, math.inf))

    def __check_init__(self) -> None:
        if self.a_ani is not None and self.r_ani is not None:
            raise InputError("give either r_ani in arcsec or a_ani in half-light radii, not both")

    def at_size(self, r_eff: Array) -> Anisotropy:
        return self if self.a_ani is None else replace(self, r_ani=self.a_ani * r_eff, a_ani=None)


def as_orbits(given: Anisotropy | None) -> Anisotropy | None:
    return Orbits(given.beta, given.r_ani) if type(given) is Anisotropy else given
