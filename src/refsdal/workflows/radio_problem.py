"""What a fit to visibilities accepts, the defaults that it fills in, and its ladder of resolutions."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refsdal.errors import InputError
from refsdal.files.toml import unknown_key
from refsdal.inference.layout import Layout
from refsdal.inference.parameters import Ref
from refsdal.inference.tree import replace_named
from refsdal.lensing.geometry import Position
from refsdal.light.pixels import Pixels
from refsdal.model.declaration import Band, Model
from refsdal.model.visibility_posterior import ModelTracer
from refsdal.radio.block import ARCSEC, sky_axes
from refsdal.radio.reduction import Reduction
from refsdal.radio.taper import coarse_mask
from refsdal.workflows import completion
from refsdal.workflows.framing import around, nominal
from refsdal.workflows.guesses import Guess, starting_values

_COARSEST = 600  # vertices
_OFFSET_SCATTER = 0.05  # Einstein radii, between the astrometry of two data sets


def check(model: Model, data: Mapping[str, Any]) -> None:
    """Refuse, before any long work, what cannot be fitted to visibilities."""
    for name, band in model.data.items():
        if name not in data:
            raise InputError(f"data.{name}: no such data set; {unknown_key(name, data)}")
        for key in (key for key, value in vars(band).items() if value is not None and key != "offset"):
            raise InputError(f"data.{name}.{key}: applies only to images; remove it")
    if model.source.quasar is not None:
        raise InputError("quasar: the source of visibilities is pixelated, cores and all; remove the quasar")
    light = model.source.light
    if not isinstance(light, Pixels) or light.regularization == "curvature":
        raise InputError(
            "source.light: visibilities take only pixels, with the brightness or the gradient prior"
        )
    if light.size is not None:
        raise InputError("source.light.size: visibilities have a vertex in each pixel; set their pixel_scale")
    for name, galaxy in model.named_galaxies():
        if galaxy is not model.source and model.is_lensed(galaxy) and galaxy.parts("light"):
            raise InputError(f"{name}.light: visibilities take only one source; remove this light")
        if not isinstance(galaxy.position, Position | None):
            raise InputError(f"{name}.position: visibilities have no pixels; give east and north")
    completion.galaxy_places(model, {})


def is_concentrated(model: Model) -> bool:
    return model.source.light.regularization == "brightness"


def given_position(model: Model) -> complex | None:
    """The user's place of the lens as x + i y, from the first data set's phase centre."""
    return None if model.lens.position is None else complex(*nominal(model.lens.position))


@dataclass(frozen=True, eq=False)
class RadioProblem:
    """A model with nothing left out, its rays, and its starting point as standard normal variables."""

    model: Model
    tracer: ModelTracer
    start: np.ndarray
    theta_e: float


def complete(
    model: Model, reductions: Mapping[str, Reduction], mass: np.ndarray, center: complex
) -> RadioProblem:
    """`mass` and `center` are those of the first lens. The radio sky holds no light but the source's."""
    given, theta_e, light = given_position(model), float(mass[0]), model.source.light
    origin = complex(round(center.real, 4), round(center.imag, 4)) if given is None else given
    model = replace_named(
        completion.without_light(model), "lens.position", Position(-origin.real, origin.imag)
    )
    places = completion.galaxy_places(model, {})
    model = completion.with_centres(model, places, theta_e)
    declared = {name: band for name, band in model.data.items() if band.offset is not None}
    (lead, *rest), scatter = reductions, _OFFSET_SCATTER * theta_e
    offset: Any = Ref(f"data.{lead}.offset", scatter) if lead in declared else around(0, 0, scatter)
    bands = dict.fromkeys(rest, Band(offset=offset)) | declared
    model = replace_named(replace(model, data=bands), "source.light", light)
    wanted = starting_values(model, places, Guess(*mass, 0.0, 0.0, 0.0))  # type: ignore[call-arg]
    leader = f"lens.{next(iter(model.lens.parts('mass')), 'mass')}.center"
    wanted |= {f"{leader}.east": (origin - center).real, f"{leader}.north": (center - origin).imag}
    layout, first = Layout.of(completion.only_parameters(model)), next(iter(reductions.values()))
    origins = {name: origin + _phase_centre_in(each, first) for name, each in reductions.items()}
    return RadioProblem(model, ModelTracer(layout, origins), layout.locate(wanted), theta_e)


def _phase_centre_in(reduction: Reduction, first: Reduction) -> complex:
    """The first data set's phase centre as a place in another. Where either is unknown, they are the same."""
    if reduction.phase_center is None or first.phase_center in (None, reduction.phase_center):
        return 0j
    east, north = sky_axes(*reduction.phase_center)[:2] @ sky_axes(*first.phase_center)[2] / ARCSEC  # type: ignore[misc]
    return complex(-east, north)


def ladder(reductions: Mapping[str, Reduction]) -> list[dict[str, int]]:
    """Each data set's stride at each level, from coarse to fine. A level about halves the pixels' side."""
    strides = {}
    for name, reduction in reductions.items():
        tried = itertools.count(max(1, int(np.sqrt(reduction.mask.sum() / _COARSEST))))
        counts = ((k, (coarse_mask(reduction.mask, k) if k > 1 else reduction.mask).sum()) for k in tried)
        strides[name] = next(stride for stride, count in counts if count <= _COARSEST)
    levels = [strides]
    while max(levels[-1].values()) > 1:
        levels.append({name: -(-stride // 2) if stride > 3 else 1 for name, stride in levels[-1].items()})
    return levels
