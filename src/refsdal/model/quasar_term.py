"""The quasar's images must share one source, and have the measured delays and flux ratios."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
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


def _inverted(jacobian: Array) -> tuple[Array, Array]:
    """Each image's signed magnification, and its magnification matrix."""
    (a, b), (c, d) = jacobian
    magnification = 1 / (a * d - b * c)
    return magnification, (jnp.stack([d, -b, -c, a]) * magnification).T.reshape(-1, 2, 2)


@jax.jit
def _magnifications(model: Model) -> Array:
    return _inverted(model.tracer().differenced(*image_positions(model))[1])[1]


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
    astrometry: Astrometry
    ratios: FluxRatios | None = None

    @classmethod
    def build(cls, model: Model, theta_e: float, delays: Delays | None, fluxes: Fluxes | None = None) -> Self:
        """`theta_e` is a rough Einstein radius. The images count as unmagnified until they are renewed."""
        quasar = model.source.quasar
        assert quasar is not None
        labels = tuple(sorted(quasar.images))
        arrays = np.zeros((0, len(labels))), np.zeros(0), np.zeros((0, 0))
        if delays is not None:
            arrays = delays.differences(labels), delays.days, whitening_of(delays.covariance)  # type: ignore[assignment]
        unmagnified = np.tile(np.eye(2), (len(labels), 1, 1))
        astrometry = Astrometry.of(quasar.astrometric_error, quasar.deflection_error * theta_e, unmagnified)
        ratios = fluxes and FluxRatios.build(fluxes, labels)
        return cls(labels, delays.pairs if delays else (), *map(jnp.asarray, arrays), astrometry, ratios)  # type: ignore[call-arg, arg-type]

    def renewed(self, model: Model) -> Self:
        """With the images' errors stretched by this model's magnifications."""
        return replace(self, astrometry=self.astrometry.magnified(np.asarray(_magnifications(model))))

    def loosened(self, factor: float) -> Self:
        """With all errors this many times larger."""
        return replace(
            self,
            astrometry=self.astrometry.loosened(factor),
            whitening=self.whitening / factor,
            ratios=self.ratios and replace(self.ratios, whitening=self.ratios.whitening / factor),
        )

    @property
    def block_sizes(self) -> dict[str, int]:
        return {SOURCE_OFFSET: 2}

    @property
    def log_determinant(self) -> Array:
        total = self.astrometry.log_determinant + log_determinant_of(self.whitening)
        return total + log_determinant_of(self.ratios.whitening) if self.ratios else total

    def _solve(self, model: Model, blocks: Blocks) -> tuple[Array, Array, Array, Array]:
        """The images' misses over their error, the source position, the magnifications and the delays."""
        lens, (x, y) = model.tracer(), image_positions(model)
        (beta_x, beta_y), jacobian = lens.differenced(x, y)
        magnification, matrices = _inverted(jacobian)
        first, second = jnp.einsum("iab,ibc->cai", self.astrometry.whitening, matrices).reshape(2, -1)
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
