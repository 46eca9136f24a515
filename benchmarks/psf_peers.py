"""The PSF from the four blended images of mock lensed quasars: refsdal, PSFr and STARRED.

    pip install psfr starred-astro
    taskset -c 0 python benchmarks/psf_peers.py [SEED ...]

The error is rms(PSF - truth) / rms(truth) over 25 x 25 pixels, for a point at the centre of a pixel. Each PSF
is first centred on its windowed centroid and given unit sum there. "shape" is the same at the best-fitting
scale, which forgives a wrong share of light in the halo. All codes get the same positions and noise, and
work at three samples to a pixel.

The peers take one cutout to a point and have no model of other light. So their cutouts have the other quasar
images masked and the local sky removed, as their manuals ask, and the true lens galaxy is subtracted for them
as well. refsdal gets the image as it is. Times are CPU seconds, with compilation and no cache.
"""

import contextlib
import io
import sys
import time

import jax
import numpy as np
from psfr.psfr import stack_psf
from scipy import ndimage, signal
from starred.procedures.psf_routines import build_psf

import refsdal as rd
from refsdal.imaging.pixels import cutout, peak_of, windowed_centroid

HALF = 12  # pixels, of the square that is compared
CUTOUT = 14  # and of the peers' cutouts
MASKED = 5  # pixels around another quasar image


def at_pixels(samples, oversampling):
    """A pixel-integrated PSF, centred, at the pixels' sampling, with unit sum."""
    column, row = windowed_centroid(samples, *peak_of(samples), oversampling)
    steps = oversampling * np.arange(-HALF, HALF + 1)
    values = ndimage.map_coordinates(samples, np.broadcast_arrays(row + steps[:, None], column + steps))
    return values / values.sum()


def integrated(optical, oversampling):
    return at_pixels(signal.convolve2d(optical, np.ones((oversampling,) * 2)), oversampling)


def errors(psf, truth):
    scaled = psf * np.vdot(psf, truth) / np.vdot(psf, psf)
    return [np.linalg.norm(one - truth) / np.linalg.norm(truth) for one in (psf, scaled)]


def peer_cutouts(mock, pixels):
    """Stars, variances and masks."""
    light, variance = mock.image.pixels - mock.parts["galaxies"], mock.image.variance(mock.image.pixels)
    rows, columns = np.indices(light.shape)
    near = np.array([np.hypot(columns - x, rows - y) < MASKED for x, y in pixels])
    rim = np.hypot(*np.indices((2 * CUTOUT + 1,) * 2) - CUTOUT) > CUTOUT
    found = []
    for number, (x, y) in enumerate(pixels):
        good = cutout(~np.delete(near, number, 0).any(0), x, y, CUTOUT, False)
        star = cutout(light, x, y, CUTOUT, 0.0)
        found.append([star - np.median(star[rim & good]), cutout(variance, x, y, CUTOUT, 1.0), good])
    return map(np.array, zip(*found, strict=True))


def with_refsdal(mock, pixels):
    found = rd.measure_psf(mock.image, pixels)
    drawn = [at_pixels(draw, found.oversampling) for draw in found.draws]
    psf = integrated(found.optical, found.oversampling)
    return psf, np.linalg.norm(np.std(drawn, 0)) / np.linalg.norm(psf)


def with_psfr(mock, pixels):
    stars, variances, masks = map(list, peer_cutouts(mock, pixels))
    masks = [mask.astype(int) for mask in masks]
    options = {"num_iteration": 50, "kwargs_psf_stacking": {"stacking_option": "median"}}
    return integrated(stack_psf(stars, 3, masks, variances, **options)[0], 3), np.nan


def with_starred(mock, pixels):
    stars, variances, masks = peer_cutouts(mock, pixels)
    with contextlib.redirect_stderr(io.StringIO()):
        found = build_psf(
            stars, np.sqrt(variances), 3, masks, guess_method_star_position="center", adjust_sky=True
        )
    return integrated(np.array(found["full_psf"], float), 3), np.nan


def main(seeds):
    jax.config.update("jax_enable_compilation_cache", False)
    codes = {"refsdal": with_refsdal, "PSFr": with_psfr, "STARRED": with_starred}
    results = {name: [] for name in codes}
    line = "{:>6} {:8} error {:.3f}  shape {:.3f}  stated {:.3f}  {:5.1f} s".format
    for seed in seeds:
        mock = rd.random_quad(seed)
        pixels = np.round(list(mock.quasar_pixels.values())).astype(int).tolist()
        truth = at_pixels(mock.psf.values, mock.psf.oversampling)
        for name, code in codes.items():
            jax.clear_caches()
            start = time.process_time()
            psf, stated = code(mock, pixels)
            results[name].append([*errors(psf, truth), stated, time.process_time() - start])
            print(line(seed, name, *results[name][-1]), flush=True)
    for name, rows in results.items():
        print(line("mean", name, *np.mean(rows, 0)))


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or range(101, 106))
