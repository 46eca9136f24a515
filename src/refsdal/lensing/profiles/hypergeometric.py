"""The angular part of an elliptical power law's deflection (Tessore & Metcalf 2015), in real arithmetic."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike


def _pade(t: ArrayLike, degree: int) -> tuple[Array, Array]:
    """Numerator and denominator of the diagonal Pade approximant of 2F1(1, t/2; 2 - t/2; zeta)."""
    k = np.arange(degree)
    a, c = t / 2, 2 - t / 2
    series = jnp.append(1.0, jnp.cumprod((a + k) / (c + k)))
    ratios = (k - degree) * (k - a - degree) / ((k + 1 - c - 2 * degree) * (k + 1))
    denominator = jnp.append(1.0, jnp.cumprod(ratios))
    return jnp.convolve(series, denominator)[: degree + 1], denominator


def _polynomial(coefficients: Array, real: Array, imaginary: Array, norm: Array) -> tuple[Array, Array]:
    """A real polynomial at a complex point of squared modulus `norm`, by Goertzel's real recurrence."""
    last, before = coefficients[-1], 0.0
    for k in range(len(coefficients) - 2, 0, -1):
        last, before = coefficients[k] + 2 * real * last - norm * before, last
    return coefficients[0] + real * last - norm * before, imaginary * last


def angular_part(ux: Array, uy: Array, e1: ArrayLike, e2: ArrayLike, t: ArrayLike) -> tuple[Array, Array]:
    """u 2F1(1, t/2; 2 - t/2; -conj(e) u^2) for complex u and e with |u| <= 1."""
    cos, sin = ux**2 - uy**2, 2 * ux * uy
    real, imaginary = -e1 * cos - e2 * sin, e2 * cos - e1 * sin
    norm = real**2 + imaginary**2
    numerator, denominator = _pade(t, 10 if real.dtype == jnp.float64 else 5)
    pr, pi = _polynomial(numerator, real, imaginary, norm)
    qr, qi = _polynomial(denominator, real, imaginary, norm)
    scale = 1 / (qr**2 + qi**2)
    fr, fi = scale * (pr * qr + pi * qi), scale * (pi * qr - pr * qi)
    return ux * fr - uy * fi, ux * fi + uy * fr
