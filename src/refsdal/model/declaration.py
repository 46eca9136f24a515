"""What a user declares: galaxies, a quasar, a cosmology and the treatment of each data set."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import equinox as eqx
from jax import Array

from refsdal.errors import InputError
from refsdal.files.toml import join
from refsdal.imaging.psf import GaussianPsf
from refsdal.inference.parameters import Component, Parameter, parameter, setting
from refsdal.inference.tree import children, with_children
from refsdal.lensing.distances import Cosmology
from refsdal.lensing.geometry import Position
from refsdal.lensing.lens import Lens
from refsdal.lensing.profiles import PowerLaw, Shear, Sheet
from refsdal.light.pixels import Pixels
from refsdal.light.profiles import MultiGaussian
from refsdal.model import planes
from refsdal.model.sheets import LineOfSight, sheet_factor
from refsdal.model.starlight import Orbits, Starlight, as_orbits


@dataclass(frozen=True)
class Pixel:
    """A rough position as a 0-based pixel of the named data set, by default the first image."""

    x: float
    y: float
    data: str | None = None


def _tuple_if_list(parts: Any) -> Any:
    return tuple(parts) if isinstance(parts, list) else parts


def _pixel_if_pair(place: Any) -> Any:
    return Pixel(*place) if isinstance(place, tuple | list) else place


def _places(images: dict[str, Any] | None) -> dict[str, Any]:
    return {label: _pixel_if_pair(place) for label, place in (images or {}).items()}


class Quasar(Component):
    """A lensed point source. Each image has a free position, and a free flux in each band.

    `images` maps a label to a rough place: a pixel (x, y) or a `Position`. A `Position` made of priors, such
    as a radio position, is used as it stands. With no images given, they are searched for. The images must
    trace back to one source within `astrometric_error` (arcsec) and `deflection_error`. That is the rms
    deflection, over the Einstein radius, of what a smooth model lacks, and is magnified with each image.
    `knot` adds a second point source, at about this offset from the quasar in the source plane.
    """

    images: dict[str, Any] = eqx.field(default=None, converter=_places)
    astrometric_error: float = setting(0.005)
    deflection_error: float = setting(0.002)
    knot: Position | None = None

    def __check_init__(self) -> None:
        if len(self.images) == 1:
            raise InputError("quasar.images: a lensed quasar has at least two images; list them all")
        if not self.astrometric_error > 0:
            raise InputError("quasar.astrometric_error: give a positive number of arcseconds")
        if not 0 <= self.deflection_error < 0.1:
            raise InputError("quasar.deflection_error: give a share of the Einstein radius, from 0 to 0.1")


class Galaxy(Component):
    """A deflector, a source or both. `mass` and `light` each take one profile or a sequence; () is none.

    `position` is a rough place, from which the centres' default priors and starting values follow.
    With `seen`, the centres are places on the sky, which are traced through nearer deflectors to the galaxy's
    own plane. That is the default for a galaxy behind a deflector, unless a profile states its centre.
    """

    z: float | None = parameter()
    position: Any = eqx.field(default=None, converter=_pixel_if_pair)
    mass: Any = eqx.field(default=None, converter=_tuple_if_list)
    shear: Any = None
    light: Any = eqx.field(default=None, converter=_tuple_if_list)
    quasar: Quasar | None = None
    seen: bool | None = setting(None)
    plane: int | None = eqx.field(default=None, static=True, init=False)  # set by the model; 0 is the lens's

    def parts(self, *kinds: str) -> dict[str, Any]:
        """The profiles in the named fields, by dotted name within the galaxy."""
        found: dict[str, Any] = {}
        for kind in kinds:
            held = getattr(self, kind)
            if isinstance(held, tuple):
                found |= {join(kind, key): part for key, part in children(held).items()}
            elif held is not None:
                found[kind] = held
        return found


class Band(Component):
    """How one image is modelled. Whatever is left out is chosen from the data.

    radius: of the fitted circle around the lens, in arcsec.
    oversample: rays per pixel along each axis.
    fit_psf: whether to reconstruct the PSF; by default, whenever there is a quasar.
    kernel_size: the side in pixels of the PSF that blurs extended light. Point sources use all of it.
    offset: the astrometric shift of this image; free for every image but the first.
    """

    radius: float | None = setting(None)
    oversample: int | None = setting(None)
    fit_psf: bool | None = setting(None)
    kernel_size: int | None = setting(None)
    offset: Position | None = None
    first_psf: GaussianPsf | None = None

    def __check_init__(self) -> None:
        if self.radius is not None and not self.radius > 0:
            raise InputError("radius: give a positive number of arcseconds")
        if self.oversample not in (None, 1, 2, 3, 4):
            raise InputError("oversample: give 1, 2, 3 or 4")
        if self.kernel_size is not None and (self.kernel_size < 3 or self.kernel_size % 2 != 1):
            raise InputError("kernel_size: give an odd number of pixels, 3 or more")


def _with_defaults(galaxy: Galaxy, **defaults: Any) -> Galaxy:
    return with_children(galaxy, {key: new for key, new in defaults.items() if getattr(galaxy, key) is None})


class Model(Component):
    """A main lens, its source and any further galaxies.

    By default the lens is a power law with shear and multi-Gaussian light, and the source is pixelated. A
    further galaxy lies in the main lens's plane unless it has a redshift. `ddt_model` (Mpc) takes the place
    of the cosmology where there are delays but no redshifts.

    `line_of_sight.kappa_ext` and `lambda_int` are mass sheets outside and inside the main lens. They change
    no image: the profiles describe the lens with both divided out, and `cosmology.h0` is the true H0.
    `anisotropy` and `starlight` serve the dispersions.
    """

    lens: Galaxy = eqx.field(default_factory=Galaxy)
    source: Galaxy = eqx.field(default_factory=Galaxy)
    galaxies: dict[str, Galaxy] = eqx.field(default_factory=dict)
    data: dict[str, Band] = eqx.field(default_factory=dict)
    cosmology: Cosmology | None = None
    ddt_model: Parameter = parameter(bounds=(1.0, 1e6), unit="Mpc")
    line_of_sight: LineOfSight | None = None
    lambda_int: Parameter = parameter(bounds=(0.0, math.inf))
    anisotropy: Orbits | None = eqx.field(default=None, converter=as_orbits)
    starlight: Starlight | None = None

    def __post_init__(self) -> None:
        self.lens = _with_defaults(self.lens, mass=PowerLaw(), shear=Shear(), light=MultiGaussian())
        self.source = _with_defaults(self.source, light=Pixels())
        placed = planes.numbered(self)
        self.lens, self.source = placed["lens"], placed["source"]
        self.galaxies = {name: placed[join("galaxies", name)] for name in self.galaxies}
        self.lens = planes.with_seen_default(self, self.lens)
        self.galaxies = {name: planes.with_seen_default(self, held) for name, held in self.galaxies.items()}

    def __check_init__(self) -> None:
        for name, galaxy in self.named_galaxies():
            if galaxy.quasar is not None and name != "source":
                raise InputError(f"{name}.quasar: only the source can hold the quasar; move it there")
        for name, held in ({"cosmology": self.cosmology} | self.sheets).items():
            if held is not None and not self.has_redshifts:
                raise InputError(f"{name}: distances need redshifts; give lens.z and source.z")
        if isinstance(self.lambda_int, int | float) and self.lambda_int == 0:
            raise InputError("lambda_int: give a positive number; 1 is no sheet")
        for name, _, part in self.named_parts("mass"):
            if isinstance(part, Sheet) and self.line_of_sight is not None:
                raise InputError(
                    f"line_of_sight.kappa_ext: would be applied twice, since {name} is a sheet; remove one"
                )

    @property
    def sheets(self) -> dict[str, Parameter]:
        """The mass sheets that are declared, by dotted name."""
        kappa_ext = None if self.line_of_sight is None else self.line_of_sight.kappa_ext
        both = {"line_of_sight.kappa_ext": kappa_ext, "lambda_int": self.lambda_int}
        return {name: sheet for name, sheet in both.items() if sheet is not None}

    def sheet_factor(self) -> Array | float:
        return sheet_factor(self.sheets)

    @property
    def distances(self) -> Cosmology:
        """The cosmology, or a usual one for ratios of distances."""
        return self.cosmology or Cosmology(h0=70.0)

    @property
    def has_redshifts(self) -> bool:
        return self.lens.z is not None and self.source.z is not None

    def named_galaxies(self) -> Iterator[tuple[str, Galaxy]]:
        yield "lens", self.lens
        yield from ((join("galaxies", name), galaxy) for name, galaxy in self.galaxies.items())
        yield "source", self.source

    def galaxy(self, name: str) -> Galaxy:
        return dict(self.named_galaxies())[name]

    def named_parts(self, *kinds: str) -> Iterator[tuple[str, Galaxy, Any]]:
        """Every profile of these kinds, with its dotted name and its galaxy."""
        for name, galaxy in self.named_galaxies():
            yield from ((join(name, key), galaxy, part) for key, part in galaxy.parts(*kinds).items())

    def is_lensed(self, galaxy: Galaxy) -> bool:
        """Whether a galaxy lies behind the main lens."""
        return planes.plane_of(galaxy) > 0

    def tracer(self, galaxy: Galaxy | None = None) -> Lens:
        """The deflectors that lens a galaxy, by default the source."""
        return planes.deflectors(planes.in_own_planes(self), planes.plane_of(galaxy or self.source))

    def observed_ddt(self) -> Array:
        """The distance, in Mpc, that turns the model's Fermat potentials into delays."""
        if self.cosmology is None:
            return self.ddt_model
        ddt = self.cosmology.time_delay_distance(self.lens.z, self.source.z)  # type: ignore[arg-type]
        return ddt * self.sheet_factor() if self.sheets else ddt
