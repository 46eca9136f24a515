"""How often the searches for arcs and for a quasar's images are right, on crowded lenstronomy mocks.

Usage: python benchmarks/discovery.py [COUNT]
"""

import sys
import time
from dataclasses import replace

import numpy as np
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from scipy import signal

from refsdal import Image, InputError
from refsdal.workflows.arc_search import search_arcs
from refsdal.workflows.discovery import find_quasar_images

MODEL = LensModel(["EPL", "SHEAR"])


def sersic(z, r_eff, n, q=1.0, phi=0.0, boxiness=0.0, core=0.0):
    turned = z * np.exp(-1j * phi)
    w = turned.real * q**0.5 + 1j * turned.imag / q**0.5
    radius = np.hypot(np.abs(w) * (1 + boxiness * np.cos(4 * np.angle(w))), core)
    return np.exp(-(2 * n - 1 / 3) * ((radius / r_eff) ** (1 / n) - 1))


def binned(fine):
    return fine.reshape(len(fine) // 2, 2, -1, 2).mean((1, 3))


class Scene:
    """A boxy bulge and a disc, a clumpy source and up to three neighbours. Lengths are in Einstein radii."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.theta_e = self.log_uniform(0.3, 3)
        self.pixel = pixel = min(1 / self.log_uniform(6, 45), 0.2 / self.theta_e)
        self.half, self.fwhm = int(min(rng.uniform(2.2, 5) / pixel, 130)), pixel * rng.uniform(1.7, 3)
        self.offset = self.place(0, 0.5 * pixel)
        self.z = z = self.fine_grid(self.half) - self.offset

        q, phi = rng.uniform(0.55, 1), rng.uniform(0, np.pi)
        e, shear = (1 - q) / (1 + q) * np.exp(2j * phi), self.place(0, 0.1)
        self.mass = [
            {"theta_E": 1.0, "gamma": rng.normal(2, 0.12), "e1": e.real, "e2": e.imag},
            {"gamma1": shear.real, "gamma2": shear.imag},
        ]
        x, y = MODEL.ray_shooting(z.real.ravel(), z.imag.ravel(), self.mass)
        self.source, size = self.place(0, 0.6), self.log_uniform(0.04, 0.3)
        beta = (x + 1j * y).reshape(z.shape) - self.source
        host = sersic(beta, size, *rng.uniform([0.7, 0.4, 0], [2, 1, np.pi]), core=size / 10)
        for _ in range(rng.integers(5)):
            host += rng.uniform(0.5, 3) * sersic(
                beta - self.place(0, 2 * size), size * rng.uniform(0.2, 0.5), 0.7
            )
        self.arcs = self.blurred(host)
        self.arcs *= self.log_uniform(40, 600) / np.linalg.norm(self.arcs)  # the total signal-to-noise ratio

        r_eff, q = rng.uniform(0.6, 2), np.clip(rng.normal(q, 0.1), 0.4, 1)
        bulge = sersic(
            z, r_eff, rng.uniform(2.5, 5), q, rng.normal(phi, 0.15), rng.normal(0, 0.012), pixel / 4
        )
        disc = sersic(z, r_eff * rng.uniform(0.5, 1.5), 1, q * rng.uniform(0.7, 1), rng.normal(phi, 0.3))
        light = bulge + rng.uniform(0, 0.7) * disc
        light *= self.log_uniform(0.15, 3) / np.median(light[np.abs(np.abs(z) - 1) < pixel])
        for _ in range(rng.integers(4)):
            shape = rng.uniform([0.03, 1, 0.5, 0], [0.3, 3, 1, np.pi])
            peak = sersic(0j, *shape, core=pixel / 2)
            light += self.log_uniform(0.4, 20) * sersic(z - self.place(1.4, 4), *shape, core=pixel / 2) / peak
        self.galaxies = self.arcs.max() * self.blurred(light)

    def log_uniform(self, low, high):
        return np.exp(self.rng.uniform(np.log(low), np.log(high)))

    def place(self, least, most):
        return self.rng.uniform(least, most) * np.exp(2j * np.pi * self.rng.random())

    def fine_grid(self, half):
        axis = (np.arange(4 * half + 2) - 2 * half - 0.5) * self.pixel / 2
        return axis + 1j * axis[:, None]

    def moffat(self, z):
        return (1 + np.abs(1.02 * z / self.fwhm) ** 2) ** -3.0

    def blurred(self, fine):
        steps = np.arange(-24, 25) * self.pixel / 2
        kernel = self.moffat(steps + 1j * steps[:, None])
        return binned(signal.fftconvolve(np.pad(fine, 24, "edge"), kernel / kernel.sum(), "valid"))

    def pixels(self, z):
        at = (np.atleast_1d(z) + self.offset) / self.pixel
        return np.column_stack([at.real, at.imag]) + self.half

    def observe(self, light):
        light = light + self.galaxies
        noisy = light + self.rng.normal(size=light.shape) * np.sqrt(1 + light.clip(0) / 30)
        psf, scale = binned(self.moffat(self.fine_grid(12))), self.pixel * self.theta_e
        return Image.from_arrays(noisy, pixel_scale=scale, background_rms=1.0, exposure_time=30, psf=psf)


def arc_errors(seed, lensed):
    """Each guess's fractional error in the Einstein radius."""
    scene = Scene(seed)
    image = scene.observe(lensed * scene.arcs)
    try:
        guesses = search_arcs(replace(image, grid=image.grid.with_origin(*scene.pixels(0j)[0])))
    except InputError:
        return []
    return [abs(guess.theta_e / scene.theta_e - 1) for guess in guesses]


def quasar_is_right(seed, lensed):
    """With up to two stars as bright as the quasar. Half of the quasars are quads, and half have no PSF."""
    scene, z = Scene(seed), np.zeros(0, complex)
    height = max(scene.arcs.max(), 10) * scene.log_uniform(7, 150)
    stars = [(scene.place(1.6, 4), scene.log_uniform(0.05, 3)) for _ in range(scene.rng.integers(3))]
    if lensed:
        source = scene.source * (0.2 if seed % 4 < 2 else 1)
        x, y = LensEquationSolver(MODEL).image_position_from_source(
            source.real, source.imag, scene.mass, min_distance=0.03
        )
        flux = np.abs(MODEL.magnification(x, y, scene.mass))
        z, flux = (x + 1j * y)[flux > 0.05], flux[flux > 0.05]
        stars += zip(z, flux / flux.max() * scene.rng.lognormal(0, 0.25, len(z)), strict=True)
    host = scene.arcs * (not lensed or seed % 4 >= 2)
    image = scene.observe(
        host + sum(height * flux * binned(scene.moffat(scene.z - at)) for at, flux in stars)
    )
    found = np.reshape(
        find_quasar_images(replace(image, psf=None) if lensed and seed % 2 else image), (-1, 2)
    )
    apart = np.linalg.norm(found[:, None] - scene.pixels(z), axis=-1)
    return len(found) == len(z) and (apart.min(0, initial=np.inf) < scene.fwhm / scene.pixel).all()


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    seeds, others = range(count), range(count, count + count // 2)
    start = time.process_time()
    errors = [arc_errors(seed, True) or [np.inf] for seed in seeds]
    print(f"arcs, {(time.process_time() - start) / count:.1f} CPU seconds each, of {count}:")
    first, best = np.array([(each[0], min(each)) for each in errors]).T
    print(f"  first guess within 10%: {sum(first < 0.1)}; within 20%: {sum(first < 0.2)}")
    print(f"  any within 10%: {sum(best < 0.1)}; none: {sum(first == np.inf)}; median {np.median(first):.3f}")
    print(f"no arcs, and none found: {sum(not arc_errors(seed, False) for seed in others)} of {len(others)}")
    print(f"quasars with every image right: {sum(quasar_is_right(seed, True) for seed in seeds)} of {count}")
    print(f"no quasar, and none found: {sum(quasar_is_right(s, False) for s in others)} of {len(others)}")
