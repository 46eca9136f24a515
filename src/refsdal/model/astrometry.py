"""How far a quasar's images may lie from where a smooth lens puts them."""

import math
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array


class Astrometry(eqx.Module):
    """Image i has the covariance C_i = `error`^2 + `deflection`^2 M_i M_i^T, both in arcsec.

    What the model's deflection lacks moves an image by that times its magnification matrix M. The M are held
    from the pass before, like any other noise, since free ones would reward a lens for magnifying more.
    """

    error: Array
    deflection: Array
    whitening: Array  # (image, 2, 2): along the image's stretch, and across it
    log_determinant: Array

    @classmethod
    def of(cls, error: float, deflection: float, magnifications: np.ndarray) -> Self:
        """The determinant includes the integral over the source, whose prior is sqrt det sum M^T M."""
        axes, stretches, _ = np.linalg.svd(magnifications)
        variances = error**2 + (deflection * stretches) ** 2
        whitening = axes.mT / np.sqrt(variances)[..., None]
        measured, prior = (
            np.linalg.slogdet((each.mT @ each).sum(0))[1]
            for each in (whitening @ magnifications, magnifications)
        )
        total = np.log(2 * math.pi * variances).sum() + measured - prior - 2 * math.log(2 * math.pi)
        return cls(*(jnp.asarray(value, float) for value in (error, deflection, whitening, total)))

    def magnified(self, magnifications: np.ndarray) -> Self:
        return self.of(float(self.error), float(self.deflection), magnifications)

    def loosened(self, factor: float) -> Self:
        total = self.log_determinant + 4 * (len(self.whitening) - 1) * math.log(factor)
        return type(self)(self.error * factor, self.deflection * factor, self.whitening / factor, total)
