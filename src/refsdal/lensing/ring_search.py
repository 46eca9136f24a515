"""A short cut to the images of one power law with shear, for a source well inside its ring.

Along the direction u from the centre, the lens equation is r a - r^(2 - slope) alpha = b. Here a is u
mapped by the shear, alpha the deflection at r = 1, and b the source. The part along a gives r, on an outer
branch and, for a slope under 2, on an inner one. The images are the zeros in angle of the part across a.
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from refsdal.lensing.lens import Lens
from refsdal.lensing.profiles import SIE, PowerLaw, Shear, Sheet
from refsdal.lensing.profiles.pairs import Pair

_ANGLES = np.arange(-1, 258) * (2 * np.pi / 256)  # the ends of 256 intervals, and a neighbour on each side
_NEAREST = 1e-5  # arcsec from the cusp


def is_scale_free(lens: Lens) -> bool:
    kinds = [type(profile) for profile in lens.profiles if type(profile) not in (Shear, Sheet)]
    return len(lens.planes) == 1 and kinds in ([PowerLaw], [SIE])


def _branches(c: Array, d: Array, power: Array) -> tuple[Array, Array, Array]:
    """r and r^power where r - c r^power = d, on the outer and inner branches, and whether they settled."""

    def improve(turn: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        log_outer, before, _ = state
        outer, bent, ratio = jnp.exp(log_outer), c * jnp.exp(power * log_outer), (before - d) / c
        step = (outer - bent - d) / (outer - power * bent)
        inner = jnp.where((power > 0) & (ratio > 0), jnp.exp(jnp.log(ratio) / power), 0)
        settled = (abs(step) < 1e-4) & (outer > 2 * power * bent) & (abs(inner - before) <= 1e-3 * inner)
        return log_outer - step, inner, settled

    log_outer, inner, settled = lax.fori_loop(0, 4, improve, (jnp.log(c) / (1 - power), 0 * c, c < 0))
    radii = jnp.stack([jnp.exp(log_outer), inner])
    return radii, (radii - d) / c, settled.all()


def ring_points(lens: Lens, beta: Array, capacity: int) -> tuple[Array, Array]:
    """`capacity` rows of x and y near the images, and their number: too many if one may be missed."""
    (plane,), u = lens.planes, Pair(jnp.array(np.cos(_ANGLES)), jnp.array(np.sin(_ANGLES)))
    (galaxy,) = (profile for profile in plane.profiles if isinstance(profile, PowerLaw | SIE))
    linear = Lens((replace(plane, profiles=tuple(one for one in plane.profiles if one is not galaxy)),))
    centre = -Pair(*galaxy.offsets(jnp.zeros(()), jnp.zeros(())))
    origin, sheared = (Pair(*linear.trace(*point.xy)) for point in (centre, centre + u))
    a = sheared - origin
    alpha, b = Pair(*galaxy.deflection(*(centre + u).xy)) * plane.strength / a, (Pair(*beta) - origin) / a
    radii, powers, found = _branches(alpha.x, b.x, 2 - jnp.asarray(getattr(galaxy, "slope", 2.0)))

    across = powers * alpha.y + b.y
    first, last, bends = across[:, 1:-2], across[:, 2:-1], abs(jnp.diff(across, 2))
    bend, exists = bends[:, :-1] + bends[:, 1:], radii[:, 1:-2] > _NEAREST
    crosses = exists & ((first > 0) != (last > 0))
    near = crosses | (exists & (jnp.minimum(abs(first), abs(last)) <= bend))
    is_sure = found & jnp.all(~near | (bend < 0.3 * abs(last - first)))  # else images may be about to merge

    order = jnp.cumsum(crosses.ravel())
    branch, start = jnp.divmod(jnp.argmax(order > jnp.arange(capacity)[:, None], axis=1), crosses.shape[1])
    share = first[branch, start] / (first - last)[branch, start]
    ends = [centre + Pair(u.x[at], u.y[at]) * radii[branch, at] for at in (start + 1, start + 2)]
    points = ends[0] * (1 - share) + ends[1] * share
    return jnp.stack(points.xy, axis=1), jnp.where(is_sure, order[-1], capacity + 1)
