"""Which neighbours a shear cannot stand in for."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from refsdal.lensing.distances import Cosmology


def flexion_shift(
    theta_e: ArrayLike,
    neighbour_theta_e: ArrayLike,
    separation: ArrayLike,
    *,
    z_neighbour: ArrayLike,
    z_lens: ArrayLike,
    z_source: ArrayLike,
    cosmology: Cosmology,
) -> Array:
    """How far a neighbour's third-order terms move the images, in arcseconds (McCully et al. 2017).

    It is f (theta_e neighbour_theta_e)^2 / separation^3. f is 1 in front of the lens, and falls as
    (1 - D_dn D_s / (D_n D_ds))^2 to 0 at the source. Model a neighbour whose shift exceeds 1e-4.
    """
    z_behind = jnp.clip(z_neighbour, z_lens, z_source)
    lever = cosmology.distance_ratio(z_lens, z_source) / cosmology.distance_ratio(z_lens, z_behind)
    return ((1 - lever) * theta_e * neighbour_theta_e) ** 2 / separation**3
