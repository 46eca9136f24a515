"""What a user declares of a sample: each lens's distances, and the population that they are drawn from."""

import math
from dataclasses import dataclass
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from refsdal.errors import InputError
from refsdal.inference.parameters import Component, Parameter, parameter
from refsdal.inference.priors import Prior
from refsdal.workflows.hubble.density import effective_size, normal_points
from refsdal.workflows.hubble.dispersions import FittedDispersions, PowerLawKinematics

# The power of the distance that turns a posterior under each prior into one under a flat prior.
INTERIM_PRIORS = {"uniform": 0, "log_uniform": 1, "uniform_h0": 2}
TWICE = "kappa_ext: would be applied twice, since"
FEWEST_SAMPLES = 50


class ShiftedLogNormal(Prior):
    """ln(value - shift) is normal, with mean `mu` and standard deviation `sigma`."""

    shift: Any
    mu: Any
    sigma: Any

    def __check_init__(self) -> None:
        if not (self.sigma > 0 and self.mu < 20):
            raise InputError("a shifted log-normal needs [shift, mu, sigma], where mu is a natural logarithm")

    def from_normal(self, u: ArrayLike) -> Array:
        return self.shift + jnp.exp(self.mu + self.sigma * jnp.asarray(u))

    def to_normal(self, value: ArrayLike) -> Array:
        return (jnp.log(jnp.maximum(value - self.shift, 1e-30)) - self.mu) / self.sigma

    def within(self, lower: float, upper: float) -> Self:
        return self


class Spread(Component):
    """A Gaussian from which each lens draws its own value."""

    mean: Parameter = parameter()
    scatter: Parameter = parameter(0.0, bounds=(0.0, math.inf))

    def __check_init__(self) -> None:
        if self.mean is None:
            raise InputError("mean: missing; give a number or a prior")


class Population(Component):
    """The internal mass sheet, and the anisotropy as a constant `beta` or as `a_ani` = r_ani / r_eff."""

    lambda_int: Spread | None = None
    beta: Spread | None = None
    a_ani: Spread | None = None

    def __check_init__(self) -> None:
        if self.beta is not None and self.a_ani is not None:
            raise InputError("beta and a_ani are two models of one anisotropy; keep one")

    @property
    def anisotropy(self) -> str | None:
        return next((kind for kind in ("beta", "a_ani") if getattr(self, kind) is not None), None)


class Sheets(Component):
    """One lens's own mass sheets."""

    kappa_ext: Parameter = parameter(0.0, bounds=(-1.0, 1.0))
    lambda_int: Parameter = parameter(1.0, bounds=(0.0, math.inf))


@dataclass(frozen=True)
class SampleLens:
    """One lens. A distance, in Mpc, is an array of samples or a distribution such as `Normal`.

    ddt: the time-delay distance with the external convergence included; or else
    ddt_model: the distance before it, which `kappa_ext` then corrects.
    dd: the distance to the lens. Arrays are the columns of one chain, with `weights`.
    prior: the prior on the time-delay distance under which it was measured, which is divided out.
    lambda_int: the lens's own internal mass sheet, where the population has none.
    """

    z_lens: float
    z_source: float
    ddt: Any = None
    ddt_model: Any = None
    dd: Any = None
    weights: Any = None
    prior: str = "uniform"
    kappa_ext: Parameter = None
    lambda_int: Parameter = None
    dispersion: PowerLawKinematics | FittedDispersions | None = None
    problems: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for key in ("z_lens", "z_source"):
            if getattr(self, key) is None:
                raise InputError(f"{key}: missing; distances give H0 only with both redshifts")
        if not 0 < self.z_lens < self.z_source < 20:
            raise InputError(
                f"z_source: {self.z_source} is not behind the lens at {self.z_lens}; check the redshifts"
            )
        if self.prior not in INTERIM_PRIORS:
            raise InputError(f"prior: is {self.prior!r}; choose from {', '.join(INTERIM_PRIORS)}")
        if self.ddt is not None and self.ddt_model is not None:
            raise InputError("ddt and ddt_model are both given; keep one")
        if self.ddt is not None and self.kappa_ext is not None:
            raise InputError(f"{TWICE} ddt includes it; remove it, or give the uncorrected ddt_model")
        if self.dispersion is not None and (self.ddt is not None or self.dd is not None):
            raise InputError("dispersion: a published ddt or dd may hold it already; give it with ddt_model")
        if not self.distances and self.dispersion is None:
            raise InputError("nothing is measured; give run, ddt, ddt_model, dd or a dispersion")

    @property
    def distances(self) -> dict[str, Any]:
        return {key: held for key in ("ddt", "ddt_model", "dd") if (held := getattr(self, key)) is not None}

    @property
    def sheets(self) -> Sheets:
        given = {"kappa_ext": self.kappa_ext, "lambda_int": self.lambda_int}
        return Sheets(**{key: value for key, value in given.items() if value is not None})

    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """The distances as columns, and their weights under a prior that is flat in each."""
        chains = {key: held for key, held in self.distances.items() if not isinstance(held, Prior)}
        count = np.size(next(iter(chains.values()))) if chains else 2**17
        points = normal_points(2 ** math.ceil(math.log2(count + 1)), 2)[:count]
        columns = [
            np.ravel(held if key in chains else held.from_normal(u)).astype(float)
            for (key, held), u in zip(self.distances.items(), points.T, strict=False)
        ]
        weights = np.ones(count) if self.weights is None else np.ravel(self.weights).astype(float)
        for key, column in zip((*self.distances, "weights"), (*columns, weights), strict=True):
            if len(column) != count:
                raise InputError(f"{key}: has {len(column)} samples, not {count}; give columns of one chain")
            if not np.isfinite(column).all() or (column < 0).mean() > (0 if key == "weights" else 0.01):
                raise InputError(f"{key}: some values are missing or negative; correct them")
        samples = np.column_stack(columns)
        kept = (samples > 0).all(axis=1) & (weights > 0)
        samples, weights = samples[kept], weights[kept]
        first = next(iter(self.distances))
        if not kept.any() or effective_size(weights) < FEWEST_SAMPLES:
            raise InputError(f"{first}: too few samples carry weight; give at least {FEWEST_SAMPLES}")
        if not (np.median(samples, axis=0) > 20).all():
            raise InputError(f"{first}: these are no distances in Mpc; check the column and its unit")
        if np.linalg.eigvalsh(np.atleast_2d(np.cov(np.log(samples).T)))[0] < 1e-10:
            raise InputError(f"{first}: the samples do not vary independently; check the columns")
        return samples, weights * samples[:, 0] ** (INTERIM_PRIORS[self.prior] * (first != "dd"))
