"""The main lens's mass must move its stars at the measured speeds."""

from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.inference.tree import children, with_children
from refsdal.lensing.kinematics import Anisotropy, Aperture, velocity_dispersion
from refsdal.model.covariance import log_determinant_of, whitening_of
from refsdal.model.declaration import Model
from refsdal.model.dispersions import Dispersions
from refsdal.model.image_term import ImageTerm
from refsdal.model.planes import reference_redshift
from refsdal.model.stars import Stars
from refsdal.model.term import Blocks, Quantity, Term

_ROUND = {"center": None, "q": None, "angle": None, "e1": 0.0, "e2": 0.0, "twist1": 0.0, "twist2": 0.0}
_LOG_EDGES = np.linspace(np.log(1e-3), np.log(100.0), 201)  # of the rings that sum the light, in arcsec


def _half_light_radius(brightness: Callable[[Array], Array]) -> Array:
    radius = jnp.exp(jnp.array((_LOG_EDGES[1:] + _LOG_EDGES[:-1]) / 2, float))
    enclosed = jnp.cumsum(brightness(radius) * radius**2)
    return jnp.exp(jnp.interp(0.5, enclosed / enclosed[-1], jnp.array(_LOG_EDGES[1:], float)))


class KinematicsTerm(Term):
    """sigma^2 = lambda_int (1 - kappa_ext) times that of the model's mass, by the spherical Jeans equation.

    `image` is the term whose lens light traces the stars, or None where that light is declared.
    """

    names: tuple[str, ...] = eqx.field(static=True)
    apertures: tuple[Aperture, ...]
    measured: Array
    whitening: Array
    image: ImageTerm | None

    @classmethod
    def build(cls, name: str, dispersions: Dispersions, image: ImageTerm | None) -> Self:
        measured, whitening = jnp.asarray(dispersions.values), whitening_of(dispersions.error_matrix)
        return cls(dispersions.names(name), dispersions.apertures, measured, whitening, image)

    @property
    def borrowed_blocks(self) -> tuple[str, ...]:
        return (self.image.block("amplitudes"),) if self.image else ()

    @property
    def log_determinant(self) -> Array:
        return log_determinant_of(self.whitening)

    def _starlight(self, model: Model, blocks: Blocks) -> tuple[Callable[[Array], Array], Array]:
        """The surface brightness as a function of radius, and its half-light radius."""
        if (image := self.image) is None:
            assert model.starlight is not None
            return model.starlight.brightness, model.starlight.r_eff
        parts = tuple(
            with_children(part, {key: value for key, value in _ROUND.items() if key in children(part)})
            for part in model.lens.parts("light").values()
        )
        light = parts if isinstance(model.lens.light, tuple) else parts[0]
        rounded = with_children(model, {"lens": with_children(model.lens, {"light": light})})

        def brightness(radius: Array) -> Array:
            fitted = image.light(rounded, blocks, "lens", radius, jnp.zeros_like(radius))
            # Amplitudes are signed, and all zero when a fit starts; any smooth profile serves until then.
            return jnp.where(fitted.max() > 0, jnp.maximum(fitted, 0), (1 + radius**2) ** -2)

        return brightness, _half_light_radius(brightness)

    def _solve(self, model: Model, blocks: Blocks) -> tuple[Array, Array, Anisotropy]:
        assert model.anisotropy is not None
        brightness, r_eff = self._starlight(model, blocks)
        anisotropy, masses = model.anisotropy.at_size(r_eff), model.lens.parts("mass").values()
        profiles = [part.as_gaussians() if isinstance(part, Stars) else part for part in masses]
        ratio = model.distances.distance_ratio(model.lens.z, reference_redshift(model))  # type: ignore[arg-type]
        sigma = velocity_dispersion(
            profiles, brightness, self.apertures, anisotropy, ratio * model.sheet_factor()
        )
        return sigma, r_eff, anisotropy

    def residuals(self, model: Model, blocks: Blocks) -> Array:
        return self.whitening @ (self._solve(model, blocks)[0] - self.measured)

    def derived(self, model: Model, blocks: Blocks) -> Quantity:
        sigma, r_eff, anisotropy = self._solve(model, blocks)
        found = {(name, "km/s"): value for name, value in zip(self.names, sigma, strict=True)}
        found["starlight.r_eff", "arcsec"] = r_eff
        if anisotropy.r_ani is not None:
            found["anisotropy.r_ani", "arcsec"] = anisotropy.r_ani
        if model.cosmology is not None:
            found["dd", "Mpc"] = model.cosmology.angular_distance(0.0, model.lens.z)  # type: ignore[arg-type]
        return found
