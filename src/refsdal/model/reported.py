"""The numbers that a fit reports: the free parameters, and what a paper's table needs besides."""

import jax.numpy as jnp
from jax import Array

from refsdal.inference.compiling import compiled
from refsdal.inference.parameters import Component
from refsdal.inference.tree import join, walk
from refsdal.lensing.distances import Cosmology
from refsdal.lensing.geometry import Position
from refsdal.model.declaration import Model
from refsdal.model.posterior import Posterior
from refsdal.model.term import SCALARS, Quantity


def lens_centre(model: Model) -> tuple[Array | float, Array | float]:
    centres = (getattr(part, "center", None) for part in model.lens.parts("mass").values())
    return next((centre.xy for centre in centres if isinstance(centre, Position)), (0.0, 0.0))


def _of_model(model: Model, scale: Array) -> Quantity:
    theta_e = model.tracer().einstein_radius(lens_centre(model), scale)
    found = {("theta_e_total", "arcsec"): theta_e}
    if model.has_redshifts:
        density = (model.cosmology or Cosmology(h0=70.0)).critical_density(model.lens.z, model.source.z)  # type: ignore[arg-type]
        found["einstein_mass", "solar masses"] = jnp.pi * theta_e**2 * density
    if model.cosmology is not None:
        found["ddt_model", "Mpc"] = model.observed_ddt()
        found["h0_model", "km/s/Mpc"] = model.cosmology.h0
    for name, node in walk(model):
        if isinstance(node, Component):
            found |= {
                (join(name, key), "deg" * key.endswith("angle")): v for key, v in node.derived().items()
            }
    return found


@compiled
def reported(posterior: Posterior, x: Array, scale: Array) -> Quantity:
    """`scale` is the Einstein radius to within a factor of ten."""
    (model, blocks), layout = posterior.bind(x), posterior.layout
    values = layout.values(blocks[SCALARS])
    found = {
        (name.removeprefix("source.") if name.startswith("source.quasar.") else name, unit): values[name]
        for name, unit in zip(layout.free_names, layout.units, strict=False)
        if ".first_psf." not in name and name != "cosmology.h0"
    }
    found |= _of_model(model, scale)
    for term in posterior.terms.values():
        found |= term.derived(model, blocks)
    return found
