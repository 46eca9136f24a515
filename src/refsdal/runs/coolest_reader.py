"""A COOLEST template as a `Model`. It is read as plain JSON, so no object that it names is ever built."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from refsdal.errors import InputError
from refsdal.inference.layout import Layout
from refsdal.lensing.profiles import Shear
from refsdal.light.pixels import Pixels
from refsdal.model.declaration import Galaxy, Model
from refsdal.runs.config_values import naming, read_setting
from refsdal.runs.coolest_profiles import LIGHTS, MASSES, from_coolest

_FREE_FORM = ("Shapelets", "PixelatedRegularGrid", "IrregularGrid")


def read_coolest(path: Path | str) -> Model:
    """The galaxies with every parameter fixed at its point estimate, and their amplitudes free.

    The main lens is the galaxy of the largest Einstein radius, and the source is the first one behind it
    with no mass. Free-form light becomes `Pixels`. The file's cosmology and data are not read.
    """
    with naming(str(path)):
        try:
            # The "_pyAPI" flavour wraps each list in a tagged table.
            table = json.loads(Path(path).read_bytes(), object_hook=lambda held: held.get("py/seq", held))
            model = _model(table["lensing_entities"])
        except OSError as error:
            raise InputError(f"{error.strerror}; give the path of a COOLEST .json file") from None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"not a COOLEST template ({cause}); check the file") from None
        Layout.of(model)  # for its checks of each value's range
    return model


def _model(entities: list[dict[str, Any]]) -> Model:
    galaxies: dict[str, Galaxy] = {}
    for entity in entities:
        name = re.sub(r"[^\w+-]+", "_", entity.get("name") or "galaxy")
        while name in galaxies:
            name += "_"
        with naming(name):
            galaxies[name] = _galaxy(entity)
    radii = {
        name: max((getattr(part, "theta_e", 0) for part in galaxy.parts("mass").values()), default=0)
        for name, galaxy in galaxies.items()
    }
    if not any(radii.values()):
        raise InputError("no galaxy has an Einstein radius; give a template of a lens model")
    lens = galaxies.pop(max(radii, key=radii.__getitem__))
    for entity, name in zip(entities, radii, strict=True):
        if entity["type"] == "MassField" and name in galaxies and galaxies[name].z in (None, lens.z):
            field = galaxies.pop(name)
            lens = replace(lens, mass=(*lens.mass, *field.mass), shear=(*lens.shear, *field.shear))
    behind = [
        name
        for name, galaxy in galaxies.items()
        if not galaxy.parts("mass", "shear") and (not lens.z or not galaxy.z or galaxy.z > lens.z)
    ]
    chosen = "source" if "source" in behind else next(iter(behind), None)
    source = galaxies.pop(chosen) if chosen else Galaxy()
    if not (lens.z and source.z):  # Further redshifts mean nothing without these two.
        galaxies = {name: replace(one, z=None) if one.z == lens.z else one for name, one in galaxies.items()}
    return Model(_tidy(lens), _tidy(source), {name: _tidy(galaxy) for name, galaxy in galaxies.items()})


def _galaxy(entity: dict[str, Any]) -> Galaxy:
    masses = [_profile(profile, MASSES) for profile in entity.get("mass_model") or []]
    lights = [one for one in entity.get("light_model") or [] if one["type"] not in ("LensedPS", "Uniform")]
    free_form = any(profile["type"] in _FREE_FORM for profile in lights)
    return Galaxy(
        z=read_setting(entity["redshift"], float | None, "redshift") or None,
        mass=tuple(part for part in masses if not isinstance(part, Shear)),
        shear=tuple(part for part in masses if isinstance(part, Shear)),
        light=(Pixels(),) if free_form else tuple(_profile(profile, LIGHTS) for profile in lights),
    )


def _profile(profile: dict[str, Any], known: dict[str, Any]) -> Any:
    if (kind := profile["type"]) not in known:
        raise InputError(f"the profile {kind} cannot be read; replace it with one of {', '.join(known)}")

    def value(name: str) -> float:
        given = profile["parameters"][name]["point_estimate"]["value"]
        return read_setting(given, float, f"{kind}.{name}", "give a point estimate")

    return from_coolest(kind, value)


def _tidy(galaxy: Galaxy) -> Galaxy:
    """A lone profile stands by itself, so that its names are the usual ones."""
    parts = {key: getattr(galaxy, key) for key in ("mass", "shear", "light")}
    return replace(galaxy, **{key: held[0] for key, held in parts.items() if held and len(held) == 1})
