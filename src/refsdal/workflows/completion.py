"""The defaults that a careful modeller would choose, filled into a model from its data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refsdal.errors import InputError
from refsdal.files.toml import join, unknown_key
from refsdal.imaging.image import Image
from refsdal.imaging.psf import GaussianPsf
from refsdal.inference.parameters import Ref
from refsdal.inference.priors import LogUniform
from refsdal.inference.tree import children, replace_named, walk, with_children
from refsdal.lensing.distances import Cosmology
from refsdal.lensing.geometry import Centered, Position
from refsdal.light.pixels import Pixels
from refsdal.model.declaration import Band, Model
from refsdal.model.delays import Delays
from refsdal.model.fluxes import Fluxes
from refsdal.model.stars import Stars
from refsdal.workflows import framing
from refsdal.workflows.framing import Frame, around, nominal
from refsdal.workflows.guesses import Guess, guess_lens
from refsdal.workflows.journal import Journal
from refsdal.workflows.stellar_defaults import with_stellar_defaults

_LIGHT_SCATTER = 0.1  # arcsec, of a galaxy's light about its rough position
_MASS_SCATTER = 0.1  # arcsec, of the main lens's mass about its light


@dataclass(frozen=True, eq=False)
class Problem:
    """A model with nothing left out, and its data. `places` holds the rough (x, y) of the galaxies."""

    model: Model
    frames: dict[str, Frame]
    others: dict[str, Any]  # the data that are not images
    places: dict[str, tuple[float, float]]
    guesses: list[Guess]

    @property
    def points(self) -> np.ndarray:
        """The rough (x, y) of each quasar image, in the order of their labels."""
        return _points(self.model)

    def only[T](self, kind: type[T]) -> T | None:
        """The one data set of this kind, if there is one."""
        return next((item for item in self.others.values() if isinstance(item, kind)), None)


def _points(model: Model) -> np.ndarray:
    images = model.source.quasar.images if model.source.quasar else {}
    return np.reshape([nominal(place) for _, place in sorted(images.items())], (-1, 2))


def complete(model: Model, data: Mapping[str, Any], journal: Journal | None = None) -> Problem:
    """`journal` keeps the steps of the first fit that a `Stars` mass needs."""
    images = {name: item for name, item in data.items() if isinstance(item, Image)}
    others = {name: item for name, item in data.items() if name not in images}
    _check(model, data, images)
    model, fitted = with_stellar_defaults(model, data, list(images), journal or Journal())
    if images:
        model = _with_quasar_found(model, next(iter(images.values())))
        origin = framing.lens_pixel(model, images)
        model, images = replace_named(model, "lens.position", origin), framing.centred(images, origin)
    else:
        model = without_light(model)
    if (quasar := model.source.quasar) is not None:
        found = {label: framing.quasar_position(label, at, images) for label, at in quasar.images.items()}
        model = replace_named(model, "source.quasar.images", found)
        model = replace_named(model, "source.quasar.knot", framing.knot_position(quasar.knot))
    points = _points(model)
    guesses = fitted or guess_lens(points, images)
    places = galaxy_places(model, images)
    reach = max([2 * guesses[0].theta_e, *(np.hypot(*points.T) + 0.7 * guesses[0].theta_e)])
    frames, bands = {}, {}
    for name, image in images.items():
        band = model.data.get(name, Band())
        radius = band.radius or round(float(max(reach, 16 * image.grid.scale)), 2)
        frames[name] = Frame.cut(name, image, radius, points)
        bands[name] = _band(band, frames[name], model, moves=name != model.lens.position.data)
    model = with_centres(replace(model, data=model.data | bands), places, guesses[0].theta_e)
    return Problem(_with_distances(model, others), frames, others, places, guesses)


def _check(model: Model, data: Mapping[str, Any], images: Mapping[str, Image]) -> None:
    quasar = model.source.quasar
    if not images and not (quasar and quasar.images):
        raise InputError("data: nothing to fit; give an image, or the positions of a quasar's images")
    for name in model.data:
        if name not in data:
            raise InputError(f"data.{name}: no such data set; {unknown_key(name, data)}")
    for name, image in images.items():
        if image.psf is None and (quasar is None or model.data.get(name, Band()).fit_psf is False):
            raise InputError(
                f"data.{name}.psf: missing; give one, since only a quasar's images can replace it"
            )
    for kind, check in ((Delays, Delays.differences), (Fluxes, Fluxes.ratios)):
        sets: list[Any] = [item for item in data.values() if isinstance(item, kind)]
        if len(sets) > 1:
            raise InputError(f"{kind.__name__.lower()}: given twice; put them all in one set")
        for item in sets:
            check(item, sorted(quasar.images) if quasar else [])


def _with_quasar_found(model: Model, image: Image) -> Model:
    if model.source.quasar is None or model.source.quasar.images:
        return model
    from refsdal.workflows.discovery import find_quasar_images

    found = find_quasar_images(image)
    if not found:
        raise InputError(
            "quasar.images: none were found in the image; list their pixels, or remove the quasar"
        )
    return replace_named(model, "source.quasar.images", dict(zip("ABCDEFGH", found, strict=False)))


def without_light(model: Model) -> Model:
    for name, _ in model.named_galaxies():
        model = replace_named(model, f"{name}.light", ())
    return model


def galaxy_places(model: Model, images: Mapping[str, Image]) -> dict[str, tuple[float, float]]:
    places = {"lens": (0.0, 0.0)}
    for name, galaxy in model.named_galaxies():
        centres = [getattr(part, "center", None) for part in galaxy.parts("light", "mass").values()]
        given = galaxy.position or next((centre for centre in centres if isinstance(centre, Position)), None)
        if name != "lens" and given is not None:
            places[name] = framing.sky_position(f"{name}.position", given, images)
            if images and galaxy.parts("light"):
                places[name] = framing.nearest_peak(next(iter(images.values())), *places[name])
        elif name != "lens" and (galaxy.parts("mass") or not model.is_lensed(galaxy)):
            raise InputError(
                f"{name}.position: missing; give {{ east = ..., north = ... }} in arcsec from the lens"
            )
    return places


def _band(band: Band, frame: Frame, model: Model, moves: bool) -> Band:
    side, fits_psf = len(frame.image.pixels), band.fit_psf
    if fits_psf is None:
        fits_psf = model.source.quasar is not None
    analytic = any(model.is_lensed(g) and not isinstance(p, Pixels) for _, g, p in model.named_parts("light"))
    fine = frame.fwhm < 1.8 or (frame.fwhm < 3 and side <= 130)
    reach, given = side // 4, frame.image.psf
    if given is not None and not fits_psf:
        reach = min(reach, len(given.values) // (2 * given.oversampling) + 2)
    return Band(
        radius=frame.radius,
        oversample=band.oversample or 1 + fine + (analytic and frame.fwhm < 5),
        fit_psf=fits_psf,
        kernel_size=min(band.kernel_size or 2 * reach + 1, side),
        offset=band.offset or (around(0, 0, max(frame.image.grid.scale, 0.05)) if moves else None),
        first_psf=(band.first_psf or GaussianPsf.default(frame.image.psf is not None)) if fits_psf else None,
    )


def with_centres(model: Model, places: Mapping[str, tuple[float, float]], theta_e: float) -> Model:
    """A galaxy's first light profile finds its centre, and its other profiles follow.

    The main lens's mass may stray from its light, but `Stars` may not. Another galaxy with no light stays at
    its position.
    """
    for name, galaxy in model.named_galaxies():
        parts = {
            key: part for key, part in galaxy.parts("light", "mass").items() if isinstance(part, Centered)
        }
        leader, (x, y) = None, places.get(name, (0.0, 0.0))
        for key, part in parts.items():
            strays = name == "lens" and key.startswith("mass") and not (leader or "").startswith("mass")
            centre: Position | Ref
            if isinstance(part, Stars) and (first := next(iter(parts))).startswith("light"):
                centre, strays = Ref(f"{name}.{first}.center"), False
            elif leader is not None:
                centre = Ref(f"{name}.{leader}.center", _MASS_SCATTER * strays)
            elif key.startswith("light"):
                is_hidden = model.is_lensed(galaxy) and not galaxy.seen
                centre = around(x, y, theta_e if is_hidden else _LIGHT_SCATTER)
            else:
                centre = around(x, y, _MASS_SCATTER) if strays else Position(-x, y)
            if part.center is None:
                model = replace_named(model, f"{name}.{key}.center", centre)
            leader = key if leader is None or strays else leader
    return model


def _with_distances(model: Model, others: Mapping[str, Any]) -> Model:
    timed = any(isinstance(item, Delays) for item in others.values())
    if not timed or model.cosmology is not None or model.ddt_model is not None:
        return model
    if model.has_redshifts:
        return replace(model, cosmology=Cosmology())
    return replace(model, ddt_model=LogUniform(100.0, 1e5))


def only_parameters(model: Model) -> Model:
    """The model as `Layout` takes it: with no rough positions, and a tie for each coordinate of a centre."""
    for name, _ in model.named_galaxies():
        model = replace_named(model, f"{name}.position", None)
    for name, node in walk(model):
        if isinstance(node, Ref) and name.endswith((".center", ".offset")):
            ties = {key: Ref(join(node.name, key), node.scatter) for key in children(Position())}
            model = replace_named(model, name, with_children(Position(), ties))
    return model
