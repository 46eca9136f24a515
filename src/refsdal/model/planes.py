"""A model's deflectors as redshift planes, and where the galaxies lie in them.

Only the planes' numbers steer the code. Redshifts enter it as values, so they cause no new compilation.
"""

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp

from refsdal.errors import InputError
from refsdal.inference.tree import children, with_children
from refsdal.lensing.geometry import Position
from refsdal.lensing.lens import Lens
from refsdal.model.redshifts import checked_redshifts

if TYPE_CHECKING:
    from refsdal.model.declaration import Galaxy, Model


def plane_of(galaxy: Galaxy) -> int:
    if galaxy.plane is None:
        raise InputError("this galaxy belongs to no model; take it from one, as model.galaxy(name)")
    return galaxy.plane


def numbered(model: Model) -> dict[str, Galaxy]:
    """The galaxies by name, with their planes counted from the main lens's, and their redshifts checked."""
    redshifts = checked_redshifts({name: galaxy.z for name, galaxy in model.named_galaxies()})
    depths = {name: z or redshifts["lens"] or 0 for name, z in redshifts.items()}
    if not model.has_redshifts:
        depths = dict.fromkeys(depths, 0) | {"source": 1}
    place = sorted(set(depths.values())).index
    return {
        name: with_children(
            galaxy, {"z": redshifts[name], "plane": place(depths[name]) - place(depths["lens"])}
        )
        for name, galaxy in model.named_galaxies()
    }


def _masses(model: Model) -> dict[int, list[Any]]:
    """The profiles of each plane that has any, from the nearest on."""
    found: dict[int, list[Any]] = {}
    for _, galaxy, part in model.named_parts("mass", "shear"):
        found.setdefault(plane_of(galaxy), []).append(part)
    return dict(sorted(found.items()))


def _redshifts(model: Model) -> dict[int, Any]:
    return {plane_of(galaxy): galaxy.z for _, galaxy in model.named_galaxies() if galaxy.z is not None}


def reference_redshift(model: Model) -> Any:
    """Masses are stated for the main source, unless one lies at or behind it; then for the farthest."""
    behind, redshifts = any(at >= plane_of(model.source) for at in _masses(model)), _redshifts(model)
    return redshifts[max(redshifts)] if behind else model.source.z


def deflectors(model: Model, plane: int) -> Lens:
    """Those in front of a plane, whose centres must be in their own planes."""
    masses, z = _masses(model), _redshifts(model)
    if not model.has_redshifts or (plane == model.source.plane and set(masses) <= {0}):
        return Lens.single_plane(masses.get(0, ()))
    if not (nearer := [(z[at], parts) for at, parts in masses.items() if at < plane]):
        raise InputError("no mass lies in front of this galaxy; give one, or check the redshifts")
    z_lens = model.lens.z if plane > 0 else nearer[0][0]
    return Lens.ordered_planes(nearer, model.distances, z[plane], z_lens, reference_redshift(model))


def _is_deflected(model: Model, galaxy: Galaxy) -> bool:
    return model.has_redshifts and any(at < plane_of(galaxy) for at in _masses(model))


def _centres(galaxy: Galaxy, *kinds: str) -> dict[str, Position]:
    centres = {key: getattr(part, "center", None) for key, part in galaxy.parts(*kinds).items()}
    return {key: centre for key, centre in centres.items() if isinstance(centre, Position)}


def with_seen_default(model: Model, galaxy: Galaxy) -> Galaxy:
    """A galaxy that is placed by its position alone stays where it is seen."""
    placed = (galaxy.position is not None or galaxy is model.lens) and not _centres(galaxy, "mass", "light")
    is_seen = galaxy.seen is None and placed and _is_deflected(model, galaxy)
    return with_children(galaxy, {"seen": True}) if is_seen else galaxy


def _replaced(node: Any, name: str, value: Any) -> Any:
    """As `replace_named`, but without the checks and defaults of a declaration."""
    key, _, rest = name.partition(".")
    return with_children(node, {key: _replaced(children(node)[key], rest, value) if rest else value})


def in_own_planes(model: Model) -> Model:
    """With the centres of each `seen` galaxy traced through the nearer planes, from the nearest galaxy on.

    The model must hold numbers. The light of a galaxy that is not behind the main lens is never deflected.
    """
    seen = [(plane_of(galaxy), name) for name, galaxy in model.named_galaxies() if galaxy.seen]
    for plane, name in sorted(seen):
        galaxy = model.galaxy(name)
        centres = _centres(galaxy, "mass", *["light"] * model.is_lensed(galaxy))
        if centres and _is_deflected(model, galaxy):
            x, y = deflectors(model, plane).trace(*jnp.array([centre.xy for centre in centres.values()]).T)
            for index, key in enumerate(centres):
                model = _replaced(model, f"{name}.{key}.center", Position(-x[index], y[index]))
        model = _replaced(model, f"{name}.seen", False)
    return model
