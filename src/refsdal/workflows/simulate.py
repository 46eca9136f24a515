"""Mock images and time delays of a model, with their truth."""

from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

import numpy as np

from refsdal.errors import InputError
from refsdal.imaging.grid import PixelGrid
from refsdal.imaging.image import Image
from refsdal.imaging.kernel import Kernel
from refsdal.imaging.optics import AdaptiveOptics
from refsdal.inference.priors import Uniform
from refsdal.lensing.distances import delay_days
from refsdal.lensing.geometry import Position
from refsdal.lensing.images import Images, find_images
from refsdal.lensing.profiles import SIE
from refsdal.light.profiles import Sersic
from refsdal.model.declaration import Galaxy, Model, Quasar
from refsdal.model.delays import Delays
from refsdal.workflows.rendering import Renderer, add_noise
from refsdal.workflows.truth import draw_truth, first_center

FAINTEST = 0.05  # the magnification below which an image is rendered but not listed
RANGES = {
    "side": (16, 512),
    "pixel_scale": (1e-4, 2.0),
    "rotation": (-360.0, 360.0),
    "sky_noise": (1e-12, 1e12),
    "exposure_time": (1e-3, 1e9),
    "noise_correlation": (0.0, 0.6),
    "oversampling": (4, 7),
    "quasar_flux": (0.0, 1e9),
    "microlensing": (0.0, 2.0),
    "delay_error": (1e-6, 1e3),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True, eq=False)
class Simulation:
    """How a model is observed. Fluxes and noise are in electrons per second.

    side, pixel_scale, rotation: the square frame, centred on the origin, with north turned anticlockwise
        from up by `rotation` degrees.
    sky_noise, exposure_time: a pixel's variance is sky_noise^2 + light / exposure_time.
    noise_correlation: between adjacent pixels.
    psf, psf_oversampling: optics to draw a PSF from, or its samples as `Image.from_arrays` takes them.
    psf_known: whether the mock image carries its PSF; by default, only where there is no quasar.
    quasar_flux: before lensing; zero is no quasar. It lies at the source's position, or its first profile's.
    microlensing: the scatter of the images' fluxes, in magnitudes.
    delay_error: in days.
    """

    side: int = 80
    pixel_scale: float = 0.04
    rotation: float = 0.0
    sky_noise: float = 0.05
    exposure_time: float = 3600.0
    noise_correlation: float = 0.0
    psf: AdaptiveOptics | np.ndarray = field(default_factory=AdaptiveOptics)
    psf_oversampling: int = 1
    psf_known: bool | None = None
    oversampling: int = 5
    quasar_flux: float = 0.0
    microlensing: float = 0.2
    delay_error: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        for key, (least, most) in RANGES.items():
            value, whole = getattr(self, key), isinstance(least, int)
            if not (least <= value <= most and (not whole or isinstance(value, int | np.integer))):
                kind = "whole number" if whole else "number"
                raise InputError(f"simulate.{key}: is {value!r}; give a {kind} from {least:g} to {most:g}")

    @property
    def grid(self) -> PixelGrid:
        cos, sin = np.cos(np.deg2rad(self.rotation)), np.sin(np.deg2rad(self.rotation))
        middle = (self.side - 1) / 2
        matrix = self.pixel_scale * np.array([[cos, sin], [-sin, cos]])
        return PixelGrid((self.side, self.side), matrix, (middle, middle))


@dataclass(frozen=True, eq=False)
class Mock:
    """Simulated data. The positions in `truth` are from the frame's centre; a fit's are from the lens."""

    image: Image
    delays: Delays | None
    quasar_pixels: dict[str, tuple[float, float]]  # 0-based (x, y), labelled in order of arrival
    truth: dict[str, float]
    psf: Kernel  # the true one, integrated over a pixel
    optical_psf: np.ndarray  # the same before that, at `psf.oversampling`
    parts: dict[str, np.ndarray]  # the noiseless "galaxies", "arcs" and "points"
    model: Model  # the true one

    def minimal_model(self) -> Model:
        """What an observer would declare: redshifts, the quasar's images to a pixel, and further galaxies."""
        pixels = {label: (round(x), round(y)) for label, (x, y) in self.quasar_pixels.items()}
        return Model(
            lens=Galaxy(z=self.model.lens.z),
            source=Galaxy(z=self.model.source.z, quasar=Quasar(pixels) if pixels else None),
            galaxies={name: self._declared(galaxy) for name, galaxy in self.model.galaxies.items()},
        )

    def _declared(self, galaxy: Galaxy) -> Galaxy:
        x, y = _place(galaxy)
        mass = SIE(q=1.0, theta_e=Uniform(0.0, round(self.truth["theta_e_total"] / 2, 2)))
        return Galaxy(
            z=galaxy.z,
            position=Position(east=round(-x, 2), north=round(y, 2)),
            mass=mass if galaxy.parts("mass") else None,
            light=Sersic() if galaxy.parts("light") else None,
        )

    def fit_inputs(self) -> tuple[Model, dict[str, Any]]:
        """The minimal model and the data, as `fit` takes them."""
        return self.minimal_model(), {"image": self.image} | ({"delays": self.delays} if self.delays else {})


def _place(galaxy: Galaxy) -> tuple[float, float]:
    x, y = (galaxy.position or first_center(galaxy, "light", "mass")).xy
    return float(x), float(y)


def listed_images(images: Images) -> dict[str, int]:
    """The index of each image that an observer would list, by label."""
    seen = np.flatnonzero(np.abs(images.magnification) >= FAINTEST)
    return dict(zip(ascii_uppercase, seen.tolist(), strict=False))


def _check_images(pixels: dict[str, tuple[float, float]], side: int) -> None:
    if len(pixels) < 2:
        raise InputError("source.position: the quasar has only one image; move it nearer to the lens's axis")
    if not all(0 <= at <= side - 1 for pixel in pixels.values() for at in pixel):
        raise InputError("simulate.side: an image of the quasar falls outside the frame; enlarge the frame")


def _delays(arrivals: dict[str, float], error: float, rng: np.random.Generator) -> tuple[Delays, dict]:
    """The delays behind the first image, as measured and as they are."""
    first, *later = arrivals
    true = {f"{label}-{first}": arrivals[label] - arrivals[first] for label in later}
    measured = Delays({pair: (rng.normal(days, error), error) for pair, days in true.items()})
    return measured, {f"delays.{pair}": days for pair, days in true.items()}


def simulate(model: Model, settings: Simulation | None = None) -> Mock:
    """Observe a model whose light is Sersic profiles with fluxes. Each prior in it is drawn from once."""
    settings = settings or Simulation()
    if model.source.quasar is not None and not settings.quasar_flux:
        raise InputError("simulate.quasar_flux: the source has a quasar; give its flux before lensing")
    for_model, for_psf, for_quasar, for_noise = np.random.default_rng(settings.seed).spawn(4)
    (model, truth), grid = draw_truth(model, for_model), settings.grid

    optical, fine = settings.psf, settings.psf_oversampling
    if isinstance(optical, AdaptiveOptics):
        fine = settings.oversampling
        optical = optical.draw(grid.scale / fine, min(settings.side, 128) * grid.scale, for_psf)
    psf = Kernel.from_array(optical, fine, "simulate.psf")
    renderer = Renderer(grid, psf, settings.oversampling)

    points, pixels, delays = np.zeros(grid.shape), {}, None
    if settings.quasar_flux:
        source = _place(model.source)
        images = find_images(model.tracer(), *source)
        listed = listed_images(images)
        scatter = 10 ** (0.4 * for_quasar.normal(0, settings.microlensing, len(images.x)))
        points = renderer.points(
            images.x, images.y, settings.quasar_flux * abs(images.magnification) * scatter
        )
        truth |= {"quasar.source.east": -source[0], "quasar.source.north": source[1]}
        for label, index in listed.items():
            x, y, magnification, _ = (float(column[index]) for column in images)
            pixels[label] = grid.to_pixel(x, y)
            named = {"east": -x, "north": y, "magnification": magnification}
            truth |= {f"quasar.images.{label}.{key}": value for key, value in named.items()}
        _check_images(pixels, settings.side)
        if "ddt_model" in truth:
            days = np.asarray(delay_days(images.fermat_potential, truth["ddt_model"])).tolist()
            arrivals = {label: days[index] for label, index in listed.items()}
            delays, true_delays = _delays(arrivals, settings.delay_error, for_quasar)
            truth |= true_delays

    parts = renderer.extended(model) | {"points": points}
    noise = settings.sky_noise, settings.exposure_time
    known = not pixels if settings.psf_known is None else settings.psf_known
    image = Image(
        add_noise(np.sum(list(parts.values()), axis=0), *noise, settings.noise_correlation, for_noise),
        usable=np.ones(grid.shape, bool),
        sigma=np.full(grid.shape, settings.sky_noise, float),
        exposure=np.full(grid.shape, settings.exposure_time, float),
        grid=grid,
        psf=psf if known else None,
        unit="electron/s",
        noise_origin="the simulation",
    )
    return Mock(image, delays, pixels, dict(sorted(truth.items())), psf, optical, parts, model)
