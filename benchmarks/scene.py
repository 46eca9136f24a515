"""The benchmarks' mock: a quad with a satellite, in 201 x 201 pixels of 0.04", with a PSF of 59 x 59."""

import numpy as np

import refsdal as rd
from refsdal.workflows.simulate import Mock

SIDE, SCALE, KERNEL, NOISE = 201, 0.04, 59, 0.05
MASS = {"theta_e": 1.6, "slope": 2.05, "e1": 0.1, "e2": 0.05}
SHEAR = {"gamma1": 0.04, "gamma2": -0.03}
SATELLITE = rd.Position(east=0.3, north=0.6)
SATELLITE_RADIUS = 0.15
RING = (1.0, 2.7)  # arcsec, around the arcs


def psf() -> np.ndarray:
    """A Moffat profile with a FWHM of 3.6 pixels."""
    squared = ((np.indices((KERNEL, KERNEL)) - KERNEL // 2) ** 2).sum(0)
    values = (1 + squared / 3.5**2) ** -3
    return values / values.sum()


def quad() -> Mock:
    """Its noise is the same in every pixel, so that all codes weigh the pixels alike."""
    origin, behind = rd.Position(), rd.Position(east=-0.06, north=0.04)
    lens = rd.Galaxy(
        mass=rd.PowerLaw(center=origin, **MASS),
        shear=rd.Shear(**SHEAR),
        light=rd.Sersic(center=origin, e1=0.08, e2=0.04, r_eff=1.0, n=2.5, flux=1500.0),
    )
    satellite = rd.Galaxy(
        mass=rd.SIE(center=SATELLITE, theta_e=SATELLITE_RADIUS, q=1.0),
        light=rd.Sersic(center=SATELLITE, e1=0.05, e2=0.0, r_eff=0.2, n=1.5, flux=100.0),
    )
    source = rd.Galaxy(light=rd.Sersic(center=behind, e1=-0.1, e2=0.1, r_eff=0.3, n=1.2, flux=250.0))
    observing = rd.Simulation(
        SIDE, SCALE, sky_noise=NOISE, exposure_time=1e9, psf=psf(), psf_known=True, quasar_flux=10.0
    )
    return rd.simulate(rd.Model(lens, source, {"satellite": satellite}), observing)


def pixel_psf(mock: Mock) -> np.ndarray:
    """The true PSF, integrated over a pixel, as the peers take it."""
    middle, step = len(mock.psf.values) // 2, mock.psf.oversampling
    kept = slice(middle - step * (KERNEL // 2), middle + step * (KERNEL // 2) + 1, step)
    return mock.psf.values[kept, kept] / mock.psf.values[kept, kept].sum()
