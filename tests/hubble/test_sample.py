"""Samples of lenses, against published values and direct integrals."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM, FlatwCDM
from scipy import special, stats

import refsdal as rd
from refsdal.runs.h0_config import read_sample
from refsdal.workflows.hubble import from_fit
from refsdal.workflows.hubble.density import Density
from refsdal.workflows.hubble.likelihood import LensLikelihood

Z = 0.5, 2.0
LENS = "[lenses.one]\nz_lens = 0.5\nz_source = 2.0\n"
NORMAL = "{ normal = [3000, 100] }\n"


def distances(cosmology):
    """D_dt and D_s / D_ds from astropy."""
    lens, source = cosmology.comoving_distance(Z).value
    return lens * source / (source - lens), source / (source - lens)


UNIT_DDT, RATIO = distances(FlatLambdaCDM(1.0, 0.3))


def curve(lens, h0, population=None):
    """The likelihood of these values of H0, normalised."""
    population = population or rd.Population()
    term = LensLikelihood.of(lens, population)
    return special.softmax(jax.jit(jax.vmap(lambda one: term.log(rd.Cosmology(one), population)))(h0))


def test_published_chains_give_the_published_h0(sample_data, refsdal, tmp_path):
    text = (Path(__file__).parents[2] / "examples/h0licow_three.toml").read_text()
    (tmp_path / "three.toml").write_text(text.replace("../../shared/data", sample_data.resolve().as_posix()))
    assert refsdal("h0", tmp_path / "three.toml", "--out", tmp_path / "out")[0] == 0
    lenses = json.loads((tmp_path / "out/summary.json").read_text())["lenses"]
    assert [lens["h0"]["median"] for lens in lenses.values()] == pytest.approx([71.0, 71.7, 68.9], abs=0.5)


def test_wcdm_agrees_with_a_direct_integral():
    rng = np.random.default_rng(0)
    h0, w = np.linspace(20, 140, 1200), np.linspace(-2.5, -0.3, 45)
    ddt = np.array([distances(FlatwCDM(1.0, 0.3, w0=one))[0] for one in w])[:, None] / h0
    # The samples are too wide, and their weights narrow them to N(3000, 150).
    samples = rng.normal(3100, 300, 40_000)
    weights = stats.norm.pdf(samples, 3000, 150) / stats.norm.pdf(samples, 3100, 300)
    lens = rd.SampleLens(*Z, ddt=samples, weights=weights)
    result = rd.hubble_constant({"one": lens}, cosmology=rd.Cosmology(w=rd.Uniform(-2.525, -0.275)))
    exact = stats.norm.pdf(ddt, 3000, 150)
    expected = np.interp([0.5, 0.16, 0.84], np.cumsum(exact.sum(0)) / exact.sum(), h0)
    found = result.parameters["h0"]
    assert result.converged and [found.median, found.lower, found.upper] == pytest.approx(expected, abs=0.4)
    assert result.draws["cosmology.w"].mean() == pytest.approx(exact.sum(1) @ w / exact.sum(), abs=0.04)


def test_a_short_chain_keeps_its_width_and_gains_gaussian_tails():
    samples = stats.norm.ppf((np.arange(400) + 0.5) / 400)[:, None]
    points = np.array([[0.0, 1.0, -2.0, 5.0, -12.0]])
    exact = -(points[0] ** 2) / (2 * samples.var(ddof=1))
    assert Density.of(samples, np.ones(400)).log(points) == pytest.approx(exact, abs=0.05)


def test_sheets_and_a_dispersion_agree_with_a_direct_integral():
    # Over the whole of an isothermal sphere, sigma^2 = v_circular^2 / 3 whatever the anisotropy.
    whole = rd.Dispersions(sigma=(200, 8), fibre=400.0, seeing=1.0)
    dispersion = rd.PowerLawKinematics(whole, theta_e=(1.2, 0.15), slope=(2.0, 0), r_eff=(1.0, 0), n=2.0)
    lens = rd.SampleLens(
        *Z, ddt_model=rd.Normal(2600, 80), kappa_ext=rd.Normal(0.05, 0.03), dispersion=dispersion
    )
    population = rd.Population(lambda_int=rd.Spread(0.9, 0.1), a_ani=rd.Spread(2.0, 1.0))
    h0, rng = np.linspace(40, 110, 71), np.random.default_rng(0)
    sheet = rng.normal(0.9, 0.1, 50_000) * (1 - rng.normal(0.05, 0.03, 50_000))
    sigma = 299792.458 * np.sqrt(
        np.deg2rad(rng.lognormal(0, 0.125, 50_000) * 1.2 / 3600) * RATIO * sheet / (6 * np.pi)
    )
    exact = stats.norm.pdf(UNIT_DDT / h0[:, None] * sheet, 2600, 80) @ stats.norm.pdf(sigma, 200, 8)
    found, exact = curve(lens, h0, population), exact / exact.sum()
    assert found == pytest.approx(exact, abs=0.002) and found @ h0 == pytest.approx(exact @ h0, abs=0.1)


@pytest.mark.parametrize("prior", [rd.Uniform(0, 150), rd.LogUniform(10, 300), rd.Normal(60, 20)])
def test_a_runs_prior_on_h0_is_divided_out(result_of, prior):
    rng = np.random.default_rng(0)
    h0 = np.abs(prior.from_normal(rng.normal(size=200_000)))
    h0 = h0[rng.random(len(h0)) < np.exp(-(((UNIT_DDT / h0 - 3000) / 400) ** 2) / 2)][:16_000]
    model = rd.Model(rd.Galaxy(z=Z[0]), rd.Galaxy(z=Z[1]), cosmology=rd.Cosmology(h0=prior))
    draws = {"h0_model": np.asarray(h0), "ddt_model": np.asarray(UNIT_DDT / h0), "delays.A-B": np.asarray(h0)}
    lens, grid = from_fit.lens_of_fit(result_of(model, draws)), np.linspace(45, 105, 61)
    exact = stats.norm.pdf(UNIT_DDT / grid, 3000, 400)
    assert not lens.problems and curve(lens, grid) @ grid == pytest.approx(
        exact @ grid / exact.sum(), abs=0.3
    )


def test_a_runs_sheet_and_dispersion_are_divided_out(result_of):
    """In this toy lens one slope moves both the delays and the dispersion."""
    rng = np.random.default_rng(0)
    slope, beta = rng.normal(size=400_000), rng.uniform(-0.5, 0.5, 400_000)

    def likelihood(h0, sheet, slope, beta):
        ddt_model = UNIT_DDT / h0 * sheet
        sigma = 200 * np.exp(0.03 * slope + 0.1 * beta) * np.sqrt(RATIO * sheet)
        misses = (ddt_model * np.exp(0.04 * slope) - 2800) / 100, (sigma - 235) / 8
        return np.exp(-(misses[0] ** 2 + misses[1] ** 2) / 2), ddt_model, sigma

    h0, sheet = rng.uniform(30, 130, len(beta)), rng.uniform(0.6, 1.3, len(beta))
    chance, ddt_model, sigma = likelihood(h0, sheet, slope, beta)
    kept = np.flatnonzero(rng.random(len(h0)) < chance)[:4000]
    draws = {"h0": h0, "h0_model": h0 / sheet, "ddt_model": ddt_model, "delays.A-B": h0, "lambda_int": sheet}
    draws |= {"anisotropy.beta": beta, "sigma": sigma}
    model = rd.Model(
        rd.Galaxy(z=Z[0]),
        rd.Galaxy(z=Z[1]),
        cosmology=rd.Cosmology(h0=rd.Uniform(30, 130)),
        lambda_int=rd.Uniform(0.6, 1.3),
        anisotropy=rd.Anisotropy(beta=rd.Uniform(-0.5, 0.5)),
    )
    result = result_of(model, {name: values[kept] for name, values in draws.items()})
    lens = from_fit.lens_of_fit(result, (["sigma"], np.array([235.0]), np.array([[64.0]])))

    grid = np.linspace(45, 105, 61)
    found = curve(lens, grid, rd.Population(lambda_int=rd.Spread(1.05, 0.05), beta=rd.Spread(0.2, 0.1)))
    sheet, beta = rng.normal(1.05, 0.05, 40_000), rng.normal(0.2, 0.1, 40_000)
    exact = likelihood(grid[:, None], sheet, slope[:40_000], beta)[0].sum(axis=1)
    assert found == pytest.approx(exact / exact.sum(), abs=0.004)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{LENS}ddt = {NORMAL}kappa_ext = 0.05", "lenses.one.kappa_ext: would be applied twice"),
        (f'{LENS}ddt_model.file = "chain.csv"\nkappa_ext = 0.05', "kappa_ext: would be applied twice"),
        (f"[lenses.one]\nz_lens = 0.5\nddt = {NORMAL}", "lenses.one.z_source: missing"),
        (f"[lenses.one]\nz_lens = 2\nz_source = 1\nddt = {NORMAL}", "not behind the lens"),
        (f"{LENS}ddt = 3000", "lenses.one.ddt: give"),
        (f"{LENS}dtd = {NORMAL}", "lenses.one.dtd: unknown key"),
        (f'{LENS}ddt = {{ file = "chain.csv", column = "h0" }}', "no column named h0"),
        (f'{LENS}ddt = {{ file = "chain.csv", column = "Weight" }}', "no distances in Mpc"),
        (f"{LENS}ddt = {NORMAL}[cosmology]\nh0 = 70", "cosmology.h0: is fixed"),
        (
            f"{LENS}ddt = {NORMAL}[population.lambda_int]\nscatter = 0.1",
            "population.lambda_int.mean: missing",
        ),
        ("blind = true", "lenses: none given"),
    ],
)
def test_faults_are_named(refsdal, tmp_path, text, message):
    (tmp_path / "chain.csv").write_text("ddt,Weight\n" + "".join(f"{2900 + n},1\n" for n in range(99)))
    (tmp_path / "sample.toml").write_text(text)
    status, _, printed = refsdal("h0", tmp_path / "sample.toml", "--out", tmp_path / "out")
    assert status == 2 and message in printed and printed.count("\n") == 1


def test_a_run_takes_kappa_ext_only_once(result_of):
    draws = dict.fromkeys(["ddt_model", "delays.A-B"], np.linspace(2900, 3100, 400))
    model = rd.Model(rd.Galaxy(mass=[rd.SIE(), rd.Sheet()]), ddt_model=rd.Uniform(100, 9000))
    with pytest.raises(rd.InputError, match="applied twice"):
        from_fit.lens_of_fit(result_of(model, draws), kappa_ext=0.05)
    with pytest.raises(rd.InputError, match="z_lens: missing"):
        from_fit.lens_of_fit(result_of(model, draws))
    model = rd.Model(rd.Galaxy(z=Z[0]), rd.Galaxy(z=Z[1]), line_of_sight=rd.LineOfSight(0.05))
    with pytest.raises(rd.InputError, match="applied twice"):
        from_fit.lens_of_fit(result_of(model, draws), kappa_ext=0.05)


def test_a_chain_brings_its_weights(tmp_path):
    (tmp_path / "chain.csv").write_text("Dd;Ddt;weight\n" + "1200,5;3000,5;2\n" * 3)
    (tmp_path / "sample.toml").write_text(f'{LENS}ddt.file = "chain.csv"\ndd.file = "chain.csv"')
    lens = read_sample(tmp_path / "sample.toml")["lenses"]["one"]
    assert (lens.ddt[0], lens.dd[0], lens.weights[0]) == (3000.5, 1200.5, 2)
