"""Power-law and isothermal galaxies. R is the intermediate-axis radius, sqrt(q x'^2 + y'^2 / q)."""

import math

import jax.numpy as jnp
from jax import Array, lax

from refsdal.inference.parameters import Parameter, parameter
from refsdal.inference.priors import Normal, Uniform
from refsdal.lensing.geometry import Centered, Elliptical, circularize
from refsdal.lensing.profiles.base import MassProfile, radius_squared
from refsdal.lensing.profiles.hypergeometric import hypergeometric, unit_deflection
from refsdal.lensing.profiles.pairs import Pair


class _EinsteinScaled(Centered, MassProfile):
    theta_e: Parameter = parameter(Uniform(0.0, 10.0), bounds=(0.0, math.inf), unit="arcsec")


class _PowerLawFamily(_EinsteinScaled, Elliptical):
    @property
    def _is_round(self) -> bool:
        """Whether q is the plain number 1, so that the elliptical arithmetic can be left out."""
        return isinstance(self.q, int | float) and self.q == 1

    def _radial_moment(self, x: Array, y: Array) -> Array:
        """The offset from the centre, dotted into the deflection."""
        (dx, dy), (ax, ay) = self.offsets(x, y), self.deflection(x, y)
        return dx * ax + dy * ay


class PowerLaw(_PowerLawFamily):
    """kappa = (3 - slope) / 2 (theta_e / R)^(slope - 1).

    The slope's default prior is a little wider than the scatter of elliptical galaxies (Auger et al. 2010).
    """

    slope: Parameter = parameter(Normal(2.0, 0.2), bounds=(1.0, 3.0))

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        z, t = Pair(*self.offsets(x, y)), self.slope - 1
        if self._is_round:
            return (z * (self.theta_e**t * jnp.exp(-t / 2 * jnp.log(radius_squared(*z.xy))))).xy
        return (Pair(*unit_deflection(*z.xy, *self.ellipticity, t)) * self.theta_e**t).xy

    def potential(self, x: Array, y: Array) -> Array:
        return self._radial_moment(x, y) / (3 - self.slope)


class SIE(_PowerLawFamily):
    """The singular isothermal ellipsoid: kappa = theta_e / (2 R)."""

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        z = Pair(*self.offsets(x, y))
        if self._is_round:
            return (z * (self.theta_e * lax.rsqrt(radius_squared(*z.xy)))).xy
        return (Pair(*unit_deflection(*z.xy, *self.ellipticity, 1.0)) * self.theta_e).xy

    def potential(self, x: Array, y: Array) -> Array:
        return self._radial_moment(x, y)


class PseudoIsothermal(_PowerLawFamily):
    """kappa = theta_e / (2 sqrt(R^2 + core^2)); theta_e is the Einstein radius without the core.

    It deflects like an SIE whose unit vector u is shortened to R / (sqrt(R^2 + core^2) + core).
    """

    core: Parameter = parameter(Uniform(0.0, 1.0), bounds=(0.0, math.inf), unit="arcsec")

    def _direction(self, x: Array, y: Array) -> tuple[Pair, Array]:
        """u, and the length that divides the circularised offset to give it."""
        w = Pair(*circularize(*self.offsets(x, y), *self.ellipticity))
        length = jnp.sqrt(radius_squared(*w.xy, self.core)) + self.core
        return w * (1 / length), length

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        (u, _), e = self._direction(x, y), Pair(*self.ellipticity)
        if not self._is_round:
            u = u * jnp.sqrt(1 - e.norm) * hypergeometric(-e.conj * u * u, 1.0)
        return (u * self.theta_e).xy

    def potential(self, x: Array, y: Array) -> Array:
        (u, length), e = self._direction(x, y), Pair(*self.ellipticity)
        logarithm = jnp.log(length**2 * (e.conj * u * u + 1).norm) / 2
        return self._radial_moment(x, y) - self.theta_e * self.core * logarithm


class PointMass(_EinsteinScaled):
    """psi = theta_e^2 ln r."""

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        z = Pair(*self.offsets(x, y))
        return (z * (self.theta_e**2 / radius_squared(*z.xy))).xy

    def potential(self, x: Array, y: Array) -> Array:
        return self.theta_e**2 / 2 * jnp.log(radius_squared(*self.offsets(x, y)))
