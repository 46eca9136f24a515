"""Power-law and isothermal galaxies. R is the intermediate-axis radius, sqrt(q x'^2 + y'^2 / q)."""

import math

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from refsdal.inference.parameters import Parameter, parameter
from refsdal.inference.priors import Uniform
from refsdal.lensing.geometry import Centered, Elliptical, circularize
from refsdal.lensing.profiles.base import MassProfile, radius_squared
from refsdal.lensing.profiles.hypergeometric import angular_part


class _EinsteinScaled(Centered, MassProfile):
    theta_e: Parameter = parameter(Uniform(0.0, 10.0), bounds=(0.0, math.inf), unit="arcsec")


class _PowerLawFamily(_EinsteinScaled, Elliptical):
    def _circular_offsets(self, x: Array, y: Array) -> tuple[Array, Array]:
        return circularize(*self.offsets(x, y), *self.ellipticity)

    def _flatten(self, size: ArrayLike, ux: Array, uy: Array, t: ArrayLike) -> tuple[Array, Array]:
        """The deflection of the ellipse, given that of the round profile as size * (ux, uy)."""
        if not (isinstance(self.q, int | float) and self.q == 1):
            e1, e2 = self.ellipticity
            size = size * jnp.sqrt(1 - e1**2 - e2**2)
            ux, uy = angular_part(ux, uy, e1, e2, t)
        return size * ux, size * uy

    def _radial_moment(self, x: Array, y: Array) -> Array:
        """The offset from the centre, dotted into the deflection."""
        (dx, dy), (ax, ay) = self.offsets(x, y), self.deflection(x, y)
        return dx * ax + dy * ay


class PowerLaw(_PowerLawFamily):
    """kappa = (3 - slope) / 2 (theta_e / R)^(slope - 1)."""

    slope: Parameter = parameter(Uniform(1.3, 2.7), bounds=(1.0, 3.0))

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        wx, wy = self._circular_offsets(x, y)
        squared = radius_squared(wx, wy)
        inverse = lax.rsqrt(squared)
        size = self.theta_e ** (self.slope - 1) * jnp.exp((1 - self.slope / 2) * jnp.log(squared))
        return self._flatten(size, wx * inverse, wy * inverse, self.slope - 1)

    def potential(self, x: Array, y: Array) -> Array:
        return self._radial_moment(x, y) / (3 - self.slope)


class SIE(_PowerLawFamily):
    """The singular isothermal ellipsoid: kappa = theta_e / (2 R)."""

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        wx, wy = self._circular_offsets(x, y)
        inverse = lax.rsqrt(radius_squared(wx, wy))
        return self._flatten(self.theta_e, wx * inverse, wy * inverse, 1.0)

    def potential(self, x: Array, y: Array) -> Array:
        return self._radial_moment(x, y)


class PseudoIsothermal(_PowerLawFamily):
    """kappa = theta_e / (2 sqrt(R^2 + core^2)); theta_e is the Einstein radius without the core."""

    core: Parameter = parameter(Uniform(0.0, 1.0), bounds=(0.0, math.inf), unit="arcsec")

    def _direction(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        """The circularised offset over its softened length, and that length."""
        wx, wy = self._circular_offsets(x, y)
        length = jnp.sqrt(radius_squared(wx, wy, self.core)) + self.core
        return wx / length, wy / length, length

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        ux, uy, _ = self._direction(x, y)
        return self._flatten(self.theta_e, ux, uy, 1.0)

    def potential(self, x: Array, y: Array) -> Array:
        ux, uy, length = self._direction(x, y)
        e1, e2 = self.ellipticity
        cos, sin = ux**2 - uy**2, 2 * ux * uy
        distortion = (1 + e1 * cos + e2 * sin) ** 2 + (e1 * sin - e2 * cos) ** 2
        return self._radial_moment(x, y) - self.theta_e * self.core / 2 * jnp.log(length**2 * distortion)


class PointMass(_EinsteinScaled):
    """psi = theta_e^2 ln r."""

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        dx, dy = self.offsets(x, y)
        scale = self.theta_e**2 / radius_squared(dx, dy)
        return scale * dx, scale * dy

    def potential(self, x: Array, y: Array) -> Array:
        return self.theta_e**2 / 2 * jnp.log(radius_squared(*self.offsets(x, y)))
