"""Three full-size adaptive-optics mocks of a lens like RXJ1131-1231.

"sharp" and "diffuse" follow mocks 1 and 2 of Chen et al. 2016 (section 5): their frames, pixels, PSF widths,
components and delay errors. That paper lists no input values, so the mass is its fit to the real lens
(Table 1). "keck" has a real star for its PSF, read from ../shared/data. Images are labelled as they arrive.

Usage: python benchmarks/full_mocks.py OUT [NAME...] fits them with no PSF given.
"""

import sys
import time
from pathlib import Path

import numpy as np
from astropy.io import fits
from scipy import ndimage

import refsdal as rd
from refsdal.imaging.optics import AdaptiveOptics
from refsdal.imaging.pixels import cutout, robust_scatter
from refsdal.light.profiles import Sersic
from refsdal.model.declaration import Galaxy, Model
from refsdal.workflows.mocks import clumpy_host
from refsdal.workflows.simulate import Mock, Simulation, simulate

NAMES = ("sharp", "diffuse", "keck")
STAR = Path(__file__).parents[2] / "shared/data/imaging/B0712+472/frames/B0712_05_psf.fits"
SHARP = AdaptiveOptics(diffraction=0.03, aberration=0.9, jitter=0.01, seeing=0.35, core_fraction=0.7)
DIFFUSE = AdaptiveOptics(diffraction=0.035, aberration=0.1, jitter=0.03, seeing=0.6, core_fraction=0.3)
# (West, North) of the real lens's quasar images, in arcsec (Suyu et al. 2013).
IMAGES = np.array([(-2.037, -0.520), (-2.076, 0.662), (-1.460, -1.632), (1.074, 0.356)])


def keck_star() -> np.ndarray:
    """The star in 0.01" pixels, less its bad pixels and its sky, and tapered to zero inside the cutout."""
    pixels = fits.getdata(STAR).astype(float)
    smooth = ndimage.median_filter(pixels, 3)
    defects = np.abs(pixels - smooth) > 5 * robust_scatter(pixels - smooth) + 0.3 * np.abs(smooth)
    pixels[defects] = smooth[defects]
    row, column = np.unravel_index(smooth.argmax(), smooth.shape)
    reach = min(row, column, len(pixels) - 1 - row, len(pixels) - 1 - column)
    star = cutout(pixels, column, row, reach, 0.0)
    radius = np.hypot(*np.indices(star.shape) - reach) / reach
    return (star - np.median(star[radius > 1])) * np.sin(np.pi / 2 * np.clip((1 - radius) / 0.3, 0, 1)) ** 2


def true_model() -> Model:
    lens = Galaxy(
        z=0.295,
        mass=rd.PowerLaw(theta_e=1.57, slope=1.98, q=0.753, angle=113.4),
        shear=rd.Shear(gamma=0.083, angle=3.0),  # the table's 93 degrees are from the x axis
        light=(
            Sersic(r_eff=2.0, n=1.0, q=0.88, angle=120.0, flux=2500.0),
            Sersic(r_eff=0.4, n=1.8, q=0.85, angle=120.0, flux=900.0),
        ),
    )
    satellite = Galaxy(
        position=rd.Position(east=0.1, north=0.6),
        mass=rd.PseudoIsothermal(theta_e=0.282, core=1e-4, q=1.0),
        light=Sersic(r_eff=0.004, n=0.5, q=1.0, flux=15.0),  # a point source, as in the paper
    )
    shifted = rd.PseudoIsothermal(center=satellite.position, theta_e=0.282, core=1e-4, q=1.0)
    x, y = np.mean(rd.Lens.single_plane([lens.mass, lens.shear, shifted]).trace(*IMAGES.T), axis=1)
    host = clumpy_host(np.random.default_rng(1131), complex(x, y), r_eff=0.45, flux=300.0, clumps=10)
    return Model(
        lens=lens,
        source=Galaxy(z=0.654, light=host),
        galaxies={"satellite": satellite},
        ddt_model=1970.0,
    )


def full_mock(name: str, seed: int = 0) -> Mock:
    side, psf = {"sharp": (200, SHARP), "diffuse": (300, DIFFUSE), "keck": (200, None)}[name]
    settings = Simulation(
        side=side,
        exposure_time=3660.0,
        psf=psf or keck_star(),
        psf_oversampling=4,
        quasar_flux=40.0,
        delay_error=1.5,
        seed=seed,
    )
    return simulate(true_model(), settings)


if __name__ == "__main__":
    for name in sys.argv[2:] or NAMES:
        mock, began, used = full_mock(name), time.perf_counter(), time.process_time()
        result = rd.fit(*mock.fit_inputs(), out=Path(sys.argv[1]) / name)
        print(
            f"{name}: {time.perf_counter() - began:.0f} s, {time.process_time() - used:.0f} CPU s,"
            f" reduced chi2 {result.reduced_chi2:.3f}, problems {result.problems}"
        )
        for key in ("lens.mass.slope", "ddt_model"):
            found = result.parameters[key]
            print(f"  {key} {found.median:.5g} +- {found.sigma:.2g}, truth {mock.truth[key]:.5g}", flush=True)
