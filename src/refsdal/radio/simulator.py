"""Mock visibilities of a sky image."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from refsdal.errors import InputError
from refsdal.radio.block import Block
from refsdal.radio.grid import RadioGrid
from refsdal.radio.observation import Observation
from refsdal.radio.transform import predict
from refsdal.radio.uvfits_writer import write_uvfits


def simulate_visibilities(
    path: str | Path,
    sky: np.ndarray,
    grid: RadioGrid,
    plan: Observation,
    noise: float | None = None,
    seed: int = 0,
) -> None:
    """Write UVFITS of `sky`, in Jy per pixel of `grid`; each pixel is a point, and nothing is smeared.

    `noise` scales the stations' sensitivities to give that rms in the dirty image, in Jy per beam.
    """
    if sky.shape != (grid.size, grid.size) or not np.isfinite(sky).all():
        raise InputError(f"the sky must be {grid.size} x {grid.size} finite values, like its grid")
    total = sum(block.weight[:, 0, 0, 0].sum(dtype=float) * block.weight[0].size for block in plan.blocks())
    if not total:
        raise InputError(f"no two stations see declination {plan.dec:g} together; change the plan")
    factor, rng = float(1 / (total * noise**2)) if noise else 1.0, np.random.default_rng(seed)

    def observed() -> Iterator[Block]:
        for block in plan.blocks():
            weight = block.weight * factor
            data = rng.standard_normal((*weight.shape, 2), np.float32).view(np.complex64)[..., 0]
            data *= weight[:, :1, :1, :1] ** -0.5
            data += predict(block, sky, grid)[:, None]
            yield replace(block, data=data, weight=weight)

    write_uvfits(Path(path), plan, observed())
