"""Independent patches of the light cone, each made once and kept in the user's cache folder."""

import hashlib
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
from scipy.interpolate import CubicSpline

from refsdal.counts.cone.galaxies import draw_galaxies, lightest_host
from refsdal.counts.cone.haloes import ConeSettings, current_cosmology, slabs
from refsdal.counts.cone.lensing import LIGHTEST_LENS, slab_lensing
from refsdal.files.atomic import atomic_path
from refsdal.progress import console

_MODEL_VERSION = 1  # raise it whenever the same settings and seed would give another patch
_SOURCE_PLANES = 16


@dataclass
class Patch:
    """A periodic square of sky. The galaxies are in order of brightness."""

    position: np.ndarray  # (n, 2), in 65536ths of the side
    z: np.ndarray
    magnitude: np.ndarray  # i band, AB
    source_z: np.ndarray
    lensing: np.ndarray  # by source plane: kappa, gamma1, gamma2 on the grid of sight lines

    def lensing_to(self, z_source: float) -> np.ndarray:
        """kappa, gamma1 and gamma2 of every sight line, each flattened in rows of constant y."""
        weights = CubicSpline(self.source_z, np.eye(len(self.source_z)))(z_source)
        return np.tensordot(weights.astype(np.float32), self.lensing.astype(np.float32), 1).reshape(3, -1)


def make_patch(settings: ConeSettings, seed: int) -> Patch:
    rng = np.random.default_rng(seed)
    source_z = np.expm1(np.linspace(0, 1, _SOURCE_PLANES) ** 1.3 * np.log1p(settings.z_max))
    lensing = np.zeros((_SOURCE_PLANES, 3, settings.rays, settings.rays), np.float32)
    galaxies = []
    with current_cosmology(settings) as cosmology:
        sources = np.maximum(cosmology.comovingDistance(0.0, source_z), 1e-3)
        for slab in slabs(cosmology, settings):
            lightest = min(lightest_host(slab), LIGHTEST_LENS)
            contrast = slab.draw_contrast(rng)
            haloes = slab.draw_haloes(rng, contrast, lightest)
            galaxies.append(draw_galaxies(rng, slab, haloes, lightest))
            through = np.linspace(slab.near, slab.far, 15)[:, None]
            efficiency = np.maximum(1 - through / sources, 0).mean(axis=0, dtype=np.float32)
            lensing += efficiency[:, None, None, None] * slab_lensing(slab, contrast, haloes).astype(
                np.float32
            )
    rows = np.concatenate(galaxies)
    rows = rows[np.argsort(rows[:, 3])[: round(settings.max_density * (settings.side / 60) ** 2)]]
    position = np.minimum(rows[:, :2] * 65536, 65535).astype(np.uint16)
    z, magnitude = rows[:, 2:].T.astype(np.float16)
    return Patch(position, z, magnitude, source_z, lensing.astype(np.float16))


def patch_path(settings: ConeSettings, seed: int) -> Path:
    key = hashlib.sha256(f"{_MODEL_VERSION} {settings}".encode()).hexdigest()[:16]
    return platformdirs.user_cache_path("refsdal") / "light-cone" / f"{key}-{seed}.npz"


def load_patch(settings: ConeSettings, seed: int) -> Patch:
    """The patch from the cache; one that is absent or damaged is made anew."""
    path = patch_path(settings, seed)
    with (
        suppress(OSError, ValueError, EOFError, zipfile.BadZipFile),
        np.load(path, allow_pickle=False) as stored,
    ):
        return Patch(**stored)
    patch = make_patch(settings, seed)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as scratch:
            np.savez(scratch, **vars(patch))
    except OSError as error:
        console.print(f"The light cone cannot be kept in {path.parent} ({error.strerror}).")
    return patch
