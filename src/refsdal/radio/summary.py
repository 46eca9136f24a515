"""What `refsdal inspect` says about visibilities."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from refsdal.radio.block import ARCSEC, Block
from refsdal.radio.grid import RadioGrid
from refsdal.radio.search import fringe
from refsdal.radio.transform import ROUGH, centering, dirty_and_beam
from refsdal.radio.visibilities import Visibilities

_SIZE, _PIXELS_PER_FRINGE = 2048, 3.0


def dirty_peak(blocks: Callable[[], Iterable[Block]], grid: RadioGrid) -> dict[str, float]:
    """The highest point of the dirty image, found between the pixels; its value is a direct sum."""
    (image,) = dirty_and_beam(blocks(), grid, ROUGH, with_beam=False)
    summits = np.argwhere(
        (image == ndimage.maximum_filter(image, 3)) & (image >= image.max() - 0.2 * np.ptp(image))
    )
    summits = summits[np.argsort(-image[tuple(summits.T)])[:20]]
    nearby = np.mgrid[-20:21, -20:21].reshape(2, 1, -1) / 20
    places = (summits.T[..., None] + nearby).reshape(2, -1).clip(0, grid.size - 1)
    row, column = places[:, np.argmax(ndimage.map_coordinates(image, places, order=5, mode="mirror"))]
    x, y = (np.array([column, row]) - grid.size // 2) * grid.pixel_scale
    sums = [
        [np.vdot(b.weight[:, 0], (b.data[:, 0] * centering(b, x, y)).real), b.weight.sum()]
        for b in map(Block.stokes_i, blocks())
    ]
    total, weight = np.sum(sums, axis=0)
    return {"east": float(0 - x), "north": float(y), "jy": float(total / weight)}


def describe_visibilities(path: Path, **options: Any) -> dict[str, Any]:
    """Counts, weights and the dirty peak with the weights as stored, and the noise as measured."""
    data = Visibilities.read(path, **options)
    (selection,), (scatter,), (noise,) = data.selections, data.scatter, data.noise
    reader, width = selection.reader, data.primary_beam()
    pixel = min(fringe(scatter.longest), width, 1 / ARCSEC) / _PIXELS_PER_FRINGE
    grid = RadioGrid(2 * int(np.clip(min(width, 1 / ARCSEC) / pixel / 2, 4, _SIZE / 2)), pixel)
    frequencies = sorted(scatter.frequencies - {1.0})
    return {
        "format": reader.format,
        "field": ", ".join(dict.fromkeys(reader.fields[number].name for number in selection.fields)) or None,
        "phase_center": selection.phase_center
        and dict(zip(("ra", "dec"), selection.phase_center, strict=True)),
        "antennas": " ".join(reader.antennas.values()) or None,
        "frequency": {"lowest": frequencies[0], "highest": frequencies[-1]} if frequencies else None,
        "unflagged": scatter.unflagged,
        "sum_of_weights": scatter.weight,
        "longest_baseline": scatter.longest,
        "noise": {"differences": noise.method, "ratio": noise.ratio, "flagged": noise.flagged},
        "primary_beam": width if np.isfinite(width) else None,
        "searched_arcsec": grid.size * grid.pixel_scale,
        "dirty_peak": dirty_peak(selection.blocks, grid),
    }
