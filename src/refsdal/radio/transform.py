"""Non-uniform Fourier transforms between visibilities and a grid."""

from collections.abc import Iterable, Iterator

import finufft
import numpy as np

from refsdal.radio.block import ARCSEC, Block
from refsdal.radio.grid import RadioGrid

BATCH = 2**23  # points in one transform: enough that its FFT is a small part of the work
EXACT, ROUGH = 1e-10, 1e-4


def radians_per_pixel(block: Block, grid: RadioGrid) -> tuple[np.ndarray, np.ndarray]:
    """The phase steps along rows and columns, k, for which V = sum I exp(-i k . pixel)."""
    step = 2 * np.pi * ARCSEC * grid.pixel_scale * block.frequency
    return -block.uvw[:, 1, None, None] * step, block.uvw[:, 0, None, None] * step


def centering(block: Block, x: float, y: float) -> np.ndarray:
    """The factor on V that moves the point (x, y) to the origin, as (rows, windows, channels)."""
    phase = (2 * np.pi * ARCSEC * (block.uvw[:, 0] * x - block.uvw[:, 1] * y))[
        :, None, None
    ] * block.frequency
    factor = np.empty(phase.shape, complex)
    np.cos(phase, out=factor.real)
    np.sin(phase, out=factor.imag)
    return factor


def batches(blocks: Iterable[Block], grid: RadioGrid) -> Iterator[list[np.ndarray]]:
    """The two phase steps, w V and w, with the hands summed. The arrays are reused."""
    buffers, filled = [np.empty(BATCH, dtype) for dtype in (float, float, complex, complex)], 0
    for block in blocks:
        weights = block.weight.astype(float, copy=False)
        weighted, weight = (block.data * weights).sum(axis=1), weights.sum(axis=1)
        if grid.x0 or grid.y0:
            weighted *= centering(block, grid.x0, grid.y0)
        used = np.s_[:] if weight.all() else np.flatnonzero(weight)
        parts = [part.ravel()[used] for part in (*radians_per_pixel(block, grid), weighted, weight)]
        while count := min(len(parts[0]), BATCH - filled):
            for buffer, part in zip(buffers, parts, strict=True):
                buffer[filled : filled + count] = part[:count]
            parts, filled = [part[count:] for part in parts], filled + count
            if filled == BATCH:
                yield buffers
                filled = 0
    if filled:
        yield [buffer[:filled] for buffer in buffers]


def dirty_and_beam(
    blocks: Iterable[Block], grid: RadioGrid, tolerance: float = EXACT, with_beam: bool = True
) -> list[np.ndarray]:
    """Re sum w V exp(-2 pi i (u east + v north)) on the grid, and the same of w on twice its side."""
    sides = [grid.size, 2 * grid.size][: 1 + with_beam]
    images = [np.zeros((side, side)) for side in sides]
    # Less upsampling keeps the largest grids in memory, and rough transforms quick.
    lean = grid.size > 2048 or tolerance >= ROUGH
    eps, upsampling = (max(tolerance, 1e-8), 1.25) if lean else (tolerance, 2.0)
    plans = [finufft.Plan(1, image.shape, isign=1, eps=eps, upsampfac=upsampling) for image in images]
    for along_rows, along_columns, *strengths in batches(blocks, grid):
        for plan, image, strength in zip(plans, images, strengths, strict=False):
            plan.setpts(along_rows, along_columns)
            image += plan.execute(strength).real
    return images


def predict(block: Block, sky: np.ndarray, grid: RadioGrid) -> np.ndarray:
    """The visibilities of an image in Jy per pixel, as (rows, windows, channels)."""
    along_rows, along_columns = radians_per_pixel(block, grid)
    values = finufft.nufft2d2(
        along_rows.ravel(), along_columns.ravel(), np.ascontiguousarray(sky, complex), isign=-1, eps=1e-8
    ).reshape(along_rows.shape)
    return values * centering(block, -grid.x0, -grid.y0) if grid.x0 or grid.y0 else values
