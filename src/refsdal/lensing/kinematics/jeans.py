"""The spherical Jeans equation, solved from projected mass and light alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from refsdal.inference.parameters import Component, Parameter, parameter
from refsdal.lensing.distances import ARCSEC, LIGHT_SPEED
from refsdal.lensing.geometry import Centered, Elliptical
from refsdal.lensing.kinematics.apertures import Aperture
from refsdal.lensing.kinematics.grid import LOG_RADII, deprojection, outward_integral
from refsdal.lensing.profiles import GaussianSum, MassProfile


class Anisotropy(Component):
    """1 - sigma_t^2 / sigma_r^2 = beta + (1 - beta) r^2 / (r^2 + r_ani^2).

    Without `r_ani` it is constant. With `r_ani` and beta = 0 it is the Osipkov-Merritt model.
    """

    beta: Parameter = parameter(0.0, bounds=(-2.0, 1.0))
    r_ani: Parameter = parameter(bounds=(0.0, math.inf), unit="arcsec")

    def profile(self, radius: Array) -> tuple[Array, Array]:
        """beta(r), and the logarithm of the integrating factor, 2 int beta d ln r."""
        growth = 1.0 if self.r_ani is None else 1 + (radius / self.r_ani) ** 2
        log_factor = 2 * self.beta * jnp.log(radius) + (1 - self.beta) * jnp.log(growth)
        return 1 - (1 - self.beta) / growth, log_factor


def _rounded(profile: Any) -> MassProfile:
    """The profile at the origin, with its ellipses turned into circles of the same area."""
    changes: dict[str, float | None] = {"center": None} if isinstance(profile, Centered) else {}
    if isinstance(profile, Elliptical):
        changes |= {"q": 1.0, "angle": 0.0, "e1": None, "e2": None}
    elif isinstance(profile, GaussianSum):
        changes |= {"e1": 0.0, "e2": 0.0}
    return replace(profile, **changes)


def _mean_convergence(profiles: Sequence[MassProfile], radius: Array) -> Array:
    """Within each radius. Five directions average out every multipole up to the fourth."""
    angle = jnp.arange(5)[:, None] * (2 * math.pi / 5)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    deflections = (_rounded(profile).deflection(radius * cos, radius * sin) for profile in profiles)
    return sum(jnp.mean(ax * cos + ay * sin, axis=0) for ax, ay in deflections) / radius


def _apply(matrix: ArrayLike, values: Array) -> Array:
    return jnp.matmul(jnp.array(matrix, float), values, precision="highest")


def velocity_dispersion(
    profiles: Sequence[MassProfile],
    light: Callable[[Array], Array],
    apertures: Sequence[Aperture],
    anisotropy: Anisotropy,
    distance_ratio: ArrayLike,
) -> Array:
    """The light-weighted line-of-sight dispersion in each aperture, in km/s.

    `profiles` are the galaxy's own, and are made round and concentric. `light` gives the surface brightness,
    in any unit, at an array of intermediate-axis radii. `distance_ratio` is D_s / D_ds.
    A mass-sheet transformation multiplies the result by sqrt(lambda).
    """
    radius = jnp.exp(jnp.array(LOG_RADII, float))
    density = _apply(deprojection(), light(radius))
    # The mean convergence is the projection of (d Phi / dr) / r, in units of c^2 D_s / (2 D_ds).
    circular_speed_squared = _apply(deprojection(), _mean_convergence(profiles, radius)) * radius**2
    beta, log_factor = anisotropy.profile(radius)
    weight = _apply(outward_integral(), jnp.exp(log_factor) * density * circular_speed_squared)
    pressure = weight * jnp.exp(-log_factor)  # the derivative of a quotient would overflow in float32
    plain, projected = jnp.stack([jnp.array(aperture.weights, float) for aperture in apertures], axis=1)
    variance = _apply(plain - beta * projected, pressure) / _apply(plain, density)
    return LIGHT_SPEED * jnp.sqrt(ARCSEC / 2 * distance_ratio * variance)
