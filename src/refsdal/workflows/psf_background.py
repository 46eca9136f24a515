"""The priors on the extended light around point sources. Light is in units of the sky's noise."""

from itertools import product

import numpy as np
from scipy import ndimage, sparse

from refsdal.inference.field import Field

_BANDS = 3
_FAINTEST = 0.003  # of the peak
_DECAY = 0.03  # the pull towards zero, against the curvature between nodes
_STRETCH = 4.0  # how much further light is correlated around a galaxy than away from it
_HOST_SHAPES = tuple(product((0.3, 0.9), (3.0, 7.0)))  # scale radius in FWHM, and axis ratio
HOSTS = len(_HOST_SHAPES)


def _diffusion(side: int, centre: np.ndarray | None) -> sparse.csr_array:
    """Minus the Laplacian on a square of nodes, in which changes along circles about `centre` count more."""
    rows, columns = np.indices((side, side)).reshape(2, -1)
    x, y = (0 * rows, 0 * rows) if centre is None else (columns - centre[0], rows - centre[1])
    x, y = (sparse.diags_array(at * np.sqrt((_STRETCH**2 - 1) / (x**2 + y**2 + 4))) for at in (x, y))
    step, same = np.diff(np.eye(side), axis=0), sparse.eye_array(side)
    one_sided = [np.pad(step, (ends, (0, 0))) for ends in ((0, 1), (1, 0))]
    slopes = []
    for first, second in product(one_sided, repeat=2):
        down, across = sparse.kron(first, same, "csr"), sparse.kron(same, second, "csr")
        slopes += [down, across, x @ down - y @ across]
    stacked = sparse.vstack(slopes)
    return sparse.csr_array(stacked.T @ stacked / 4)


def background_prior(
    light: np.ndarray, seen: np.ndarray, centre: np.ndarray | None, earlier: Field | None
) -> Field:
    """The curvature of the `seen` nodes is measured against their present `light`.

    Negative light gets the tightest prior, so the PSF cannot grow a halo by digging a hole around itself.
    Nodes of like brightness form a band, whose strength starts from that in the `earlier` prior.
    """
    active, smooth = np.flatnonzero(seen), ndimage.gaussian_filter(light * seen, 1.0).clip(0)
    level = (smooth + _FAINTEST * smooth.max() + 0.1).ravel()[active]
    curvature = _diffusion(len(light), centre)[active][:, active]
    curvature = curvature + sparse.diags_array(_DECAY - curvature.sum(1))
    steps = np.log(level / level.min()) / np.log(1.001 * level.max() / level.min())
    bands = np.unique((_BANDS * steps).astype(int), return_inverse=True)[1]
    strengths = np.full(bands.max() + 1, 0.5)
    if earlier is not None:
        strengths = np.exp(np.bincount(bands, np.log(earlier.strengths[earlier.bands])) / np.bincount(bands))
    return Field(active, sparse.csr_array(sparse.diags_array(1 / level) @ curvature), bands, strengths)


def host_shapes(side: int, points: np.ndarray, centre: np.ndarray | None, fwhm: float) -> np.ndarray:
    """Exponential galaxies under the points, given as rows of (column, row, flux), as a lens shows them.

    Each has the same peak under every point, and is stretched around `centre` in proportion to the flux.
    A PSF's halo scales with the flux and does not turn, which tells the two apart.
    """
    shapes = np.zeros((HOSTS, side, side))
    if centre is None:
        return shapes
    pixels = np.arange(side) - centre[0] + 1j * (np.arange(side)[:, None] - centre[1])
    for column, row, flux in points:
        place, share = complex(column - centre[0], row - centre[1]), flux / np.abs(points[:, 2]).mean()
        across, along = np.abs(pixels) - abs(place), abs(place) * np.angle(pixels * place.conjugate())
        for shape, (width, stretch) in zip(shapes, _HOST_SHAPES, strict=True):
            radius = np.sqrt(across**2 + (along / max(stretch * share, 1.5)) ** 2 + 0.1)
            np.maximum(shape, np.exp(-radius / (width * fwhm)), out=shape)
    return shapes
