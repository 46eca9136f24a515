"""How far a quasar's images may lie from where a smooth lens puts them."""

import math

import equinox as eqx
import jax.numpy as jnp
from jax import Array


class Astrometry(eqx.Module):
    """An image's ray may miss the source with the covariance C = `error`^2 A A^T + (`deflection` r)^2.

    Both are in arcsec. A is the lens's Jacobian there, and r its larger eigenvalue, which is 1 for an
    isothermal lens. So a mass sheet scales both errors as it does the misses, and they cannot prefer one.
    """

    error: Array
    deflection: Array

    def _whitening(self, jacobian: Array) -> tuple[Array, Array]:
        """C^(-1/2) as (2, 2, image), and ln det C."""
        (a, b), (c, d) = jacobian
        radial = (a + d + jnp.sqrt((a - d) ** 2 + (b + c) ** 2 + 1e-12)) / 2
        floor, (a, b, c, d) = (self.deflection * radial) ** 2, self.error * jnp.stack([a, b, c, d])
        xx, yy, xy = a**2 + b**2 + floor, c**2 + d**2 + floor, a * c + b * d
        root = jnp.sqrt((a * d - b * c) ** 2 + floor * (xx + yy - floor))
        inverse = jnp.array([[yy + root, -xy], [-xy, xx + root]]) / (root * jnp.sqrt(xx + yy + 2 * root))
        return inverse, 2 * jnp.log(root)

    def focus(self, landings: Array, jacobian: Array, offset: Array) -> tuple[Array, Array, Array]:
        """The rays' whitened misses about their best source, that source moved by `offset` sigma, and ln det.

        The determinant is that of the images' own covariances, A^-1 C A^-T, and of the integral over the
        source, whose prior is sqrt det sum A^-T A^-1. Without it a lens would gain by magnifying more.
        """
        whitening, log_determinants = self._whitening(jacobian)
        first, second = whitening.reshape(2, -1)
        x, y = jnp.tile(landings - landings[:, :1], 2)
        misses = first * x + second * y
        # Least squares for the two coordinates, by Gram-Schmidt.
        lean = first @ second / (first @ first)
        second = second - lean * first
        weights = jnp.stack([first @ first, second @ second])
        best = jnp.stack([first @ misses, second @ misses]) / weights
        along, across = best + offset / jnp.sqrt(weights)

        (a, b), (c, d) = jacobian
        squared = (a * d - b * c) ** -2
        xx, yy, xy = jnp.stack([c**2 + d**2, a**2 + b**2, a * c + b * d]) @ squared
        total = (
            jnp.sum(log_determinants + jnp.log(squared)) + jnp.log(weights).sum() - jnp.log(xx * yy - xy**2)
        )
        return (
            misses - best[0] * first - best[1] * second,
            landings[:, 0] + jnp.stack([along - lean * across, across]),
            total + (len(misses) - 2) * math.log(math.tau),
        )
