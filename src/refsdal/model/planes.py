"""A model's deflectors as redshift planes, and where the galaxies lie in them."""

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp

from refsdal.inference.tree import children, with_children
from refsdal.lensing.geometry import Position
from refsdal.lensing.lens import Lens

if TYPE_CHECKING:
    from refsdal.model.declaration import Galaxy, Model


def _planes(model: "Model") -> list[tuple[Any, list[Any]]]:
    return [(held.z or model.lens.z, [part]) for _, held, part in model.named_parts("mass", "shear")]


def reference_redshift(model: "Model") -> Any:
    """Masses are stated for the main source, unless one lies at or behind it; then for the farthest."""
    behind = any(at >= model.source.z for at, _ in _planes(model))
    return max(held.z or 0 for _, held in model.named_galaxies()) if behind else model.source.z


def deflectors(model: "Model", z: Any) -> Lens:
    """Those in front of redshift z, whose centres must be in their own planes."""
    planes = _planes(model)
    if z == model.source.z and all(at == model.lens.z for at, _ in planes):
        return Lens.single_plane([part for _, (part,) in planes])
    z_lens = model.lens.z if z > model.lens.z else min(at for at, _ in planes)
    return Lens.multi_plane(planes, model.distances, z, z_lens=z_lens, z_reference=reference_redshift(model))  # type: ignore[arg-type]


def _is_deflected(model: "Model", galaxy: "Galaxy") -> bool:
    z = galaxy.z or model.lens.z
    return model.has_redshifts and any(at < z for at, _ in _planes(model))


def _centres(galaxy: "Galaxy", *kinds: str) -> dict[str, Position]:
    centres = {key: getattr(part, "center", None) for key, part in galaxy.parts(*kinds).items()}
    return {key: centre for key, centre in centres.items() if isinstance(centre, Position)}


def with_seen_default(model: "Model", galaxy: "Galaxy") -> "Galaxy":
    """A galaxy that is placed by its position alone stays where it is seen."""
    placed = (galaxy.position is not None or galaxy is model.lens) and not _centres(galaxy, "mass", "light")
    is_seen = galaxy.seen is None and placed and _is_deflected(model, galaxy)
    return with_children(galaxy, {"seen": True}) if is_seen else galaxy


def _replaced(node: Any, name: str, value: Any) -> Any:
    """As `replace_named`, but without the checks and defaults of a declaration."""
    key, _, rest = name.partition(".")
    return with_children(node, {key: _replaced(children(node)[key], rest, value) if rest else value})


def in_own_planes(model: "Model") -> "Model":
    """With the centres of each `seen` galaxy traced through the nearer planes, from the nearest galaxy on.

    The model must hold numbers. The light of a galaxy that is not behind the main lens is never deflected.
    """
    seen = [(galaxy.z or model.lens.z, name) for name, galaxy in model.named_galaxies() if galaxy.seen]
    for z, name in sorted(seen):
        galaxy = model.galaxy(name)
        centres = _centres(galaxy, "mass", *["light"] * model.is_lensed(galaxy))
        if centres and _is_deflected(model, galaxy):
            x, y = deflectors(model, z).trace(*jnp.array([centre.xy for centre in centres.values()]).T)
            for index, key in enumerate(centres):
                model = _replaced(model, f"{name}.{key}.center", Position(-x[index], y[index]))
        model = _replaced(model, f"{name}.seen", False)
    return model
