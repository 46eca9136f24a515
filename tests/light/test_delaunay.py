import numpy as np
import pytest
from scipy.spatial import Delaunay

from refsdal.light.delaunay import gradient_precision, triangulate


def test_energy_equals_the_gradients_integrated_on_scipys_mesh():
    rng = np.random.default_rng(0)
    x, y, values = rng.normal(size=(3, 200))
    points, _ = triangulate(x, y)
    triangles = Delaunay(np.c_[points.real, points.imag]).simplices
    sides = points[triangles[:, 1:]] - points[triangles[:, :1]]
    sides = np.stack([sides.real, sides.imag], axis=-1)
    padded = np.pad(values, (0, len(points) - 200))
    slopes = np.linalg.solve(sides, (padded[triangles[:, 1:]] - padded[triangles[:, :1]])[..., None])
    expected = abs(np.linalg.det(sides)) / 2 @ (slopes**2).sum(axis=(1, 2))
    assert values @ gradient_precision(x, y) @ values == pytest.approx(expected, rel=1e-9)


def test_position_and_size_do_not_matter():
    x, y = np.random.default_rng(1).normal(size=(2, 50))
    moved = gradient_precision(3 + 0.01 * x, 0.01 * y - 2)
    np.testing.assert_allclose(moved.toarray(), gradient_precision(x, y).toarray(), atol=1e-7)


def test_continuous_across_a_flip():
    before, after = (
        gradient_precision(np.array([-1, 1 + d, 0, 0]), np.array([0, 0, 1, -1])) for d in (-1e-6, 1e-6)
    )
    assert (before[0, 1] != 0, before[2, 3] != 0, after[0, 1] != 0, after[2, 3] != 0) == (
        True,
        False,
        False,
        True,
    )
    np.testing.assert_allclose(before.toarray(), after.toarray(), atol=1e-4)


def test_coincident_and_collinear_rays_leave_it_positive_definite():
    x = np.r_[np.arange(10.0), 4, 4]
    assert np.linalg.eigvalsh(gradient_precision(x, 0 * x).toarray()).min() > 0.01
