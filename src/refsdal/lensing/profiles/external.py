"""The field of distant masses, expanded about the origin."""

import math

import jax.numpy as jnp
from jax import Array

from refsdal.errors import InputError
from refsdal.inference.parameters import Parameter, parameter
from refsdal.inference.priors import Normal, Uniform
from refsdal.lensing.geometry import ANY_ANGLE, position_angle, spin_two
from refsdal.lensing.profiles.base import MassProfile
from refsdal.lensing.profiles.pairs import Pair


class Shear(MassProfile):
    """psi = gamma1 (x^2 - y^2) / 2 + gamma2 x y.

    Give either `gamma` and `angle` (degrees east of north) or `gamma1` and `gamma2`. At angle 0 the
    deflection is (-gamma x, +gamma y).
    """

    gamma1: Parameter = parameter(bounds=(-1.0, 1.0))
    gamma2: Parameter = parameter(bounds=(-1.0, 1.0))
    gamma: Parameter = parameter(bounds=(0.0, 1.0))
    angle: Parameter = parameter(unit="deg")

    def __post_init__(self) -> None:
        if self.gamma is None and self.angle is None:
            self.gamma1 = Normal(0.0, 0.1) if self.gamma1 is None else self.gamma1
            self.gamma2 = Normal(0.0, 0.1) if self.gamma2 is None else self.gamma2
        elif self.gamma1 is not None or self.gamma2 is not None:
            raise InputError("give either gamma and angle, or gamma1 and gamma2, not both")
        elif self.gamma is None:
            self.gamma = Uniform(0.0, 0.5)
        elif self.angle is None:
            self.angle = 0.0 if isinstance(self.gamma, int | float) and self.gamma == 0 else ANY_ANGLE

    @property
    def components(self) -> tuple[Array, Array]:
        return (self.gamma1, self.gamma2) if self.gamma is None else spin_two(self.gamma, self.angle)

    def derived(self) -> dict[str, Array]:
        if self.gamma is not None:
            return {}
        return {"gamma": jnp.hypot(*self.components), "angle": position_angle(*self.components)}

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        gamma1, gamma2 = self.components
        return gamma1 * x + gamma2 * y, gamma2 * x - gamma1 * y

    def potential(self, x: Array, y: Array) -> Array:
        gamma1, gamma2 = self.components
        return gamma1 * (x**2 - y**2) / 2 + gamma2 * x * y


class Sheet(MassProfile):
    """A uniform convergence: psi = kappa r^2 / 2."""

    kappa: Parameter = parameter(Normal(0.0, 0.1), bounds=(-math.inf, 1.0))

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        x, y = jnp.broadcast_arrays(x, y)
        return self.kappa * x, self.kappa * y

    def potential(self, x: Array, y: Array) -> Array:
        return self.kappa * (x**2 + y**2) / 2


class ThirdOrder(MassProfile):
    """psi = tau r^3 cos(phi - phi_tau) / 4 + delta r^3 cos 3(phi - phi_delta) / 6, the terms after shear.

    tau1 + i tau2 = tau exp(i phi_tau) is the gradient of the convergence, and delta1 + i delta2 =
    delta exp(3 i phi_delta) that of the shear. phi runs from west through north.
    """

    tau1: Parameter = parameter(Normal(0.0, 0.05), unit="1/arcsec")
    tau2: Parameter = parameter(Normal(0.0, 0.05), unit="1/arcsec")
    delta1: Parameter = parameter(Normal(0.0, 0.05), unit="1/arcsec")
    delta2: Parameter = parameter(Normal(0.0, 0.05), unit="1/arcsec")

    def derived(self) -> dict[str, Array]:
        return {"tau": jnp.hypot(self.tau1, self.tau2), "delta": jnp.hypot(self.delta1, self.delta2)}

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        z, tau, delta = Pair(x, y), Pair(self.tau1, self.tau2), Pair(self.delta1, self.delta2)
        return ((z * (tau.conj * z).x + tau * (z.norm / 2) + delta * (z * z).conj) * 0.5).xy

    def potential(self, x: Array, y: Array) -> Array:
        ax, ay = self.deflection(x, y)
        return (x * ax + y * ay) / 3
