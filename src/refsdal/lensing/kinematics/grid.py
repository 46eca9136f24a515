"""The radial grid of the Jeans solver. On it every integral is a fixed matrix, built from quintic splines."""

from functools import cache

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

LOG_RADII = np.linspace(np.log(1e-5), np.log(1e5), 224)  # arcseconds


@cache
def basis() -> BSpline:
    """For each node, the spline in ln r that is 1 there and 0 at the others."""
    return make_interp_spline(LOG_RADII, np.eye(len(LOG_RADII)), k=5)


@cache
def outward_integral() -> np.ndarray:
    """The integral over ln r from each node outwards."""
    return np.ascontiguousarray(basis().antiderivative()(LOG_RADII)[::-1, ::-1])


@cache
def deprojection() -> np.ndarray:
    """Abel's inversion, rho(r) = -1/pi int I'(R) dR / sqrt(R^2 - r^2), with R = r exp(u^2)."""
    roots, weights = np.polynomial.legendre.leggauss(96)
    slope = basis().derivative()
    matrix = np.zeros((len(LOG_RADII), len(LOG_RADII)))
    for row, log_radius in zip(matrix, LOG_RADII[:-1], strict=False):
        last = np.sqrt(LOG_RADII[-1] - log_radius)
        u = last * (roots + 1) / 2
        kernel = last * weights * u / np.sqrt(np.expm1(2 * u**2))
        row[:] = -kernel @ slope(log_radius + u**2) / (np.pi * np.exp(log_radius))
    return matrix
