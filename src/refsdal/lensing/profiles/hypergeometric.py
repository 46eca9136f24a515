"""The deflection of an elliptical power law (Tessore & Metcalf 2015), in a form that is smooth at q = 1.

With z = x + i y, e = e1 + i e2, w = z - e conj(z) and u = w / |w|, the convergence (1 - t/2) R^-t deflects by
w R^-t F(zeta), where zeta = -conj(e) u^2 and F = 2F1(1, t/2; 2 - t/2; zeta).
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from refsdal.inference.parameters import Parameter
from refsdal.lensing.profiles.base import radius_squared
from refsdal.lensing.profiles.pairs import Pair


def _pade(a: Parameter, c: Parameter, degree: int) -> tuple[Array, Array]:
    """Numerator and denominator of the diagonal Pade approximant of 2F1(1, a; c; zeta)."""
    k, power = np.arange(degree), np.arange(degree + 1)

    def running_product(factors: Array) -> Array:  # compiles several times faster than cumprod
        return jnp.exp(jnp.sum((k < power[:, None]) * jnp.log(factors), axis=1))

    series = running_product((a + k) / (c + k))
    ratios = (degree - k) * (a + degree - k) / ((c + 2 * degree - k - 1) * (k + 1))
    denominator = running_product(ratios) * (-1) ** power
    lag = power[:, None] - power
    return jnp.sum((lag >= 0) * series[abs(lag)] * denominator, axis=1), denominator


def _polynomial(coefficients: Array, zeta: Pair) -> Pair:
    """A real polynomial at a complex point, by Goertzel's real recurrence."""
    twice, norm = 2 * zeta.x, zeta.norm
    last, before = coefficients[-1], coefficients[-1] * 0
    for k in range(len(coefficients) - 2, 0, -1):
        last, before = coefficients[k] + twice * last - norm * before, last
    return zeta * last + (coefficients[0] - norm * before)


def hypergeometric_tail(zeta: Pair, t: Parameter) -> Pair:
    """(F - 1) / zeta. Degree n leaves an error of about ((1 - r) / (1 + r))^(2n + 2), r^2 = 1 - |e|."""
    degree = 9 if jnp.result_type(zeta.x) == jnp.float64 else 4
    numerator, denominator = _pade(1 + t / 2, 3 - t / 2, degree)
    return _polynomial(numerator * (t / (4 - t)), zeta) / _polynomial(denominator, zeta)


def hypergeometric(zeta: Pair, t: Parameter) -> Pair:
    """F = 2F1(1, t/2; 2 - t/2; zeta), for |zeta| < 1."""
    return zeta * hypergeometric_tail(zeta, t) + 1


def _polar(z: Pair, e: Pair) -> tuple[Pair, Pair, Array, Array]:
    """w, u^2, 1 / |w|^2 and ln R."""
    w = Pair((1 - e.x) * z.x - e.y * z.y, (1 + e.x) * z.y - e.y * z.x)
    squared = radius_squared(*w.xy)
    inverse = lax.reciprocal(squared)
    return w, w * w * inverse, inverse, jnp.log(squared / (1 - e.norm)) / 2


@jax.custom_jvp
def unit_deflection(x: Array, y: Array, e1: Parameter, e2: Parameter, t: Parameter) -> tuple[Array, Array]:
    """The deflection for theta_e = 1, about the origin."""
    e = Pair(e1, e2)
    w, u2, _, log_radius = _polar(Pair(x, y), e)
    return (w * jnp.exp(-t * log_radius) * hypergeometric(-e.conj * u2, t)).xy


@partial(unit_deflection.defjvp, symbolic_zeros=True)
def _derivatives(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
    """Closed forms, with which second derivatives compile four times faster."""
    z, e, t = Pair(*primals[:2]), Pair(*primals[2:4]), jnp.asarray(primals[4], float)
    alpha = Pair(*unit_deflection(*primals))
    w, u2, inverse, log_radius = _polar(z, e)
    falloff, zeta = jnp.exp(-t * log_radius), -e.conj * u2

    kappa = (1 - t / 2) * falloff
    gamma = (alpha * (1 - t) - z * kappa) * z * (1 / radius_squared(*z.xy))  # Euler's homogeneity relation
    tail, tail_by_t = jax.jvp(lambda t: hypergeometric_tail(zeta, t).xy, (t,), (jnp.ones_like(t),))
    # F obeys (1 - zeta) F' = F t/2 - (1 - t/2) (F - 1) / zeta.
    by_zeta = (alpha * (t / 2) - w * kappa * Pair(*tail)) / (-zeta + 1)

    def by_shape(de: Pair) -> Pair:
        dlogw = -de * (z * w).conj * inverse
        stretch = (1 - t) * dlogw.x - t * (e.conj * de).x / (1 - e.norm)
        return alpha * Pair(stretch, dlogw.y) + by_zeta * (zeta * Pair(0, 2 * dlogw.y) - de.conj * u2)

    columns = [
        gamma + kappa,
        Pair(gamma.y, kappa - gamma.x),
        by_shape(Pair(1, 0)),
        by_shape(Pair(0, 1)),
        w * falloff * zeta * Pair(*tail_by_t) - alpha * log_radius,
    ]
    terms = [
        c * step for c, step in zip(columns, tangents, strict=True) if not isinstance(step, SymbolicZero)
    ]
    return alpha.xy, sum(terms[1:], terms[0]).xy
