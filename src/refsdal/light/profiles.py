"""Analytic light profiles. Each is a sum of shapes whose amplitudes are linear, and free in every band."""

from abc import abstractmethod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from refsdal.errors import InputError
from refsdal.inference.parameters import Parameter, parameter, setting
from refsdal.inference.priors import LogUniform, Normal, Uniform
from refsdal.lensing.geometry import Elliptical, circularize
from refsdal.lensing.profiles.composite import sersic_b

_LOG_RADII = np.linspace(-12, 9, 127)  # of a quadrature, in r_eff


class Scales(NamedTuple):
    """The smallest and the largest radius, in arcsec, at which a data set measures light."""

    smallest: ArrayLike
    largest: ArrayLike


class LightProfile(Elliptical):
    """Each shape's brightness within its pivot radius is about 1, so the data measure its amplitude."""

    @abstractmethod
    def pivots(self, scales: Scales) -> Array:
        """The pivot radius of each shape."""

    @abstractmethod
    def shapes(self, x: Array, y: Array, scales: Scales) -> Array:
        """The surface brightness of each shape at the points (x, y), with shape (shapes, points)."""

    @abstractmethod
    def fluxes(self, scales: Scales) -> Array:
        """The integral of each shape over the sky, in square arcsec."""

    def amplitudes(self, free: Array, scales: Scales, pixel_area: ArrayLike) -> Array:
        """The amplitudes in use, as light per pixel, given a band's free ones."""
        return free

    def brightness(self, amplitudes: Array, x: Array, y: Array, scales: Scales) -> Array:
        """The sum of the shapes with these amplitudes."""
        return amplitudes @ self.shapes(x, y, scales)


class Sersic(LightProfile):
    """I proportional to exp(-b (r / r_eff)^(1/n)), where r is the intermediate-axis radius.

    A core of half the smallest measured scale keeps the centre smooth. `flux`, in the image's
    unit, is normally left out; it is then free in each band.
    """

    r_eff: Parameter = parameter(LogUniform(0.01, 10.0), bounds=(1e-5, 1e3), unit="arcsec")
    n: Parameter = parameter(Uniform(0.4, 8.0), bounds=(0.3, 12.0))
    flux: Parameter = parameter()

    def _depth(self, radius_squared: Array, scales: Scales) -> Array:
        """Minus the logarithm of the brightness. It is zero at a radius where the galaxy is bright."""

        def at(squared: Array) -> Array:
            # The barrier stops the compiler from repeating this slow logarithm in every derivative.
            logarithm = lax.optimization_barrier(
                jnp.log((squared + (scales.smallest / 2) ** 2) / self.r_eff**2)
            )
            return sersic_b(self.n) * jnp.exp(logarithm / (2 * self.n))

        return at(radius_squared) - at((1 / self.pivots(scales)[0] + 1 / self.r_eff) ** -2)

    def _rings(self, scales: Scales) -> tuple[Array, Array]:
        """The total flux, and the mean brightness seen through a Gaussian window of the pivot's width."""
        squared, pivot = (self.r_eff * jnp.array(np.exp(_LOG_RADII), float)) ** 2, self.pivots(scales)
        depth = jnp.minimum(self._depth(squared, scales), 60.0)
        fluxes = 2 * jnp.pi * squared * (_LOG_RADII[1] - _LOG_RADII[0]) * jnp.exp(-depth)
        return fluxes.sum(), fluxes @ _fading(squared / (2 * pivot**2)) / (2 * jnp.pi * pivot**2)

    def pivots(self, scales: Scales) -> Array:
        return jnp.atleast_1d(jnp.sqrt(scales.smallest * scales.largest))

    def shapes(self, x: Array, y: Array, scales: Scales) -> Array:
        u, v = circularize(*self.offsets(x, y), *self.ellipticity)
        return _fading(self._depth(u**2 + v**2, scales)) * (1 / self._rings(scales)[1][:, None])

    def fluxes(self, scales: Scales) -> Array:
        total, seen = self._rings(scales)
        return total / seen

    def amplitudes(self, free: Array, scales: Scales, pixel_area: ArrayLike) -> Array:
        return free if self.flux is None else self.flux * pixel_area / self.fluxes(scales)


class Exponential(Sersic):
    """A disc: a Sersic profile with n = 1."""

    n: Parameter = parameter(1.0, bounds=(1.0, 1.0))


class MultiGaussian(LightProfile):
    """Concentric Gaussians, with widths in geometric steps between the data's smallest and largest scales.

    The ellipticity is that of the middle one. It changes by (twist1, twist2) from the narrowest to the
    widest, linearly in the logarithm of the width.
    """

    count: int = setting(13)
    twist1: Parameter = parameter(Normal(0.0, 0.1), bounds=(-1.0, 1.0))
    twist2: Parameter = parameter(Normal(0.0, 0.1), bounds=(-1.0, 1.0))

    def __check_init__(self) -> None:
        if not (isinstance(self.count, int) and 2 <= self.count <= 40):
            raise InputError(f"count is {self.count!r}; give a whole number of Gaussians from 2 to 40")

    def pivots(self, scales: Scales) -> Array:
        powers = jnp.linspace(0, 1, self.count)
        return jnp.asarray(scales.smallest * (scales.largest / scales.smallest) ** powers)

    def ellipticities(self) -> tuple[Array, Array]:
        """Each Gaussian's (e1, e2). The twist adds as a distortion does, so the sum stays physical."""
        e1, e2 = self.ellipticity
        along = jnp.linspace(-0.5, 0.5, self.count)
        middle, change = e1 + 1j * e2, along * (self.twist1 + 1j * self.twist2)
        total = (middle + change) / (1 + jnp.conj(middle) * change)
        return total.real, total.imag

    def shapes(self, x: Array, y: Array, scales: Scales) -> Array:
        return gaussians(*self.offsets(x, y), self.pivots(scales), *self.ellipticities())

    def brightness(self, amplitudes: Array, x: Array, y: Array, scales: Scales) -> Array:
        return _summed(amplitudes, _forms(self.pivots(scales), *self.ellipticities()), *self.offsets(x, y))

    def fluxes(self, scales: Scales) -> Array:
        return 2 * jnp.pi * self.pivots(scales) ** 2


def gaussians(x: Array, y: Array, sigma: Array, e1: Array, e2: Array) -> Array:
    """Elliptical Gaussians of unit peak about the origin, with shape (Gaussians, points)."""
    return _gaussians(_forms(sigma, e1, e2), x, y)


def _forms(sigma: Array, e1: Array, e2: Array) -> Array:
    """The factors of x^2, x y and y^2 in each Gaussian's exponent, as rows."""
    (a, c), (b, d) = circularize(1.0, 0.0, e1, e2), circularize(0.0, 1.0, e1, e2)
    return jnp.stack([a**2 + c**2, 2 * (a * b + c * d), b**2 + d**2]) / (2 * sigma**2)


def _gaussians(forms: Array, x: Array, y: Array) -> Array:
    xx, xy, yy = forms[..., None]
    return _fading(xx * x**2 + xy * (x * y) + yy * y**2)


@jax.custom_jvp
def _summed(amplitudes: Array, forms: Array, x: Array, y: Array) -> Array:
    return amplitudes @ _gaussians(forms, x, y)


@_summed.defjvp
def _summed_derivatives(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """The Gaussians are summed first, so no derivative takes an array of Gaussians by points."""
    (amplitudes, forms, x, y), (d_amplitudes, d_forms, dx, dy) = primals, tangents
    shapes = _gaussians(forms, x, y)

    def sums(first: Array, rest: Array) -> tuple[Array, ...]:
        return jnp.unstack(jnp.matmul(jnp.vstack([first, amplitudes * rest]), shapes, precision="highest"))

    (total, xx, xy, yy), (change, d_xx, d_xy, d_yy) = sums(amplitudes, forms), sums(d_amplitudes, d_forms)
    change -= d_xx * x**2 + d_xy * (x * y) + d_yy * y**2
    return total, change - (2 * xx * x + xy * y) * dx - (xy * x + 2 * yy * y) * dy


def _fading(depth: Array) -> Array:
    """exp(-depth), with a floor that keeps far wings clear of denormal numbers, which are slow."""
    return jnp.exp(-jnp.minimum(depth, 25.0))


LIGHT_PROFILES: dict[str, type[LightProfile]] = {
    "sersic": Sersic,
    "exponential": Exponential,
    "multi_gaussian": MultiGaussian,
}
