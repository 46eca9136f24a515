import ast
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver

from refsdal.errors import InputError
from refsdal.lensing.curves import critical_curves
from refsdal.lensing.distances import delay_days
from refsdal.lensing.geometry import Position
from refsdal.lensing.images import find_images, refine_images
from refsdal.lensing.lens import Lens
from refsdal.lensing.profiles import PointMass, PowerLaw, PseudoIsothermal, Shear


def power_law(theta_e=1.2, slope=2.0, e1=0.1, e2=0.05, gamma1=0.03, gamma2=-0.02):
    theta_e, slope, e1, e2, gamma1, gamma2 = map(np.float64, (theta_e, slope, e1, e2, gamma1, gamma2))
    return Lens.single_plane([PowerLaw(theta_e=theta_e, slope=slope, e1=e1, e2=e2), Shear(gamma1, gamma2)])


def random_power_laws(count):
    rng = np.random.default_rng(1)
    for _ in range(count):
        yield rng.uniform(0.5, 2), rng.uniform(2, 2.3), *rng.uniform(-0.2, 0.2, 2), *rng.normal(0, 0.04, 2)


def images_of(lens, x, y):
    return find_images(lens, float(x), float(y))


trace, jacobian = jax.jit(Lens.trace), jax.jit(Lens.jacobian)


def planted_images(lens, rng, count=12):
    """Points from 3 mas down to 0.1 mas from the tangential critical curve, half of them near cusps."""
    curve, caustic = critical_curves(lens, 4.0)[0]
    speed = np.hypot(*np.diff(caustic, axis=0).T) / np.hypot(*np.diff(curve, axis=0).T)
    at_cusps = rng.choice(np.argsort(speed)[:20], count // 2)
    points = curve[np.concatenate([at_cusps, rng.choice(len(curve), count // 2)])]
    return points * (1 + rng.choice([-1, 1], (count, 1)) * 10 ** rng.uniform(-4, -2.5, (count, 1)))


def test_images_planted_at_folds_and_cusps_come_back_with_their_partners():
    rng = np.random.default_rng(2)
    counts = []
    for values in random_power_laws(12):
        lens = power_law(*values)
        points = planted_images(lens, rng)
        for point, source in zip(points, np.transpose(trace(lens, *points.T)), strict=True):
            images = images_of(lens, *source)
            assert np.hypot(images.x - point[0], images.y - point[1]).min() < 1e-7
            assert np.sign(images.magnification).sum() == 0  # a cusp at least isothermal hides the maximum
            assert np.all(np.diff(images.fermat_potential) >= 0)
            counts.append(len(images.x))
    assert {2, 4} <= set(counts)


def test_images_match_the_analytic_solver_of_lenstronomy():
    solver = LensEquationSolver(LensModel(["EPL", "SHEAR"]))
    rng = np.random.default_rng(3)
    for values in random_power_laws(20):
        galaxy = dict(zip(["theta_E", "gamma", "e1", "e2"], values, strict=False), center_x=0, center_y=0)
        shear = {"gamma1": values[4], "gamma2": values[5], "ra_0": 0, "dec_0": 0}
        source = rng.normal(0, 0.08, 2)
        x, y = solver.image_position_from_source(*source, [galaxy, shear], solver="analytical")
        images = images_of(power_law(*values), *source)
        np.testing.assert_allclose([images.x, images.y], [x, y], atol=1e-6)


def test_the_short_cut_for_power_laws_finds_what_the_general_search_does():
    rng = np.random.default_rng(5)
    counts = set()
    for _ in range(200):
        size, slope, centre = rng.uniform(0.3, 3), rng.uniform(1.4, 2.6), rng.normal(0, 0.3, 2)
        e1, e2 = rng.uniform(-0.3, 0.3, 2)
        galaxy = PowerLaw(center=Position(-centre[0], centre[1]), theta_e=size, slope=slope, e1=e1, e2=e2)
        profiles = [galaxy, Shear(*rng.normal(0, 0.07, 2))]
        source = centre + size * rng.normal(0, 10 ** rng.uniform(-2, -0.3), 2)
        quick, general = (  # A massless point leaves the lens as it is, but rules out the short cut.
            images_of(Lens.single_plane(profiles + more), *source) for more in ([], [PointMass(theta_e=0.0)])
        )
        apart = [
            np.array(one)[:, np.hypot(one.x - centre[0], one.y - centre[1]) > 1e-4]
            for one in (quick, general)
        ]
        np.testing.assert_allclose(*apart, rtol=1e-6, atol=1e-9)
        counts.add(apart[0].shape[1])
    assert {1, 2, 3, 4, 5} <= counts


def test_cored_galaxies_with_a_satellite_obey_the_odd_number_theorem():
    rng = np.random.default_rng(4)
    counts = set()
    for _ in range(150):
        e1, e2, east, north = *rng.uniform(-0.3, 0.3, 2), *rng.uniform(-1.5, 1.5, 2)
        size = 10 ** rng.uniform(-2, -0.3)
        main = PseudoIsothermal(theta_e=1.3, core=rng.uniform(0.01, 0.2), e1=e1, e2=e2)
        satellite = PseudoIsothermal(theta_e=size, core=size / 20, q=1.0, center=Position(east, north))
        lens = Lens.single_plane([main, satellite])
        point = np.array([-east, north]) + rng.normal(0, size, 2)
        images = images_of(lens, *trace(lens, *point))
        assert np.hypot(images.x - point[0], images.y - point[1]).min() < 1e-7
        assert np.sign(images.magnification).sum() == 1
        counts.add(len(images.x))
    assert {1, 3, 5, 7} <= counts


@pytest.mark.parametrize(
    ("theta_e", "east", "offset"), [(1.0, 0.0, 0.3), (0.004, 2.0, 0.003), (30.0, 0.0, 90.0)]
)
def test_a_point_mass_of_any_size_has_its_two_images(theta_e, east, offset):
    lens = Lens.single_plane([PointMass(theta_e=theta_e, center=Position(east, 0.0))])
    images = find_images(lens, offset - east, 0.0)
    expected = (offset + np.array([1, -1]) * np.hypot(offset, 2 * theta_e)) / 2
    np.testing.assert_allclose(images.x, expected - east, atol=1e-10)
    np.testing.assert_allclose(images.magnification, 1 / (1 - (theta_e / expected) ** 4), rtol=1e-8)


def test_a_source_outside_the_caustics_has_one_image():
    assert len(find_images(power_law(), 5.0, -3.0).x) == 1


def test_a_source_behind_the_cusp_has_no_image_on_it():
    assert len(find_images(power_law(), 0.0, 0.0).x) == 4


def test_a_shallow_slope_has_a_central_image_that_arrives_last():
    images = find_images(power_law(slope=1.7), 0.1, 0.0)
    assert np.hypot(images.x[-1], images.y[-1]) < 1e-3
    assert 0 < images.magnification[-1] < 1e-3


def test_a_perfect_ring_is_refused():
    with pytest.raises(InputError, match="ring"):
        find_images(power_law(e1=0, e2=0, gamma1=0, gamma2=0), 0.0, 0.0)


def test_images_are_differentiable_at_the_solution():
    def lens(slope):
        return Lens.single_plane([PowerLaw(theta_e=1.2, slope=slope, e1=0.1, e2=0.05)])

    def found(slope):
        return jnp.stack(find_images(lens(slope), 0.03, 0.02))

    values, derivative = jax.jvp(found, (2.1,), (1.0,))
    refined = jax.jit(lambda slope: refine_images(lens(slope), values[0] + 0.01, values[1], 0.03, 0.02)[0])
    step = 1e-3
    below, above = (jax.jvp(found, (2.1 + s,), (1.0,)) for s in (-step, step))
    np.testing.assert_allclose(derivative, (above[0] - below[0]) / (2 * step), rtol=1e-3, atol=1e-7)
    curvature = jax.jit(jax.jacfwd(jax.jacrev(refined)))(2.1)
    np.testing.assert_allclose(curvature, (above[1][0] - below[1][0]) / (2 * step), rtol=1e-3)


def test_the_caustic_of_a_sheared_sphere_is_the_known_astroid():
    ((curve, caustic),) = critical_curves(power_law(1.0, e1=0, e2=0, gamma1=0.1, gamma2=0), 2.0)
    assert (
        np.abs(np.linalg.det(jacobian(power_law(1.0, e1=0, e2=0, gamma1=0.1, gamma2=0), *curve.T))).max()
        < 1e-4
    )
    np.testing.assert_allclose(np.abs(caustic).max(axis=0), [0.2 / 1.1, 0.2 / 0.9], atol=1e-4)


def numbers_after(label, text):
    return np.array(ast.literal_eval(re.search(label + r"[^\[]*(\[.*?\])", text, re.DOTALL)[1]))


def test_tdlmc_truths(sample_data):
    files = sorted((sample_data / "imaging/TDLMC/truth").glob("*/*.txt"))
    assert len(files) == 18
    for file in files:
        text = file.read_text()
        mass, shear = (
            ast.literal_eval(re.search(key + r"[^{]*({.*?})", text)[1]) for key in ("SPEMD", "Shear")
        )
        e = (1 - mass["q"]) / (1 + mass["q"]) * np.exp(2j * mass["phi_G"])
        lens = power_law(mass["theta_E"], mass["gamma"], e.real, e.imag, shear["e1"], shear["e2"])
        source = ast.literal_eval(re.search(r"AGN position in source plane:\s*(.*)", text)[1])
        x, y = numbers_after(r"\sx: ", text), numbers_after(r"\sy: ", text)
        images = images_of(lens, *source)
        assert np.sum(np.abs(images.magnification) > 0.01) == len(x), file.name
        distance = np.hypot(images.x - x[:, None], images.y - y[:, None])
        assert distance.min(axis=1).max() < 0.025, file.name
        fermat = images.fermat_potential[distance.argmin(axis=1)]
        delays = delay_days(fermat[1:] - fermat[0], float(re.search(r"D_ls:([\d.]+)Mpc", text)[1]))
        np.testing.assert_allclose(delays, numbers_after("Time delay of", text), atol=0.1, err_msg=file.name)
