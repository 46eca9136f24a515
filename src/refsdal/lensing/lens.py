"""Ray tracing, magnification and arrival times. All angles are in arcseconds."""

from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from refsdal.lensing.profiles import MassProfile

_RING = np.linspace(0, 2 * np.pi, 64, endpoint=False)


def _rays(x: ArrayLike, y: ArrayLike) -> list[Array]:
    return jnp.broadcast_arrays(jnp.asarray(x) * 1.0, jnp.asarray(y) * 1.0)


class Lens(eqx.Module):
    """All the deflectors in front of one source."""

    profiles: tuple[MassProfile, ...]

    @classmethod
    def single_plane(cls, profiles: Sequence[MassProfile]) -> Self:
        return cls(tuple(profiles))

    def trace(self, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        """Where the rays seen at (x, y) meet the source plane."""
        beta_x, beta_y = x, y = _rays(x, y)
        for profile in self.profiles:
            ax, ay = profile.deflection(x, y)
            beta_x, beta_y = beta_x - ax, beta_y - ay
        return beta_x, beta_y

    def jacobian(self, x: ArrayLike, y: ArrayLike) -> Array:
        """d beta_i / d theta_j, of shape (..., 2, 2)."""
        x, y = _rays(x, y)
        shifted = jax.jacfwd(lambda step: jnp.stack(self.trace(x + step[0], y + step[1]), axis=-1))
        return shifted(jnp.zeros(2, x.dtype))

    def magnification(self, x: ArrayLike, y: ArrayLike) -> Array:
        """The signed magnification, negative at saddle points."""
        a = self.jacobian(x, y)
        return 1 / (a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0])

    def convergence(self, x: ArrayLike, y: ArrayLike) -> Array:
        a = self.jacobian(x, y)
        return 1 - (a[..., 0, 0] + a[..., 1, 1]) / 2

    def shear(self, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        """The components (gamma1, gamma2), as `Shear` defines them."""
        a = self.jacobian(x, y)
        return (a[..., 1, 1] - a[..., 0, 0]) / 2, -(a[..., 0, 1] + a[..., 1, 0]) / 2

    def fermat_potential(self, x: ArrayLike, y: ArrayLike, beta_x: ArrayLike, beta_y: ArrayLike) -> Array:
        """The arrival time over D_dt / c, in square arcseconds. It is stationary at the images."""
        x, y = _rays(x, y)
        return ((x - beta_x) ** 2 + (y - beta_y) ** 2) / 2 - sum(p.potential(x, y) for p in self.profiles)

    def mean_convergence(self, center_xy: tuple[ArrayLike, ArrayLike], radius: ArrayLike) -> Array:
        """The mean within a circle: by Gauss's theorem, the mean outward deflection over the radius."""
        cos, sin = jnp.asarray(np.cos(_RING)), jnp.asarray(np.sin(_RING))
        beta_x, beta_y = self.trace(center_xy[0] + radius * cos, center_xy[1] + radius * sin)
        return 1 - jnp.mean(beta_x * cos + beta_y * sin) / radius

    def einstein_radius(self, center_xy: tuple[ArrayLike, ArrayLike], guess: ArrayLike) -> Array:
        """The radius of the circle within which the mean convergence is 1, searched for from `guess`."""

        def newton(_: int, log_radius: Array) -> Array:
            excess, slope = jax.jvp(
                lambda s: jnp.log(self.mean_convergence(center_xy, jnp.exp(s))), (log_radius,), (1.0,)
            )
            return log_radius + jnp.clip(excess / jnp.maximum(-slope, 0.05), -1, 1)

        return jnp.exp(jax.lax.fori_loop(0, 6, newton, jnp.log(jnp.asarray(guess, float))))
