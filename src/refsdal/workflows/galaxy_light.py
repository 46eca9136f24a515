"""A quick model of a galaxy's smooth light that arcs, quasars and neighbours do not pull up."""

import numpy as np
from scipy import ndimage, optimize, sparse

from refsdal.imaging.image import Image

_SECTORS = 32
_GAUSSIANS = 14


def galaxy_light(image: Image, column: float, row: float) -> np.ndarray:
    """The sky plus a sum of positive elliptical Gaussians around this pixel, under all other light.

    The Gaussians absorb the PSF, and their ellipticity changes smoothly with their size.
    """
    rows, columns = np.indices(image.pixels.shape)
    z = np.asarray((columns - column) + 1j * (rows - row))
    widths = np.geomspace(0.7, max(np.abs(z[image.usable]).max() / 1.2, 3), _GAUSSIANS)
    cells, mean = _polar_cells(z, image.usable)
    at, values = mean @ z.ravel(), mean @ image.pixels.ravel()
    noise = np.sqrt(mean.power(2) @ image.variance(image.pixels).ravel())
    sky = np.quantile(values, 0.05)

    def solve(shape: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        basis = np.array([*(_gaussians(at, widths, shape)), np.ones(len(at)), -np.ones(len(at))]).T
        design = basis * weight[:, None]
        gram = design.T @ design
        norm = np.sqrt(gram.diagonal()) + 1e-30
        root = np.linalg.cholesky(gram / norm / norm[:, None] + 1e-9 * np.eye(len(norm)))
        target = np.linalg.solve(root, design.T @ (values * weight) / norm)
        amplitudes = optimize.nnls(root.T, target, maxiter=1000)[0] / norm
        return amplitudes, values - basis @ amplitudes

    def misfit(shape: np.ndarray, weight: np.ndarray) -> np.ndarray:
        twist = np.diff(shape[2:].reshape(-1, 2), axis=0).ravel()
        return np.concatenate([solve(shape, weight)[1] * weight, shape[:2], shape[2:] / 0.3, twist / 0.05])

    shape, trust = np.zeros(8), np.ones(len(at))
    for tolerance in (0.3, 0.1, 0.05, 0.03, 0.02):  # of the light; tightened as the shape settles
        error = np.hypot(noise, tolerance * (values - sky))
        for _ in range(4):
            trust = _trust(solve(shape, trust / error)[1] / error, cells)
        shape = optimize.least_squares(misfit, shape, args=(trust / error,), max_nfev=4).x
    (*amplitudes, above, below), residuals = solve(shape, trust / error)
    light = np.tensordot(amplitudes, _gaussians(z, widths, shape), 1)
    departure = _departure(residuals / (mean @ light.ravel() + 1e-3 * noise), cells, z)
    return light * (1 + departure) + above - below


def _polar(z: np.ndarray) -> np.ndarray:
    """Ring and sector as real numbers. Far from the centre, 12 rings span a factor of e."""
    return np.array([12 * np.arcsinh(np.abs(z) / 8), np.angle(z) / (2 * np.pi) * _SECTORS])


def _polar_cells(z: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """The ring and sector of each cell that holds usable pixels, and the matrix that averages them."""
    pixels = np.flatnonzero(usable)
    ring, sector = np.floor(_polar(z.ravel()[pixels])).astype(int)
    sector %= _SECTORS
    labels, cell, counts = np.unique(ring * _SECTORS + sector, return_inverse=True, return_counts=True)
    mean = sparse.csr_array((1 / counts[cell], (cell, pixels)), shape=(len(labels), z.size))
    return np.array(np.divmod(labels, _SECTORS)), mean


def _gaussians(z: np.ndarray, widths: np.ndarray, shape: np.ndarray) -> list[np.ndarray]:
    """`shape` is the centre, then the ellipticity's two parts for the least, middle and greatest width."""
    center, *knots = shape[::2] + 1j * shape[1::2]
    stretches = np.interp(np.linspace(0, 2, len(widths)), [0, 1, 2], knots)
    x, y = (z - center).real, (z - center).imag
    round_part, plus, cross = x**2 + y**2, x**2 - y**2, 2 * x * y
    return [
        np.exp(-((np.hypot(1, abs(s)) * round_part - s.real * plus - s.imag * cross) / 2 / w**2).clip(0, 50))
        for w, s in zip(widths, 2 * stretches, strict=True)
    ]


def _trust(significance: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Low where a cell, or those around it, hold an excess of light. A deficit is believed far more."""
    table = np.zeros((cells[0].max() + 1, _SECTORS))
    table[*cells] = significance
    around = ndimage.uniform_filter(table, 3, mode=("nearest", "wrap"))[*cells]
    excess = np.maximum(significance, 2 * around).clip(0)
    return 1 / (1 + (excess / 2) ** 2) / np.sqrt((-significance / 3).clip(1))


def _departure(fractions: np.ndarray, cells: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Boxiness and discs: the part of the residuals that, unlike arcs, runs radially on both sides."""
    table = np.ma.masked_all((cells[0].max() + 15, _SECTORS))
    table[cells[0] + 7, cells[1]] = fractions
    both = np.ma.array([table, np.roll(table, _SECTORS // 2, 1)])
    along = np.ma.concatenate([both[:, start : len(table) - 14 + start] for start in range(15)])
    median = np.ma.median(along, 0).filled(0).clip(-0.1, 0.1)
    ring, sector = _polar(z)
    median = np.pad(median, ((0, 0), (_SECTORS, 0)), "wrap")
    return ndimage.map_coordinates(median, [ring - 0.5, sector + _SECTORS - 0.5], order=1, mode="nearest")
