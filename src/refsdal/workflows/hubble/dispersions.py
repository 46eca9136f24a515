"""What a lens's velocity dispersions say of its mass sheet and the distances.

Every model predicts sigma = j sqrt(s), where s = lambda_int (1 - kappa_ext) D_s / D_ds, and j depends only
on angles and on the anisotropy (Birrer et al. 2020).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.ndimage import map_coordinates

from refsdal.errors import InputError
from refsdal.inference.layout import Layout
from refsdal.lensing.kinematics import Aperture, velocity_dispersion
from refsdal.lensing.profiles import PowerLaw
from refsdal.model.dispersions import Dispersions
from refsdal.model.starlight import Orbits, Starlight

_POINTS = 99
# A constant beta, or the Osipkov-Merritt radius over the half-light radius.
GRIDS = {"beta": np.linspace(-1.0, 0.9, _POINTS), "a_ani": np.linspace(0.1, 5.0, _POINTS)}
_DEGREE = 3


class DispersionTable(eqx.Module):
    """ln j = log_j(anisotropy) + tilt (ln ddt_model - pivot), with Gaussian errors. j is in km/s."""

    measured: np.ndarray
    covariance: np.ndarray
    anisotropy: np.ndarray  # an even grid, beyond which the population is cut off
    log_j: np.ndarray  # (dispersions, grid)
    model_covariance: np.ndarray  # of ln j
    tilt: np.ndarray
    pivot: float = 0.0

    def log_likelihood(self, log_s: Array, anisotropy: Array, log_ddt_model: Array) -> Array:
        cells = (anisotropy - self.anisotropy[0]) / (self.anisotropy[1] - self.anisotropy[0])
        log_j = jax.vmap(lambda row: map_coordinates(row, [cells], 1, mode="nearest"))(self.log_j)
        predicted = jnp.exp(log_j + self.tilt[:, None] * (log_ddt_model - self.pivot) + log_s / 2)
        # In coordinates where the measurements' errors are 1, and the model's are independent too.
        whitening = jnp.linalg.inv(jnp.linalg.cholesky(self.covariance))
        scaled = whitening * self.measured
        variances, axes = jnp.linalg.eigh(scaled @ self.model_covariance @ scaled.T)
        misses, variances = axes.T @ whitening @ (predicted - self.measured[:, None]), variances[:, None]
        # The model's error is a fraction of the true dispersion, which lies between the predicted and the
        # measured one. Laplace's method integrates over it; both are in units of the measured one.
        guess = jnp.mean(predicted / self.measured[:, None], axis=0)
        true = (guess + variances) / (1 + variances)
        terms = misses**2 / (1 + guess * true * variances) + jnp.log1p(true**2 * variances)
        return -jnp.sum(terms, axis=0) / 2


@dataclass(frozen=True)
class PowerLawKinematics:
    """Published dispersions, with the power law and the light that predict them.

    `theta_e`, `slope` and `r_eff` are each (value, error). The light is a Hernquist sphere, or a Sersic `n`.
    """

    measured: Dispersions
    theta_e: tuple[float, float]
    slope: tuple[float, float]
    r_eff: tuple[float, float]
    n: float | None = None

    def __post_init__(self) -> None:
        for key in ("theta_e", "slope", "r_eff"):
            pair = getattr(self, key)
            if np.shape(pair) != (2,) or not 0 <= pair[1] < pair[0] < np.inf:
                raise InputError(f"{key}: is {pair}; give [value, error], with the error the smaller")
        if not 1 < self.slope[0] < 3:
            raise InputError(f"slope: is {self.slope[0]}; give a density slope between 1 and 3")
        Layout.of(Starlight(r_eff=self.r_eff[0], n=self.n))  # for its checks of their ranges

    def table(self, kind: str | None) -> DispersionTable:
        if kind is None:
            raise InputError(
                "dispersion: depends on the stars' anisotropy; add [population.beta] or [population.a_ani]"
            )
        values, errors = np.transpose([self.theta_e, self.slope, self.r_eff])
        # The grid, and then a small step in each of the three at its middle.
        grid, middle, measured = GRIDS[kind], _POINTS // 2, self.measured
        steps = np.vstack([np.zeros((_POINTS, 3)), 1e-3 * np.diag(errors)])
        where = np.append(grid, [grid[middle]] * 3)
        log_j = np.asarray(_log_j(values + steps, where, self.n, measured.apertures, kind))
        shifts, tilt = 1e3 * (log_j[-3:] - log_j[middle]), np.zeros(len(measured.values))
        return DispersionTable(
            measured.values, measured.error_matrix, grid, log_j[:-3].T, shifts.T @ shifts, tilt
        )


@partial(jax.jit, static_argnums=4)
def _log_j(
    models: Array, anisotropies: Array, n: float | None, apertures: Sequence[Aperture], kind: str
) -> Array:
    def one(model: Array, anisotropy: Array) -> Array:
        theta_e, slope, r_eff = model
        mass, light = PowerLaw(theta_e=theta_e, slope=slope, q=1.0), Starlight(r_eff=r_eff, n=n)
        orbits = Orbits(**{kind: anisotropy}).at_size(r_eff)
        return jnp.log(velocity_dispersion([mass], light.brightness, apertures, orbits, 1.0))

    return jax.vmap(one)(models, anisotropies)


@dataclass(frozen=True)
class FittedDispersions:
    """A fit's dispersions: the measurements, and weighted draws of ln j from the lensing alone.

    `anisotropies` holds the draws and the prior's range of each kind that the fit left free.
    """

    measured: np.ndarray
    covariance: np.ndarray
    log_j: np.ndarray  # (draws, dispersions)
    weights: np.ndarray
    log_ddt_model: np.ndarray | None
    anisotropies: dict[str, tuple[np.ndarray, tuple[float, float]]]

    def table(self, kind: str | None) -> DispersionTable:
        """A regression on the anisotropy and the distance. With no `kind`, the fit's own anisotropy stays."""
        if kind is not None and kind not in self.anisotropies:
            raise InputError(
                f"population.{kind}: needs a run whose one anisotropy is a free {kind}; refit it"
            )
        count = len(self.weights)
        drawn, ends = self.anisotropies[kind] if kind else (np.zeros(count), (0.0, 1.0))
        grid = np.linspace(*ends, _POINTS)

        def powers(anisotropy: np.ndarray) -> np.ndarray:
            smooth = 1 / (1 + anisotropy) if kind == "a_ani" else anisotropy
            return np.vander(smooth, 1 + _DEGREE * bool(kind))

        log_ddt = np.zeros(count) if self.log_ddt_model is None else self.log_ddt_model
        pivot = float(np.average(log_ddt, weights=self.weights))
        design, root = np.column_stack([log_ddt - pivot, powers(drawn)]), np.sqrt(self.weights)[:, None]
        fitted = np.linalg.lstsq(design * root, self.log_j * root)[0]
        scatter = np.atleast_2d(np.cov((self.log_j - design @ fitted).T, aweights=self.weights))
        log_j = (powers(grid) @ fitted[1:]).T
        return DispersionTable(self.measured, self.covariance, grid, log_j, scatter, fitted[0], pivot)
