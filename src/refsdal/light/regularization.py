"""The prior of a pixelated source. It is fixed on the nodes, so it does not change with the lens."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from refsdal.inference.field import Field
from refsdal.light.grid import MARGIN

_BANDS = 6
_SMOOTHING = 2.5  # nodes; a sharper map of the pilot would echo its noise and its errors
_FAINTEST = 0.003  # of the peak
_DECAY = 11.0  # e-folds across the grid, by which light fades where no data hold it up


def _active_nodes(hits: np.ndarray) -> np.ndarray:
    """The nodes that rays reach, with the gaps between them and a rim."""
    reached = ndimage.binary_fill_holes(ndimage.binary_dilation(hits > 0.05))
    inside = np.pad(np.ones(np.subtract(hits.shape, 2 * MARGIN), bool), MARGIN)
    return np.flatnonzero(reached & inside)


def _differences(stride: int, active: np.ndarray) -> sparse.csr_array:
    """The differences between neighbouring nodes, with zeros beyond the active ones."""
    step, same = (
        sparse.eye_array(stride - 1, stride, k=1) - sparse.eye_array(stride - 1, stride),
        sparse.eye_array(stride),
    )
    differences = sparse.vstack([sparse.kron(step, same), sparse.kron(same, step)]).tocsc()[:, active].tocsr()
    differences.eliminate_zeros()
    return differences[np.diff(differences.indptr) > 0]


def source_prior(
    regularization: str, mapping: sparse.csr_array, light: np.ndarray
) -> tuple[Field, np.ndarray]:
    """A prior for the nodes, and coefficients that reproduce a pilot's `light` along the mapping's rays.

    With "brightness", a node's curvature is measured against the pilot's smoothed brightness there. Nodes of
    like brightness form a band with its own strength, so the evidence also decides the weighting's slope.
    """
    stride = math.isqrt(mapping.shape[1])
    hits = mapping.sum(0).reshape(stride, stride)
    active = _active_nodes(hits)
    root = _differences(stride, active)
    laplacian = (root.T @ root).tocsr()
    used = mapping.tocsc()[:, active]
    coefficients = np.zeros(stride**2)
    coefficients[active] = spsolve((used.T @ used + 0.02 * laplacian).tocsc(), used.T @ light)

    bands = np.zeros(root.shape[0] if regularization == "gradient" else len(active), int)
    if regularization == "curvature":
        root = laplacian
    elif regularization == "brightness":
        smooth = np.abs(ndimage.gaussian_filter(coefficients.reshape(stride, stride), _SMOOTHING)).ravel()[
            active
        ]
        level = smooth / smooth.max() + _FAINTEST
        decay = _DECAY**2 / len(active) * sparse.eye_array(len(active))
        root = sparse.diags_array(1 / level) @ (laplacian + decay)
        steps = np.log(level / _FAINTEST) / np.log(1.001 + 1 / _FAINTEST)
        bands = np.unique((_BANDS * steps).astype(int), return_inverse=True)[1]
    field = Field(active, sparse.csr_array(root), bands, np.ones(bands.max() + 1))
    # As if the data measured a fifth of the pilot's modes: a start for the evidence to improve on.
    strength = 0.2 * len(active) / np.sum((root @ coefficients[active]) ** 2)
    return replace(field, strengths=strength * field.strengths), coefficients
