"""The prior of a source with a vertex at every ray: the integral of |grad s|^2 over their Delaunay mesh."""

import condeltri
import numpy as np
from scipy import sparse

RING_VERTICES = 64
_FLOOR = 0.003  # of the envelope's peak
_JITTER = 1e-10  # of the ring's radius; it parts rays that coincide


def triangulate(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices as x + i y, followed by those of a distant ring, and the triangles' vertex numbers.

    The ring follows the rays smoothly and scales with them, so that the prior prefers no size of source.
    """
    rays = np.asarray(x) + 1j * np.asarray(y)
    center = rays.mean()
    radius = 2 * np.linalg.norm(rays - center, 8)  # at least twice the distance of the farthest ray
    if not 0 < radius < np.inf:
        raise ValueError("the rays must be finite, and not all at one point")
    jitter = _JITTER * radius * np.random.default_rng(0).standard_normal(2 * len(rays)).view(complex)
    ring = center + radius * np.exp(2j * np.pi * np.arange(RING_VERTICES) / RING_VERTICES)
    points = np.concatenate([rays + jitter, ring])
    mesh = condeltri.Triangulation(
        condeltri.VertexInsertionOrder.AUTO, condeltri.IntersectingConstraintEdges.NOT_ALLOWED, 0.0
    )
    mesh.insert_vertices(points.view(float))
    mesh.erase_super_triangle()
    return points, mesh.triangles_array()["vertices"].astype(np.int32)


def gradient_precision(x: np.ndarray, y: np.ndarray, scales: np.ndarray | None = None) -> sparse.csc_array:
    """H, for which s^T H s is the integral of |grad s|^2 with s linear in triangles and zero on the ring.

    An edge has the weight (cot a + cot b) / 2 of its opposite angles. That vanishes where the edge
    flips, so H is continuous in the rays. With `scales`, that weight is divided by those of its two ends.
    """
    points, triangles = triangulate(x, y)
    first, second, opposite = (np.roll(triangles, turn, axis=1).ravel() for turn in range(3))
    corner = (points[first] - points[opposite]).conj() * (points[second] - points[opposite])
    weights = corner.real / np.abs(corner.imag) / 2
    if scales is not None:
        scales = np.append(scales, np.full(RING_VERTICES, scales.min()))
        weights /= scales[first] * scales[second]
    edges = sparse.csr_array((weights, (first, second)), (len(points),) * 2)
    edges = edges + edges.T
    return (sparse.diags_array(edges.sum(axis=1)) - edges)[:-RING_VERTICES, :-RING_VERTICES].tocsc()


def envelope(rays: np.ndarray, shares: np.ndarray, width: float) -> np.ndarray:
    """The expected size of the source's gradient at each ray, x + i y, for a source that is concentrated.

    It falls as (1 + d^2 / r^2)^(-3/2) with the distance d from the rays' centroid, where r is `width` times
    their rms distance. Both are weighted by `shares`, which sum to 1, and the weighted geometric mean is 1.
    A large width gives the plain gradient prior.
    """
    squared = np.abs(rays - shares @ rays) ** 2
    scales = _FLOOR + (1 + squared / (shares @ squared) / width**2) ** -1.5
    return scales / np.exp(shares @ np.log(scales))
