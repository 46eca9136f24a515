"""Lensing by any elliptical convergence kappa(R), with R the intermediate-axis radius."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from refsdal.lensing.geometry import Elliptical, circularize
from refsdal.lensing.profiles.base import MassProfile
from refsdal.lensing.profiles.pairs import Pair


def _crowded_rule(count: int, power: int) -> Array:
    """Rows of node and weight on (0, 1): the Gauss-Legendre rule in s^(1 / power)."""
    roots, weights = np.polynomial.legendre.leggauss(count)
    roots = (roots + 1) / 2
    return jnp.asarray(np.column_stack([roots**power, weights * power / 2 * roots ** (power - 1)]))


class Ellipsoid(Elliptical, MassProfile):
    """Schramm's (1990) integral over confocal ellipses, in a form that is smooth at q = 1.

    alpha = int_0^1 kappa(m) (s grad(R^2) / 2 + (1 - s) z) d^(-3/2) ds, where
    m^2 = s (s R^2 + (1 - s) |z|^2) / d,  d = 1 + c s (1 - s)  and  c = (1 - q)^2 / q.
    """

    rule: ClassVar[tuple[int, int]] = (24, 6)  # the deflection's nodes, and their crowding into the centre

    @abstractmethod
    def radial_convergence(self, squared: Array) -> Array:
        """kappa where R^2 is `squared`."""

    def _stretch(self, c: Array, elliptical: Array, circular: Array) -> tuple[ArrayLike, ArrayLike]:
        """Given c, R^2 and |z|^2, the constants that put a node v at s = last v / (v + bend (1 - v))."""
        return 1.0, 1.0

    def _integrate(
        self, z: Pair, rule: Array, factors: Callable[..., tuple[Array, ...]]
    ) -> tuple[Array, ...]:
        """The integrals of kappa(m) times each of factors(s, c, d, R^2, m^2)."""
        e = Pair(*self.ellipticity)
        c, elliptical, circular = 4 * e.norm / (1 - e.norm), Pair(*circularize(*z.xy, *e.xy)).norm, z.norm
        last, bend = lax.stop_gradient(self._stretch(c, elliptical, circular))

        @jax.checkpoint  # recomputing a node is four times faster than storing them all for the gradient
        def term(node: Array) -> tuple[Array, ...]:
            inverse = 1 / (node[0] + bend * (1 - node[0]))
            s, weight = last * node[0] * inverse, node[1] * last * bend * inverse**2
            d = 1 + c * s * (1 - s)
            squared = s / d * (s * elliptical + (1 - s) * circular)
            kappa = self.radial_convergence(squared + 1e-12)  # a microarcsecond keeps derivatives finite
            return tuple(kappa * (weight * f) for f in factors(s, c, d, elliptical, squared))

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, rule[0]))
        return lax.scan(lambda sums, node: (jax.tree.map(jnp.add, sums, term(node)), None), zeros, rule)[0]

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        def factors(s: Array, c: Array, d: Array, *_: Array) -> tuple[Array, Array]:
            falloff = lax.rsqrt(d) ** 3
            return s * falloff, (1 - s) * falloff

        z, e = Pair(*self.offsets(x, y)), self.ellipticity
        normal, radial = self._integrate(z, _crowded_rule(*self.rule), factors)
        return (Pair(*circularize(*circularize(*z.xy, *e), *e)) * normal + z * radial).xy

    def potential(self, x: Array, y: Array) -> Array:
        def factors(s: Array, c: Array, d: Array, elliptical: Array, squared: Array) -> tuple[Array]:
            growth = (2 * s * elliptical + (1 - 2 * s) * (z.norm - c * squared)) / d  # d m^2 / ds
            return (growth / 2 * (jnp.log((1 + c * s / 2 + jnp.sqrt(d)) / (2 + c / 2)) - jnp.log(s)),)

        z = Pair(*self.offsets(x, y))
        return self._integrate(z, _crowded_rule(48, 6), factors)[0]
