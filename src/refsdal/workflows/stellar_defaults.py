"""What a model needs to know of the stars, where it has dispersions or stellar mass."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from refsdal.errors import InputError
from refsdal.files.toml import unknown_key
from refsdal.inference.priors import Uniform
from refsdal.inference.tree import replace_named
from refsdal.light.profiles import MultiGaussian
from refsdal.model.declaration import Model
from refsdal.model.dispersions import Dispersions
from refsdal.model.starlight import Orbits, Starlight
from refsdal.model.stars import Stars
from refsdal.workflows.guesses import Guess
from refsdal.workflows.journal import Journal


def unmeasured_stars(model: Model) -> dict[str, tuple[str, Stars]]:
    """Each stellar mass whose shape is left to the fit, with its galaxy's name, by dotted name."""
    return {
        f"{owner}.{key}": (owner, part)
        for owner, galaxy in model.named_galaxies()
        for key, part in galaxy.parts("mass").items()
        if isinstance(part, Stars) and part.gaussians is None
    }


def with_stellar_defaults(
    model: Model, data: Mapping[str, Any], images: Sequence[str], journal: Journal
) -> tuple[Model, list[Guess]]:
    """`images` names the images among the data. If a first fit was needed, its lens comes back as a guess."""
    moving = [name for name, item in data.items() if isinstance(item, Dispersions)]
    stars, light = unmeasured_stars(model), model.starlight or Starlight()
    if light.data is not None and light.data not in images:
        remedy = unknown_key(light.data, images) if images else "remove it"
        raise InputError(f"starlight.data: no image is '{light.data}'; {remedy}")
    if images and (stars or (moving and light.r_eff is None)):
        light = replace(light, data=light.data or images[0])
    if moving:
        _check_kinematics(model, light, f"kinematics.{moving[0]}")
        orbits = model.anisotropy or Orbits(a_ani=Uniform(0.5, 5.0))
        model = replace(model, starlight=light, anisotropy=orbits)
    elif model.anisotropy is not None or light.r_eff is not None:
        unused = "starlight.r_eff" if model.anisotropy is None else "anisotropy"
        raise InputError(f"{unused}: serves only dispersions; add [kinematics.NAME], or remove it")
    if not stars:
        return model, []
    for name, (owner, _) in stars.items():
        galaxy = model.galaxy(owner)
        kinds = [type(part) for part in galaxy.parts("light").values()]
        if light.data is None or kinds != [MultiGaussian] or model.is_lensed(galaxy):
            raise InputError(
                f"{name}: stars follow the one multi_gaussian light of an unlensed galaxy in an image;"
                " give that, or use a sersic mass"
            )
    from refsdal.workflows.stellar_mass import measure_stars

    found, guess = measure_stars(model, data, str(light.data), journal)
    for name, measured in found.items():
        model = replace_named(model, name, measured)
    return model, [guess]


def _check_kinematics(model: Model, light: Starlight, name: str) -> None:
    if not model.has_redshifts:
        raise InputError(f"{name}: a dispersion needs redshifts; give lens.z and source.z")
    if not model.lens.parts("mass"):
        raise InputError(f"{name}: the main lens has no mass; give lens.mass")
    if light.r_eff is None and not (light.data and model.lens.parts("light")):
        raise InputError(
            "starlight.r_eff: missing; with no fitted lens light, a dispersion needs its half-light radius"
            " in arcsec"
        )
