"""The numbers that a fit reports: the free parameters, and what a paper's table needs besides."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from refsdal.files.toml import join
from refsdal.inference.layout import Layout
from refsdal.inference.parameters import Component
from refsdal.inference.rows import Rowwise
from refsdal.inference.tree import walk
from refsdal.lensing.flexion import flexion_shift
from refsdal.lensing.geometry import Position
from refsdal.lensing.lens import Lens
from refsdal.model.declaration import Galaxy, Model
from refsdal.model.planes import plane_of
from refsdal.model.posterior import Posterior
from refsdal.model.term import SCALARS, Quantity


def _mass_centre(galaxy: Galaxy) -> tuple[Array | float, Array | float]:
    centres = (getattr(part, "center", None) for part in galaxy.parts("mass").values())
    return next((centre.xy for centre in centres if isinstance(centre, Position)), (0.0, 0.0))


def lens_centre(model: Model) -> tuple[Array | float, Array | float]:
    return _mass_centre(model.lens)


def _distances(model: Model) -> Quantity:
    """The true ddt and h0 appear only where the mass sheets are declared."""
    found = {}
    if model.cosmology is not None:
        found["ddt_model", "Mpc"] = model.observed_ddt()
        found["h0_model", "km/s/Mpc"] = model.cosmology.h0 / model.sheet_factor()
        if model.sheets:
            found["h0", "km/s/Mpc"] = model.cosmology.h0
    if model.sheets and model.observed_ddt() is not None:
        found["ddt", "Mpc"] = model.observed_ddt() / model.sheet_factor()
    return found


def _flexion_shift(model: Model, galaxy: Galaxy, theta_e: Array) -> Array:
    masses, (x, y), (x0, y0) = list(galaxy.parts("mass").values()), _mass_centre(galaxy), lens_centre(model)
    own = getattr(masses[0], "theta_e", None) if len(masses) == 1 else None
    own = Lens.single_plane(masses).einstein_radius((x, y), 0.3 * theta_e) if own is None else own
    z_lens, z_source = (
        (model.lens.z, model.source.z) if model.has_redshifts else (0.5, 2.0)
    )  # Any pair serves.
    z_own = z_lens if galaxy.z is None else galaxy.z
    redshifts: Any = {"z_neighbour": z_own, "z_lens": z_lens, "z_source": z_source}
    return flexion_shift(theta_e, own, jnp.hypot(x - x0, y - y0), **redshifts, cosmology=model.distances)


def _of_model(model: Model, scale: Array) -> Quantity:
    """`model` has its centres as declared."""
    theta_e = model.tracer().einstein_radius(lens_centre(model), scale)
    found = {("theta_e_total", "arcsec"): theta_e} | _distances(model)
    if model.has_redshifts:
        density = model.distances.critical_density(model.lens.z, model.source.z)  # type: ignore[arg-type]
        external = model.sheets.get("line_of_sight.kappa_ext", 0.0)
        found["einstein_mass", "solar masses"] = jnp.pi * theta_e**2 * density * (1 - external)
    for name, galaxy in model.galaxies.items():
        if galaxy.parts("mass") and plane_of(galaxy) < plane_of(model.source):
            found[f"galaxies.{name}.flexion_shift", "arcsec"] = _flexion_shift(model, galaxy, theta_e)
    for name, node in walk(model):
        if isinstance(node, Component):
            found |= {
                (join(name, key), "deg" * key.endswith("angle")): v for key, v in node.derived().items()
            }
    return found


@Rowwise
def reported(posterior: Posterior, x: Array, scale: Array) -> Quantity:
    """`scale` is the Einstein radius to within a factor of ten."""
    (model, blocks), layout = posterior.bind(x), posterior.layout
    values = layout.values(blocks[SCALARS])
    found = {
        (name.removeprefix("source.") if name.startswith("source.quasar.") else name, unit): values[name]
        for name, unit in zip(layout.free_names, layout.units, strict=False)
        if ".first_psf." not in name and name != "cosmology.h0"
    }
    found |= _of_model(Layout.bind(layout, blocks[SCALARS]), scale)
    for term in posterior.terms.values():
        found |= term.derived(model, blocks)
    return found
