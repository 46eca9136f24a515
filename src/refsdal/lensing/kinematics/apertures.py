"""Slits, fibres and radial bins, centred on the galaxy and blurred by the seeing. Sizes are in arcseconds."""

import math
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import numpy as np
from scipy.special import chndtr, gammainccinv, ndtr

from refsdal.errors import InputError
from refsdal.lensing.kinematics.grid import LOG_RADII, basis

_FINE, _STEP = np.linspace(LOG_RADII[0], LOG_RADII[-1], 2000, retstep=True)


def _seeing_gaussians(fwhm: float, moffat_beta: float | None) -> list[tuple[float, float]]:
    """The seeing as (share, sigma) pairs. A Moffat is a mixture of Gaussians whose precision is gamma."""
    if not 0 < fwhm < math.inf:
        raise InputError(f"the seeing is {fwhm}; give its full width at half maximum in arcseconds, above 0")
    if moffat_beta is None:
        return [(1.0, fwhm / math.sqrt(8 * math.log(2)))]
    if not 1.2 <= moffat_beta < math.inf:
        raise InputError(
            f"the Moffat beta is {moffat_beta}; give at least 1.2, or leave it out for a Gaussian"
        )
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    width = fwhm / (2 * math.sqrt(2 ** (1 / moffat_beta) - 1))
    sigmas = width / np.sqrt(2 * gammainccinv(moffat_beta - 1, ndtr(nodes)))
    return [
        (share, sigma) for share, sigma in zip(weights / weights.sum(), sigmas, strict=True) if share > 1e-7
    ]


class Aperture(eqx.Module):
    """A place where a dispersion is measured. `seeing` is the FWHM of a Gaussian, or else of a Moffat."""

    # Sums over the radial grid that give the integrals of f(r) W and f(r) W (R / r)^2 through the galaxy,
    # where W(R) is the share of the light from projected radius R that enters the aperture.
    weights: Any

    @classmethod
    def slit(cls, length: float, width: float, *, seeing: float, moffat_beta: float | None = None) -> Self:
        if not (0 < length < math.inf and 0 < width < math.inf):
            raise InputError(f"the slit is {length} by {width}; give two positive sizes in arcseconds")
        angle = (np.arange(64)[:, None] + 0.5) * np.pi / 128

        def share(radius: np.ndarray, sigma: float) -> np.ndarray:
            along, across = (
                ndtr((size / 2 - offset) / sigma) - ndtr((-size / 2 - offset) / sigma)
                for size, offset in ((length, radius * np.cos(angle)), (width, radius * np.sin(angle)))
            )
            return np.mean(along * across, axis=0)

        return cls._blurred(share, seeing, moffat_beta)

    @classmethod
    def annulus(cls, inner: float, outer: float, *, seeing: float, moffat_beta: float | None = None) -> Self:
        """A radial bin between two radii."""
        if not 0 <= inner < outer < math.inf:
            raise InputError(f"the aperture runs from radius {inner} to {outer}; give 0 <= inner < outer")

        def share(radius: np.ndarray, sigma: float) -> np.ndarray:
            offset = np.minimum(radius, outer + 12 * sigma) / sigma
            return chndtr((outer / sigma) ** 2, 2, offset**2) - chndtr((inner / sigma) ** 2, 2, offset**2)

        return cls._blurred(share, seeing, moffat_beta)

    @classmethod
    def fibre(cls, diameter: float, *, seeing: float, moffat_beta: float | None = None) -> Self:
        return cls.annulus(0.0, diameter / 2, seeing=seeing, moffat_beta=moffat_beta)

    @classmethod
    def _blurred(
        cls, share: Callable[[np.ndarray, float], np.ndarray], seeing: float, moffat_beta: float | None
    ) -> Self:
        radius = np.exp(_FINE)
        gathered = sum(part * share(radius, sigma) for part, sigma in _seeing_gaussians(seeing, moffat_beta))
        # Average over each shell, on which R / r = sech u and the element of area is sech^2 u du.
        u = (np.arange(2000) + 0.5) * 0.01
        sech = 1 / np.cosh(u)
        on_shells = np.interp(_FINE[:, None] + np.log(sech), _FINE, gathered)
        averages = 0.01 * np.stack([sech**2, sech**4]) @ on_shells.T
        return cls(4 * np.pi * _STEP * averages @ basis()(_FINE) * np.exp(3 * LOG_RADII))
