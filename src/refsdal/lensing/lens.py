"""Ray tracing, magnification and arrival times. All angles are in arcseconds."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from refsdal.errors import InputError
from refsdal.inference.parameters import Parameter
from refsdal.lensing.distances import Cosmology
from refsdal.lensing.profiles import MassProfile

_RING = np.linspace(0, 2 * np.pi, 128, endpoint=False)
_MANY_RAYS, _BLOCK = 2**19, 4096  # So many are traced in blocks, whose working arrays fit a CPU's cache.


def _rays(x: ArrayLike, y: ArrayLike) -> tuple[Array, ...]:
    return jnp.broadcast_arrays(jnp.asarray(x) * 1.0, jnp.asarray(y) * 1.0)


class Plane(eqx.Module):
    """The deflectors at one redshift, as they act on one source."""

    profiles: tuple[MassProfile, ...]
    strength: Parameter = 1.0  # D_ds / D_s, over that of the source for which the profiles are stated
    nearness: Parameter = 1.0  # the main lens's D_dt over this plane's; it falls to 0 at the source

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        parts = [profile.deflection(x, y) for profile in self.profiles]
        return self.strength * sum(ax for ax, _ in parts), self.strength * sum(ay for _, ay in parts)

    def potential(self, x: Array, y: Array) -> Array:
        return self.strength * sum(profile.potential(x, y) for profile in self.profiles)


class Lens(eqx.Module):
    """All the deflectors in front of one source, in planes from the nearest to the farthest."""

    planes: tuple[Plane, ...]

    @classmethod
    def single_plane(cls, profiles: Sequence[MassProfile]) -> Self:
        return cls((Plane(tuple(profiles)),))

    @classmethod
    def multi_plane(
        cls,
        planes: Sequence[tuple[float, Sequence[MassProfile]]],
        cosmology: Cosmology,
        z_source: float,
        *,
        z_lens: float,
        z_reference: float | None = None,
    ) -> Self:
        """From (redshift, profiles) pairs in any order; redshifts are plain numbers, and h0 plays no part.

        The profiles are stated for a source at `z_reference` (by default `z_source`), and their centres are
        positions in their own planes. Planes at or behind the source are left out. Fermat potentials are in
        units of the D_dt of `z_lens` and `z_source`.
        """
        z_reference = z_source if z_reference is None else z_reference
        redshifts = sorted({z for z, _ in planes if z < z_source})
        if not (redshifts and redshifts[0] > 0 and 0 < z_lens < z_source):
            raise InputError(f"the lens must lie between redshift 0 and its source at z = {z_source:g}")
        if redshifts[-1] >= z_reference:
            raise InputError(
                f"the deflector at z = {redshifts[-1]:g} lies behind the source at z = {z_reference:g} "
                "for which masses are stated; state them for the farthest source"
            )
        ordered = [(z, [one for at, profiles in planes if at == z for one in profiles]) for z in redshifts]
        return cls.ordered_planes(ordered, cosmology, z_source, z_lens, z_reference)

    @classmethod
    def ordered_planes(
        cls,
        planes: Sequence[tuple[Parameter, Sequence[MassProfile]]],
        cosmology: Cosmology,
        z_source: Parameter,
        z_lens: Parameter,
        z_reference: Parameter,
    ) -> Self:
        """As `multi_plane`, for distinct planes from the nearest on. The redshifts may be traced."""
        redshifts = jnp.array([*(z for z, _ in planes), z_lens, z_source, z_reference], float)
        *inverse, lens, source, reference = 1 / replace(cosmology, h0=100.0).comoving_distance(0.0, redshifts)
        return cls(
            tuple(
                Plane(
                    tuple(profiles), (here - source) / (here - reference), (here - source) / (lens - source)
                )
                for (_, profiles), here in zip(planes, inverse, strict=True)
            )
        )

    @property
    def profiles(self) -> tuple[MassProfile, ...]:
        return tuple(profile for plane in self.planes for profile in plane.profiles)

    def path(self, x: ArrayLike, y: ArrayLike) -> list[tuple[Array, Array]]:
        """Where the rays seen at (x, y) cross each plane and, last, the source plane."""
        x, y = _rays(x, y)
        crossings = [(x, y)] * (len(self.planes) + 1)
        for i, plane in enumerate(self.planes):
            ax, ay = plane.deflection(*crossings[i])
            levers = [1 - later.nearness / plane.nearness for later in self.planes[i + 1 :]]
            for j, lever in enumerate([*levers, 1.0], start=i + 1):
                crossings[j] = crossings[j][0] - lever * ax, crossings[j][1] - lever * ay
        return crossings

    def trace(self, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        """Where the rays seen at (x, y) meet the source plane."""
        x, y = _rays(x, y)
        if x.size < _MANY_RAYS or jax.default_backend() != "cpu":
            return self.path(x, y)[-1]
        blocks = [jnp.pad(one.ravel(), (0, -x.size % _BLOCK)).reshape(-1, _BLOCK) for one in (x, y)]
        traced = jax.lax.map(lambda block: self.path(*block)[-1], blocks)
        beta_x, beta_y = (one.ravel()[: x.size].reshape(x.shape) for one in traced)
        return beta_x, beta_y

    def jacobian(self, x: ArrayLike, y: ArrayLike) -> Array:
        """d beta_i / d theta_j, of shape (..., 2, 2)."""
        x, y = _rays(x, y)
        shifted = jax.jacfwd(lambda step: jnp.stack(self.trace(x + step[0], y + step[1]), axis=-1))
        return shifted(jnp.zeros(2, x.dtype))

    def differenced(self, x: Array, y: Array) -> tuple[Array, Array]:
        """beta and the Jacobian, of shapes (2, points) and (2, 2, points), by central differences.

        The Jacobian is good to 1e-10 in double precision, and its derivatives compile several times faster.
        """
        step = float(jnp.finfo(x.dtype).eps) ** (1 / 3)
        across, up = step * jnp.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])[..., None]
        landing = jnp.stack(self.trace(x + across, y + up))
        return landing[:, 0], (landing[:, 1::2] - landing[:, 2::2]) / (2 * step)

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
        legs = pairwise([*self.path(x, y)[:-1], (jnp.asarray(beta_x), jnp.asarray(beta_y))])
        ends = [*(plane.nearness for plane in self.planes[1:]), 0.0]
        terms = [
            ((x1 - x0) ** 2 + (y1 - y0) ** 2) / (2 * (plane.nearness - end))
            - plane.potential(x0, y0) / plane.nearness
            for plane, end, ((x0, y0), (x1, y1)) in zip(self.planes, ends, legs, strict=True)
        ]
        return sum(terms[1:], terms[0])

    def mean_convergence(self, center_xy: tuple[ArrayLike, ArrayLike], radius: ArrayLike) -> Array:
        """The mean within a circle: by Gauss's theorem, the mean outward deflection over the radius."""
        cos, sin = jnp.asarray(np.cos(_RING)), jnp.asarray(np.sin(_RING))
        beta_x, beta_y = self.trace(center_xy[0] + radius * cos, center_xy[1] + radius * sin)
        return 1 - jnp.mean(beta_x * cos + beta_y * sin) / radius

    def einstein_radius(self, center_xy: tuple[ArrayLike, ArrayLike], guess: ArrayLike) -> Array:
        """The radius of the circle within which the mean convergence is 1; `guess` may be 10 times off."""

        def newton(_: int, log_radius: Array) -> Array:
            excess, slope = jax.jvp(
                lambda s: jnp.log(self.mean_convergence(center_xy, jnp.exp(s))), (log_radius,), (1.0,)
            )
            return log_radius + jnp.clip(excess / jnp.maximum(-slope, 0.05), -1, 1)

        return jnp.exp(jax.lax.fori_loop(0, 6, newton, jnp.log(jnp.asarray(guess, float))))
