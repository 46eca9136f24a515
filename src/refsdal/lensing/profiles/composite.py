"""Stars and dark haloes. Each is elliptical in its convergence, and R is the intermediate-axis radius."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from refsdal.inference.parameters import Parameter, parameter
from refsdal.inference.priors import LogUniform, Uniform
from refsdal.lensing.geometry import Centered
from refsdal.lensing.profiles.base import MassProfile
from refsdal.lensing.profiles.ellipsoid import Ellipsoid
from refsdal.lensing.profiles.hypergeometric import hypergeometric_tail
from refsdal.lensing.profiles.pairs import Pair

_POSITIVE = (0.0, math.inf)


def sersic_b(n: Parameter) -> Array:
    """The constant that puts half of a Sersic profile within r_eff (Ciotti & Bertin 1999)."""
    return 2 * n - 1 / 3 + 4 / (405 * n) + 46 / (25515 * n**2)


class SersicMass(Ellipsoid):
    """kappa = kappa_eff exp(-b_n ((R / r_eff)^(1/n) - 1))."""

    kappa_eff: Parameter = parameter(Uniform(0.0, 5.0), bounds=_POSITIVE)
    r_eff: Parameter = parameter(LogUniform(0.05, 10.0), bounds=_POSITIVE, unit="arcsec")
    n: Parameter = parameter(Uniform(0.5, 8.0), bounds=(0.3, 12.0))

    def radial_convergence(self, squared: Array) -> Array:
        power = jnp.exp((jnp.log(squared) / 2 - jnp.log(self.r_eff)) * (1 / self.n))
        return self.kappa_eff * jnp.exp(-sersic_b(self.n) * (power - 1))


class ExponentialDisc(Ellipsoid):
    """kappa = kappa_0 exp(-R / r_s)."""

    kappa_0: Parameter = parameter(Uniform(0.0, 20.0), bounds=_POSITIVE)
    r_s: Parameter = parameter(LogUniform(0.03, 10.0), bounds=_POSITIVE, unit="arcsec")

    def radial_convergence(self, squared: Array) -> Array:
        return self.kappa_0 * jnp.exp(jnp.exp(jnp.log(squared) / 2) * (-1 / self.r_s))


class NFW(Ellipsoid):
    """The projection of rho_s / (x (1 + x)^2), x = r / r_s, with kappa_s = rho_s r_s / Sigma_crit."""

    rule: ClassVar[tuple[int, int]] = (16, 5)
    kappa_s: Parameter = parameter(Uniform(0.0, 2.0), bounds=_POSITIVE)
    r_s: Parameter = parameter(LogUniform(1.0, 50.0), bounds=_POSITIVE, unit="arcsec")

    def radial_convergence(self, squared: Array) -> Array:
        """kappa_s p^2 (1 + p G) / 2, where p = 2 / (1 + x) = 1 + y and 1 + y G = artanh(sqrt y) / sqrt y."""
        log_x = jnp.log(squared) / 2 - jnp.log(self.r_s)
        p = 2 / (1 + jnp.exp(log_x))
        inside, outside = jnp.where(p > 1.3, p - 1, 0.3), jnp.where(p > 1.3, 0.3, p - 1)
        root = jnp.sqrt(inside)
        closed = ((jnp.log((1 + root) ** 2 / p) - log_x) / (2 * root) - 1) / inside
        rational = hypergeometric_tail(Pair(outside, 0.0), 1.0).x  # exact at x = 1, where `closed` is 0 / 0
        return self.kappa_s / 2 * p**2 * (1 + p * jnp.where(p > 1.3, closed, rational))


class _Gaussian(Ellipsoid):
    rule: ClassVar[tuple[int, int]] = (12, 1)
    sigma: Any = None

    def radial_convergence(self, squared: Array) -> Array:
        return jnp.exp(squared * (-0.5 / self.sigma**2))

    def _stretch(self, c: Array, elliptical: Array, circular: Array) -> tuple[Array, Array]:
        """Stop at m = 5.8 sigma, outside which lies 5e-8 of the mass, and make m^2 nearly linear in v."""
        edge = 33.6 * self.sigma**2
        linear = circular - c * edge
        root = jnp.sqrt(linear**2 + 4 * edge * (elliptical - linear))
        last = jnp.where(elliptical > edge, 2 * edge / (linear + root), 1.0)
        return last, (last * circular + 1e-12) / (jnp.minimum(elliptical, edge) + 1e-12)


class GaussianSum(Centered, MassProfile):
    """kappa = sum_k peaks_k exp(-R_k^2 / (2 sigmas_k^2)): stars that follow a multi-Gaussian light profile.

    `e1` and `e2` are one number for all the Gaussians, or one for each.
    """

    peaks: Any = None
    sigmas: Any = None
    e1: Any = 0.0
    e2: Any = 0.0

    def _total(self, method: Any, x: Array, y: Array) -> Any:
        def term(row: Array) -> Any:
            peak, sigma, e1, e2 = row
            values = method(_Gaussian(sigma=sigma, e1=e1, e2=e2), *self.offsets(x, y))
            return jax.tree.map(lambda value: peak * value, values)

        columns = (jnp.asarray(value, float) for value in (self.peaks, self.sigmas, self.e1, self.e2))
        terms = jax.lax.map(term, jnp.column_stack(jnp.broadcast_arrays(*columns)))
        return jax.tree.map(lambda each: each.sum(axis=0), terms)

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        return self._total(_Gaussian.deflection, x, y)

    def potential(self, x: Array, y: Array) -> Array:
        return self._total(_Gaussian.potential, x, y)
