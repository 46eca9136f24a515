"""The quasar's images must share one source, and have the measured delays and flux ratios."""

import math
from dataclasses import replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.lensing.distances import delay_days
from refsdal.model.covariance import log_determinant_of, whitening_of
from refsdal.model.declaration import Model
from refsdal.model.delays import Delays
from refsdal.model.fluxes import Fluxes
from refsdal.model.term import Blocks, Quantity, Term

SOURCE_OFFSET = "quasar.source"


def image_positions(model: Model) -> tuple[Array, Array]:
    """x and y of the quasar's images, in the order of their labels."""
    assert model.source.quasar is not None
    x, y = zip(*(place.xy for _, place in sorted(model.source.quasar.images.items())), strict=True)
    return jnp.stack(x), jnp.stack(y)


class FluxRatios(eqx.Module):
    """Logarithms of ratios with the first of the `labels`. `contrasts` makes them from every ln flux."""

    labels: tuple[str, ...] = eqx.field(static=True)
    contrasts: Array
    measured: Array
    whitening: Array

    @classmethod
    def build(cls, fluxes: Fluxes, labels: tuple[str, ...]) -> Self:
        contrasts, measured, covariance = fluxes.ratios(labels)
        return cls(fluxes.labels, jnp.asarray(contrasts), jnp.asarray(measured), whitening_of(covariance))

    def predicted(self, magnifications: Array) -> Array:
        return self.contrasts @ jnp.log(jnp.abs(magnifications))


class QuasarTerm(Term):
    """Each image's miss in the source plane is carried to the image plane by its magnification matrix.

    The source position is its best fit to the images plus an offset in units of that fit's error. So the
    astrometric error reaches the delays, and the position follows the lens without any curved degeneracy.
    """

    labels: tuple[str, ...] = eqx.field(static=True)
    pairs: tuple[tuple[str, str], ...] = eqx.field(static=True)
    differences: Array
    days: Array
    whitening: Array
    astrometric_error: Array
    ratios: FluxRatios | None = None

    @classmethod
    def build(cls, model: Model, delays: Delays | None, fluxes: Fluxes | None = None) -> Self:
        assert model.source.quasar is not None
        labels = tuple(sorted(model.source.quasar.images))
        arrays = np.zeros((0, len(labels))), np.zeros(0), np.zeros((0, 0))
        if delays is not None:
            arrays = delays.differences(labels), delays.days, whitening_of(delays.covariance)  # type: ignore[assignment]
        error, ratios = model.source.quasar.astrometric_error, fluxes and FluxRatios.build(fluxes, labels)
        return cls(labels, delays.pairs if delays else (), *map(jnp.asarray, (*arrays, error)), ratios)  # type: ignore[call-arg, arg-type]

    def loosened(self, factor: float) -> Self:
        """With all errors this many times larger."""
        return replace(
            self,
            astrometric_error=self.astrometric_error * factor,
            whitening=self.whitening / factor,
            ratios=self.ratios and replace(self.ratios, whitening=self.ratios.whitening / factor),
        )

    @property
    def block_sizes(self) -> dict[str, int]:
        return {SOURCE_OFFSET: 2}

    @property
    def log_determinant(self) -> Array:
        astrometry = (2 * len(self.labels) - 2) * jnp.log(2 * math.pi * self.astrometric_error**2)
        total = astrometry + log_determinant_of(self.whitening)
        return total + log_determinant_of(self.ratios.whitening) if self.ratios else total

    def _solve(self, model: Model, blocks: Blocks) -> tuple[Array, Array, Array, Array]:
        """The images' misses over their error, the source position, the magnifications and the delays."""
        lens, (x, y) = model.tracer(), image_positions(model)
        (beta_x, beta_y), ((a, b), (c, d)) = lens.differenced(x, y)
        magnification = 1 / (a * d - b * c)
        weight = jnp.tile(magnification, 2) / self.astrometric_error
        first, second = jnp.concatenate([d, -c]) * weight, jnp.concatenate([-b, a]) * weight
        misses = first * jnp.tile(beta_x - beta_x[0], 2) + second * jnp.tile(beta_y - beta_y[0], 2)
        # Least squares for the two coordinates, by Gram-Schmidt.
        lean = first @ second / (first @ first)
        second = second - lean * first
        along, across = first @ misses / (first @ first), second @ misses / (second @ second)
        misses = misses - along * first - across * second
        along += blocks[SOURCE_OFFSET][0] / jnp.linalg.norm(first)
        across += blocks[SOURCE_OFFSET][1] / jnp.linalg.norm(second)
        source = jnp.stack([beta_x[0] + along - lean * across, beta_y[0] + across])
        days = self.days
        if self.pairs:
            days = delay_days(self.differences @ lens.fermat_potential(x, y, *source), model.observed_ddt())
        return misses, source, magnification, days

    def residuals(self, model: Model, blocks: Blocks) -> Array:
        misses, _, magnifications, days = self._solve(model, blocks)
        parts = [misses, self.whitening @ (days - self.days)]
        if ratios := self.ratios:
            parts.append(ratios.whitening @ (ratios.predicted(magnifications) - ratios.measured))
        return jnp.concatenate(parts)

    def derived(self, model: Model, blocks: Blocks) -> Quantity:
        _, source, magnifications, days = self._solve(model, blocks)
        found = {("quasar.source.east", "arcsec"): -source[0], ("quasar.source.north", "arcsec"): source[1]}
        for label, magnification in zip(self.labels, magnifications, strict=True):
            found[f"quasar.images.{label}.magnification", ""] = magnification
        for pair, delay in zip(self.pairs, days, strict=True):
            found[f"delays.{'-'.join(pair)}", "days"] = delay
        if ratios := self.ratios:
            for label, ratio in zip(
                ratios.labels[1:], jnp.exp(ratios.predicted(magnifications)), strict=True
            ):
                found[f"fluxes.{label}.ratio", ""] = ratio
        return found
