"""Small random lenses, for demonstrations and for testing that a fit's errors are true."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from refsdal.imaging.optics import AdaptiveOptics
from refsdal.lensing.distances import Cosmology
from refsdal.lensing.geometry import Position
from refsdal.lensing.images import find_images
from refsdal.lensing.lens import Lens
from refsdal.lensing.profiles import PowerLaw, Shear
from refsdal.light.profiles import Sersic
from refsdal.model.declaration import Galaxy, Model
from refsdal.workflows.simulate import FAINTEST, Mock, Simulation, simulate

HOST_FLUX = 80.0  # in a frame of 80 pixels, the arcs then peak at about 25 times the sky's noise
QUASAR_FLUX = 80.0


def _vector(rng: np.random.Generator, least: float, most: float) -> complex:
    return complex(rng.uniform(least, most) * np.exp(2j * np.pi * rng.uniform()))


def _at(place: complex) -> Position:
    return Position(east=-place.real, north=place.imag)


def _sersic(place: complex, ellipticity: complex, r_eff: float, n: float, flux: float) -> Sersic:
    return Sersic(center=_at(place), e1=ellipticity.real, e2=ellipticity.imag, r_eff=r_eff, n=n, flux=flux)


def clumpy_host(
    rng: np.random.Generator, place: complex, r_eff: float, flux: float, clumps: int = 5
) -> tuple[Sersic, ...]:
    """A Sersic galaxy at x + iy, and star-forming regions that each hold 2 to 6% as much light."""
    body = _sersic(place, _vector(rng, 0, 0.25), r_eff, rng.uniform(1, 2), flux)
    return body, *(
        _sersic(
            place + r_eff * _vector(rng, 0.4, 1.6),
            _vector(rng, 0, 0.3),
            r_eff * rng.uniform(0.12, 0.25),
            rng.uniform(0.5, 1),
            flux * rng.uniform(0.02, 0.06),
        )
        for _ in range(clumps)
    )


def _is_clear_quad(lens: Lens, source: complex, theta_e: float) -> bool:
    """Four images, apart from each other and inside the frame."""
    x, y, magnification, _ = map(np.asarray, find_images(lens, source.real, source.imag))
    places = np.column_stack([x, y])[np.abs(magnification) >= FAINTEST] / theta_e
    return len(places) == 4 and pdist(places).min() > 0.4 and np.abs(places).max() < 1.4


def _lens_and_source(rng: np.random.Generator, field: float) -> tuple[Galaxy, complex]:
    while True:
        theta_e, center = field * rng.uniform(0.25, 0.3), _vector(rng, 0, 0.005 * field)
        shape, shear = _vector(rng, 0.06, 0.22), _vector(rng, 0.02, 0.1)
        slope = rng.uniform(1.8, 2.2)
        mass = PowerLaw(center=_at(center), theta_e=theta_e, slope=slope, e1=shape.real, e2=shape.imag)
        external = Shear(gamma1=shear.real, gamma2=shear.imag)
        source = center + theta_e * _vector(rng, 0.05, 0.2)
        if _is_clear_quad(Lens.single_plane([mass, external]), source, theta_e):
            break
    light = _sersic(
        center + _vector(rng, 0, 0.01 * theta_e),
        shape + _vector(rng, 0, 0.05),
        theta_e * rng.uniform(0.6, 1.0),
        rng.uniform(3, 4.5),
        HOST_FLUX * rng.uniform(8, 15),
    )
    return Galaxy(z=round(rng.uniform(0.4, 0.7), 3), mass=mass, shear=external, light=light), source


def random_quad(seed: int, side: int = 80, *, clumps: int = 5, knot: float = 0.0, **settings: Any) -> Mock:
    """A quadruply lensed quasar seen with adaptive optics, whose ring fills about half of the frame.

    `knot` adds a barely resolved knot beside the quasar, with this fraction of its flux. Further keywords are
    those of `Simulation`. One seed gives the same lens, host and PSF whatever the noise, knot or quasar.
    """
    for_lens, for_host, for_optics = np.random.default_rng([seed, 1]).spawn(3)
    optics = AdaptiveOptics(
        aberration=for_optics.uniform(0.5, 0.9),
        jitter=for_optics.uniform(0.04, 0.07),
        elongation=for_optics.uniform(1.0, 1.6),
        seeing=for_optics.uniform(0.3, 0.5),
        core_fraction=for_optics.uniform(0.35, 0.6),
    )
    defaults = Simulation(side=side, psf=optics, quasar_flux=QUASAR_FLUX, delay_error=0.5, seed=seed)
    simulation = replace(defaults, **settings)
    lens, place = _lens_and_source(for_lens, side * simulation.pixel_scale)
    theta_e, beside = lens.mass.theta_e, _vector(for_host, 0.04, 0.06)
    host = clumpy_host(for_host, place, theta_e * for_host.uniform(0.15, 0.22), HOST_FLUX, clumps)
    if knot:
        flux = knot * (simulation.quasar_flux or QUASAR_FLUX)
        host += (_sersic(place + theta_e * beside, 0j, simulation.pixel_scale / 10, 0.5, flux),)
    source = Galaxy(z=round(for_lens.uniform(1.4, 2.4), 3), position=_at(place), light=host)
    return simulate(
        Model(lens=lens, source=source, cosmology=Cosmology(h0=for_lens.uniform(60, 80))), simulation
    )


def random_galaxy_lens(seed: int, side: int = 80, *, clumps: int = 5, **settings: Any) -> Mock:
    """The same lens and host without the quasar, seen through a known PSF like a space telescope's."""
    optics = AdaptiveOptics(diffraction=0.08, aberration=0.3, jitter=0.04, seeing=0.3, core_fraction=0.9)
    settings.setdefault("psf", optics)
    return random_quad(seed, side, clumps=clumps, quasar_flux=0.0, **settings)
