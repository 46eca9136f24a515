"""The quasar's images must share one source, and have the measured delays and flux ratios."""

from dataclasses import replace
from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.lensing.distances import delay_days
from refsdal.model.astrometry import Astrometry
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


class _Solution(NamedTuple):
    source: Array
    magnifications: Array
    days: Array
    misses: Array  # over their errors: every image's x, and then every y
    log_determinant: Array


class QuasarTerm(Term):
    """The source position is its best fit to the images, plus an offset in units of that fit's error.

    So the astrometric error reaches the delays, and the position follows the lens with no curved degeneracy.
    """

    labels: tuple[str, ...] = eqx.field(static=True)
    pairs: tuple[tuple[str, str], ...] = eqx.field(static=True)
    differences: Array
    days: Array
    whitening: Array
    astrometry: Astrometry
    ratios: FluxRatios | None = None

    @classmethod
    def build(cls, model: Model, theta_e: float, delays: Delays | None, fluxes: Fluxes | None = None) -> Self:
        """`theta_e` is a rough Einstein radius."""
        quasar = model.source.quasar
        assert quasar is not None
        labels = tuple(sorted(quasar.images))
        arrays = np.zeros((0, len(labels))), np.zeros(0), np.zeros((0, 0))
        if delays is not None:
            arrays = delays.differences(labels), delays.days, whitening_of(delays.covariance)  # type: ignore[assignment]
        astrometry = Astrometry(*jnp.array([quasar.astrometric_error, quasar.deflection_error * theta_e]))
        ratios = fluxes and FluxRatios.build(fluxes, labels)
        return cls(labels, delays.pairs if delays else (), *map(jnp.asarray, arrays), astrometry, ratios)  # type: ignore[call-arg, arg-type]

    def loosened(self, error: float) -> Self:
        """With this astrometric error alone, and the delays' and fluxes' errors grown in proportion."""
        factor = error / self.astrometry.error
        return replace(
            self,
            astrometry=Astrometry(jnp.asarray(error, float), 0 * self.astrometry.deflection),
            whitening=self.whitening / factor,
            ratios=self.ratios and replace(self.ratios, whitening=self.ratios.whitening / factor),
        )

    @property
    def block_sizes(self) -> dict[str, int]:
        return {SOURCE_OFFSET: 2}

    def _solve(self, model: Model, blocks: Blocks) -> _Solution:
        lens, (x, y) = model.tracer(), image_positions(model)
        landings, jacobian = lens.differenced(x, y)
        misses, source, log_determinant = self.astrometry.focus(landings, jacobian, blocks[SOURCE_OFFSET])
        (a, b), (c, d), days = *jacobian, self.days
        if self.pairs:
            days = delay_days(self.differences @ lens.fermat_potential(x, y, *source), model.observed_ddt())
        return _Solution(source, 1 / (a * d - b * c), days, misses, log_determinant)

    def _residuals(self, solution: _Solution) -> Array:
        parts = [solution.misses, self.whitening @ (solution.days - self.days)]
        if ratios := self.ratios:
            parts.append(ratios.whitening @ (ratios.predicted(solution.magnifications) - ratios.measured))
        return jnp.concatenate(parts)

    def residuals(self, model: Model, blocks: Blocks) -> Array:
        return self._residuals(self._solve(model, blocks))

    def misfit(self, model: Model, blocks: Blocks) -> Array:
        solution = self._solve(model, blocks)
        total = solution.log_determinant + log_determinant_of(self.whitening)
        if self.ratios:
            total += log_determinant_of(self.ratios.whitening)
        return (jnp.sum(self._residuals(solution) ** 2) + total) / 2

    def derived(self, model: Model, blocks: Blocks) -> Quantity:
        source, magnifications, days, *_ = self._solve(model, blocks)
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
