"""Mock visibilities of a lensed jet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from refsdal.lensing.lens import Lens
from refsdal.lensing.profiles import MassProfile, PowerLaw, Shear
from refsdal.radio.grid import RadioGrid
from refsdal.radio.observation import Observation
from refsdal.radio.simulator import simulate_visibilities

MASS: dict[str, Any] = {"theta_e": 0.4, "slope": 2.05, "e1": 0.06, "e2": -0.08}
SHEAR = {"gamma1": -0.05, "gamma2": 0.03}
CENTER = 0.05, -0.03  # (x, y) of the lens from the phase centre

# Each knot of the jet: x + i y from the lens and its sigma, in arcsec, and its share of the peak brightness.
_KNOTS = ((0.012 + 0.02j, 0.009, 1.0), (0.036 + 0.036j, 0.011, 0.6), (-0.02 + 0.002j, 0.012, 0.4))
_FLUX = 0.35  # Jy, after lensing


def simulate_jet(
    path: Path,
    frequency: float,
    noise: float,
    seed: int = 0,
    size: float = 1.0,
    extra: Sequence[MassProfile] = (),
    mass: Mapping[str, Any] = MASS,
    shear: Mapping[str, Any] = SHEAR,
) -> dict[str, float]:
    """Write a global VLBI track as UVFITS, and return the truth of the main lens by dotted name.

    `frequency` (Hz) sets the resolution, `noise` is in Jy per beam, `size` scales the knots' widths, and
    `extra` adds to the lens.
    """
    lens = Lens.single_plane([PowerLaw(**mass), Shear(**shear), *extra])
    side = 2 * round(max(128, frequency / 2e6))
    grid = RadioGrid(side, 1.6 / side, *CENTER)
    x, y = grid.coordinates()
    source_x, source_y = jax.device_get(jax.jit(Lens.trace)(lens, x - CENTER[0], y - CENTER[1]))
    rays = source_x + 1j * source_y
    knots = [peak * np.exp(-((np.abs(rays - at) / sigma / size) ** 2) / 2) for at, sigma, peak in _KNOTS]
    sky = np.sum(knots, axis=0)
    sky[side // 2, side // 2] = 0  # the lens's cusp, where a ray means nothing
    plan = Observation(frequency=frequency, bandwidth=frequency / 25, integration=600)
    simulate_visibilities(path, _FLUX * sky / sky.sum(), grid, plan, noise, seed)
    return {f"lens.mass.{key}": value for key, value in mass.items()} | {
        f"lens.shear.{key}": value for key, value in shear.items()
    }
