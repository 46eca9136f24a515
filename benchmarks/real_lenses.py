"""Fits real and outside-made images through the command, with no settings for the lens.

    python benchmarks/real_lenses.py OUT [NAME...]

It prints each fit's exit status, time and memory, and its figures beside the references. A second call
resumes. The images are read from ../shared/data.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from astropy.io import fits
from batch import REFSDAL
from scipy import ndimage, optimize

import refsdal as rd

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
DATA = EXAMPLES.parents[1] / "shared" / "data" / "imaging"
SHOWN = ("theta_e_total", "lens.mass.theta_e", "lens.mass.slope", "ddt_model", "h0")
# (East, North) in arcsec, from Patnaik et al. (1999).
B1422_RADIO = {"A": (0.38925, 0.31998), "B": (0, 0), "C": (-0.33388, -0.74771), "D": (0.95065, -0.80215)}


def images(pixels):
    return "[quasar.images]\n" + "".join(
        f"{k} = [{x}, {y}]\n" for k, (x, y) in zip("ABCD", pixels, strict=True)
    )


def tdlmc(system, redshifts, pixels, delays):
    folder = DATA / "TDLMC" / system / "drizzled_image"
    return (
        f"lens.z = {redshifts[0]}\nsource.z = {redshifts[1]}\n[data.wfc3]\npixel_scale = 0.08\n"
        f"image = '{folder}/lens-image.fits'\npsf = '{folder}/psf.fits'\nnoise = '{folder}/noise_map.fits'\n"
        f"{images(pixels)}[delays]\n"
    ) + "".join(f'"{label}-A" = [{days}, 0.25]\n' for label, days in zip("BCD", delays, strict=True))


def keck(path, noise, pixels, lens=""):
    return f"{lens}[data.keck]\nimage = '{DATA / path}'\npixel_scale = 0.01\n{noise}\n{images(pixels)}"


def found(folder, *options):
    """The arguments of `refsdal init`."""
    return [DATA / folder / "image.fits", "--psf", DATA / folder / "psf.fits", *options]


def slacs(name):
    return found(f"SLACS/{name}", "--noise", DATA / "SLACS" / name / "noise.fits", "--pixel-scale", "0.05")


# A configuration as a file, as text or as the arguments of `refsdal init`; and the references.
CASES = {
    "rxj1131": (EXAMPLES / "rxj1131.toml", "1.83; slope 1.957 +- 0.040; ddt_model 1885 +- 80"),
    "rung0": (
        tdlmc(
            "rung0/seed3", (0.858, 2.175), [(50, 35), (34, 46), (64, 52), (46, 62)], (-16.668, -25.613, 0.82)
        ),
        "slope 2.044; ddt_model 6275",
    ),
    "rung2": (
        tdlmc(
            "rung2/seed119",
            (0.498, 2.482),
            [(56, 36), (35, 42), (63, 58), (40, 61)],
            (-10.729, -14.598, -2.107),
        ),
        "slope 2.120; ddt_model 2934",
    ),
    "j0252": (slacs("J0252+0039"), "1.04"),
    "j0946": (slacs("J0946+1006"), "1.38"),
    "j1430": (slacs("J1430+4105"), "1.52"),
    "j0405": (found("STRIDES_quads/DESJ0405-3308"), "0.702"),
    "j1606": (found("STRIDES_quads/PSJ1606-2333"), "0.672, without the satellite"),
    "he0435_acs": (found("HE0435-1223/acs_f814w"), "1.22"),
    "rxj1131_rotated": (found("RXJ1131-1231/acs_f814w"), "1.83"),
    "b1422": (
        keck(
            "B1422+231/B1422_nirc2_n_Kp_6x6.fits",
            "exposure_time = 240",
            [(300, 370), (339, 338), (373, 263), (244, 257)],
        ),
        "radio positions",
    ),
    "b0712": (
        keck(
            "B0712+472/B0712_nirc2_n_Kp_6x6.fits",
            f"noise = '{DATA}/B0712+472/B0712_nirc2_n_Kp_6x6_rms.fits'",
            [(377, 285), (371, 269), (296, 218), (260, 330)],
            # The disc's shape is that of Hsueh et al. (2017).
            '[lens]\nmass = [{ type = "sie" }, { type = "exponential", q = 0.23, angle = 60, r_s = 0.39 }]\n'
            'light = [{ type = "multi_gaussian" }, { type = "exponential" }]\n',
        ),
        "",
    ),
    "rxj1131_h0": (EXAMPLES / "rxj1131_h0.toml", "h0 78.2 +- 3.4"),
    "he0435": (EXAMPLES / "he0435.toml", "slope 1.93 +- 0.02; ddt_model 2695 +- 158"),
    "desj0408": (EXAMPLES / "desj0408.toml", "slope 1.90 +- 0.03"),
}


def ring_chi2(result):
    """Inside the collaboration's arc mask, and beyond 0.5" of the quasar's images."""
    image, mask = result.images["acs"], fits.getdata(DATA / "RXJ1131-1231/acs_f814w_tdcosmo/mask_arc2.fits")
    lens, (x, y) = result.model.lens.position, image.grid.coordinates()
    rows, columns = np.indices(x.shape) + np.round([lens.y, lens.x]).astype(int)[:, None, None] - len(x) // 2
    kept = mask[rows.clip(0, len(mask) - 1), columns.clip(0, mask.shape[1] - 1)] > 0
    kept &= np.abs((x + 1j * y)[..., None] - quasar_places(result)).min(-1) > 0.5
    squares = (image.data - image.model) ** 2 / (0.0085**2 + image.data.clip(0) / 1980)
    return f"ring chi2 {squares[kept].mean():.3f}"


def quasar_places(result):
    """x + iy of A to D."""
    east, north = (
        np.array([result.parameters[f"quasar.images.{label}.{axis}"].median for label in "ABCD"])
        for axis in ("east", "north")
    )
    return -east + 1j * north


def radio_rms(places):
    """In mas, after a shift, scale and rotation."""
    radio = np.array(list(B1422_RADIO.values())) @ [-1, 1j]
    return 1e3 * np.sqrt(np.mean(np.abs(np.polyval(np.polyfit(places, radio, 1), places) - radio) ** 2))


def by_shifting(image, places):
    """With no model: the pixels around B, shifted and scaled to fit those of each quasar image."""
    box = np.mgrid[-4:5, -4:5]
    starts = np.transpose(image.grid.to_pixel(places.real, places.imag))[:, ::-1]

    def around(pixel):
        return ndimage.map_coordinates(image.data, box + np.reshape(pixel, (2, 1, 1)), order=5).ravel()

    template = around(starts[1])
    best = [
        optimize.least_squares(lambda v: around(v[:2]) - v[2] * template - v[3], [*s, 1, 0]) for s in starts
    ]
    rms = radio_rms(np.array([fit.x[1] + 1j * fit.x[0] for fit in best]))
    shares = [np.abs(fit.fun).max() / around(fit.x[:2]).max() for fit in best]
    return f"B's own pixels give {rms:.2f} mas rms, and leave {shares[0]:.1%} at A and {shares[2]:.1%} at C"


def against_radio(result):
    """The positions' rms, and the largest residual within 0.1" of each."""
    ours = quasar_places(result)
    image, (x, y) = result.images["keck"], result.images["keck"].grid.coordinates()
    near, errors = [np.abs(x + 1j * y - place) < 0.1 for place in ours], np.abs(image.data - image.model)
    shares = ", ".join(f"{errors[core].max() / image.data[core].max():.1%}" for core in near[:3])
    return (
        f"{radio_rms(ours):.2f} mas rms; residuals {shares} of the peaks,"
        f" and {(errors / image.sigma)[near[3]].max():.1f} sigma at D; {by_shifting(image, ours)}"
    )


def inner_chi2(result):
    image = result.images["keck"]
    kept = np.hypot(*image.grid.coordinates()) < 1.2
    return f'chi2 within 1.2" {np.mean(((image.data - image.model) / image.sigma)[kept] ** 2):.3f}'


FIGURES = {"rxj1131": ring_chi2, "b1422": against_radio, "b0712": inner_chi2}


def fit(name, out):
    given, reference = CASES[name]
    config = given if isinstance(given, Path) else out / f"{name}.toml"
    if isinstance(given, str):
        config.write_text(given)
    elif not config.exists():
        subprocess.run([*REFSDAL, "init", *given, "--out", config], check=True, capture_output=True)
    began = time.perf_counter()
    command = subprocess.Popen([*REFSDAL, "fit", config, "--out", out / name], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(command.pid, 0)
    print(
        f"{name}: exit {os.waitstatus_to_exitcode(status)}, {time.perf_counter() - began:.0f} s,"
        f" {usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss / 1e6:.1f} GB; reference {reference}"
    )
    if (summary := out / name / "summary.json").exists():
        found = json.loads(summary.read_text())["parameters"]
        for key in filter(found.__contains__, SHOWN):
            each = found[key]
            print(f"  {key} {each['median']:.5g} +- {(each['upper'] - each['lower']) / 2:.2g}")
        print("  " + FIGURES[name](rd.load(out / name)) if name in FIGURES else "", flush=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for case in sys.argv[2:] or CASES:
        fit(case, folder)
