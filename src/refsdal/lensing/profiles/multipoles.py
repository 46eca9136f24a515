"""Departures of a galaxy from elliptical symmetry."""

import jax.numpy as jnp
from jax import Array, lax

from refsdal.inference.parameters import Parameter, parameter
from refsdal.inference.priors import Normal
from refsdal.lensing.geometry import Centered
from refsdal.lensing.profiles.base import MassProfile, radius_squared
from refsdal.lensing.profiles.pairs import Pair


class Multipoles(Centered, MassProfile):
    """kappa = r^(1 - slope) sum_m (a_m cos m phi + b_m sin m phi), for m = 3 and 4 (Powell et al. 2022).

    r is in arcseconds, and phi runs from west through north. Tie `slope` to the galaxy's power law.
    """

    a3: Parameter = parameter(Normal(0.0, 0.01))
    b3: Parameter = parameter(Normal(0.0, 0.01))
    a4: Parameter = parameter(Normal(0.0, 0.01))
    b4: Parameter = parameter(Normal(0.0, 0.01))
    slope: Parameter = parameter(2.0, bounds=(1.0, 3.0))

    def _waves(self, z: Pair) -> tuple[Pair, Pair]:
        """For m = 3 and 4, the analytic function of phi whose real part is that order's potential."""
        squared, power = radius_squared(*z.xy), 3 - self.slope
        u = z * lax.rsqrt(squared)
        radial = 2 * jnp.exp(power / 2 * jnp.log(squared))
        cubed = u * u * u * radial
        return (
            cubed * (Pair(self.a3, -self.b3) * (1 / (power**2 - 9))),
            cubed * u * (Pair(self.a4, -self.b4) * (1 / (power**2 - 16))),
        )

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        z = Pair(*self.offsets(x, y))
        third, fourth = self._waves(z)
        polar = Pair((3 - self.slope) * (third.x + fourth.x), -3 * third.y - 4 * fourth.y)
        return (polar * z * (1 / radius_squared(*z.xy))).xy

    def potential(self, x: Array, y: Array) -> Array:
        third, fourth = self._waves(Pair(*self.offsets(x, y)))
        return third.x + fourth.x
