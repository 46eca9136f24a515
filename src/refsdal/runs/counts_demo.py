"""`refsdal demo counts`: a simulated sky, run to a report, with each lens's true convergence."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.table import Table

from refsdal.counts.cone.haloes import ConeSettings
from refsdal.counts.cone.patches import make_patch
from refsdal.counts.sky import deproject, ra_dec, search_tree, unit_vectors
from refsdal.files.atomic import atomic_path, write_text
from refsdal.progress import console
from refsdal.runs.counts import analyse_into
from refsdal.runs.counts_config import read_config
from refsdal.runs.folder import output_folder

_SKY = replace(ConeSettings(), side=1800.0, rays=128)
_SEED = 1000  # none of the patches that sight lines are matched in
_CENTER = unit_vectors(150.0, 2.0)[0]
_Z_SOURCE, _STARS = 1.5, 1500

_CONFIG = """\
lens_table = "lenses.csv"

[fields]
system = "ab"
mask = "star.reg"

[controls.grid]                # the first control is the reference
fields = ["sky.fits"]

[controls."bright galaxies"]   # a test of the correction for clustering
fields = ["sky.fits"]
placement = "bright"

[kappa]
match = ["count", "inv_r"]
empty_center = true            # no galaxy lies within 2.5" of these sight lines
"""


def run_demo(out: Path) -> None:
    with output_folder(out, "demo counts", {"config": _CONFIG, "seed": _SEED}) as folder:
        inputs = folder / "inputs"
        inputs.mkdir(exist_ok=True)
        truth = _simulate(inputs)
        summary = analyse_into(folder, read_config(inputs / "counts.toml"), inputs)
    console.print("lens       ratio  true kappa_ext  16th, 50th and 84th percentiles of the prior")
    for (name, lens), kappa in zip(summary["lenses"].items(), truth, strict=True):
        found = [
            f"{lens['kappa_ext'][key]:+.3f}" for key in ("lower", "median", "upper") if lens["kappa_ext"]
        ]
        console.print(f"{name:10} {lens['ratio']:5.2f}  {kappa:+14.3f}  {'  '.join(found)}")


def _simulate(folder: Path) -> np.ndarray:
    """Write a catalogue with stars, a mask, lenses on random sight lines and the configuration."""
    rng, patch = np.random.default_rng(_SEED), make_patch(_SKY, _SEED)
    offsets = (np.vstack([patch.position / 65536, rng.random((_STARS, 2))]) - 0.5) * _SKY.side
    fwhm = np.append(rng.lognormal(np.log(0.45), 0.3, len(patch.z)), rng.normal(0.1, 0.003, _STARS))
    magnitude = np.append(patch.magnitude, rng.uniform(18, 26, _STARS))
    sky = [*ra_dec(deproject(offsets, _CENTER)), magnitude, fwhm]
    cells = _lens_cells(offsets[magnitude < 25])
    truth = patch.lensing_to(_Z_SOURCE)[0][cells[:, 1] * _SKY.rays + cells[:, 0]]
    lenses = {"name": [f"lens {n + 1}" for n in range(len(cells))], "file": ["sky.fits"] * len(cells)}
    ra, dec = ra_dec(deproject((cells / _SKY.rays - 0.5) * _SKY.side, _CENTER))
    tables = {
        "sky.fits": Table(sky, names=["ra", "dec", "mag", "fwhm_arcsec"]),
        "lenses.csv": Table(
            {**lenses, "ra": ra, "dec": dec, "z_source": [_Z_SOURCE] * len(cells), "true_kappa": truth}
        ),
    }
    for name, table in tables.items():
        with atomic_path(folder / name) as scratch:
            table.write(scratch)
    write_text(folder / "star.reg", 'icrs\ncircle(150.0, 2.0, 100")\n')
    write_text(folder / "counts.toml", _CONFIG)
    return truth


def _lens_cells(sources: np.ndarray) -> np.ndarray:
    """Twelve of the patch's own sight lines, away from the edges and the mask. Each is the first in its row
    with no source so near that a lens model would have to include it."""
    rows = np.array([[(x + n, y) for n in range(8)] for y in (16, 44, 84, 112) for x in (16, 60, 104)])
    clear = search_tree(sources).query((rows / _SKY.rays - 0.5) * _SKY.side)[0] > 2.5
    return rows[np.arange(len(rows)), clear.argmax(axis=1)]
