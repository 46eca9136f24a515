"""Distances in a flat universe, and the physical units of lensing."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from refsdal.inference.parameters import Component, Parameter, parameter
from refsdal.inference.priors import Uniform

LIGHT_SPEED = 299792.458  # km/s
ARCSEC = math.pi / 648000  # radians
_MEGAPARSEC = 149597870.7e6 / ARCSEC  # km
_SOLAR_GM = 1.3271244e11  # km^3/s^2

_GAUSS_LEGENDRE = np.array(np.polynomial.legendre.leggauss(24))


class Cosmology(Component):
    """Flat wCDM without radiation: H^2 = h0^2 (omega_m (1 + z)^3 + (1 - omega_m) (1 + z)^(3 + 3 w))."""

    h0: Parameter = parameter(Uniform(0.0, 150.0), bounds=(0.0, math.inf), unit="km/s/Mpc")
    omega_m: Parameter = parameter(0.3, bounds=(0.0, 1.0))
    w: Parameter = parameter(-1.0)

    def comoving_distance(self, z1: ArrayLike, z2: ArrayLike) -> Array:
        """From z1 to z2 in Mpc, integrated over ln(1 + z). Redshifts and parameters broadcast."""
        nodes, weights = jnp.array(_GAUSS_LEGENDRE, float)
        start, span = jnp.log1p(z1), jnp.log1p(z2) - jnp.log1p(z1)
        log_stretch = start[..., None] + span[..., None] * (nodes + 1) / 2
        omega_m, w = jnp.asarray(self.omega_m)[..., None], jnp.asarray(self.w)[..., None]
        rate = omega_m * jnp.exp(log_stretch) + (1 - omega_m) * jnp.exp((1 + 3 * w) * log_stretch)
        return LIGHT_SPEED / self.h0 * span / 2 * jnp.sum(weights / jnp.sqrt(rate), axis=-1)

    def angular_distance(self, z1: ArrayLike, z2: ArrayLike) -> Array:
        """The angular diameter distance of z2 seen from z1, in Mpc."""
        return self.comoving_distance(z1, z2) / (1 + z2)

    def time_delay_distance(self, z_lens: ArrayLike, z_source: ArrayLike) -> Array:
        """D_dt = (1 + z_lens) D_d D_s / D_ds, in Mpc."""
        lens, source = self.comoving_distance(0.0, z_lens), self.comoving_distance(0.0, z_source)
        return lens * source / (source - lens)

    def distance_ratio(self, z_lens: ArrayLike, z_source: ArrayLike) -> Array:
        """D_s / D_ds, which turns deflections into velocities."""
        return self.comoving_distance(0.0, z_source) / self.comoving_distance(z_lens, z_source)

    def critical_density(self, z_lens: ArrayLike, z_source: ArrayLike) -> Array:
        """The surface density of unit convergence, in solar masses per square arcsecond."""
        distance = self.time_delay_distance(z_lens, z_source) / (1 + z_lens)
        return LIGHT_SPEED**2 / (4 * math.pi * _SOLAR_GM) * _MEGAPARSEC * ARCSEC**2 * distance


def delay_days(fermat: ArrayLike, ddt: ArrayLike) -> Array:
    """The delay of a difference in Fermat potential (square arcseconds), for D_dt in Mpc."""
    return _MEGAPARSEC / LIGHT_SPEED / 86400 * ARCSEC**2 * jnp.asarray(fermat) * ddt
