"""Positions and ellipses on the sky. In formulas x points west and y north, in arcseconds."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from refsdal.errors import InputError
from refsdal.inference.parameters import Component, Parameter, Ref, parameter
from refsdal.inference.priors import Normal, Uniform


class Position(Component):
    """An offset from the origin, which is the main lens's given or detected position."""

    east: Parameter = parameter(0.0, unit="arcsec")
    north: Parameter = parameter(0.0, unit="arcsec")

    @property
    def xy(self) -> tuple[Array, Array]:
        return -self.east, self.north


def spin_two(size: ArrayLike, angle: ArrayLike) -> tuple[Array, Array]:
    """The components size * (cos 2 phi, sin 2 phi) of a position angle in degrees east of north."""
    twice = 2 * jnp.deg2rad(angle)
    return -jnp.cos(twice) * size, -jnp.sin(twice) * size


def position_angle(first: Array, second: Array) -> Array:
    """The position angle of a spin-two quantity, in degrees east of north, in [0, 180)."""
    return jnp.rad2deg(jnp.arctan2(-second, -first) / 2) % 180


# Wide enough that every orientation has a copy far from both ends.
ANY_ANGLE = Uniform(-90.0, 270.0)


class Centered(Component):
    """A component with a centre. Left out, the centre comes from the galaxy that holds the component."""

    center: Position | Ref | None = None

    def offsets(self, x: Array, y: Array) -> tuple[Array, Array]:
        if not isinstance(self.center, Position):
            return x, y
        x0, y0 = self.center.xy
        return x - x0, y - y0


class Elliptical(Centered):
    """A component with elliptical contours: e1 + i e2 = (1 - q) / (1 + q) exp(2 i phi).

    Give either `q` and `angle` (degrees east of north) or `e1` and `e2`. The default samples e1 and e2,
    whose bounds keep every combination physical.
    """

    q: Parameter = parameter(bounds=(0.02, 1.0))
    angle: Parameter = parameter(unit="deg")
    e1: Parameter = parameter(bounds=(-0.7, 0.7))
    e2: Parameter = parameter(bounds=(-0.7, 0.7))

    def __post_init__(self) -> None:
        if self.q is None and self.angle is None:
            self.e1 = Normal(0.0, 0.2) if self.e1 is None else self.e1
            self.e2 = Normal(0.0, 0.2) if self.e2 is None else self.e2
        elif self.e1 is not None or self.e2 is not None:
            raise InputError("give either q and angle, or e1 and e2, not both")
        elif self.q is None:
            self.q = Uniform(0.2, 1.0)
        elif self.angle is None:
            self.angle = 0.0 if isinstance(self.q, int | float) and self.q == 1 else ANY_ANGLE

    @property
    def ellipticity(self) -> tuple[Array, Array]:
        if self.q is None:
            return self.e1, self.e2
        return spin_two((1 - self.q) / (1 + self.q), self.angle)

    def derived(self) -> dict[str, Array]:
        if self.q is not None:
            return {}
        size = jnp.hypot(self.e1, self.e2)
        return {"q": (1 - size) / (1 + size), "angle": position_angle(self.e1, self.e2)}


def circularize(x: Array | float, y: Array | float, e1: ArrayLike, e2: ArrayLike) -> tuple[Array, Array]:
    """Map ellipses to circles of equal area, so that the length is the intermediate-axis radius.

    w = (z - e conj(z)) / sqrt(1 - |e|^2), with z = x + i y and e = e1 + i e2. It is smooth at q = 1.
    """
    scale = 1 / jnp.sqrt(1 - e1**2 - e2**2)
    return scale * (1 - e1) * x - scale * e2 * y, scale * (1 + e1) * y - scale * e2 * x
