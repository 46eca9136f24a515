import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from refsdal.imaging.correlation import Whitener, measure_correlation

WHITE = np.pad([[1.0]], 2)
STAMP = np.pad(np.outer([0.3, 1, 0.3], [0.25, 1, 0.25]) + 0.04 * np.eye(3), 1)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def drizzled(rng, side, drop=1.25, pitch=1.25, dithers=4):
    """Dithered frames of white noise, dropped on a finer grid. Also the true mean autocovariance."""
    total, stamp = np.zeros((side, side)), np.zeros((5, 5))
    for shifts in rng.uniform(0, pitch, (dithers, 2)):
        centres = shifts[:, None] + pitch * np.arange(-2, side / pitch + 2)
        edges = (np.arange(side + 1)[:, None] - centres[:, None]).clip(-drop / 2, drop / 2)
        down, across = np.diff(edges, axis=1)
        total += down @ rng.normal(size=(down.shape[1],) * 2) @ across.T
        stamp += np.outer(
            *([np.diagonal(o @ o.T, lag).mean() for lag in range(-2, 3)] for o in (down, across))
        )
    return total / np.sqrt(stamp[2, 2]), stamp / stamp[2, 2]


def dense_covariance(sigma, usable, stamp, extra):
    positions = np.argwhere(usable)
    lags = positions[:, None] - positions + 22
    correlation = np.pad(stamp, 20)[lags[..., 0], lags[..., 1]]
    return np.outer(sigma[usable], sigma[usable]) * correlation + np.diag(extra[usable])


def test_drizzled_noise_is_measured_through_outliers_light_and_masks():
    rng = np.random.default_rng(0)
    noise, truth = drizzled(rng, 160)
    rows, columns = np.indices(noise.shape)
    radius = np.hypot(rows - 80, columns - 70)
    residuals = (
        0.7 * noise + 3 * np.exp(-radius / 25) + np.sin(columns / 12) + 30 * (rng.random(noise.shape) < 0.005)
    )
    residuals[radius < 20] = np.nan
    assert truth[2, 3] > 0.25
    assert measure_correlation(residuals, radius >= 20) == pytest.approx(0.49 * truth, abs=0.015)


def test_white_noise_snaps_to_exactly_white():
    frames = np.random.default_rng(1).normal(size=(20, 60, 60))
    stamps = [measure_correlation(frame, np.ones((60, 60), bool)) for frame in frames]
    assert sum(np.array_equal(stamp, WHITE) for stamp in stamps) >= 18
    for residuals, quiet in ((frames[0], frames[0] > 3), (0 * frames[0], frames[0] < 9)):
        np.testing.assert_array_equal(measure_correlation(residuals, quiet), WHITE)


def test_the_spectrum_has_a_floor():
    noise, truth = drizzled(np.random.default_rng(2), 120, drop=2.5, pitch=2)
    stamp = measure_correlation(noise, np.ones(noise.shape, bool))
    measured, true = (np.fft.fft2(np.fft.ifftshift(np.pad(c, 30))).real for c in (stamp, truth))
    assert true.min() < 0.02
    assert measured.min() / measured.mean() == pytest.approx(0.15, abs=0.02)


def test_drizzled_noise_comes_out_white():
    rng = np.random.default_rng(3)
    (noise, _), (fresh, _) = drizzled(rng, 160), drizzled(rng, 160)
    usable = rng.random(noise.shape) > 0.05
    whitener = Whitener.build(np.ones(noise.shape), usable, measure_correlation(noise, usable), 0.0)
    white = np.asarray(whitener(jnp.asarray(fresh)))
    assert white[usable].var() == pytest.approx(1, abs=0.04)
    for lag in ((0, 1), (1, 0), (1, 1), (0, 2)):
        assert abs(np.mean(white * np.roll(white, lag, (0, 1)))) < 0.025


@pytest.mark.parametrize(("stamp", "tolerance"), [(WHITE, 1e-12), (0.5 * WHITE, 1e-12), (STAMP, 0.03)])
def test_against_a_dense_cholesky_factor(stamp, tolerance):
    rng = np.random.default_rng(4)
    usable = rng.random((14, 17)) > 0.15
    usable[4:8, 5:9] = False
    sigma = rng.uniform(0.5, 3, usable.shape)
    extra = np.where(rng.random(usable.shape) < 0.2, 20.0, 0)
    whitener = Whitener.build(sigma, usable, stamp, extra)
    factor = np.linalg.cholesky(dense_covariance(sigma, usable, stamp, extra))
    images = np.ones((len(factor), *usable.shape))
    images[:, usable] = factor.T
    whitened = np.asarray(jax.vmap(whitener)(jnp.asarray(images)))
    assert not whitened[:, ~usable].any()
    assert np.abs(whitened[:, usable] - np.eye(len(factor))).max() < tolerance
    assert whitener.log_determinant == pytest.approx(2 * np.log(np.diag(factor)).sum(), abs=10 * tolerance)
    assert len(whitener.offsets) == (13 if stamp is STAMP else 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_transposes_in_either_precision(dtype):
    first, second = jnp.asarray(np.random.default_rng(5).normal(size=(2, 9, 8)), dtype)
    whitener = Whitener.build(1 + np.asarray(first, float) ** 2, np.asarray(second) < 1, STAMP, 0.0)
    forward = eqx.filter_jit(lambda whiten, image: whiten(image))(whitener, first)
    backward = whitener.transposed(second)
    assert forward.dtype == backward.dtype == dtype
    assert float(jnp.vdot(forward, second)) == pytest.approx(float(jnp.vdot(first, backward)), rel=1e-4)
