"""A small adaptive-optics quad with a knot in its host, fitted with no PSF given. The chains are short."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, optimize

import refsdal as rd
from refsdal.imaging.kernel import Kernel
from refsdal.inference.tree import replace_named
from refsdal.model.term import SCALARS
from refsdal.workflows import checks, variants
from refsdal.workflows.assembly import assemble
from refsdal.workflows.completion import complete
from refsdal.workflows.first_fit import residuals_of, starting_pilot, with_mass_from_quasar
from refsdal.workflows.journal import Journal
from refsdal.workflows.mode import Search
from refsdal.workflows.revisions import has_false_host


@pytest.fixture(scope="module")
def mock():
    return rd.random_quad(2, 56, knot=0.15)


def with_knot(mock):
    model, data = mock.fit_inputs()
    return replace_named(
        replace_named(model, "source.quasar.knot", rd.Position()), "source.light.size", 24
    ), data


@pytest.fixture(scope="module")
def result(mock):
    return rd.fit(*with_knot(mock), max_draws=30, chains=2, variants={"source.light.size": [24]})


def test_the_lens_and_the_distance_are_recovered(mock, result):
    for name in ("lens.mass.slope", "theta_e_total", "ddt_model"):
        assert abs(result.parameters[name].median - mock.truth[name]) < 3.5 * result.parameters[name].sigma
    assert result.parameters["ddt_model"].sigma < 0.2 * mock.truth["ddt_model"]
    assert result.reduced_chi2 == pytest.approx(0.95, abs=0.1)


def test_short_chains_are_not_called_converged(result):
    assert not result.converged
    assert "sampler.max_draws" in result.problems[0]


def test_the_knot_is_found_and_stays_out_of_the_psf(mock, result):
    knot, quasar = mock.model.source.light[-1].center, mock.model.source.position
    for axis in ("east", "north"):
        found = result.parameters[f"quasar.knot.{axis}"].median
        assert found == pytest.approx(float(getattr(knot, axis) - getattr(quasar, axis)), abs=0.006)

    def core(values, step, shift=(0.0, 0.0)):
        places = len(values) // 2 + step * (np.mgrid[-8:9, -8:9] + np.reshape(shift, (2, 1, 1)))
        kept = ndimage.map_coordinates(values, places)
        return kept / kept.sum()

    psf, true = result.images["image"].psf, core(mock.psf.values, mock.psf.oversampling)
    aligned = optimize.least_squares(lambda s: (core(psf.values, psf.oversampling, s) - true).ravel(), [0, 0])
    error = aligned.fun.reshape(true.shape) / true.max()
    # A knot of 15% that leaked would be lopsided. The round part trades against the host, so is less sure.
    assert np.abs(error - error[::-1, ::-1]).max() / 2 < 0.02
    assert np.abs(error).max() < 0.15
    assert psf.steps[-1].reduced_chi2 < psf.steps[0].reduced_chi2


def test_a_psf_that_has_taken_up_other_light_is_named(result):
    image = result.images["image"]
    assert not list(checks.of_psfs({"image": image}))
    hollow = replace(image.psf, values=image.psf.values - 2 * image.psf.values.mean())
    (problem,) = checks.of_psfs({"image": replace(image, psf=hollow)})
    assert "data.image.psf" in problem and "negative" in problem


def test_the_corrections_of_a_faint_quasar_do_not_blur_the_galaxies():
    model, data = rd.random_quad(2, 48, quasar_flux=8.0).fit_inputs()
    search = Search(Journal(), lambda _: None)
    descent, _ = search.find_mode(complete(replace_named(model, "source.light.size", 20), data))
    first, last = search.history[0][1].renewed(), descent.end
    assert np.array_equal(first.term("image").blur.spectra, last.term("image").blur.spectra)
    assert last.sources and last.chi2("image") == pytest.approx(0.95, abs=0.1)


def test_every_derivative_agrees_with_differences(mock):
    """The batched, single-precision derivatives compile apart from the values, and set the mass matrix."""
    problem = complete(*with_knot(mock))
    pilot = starting_pilot(problem, assemble(problem))
    posterior, term, random = pilot.posterior, pilot.term("image"), np.random.default_rng(0)
    x = pilot.x + 0.1 * random.normal(size=len(pilot.x))
    x[posterior.spans["data.image.psf"]] *= 1e-4
    blocks = {name: posterior.split(x)[name] for name in (*term.block_sizes, SCALARS)}
    for name in ("data.image.psf", "data.image.amplitudes", SCALARS):
        index = np.unique(np.linspace(0, len(blocks[name]) - 1, 64).astype(int))
        for row, step in zip(
            term.jacobian(posterior.layout, blocks, {name: index}),
            np.eye(len(blocks[name]))[index],
            strict=True,
        ):
            ahead, behind = (
                residuals_of(term, posterior.layout, blocks | {name: blocks[name] + h * step})
                for h in (1e-6, -1e-6)
            )
            exact = np.asarray(ahead - behind) / 2e-6
            assert np.linalg.norm(row - exact) <= 0.02 * np.linalg.norm(exact) + 1e-3


def test_a_host_is_false_unless_it_peaks_on_the_quasar_or_stands_above_the_noise(mock):
    problem = complete(*with_knot(mock))
    pilot = with_mass_from_quasar(starting_pilot(problem, assemble(problem)))
    x, y = pilot.views["image"]["landings"]["source"]
    distance = np.hypot(x + mock.model.source.position.east, y - mock.model.source.position.north)
    noise, ripples = np.median(pilot.noise("image")), np.sin(20 * x) * np.sin(20 * y)

    def is_false(light):
        return has_false_host(pilot.regridded("image", "source", 24, noise * light))

    assert not is_false(np.exp(-distance / 0.15))
    assert is_false(0.5 + 0.3 * ripples)
    assert not is_false(10 + 6 * ripples)
    assert is_false(1 + 6 * ripples)


def test_a_spike_beneath_the_quasar_does_not_draw_the_grid_to_it(mock):
    problem = complete(*with_knot(mock))
    pilot = with_mass_from_quasar(starting_pilot(problem, assemble(problem)))
    x, y = pilot.views["image"]["landings"]["source"]
    rays, nearest = pilot.term("image").rays, problem.points @ [1, 1j]
    host = np.exp(-np.hypot(x + mock.model.source.position.east, y - mock.model.source.position.north) / 0.15)
    spike = 1000 * (np.abs(np.asarray(rays.x + 1j * rays.y)[:, None] - nearest).min(1) < 0.04)

    def frame_area(light):
        grid = pilot.regridded("image", "source", 24, light).term("image").grids["source"]
        return abs(np.linalg.det(grid.frame(x, y)[1:]))

    usual = frame_area(host)
    assert frame_area(host + spike) == pytest.approx(usual, rel=0.25)
    # In poor seeing, every ray lies within the core of some image.
    frames = {"image": replace(problem.frames["image"], fwhm=30.0)}
    pilot = replace(pilot, problem=replace(problem, frames=frames))
    assert frame_area(host) == pytest.approx(usual)


def test_a_guess_much_wider_than_the_quasar_is_refused(mock):
    model, data = mock.fit_inputs()
    unbinned = replace(mock.image, psf=Kernel.from_array(mock.psf.values))
    with pytest.raises(rd.InputError, match="psf_oversampling"):
        complete(model, data | {"image": unbinned})


def test_a_galaxy_source_needs_a_psf(mock):
    with pytest.raises(rd.InputError, match=r"data\.image\.psf: missing"):
        complete(rd.Model(), {"image": mock.image})


def test_the_spread_between_variants_enters_the_error_and_not_the_diagnostics():
    random = np.random.default_rng(0)
    runs = [{"slope": random.normal(centre, 0.03, (4, 500))} for centre in (1.96, 2.04)]
    weights, labels = np.full(2, 0.5), [{"size": "50"}, {"size": "60"}]
    draws, found = variants.pooled(runs, weights)
    assert draws["slope"].std() == pytest.approx(0.05, rel=0.03)
    assert found["slope"].converged
    budget = variants.error_budget(runs, labels, weights, ["slope"])["slope"]
    assert budget == pytest.approx({"statistical": 0.03, "size": 0.04}, rel=0.05)
    assert variants.weights_of([0.0, np.log(3)], "evidence") == pytest.approx([0.25, 0.75])


def test_a_skewed_parameter_mixes_even_if_its_variants_differ_in_shape():
    random = np.random.default_rng(0)
    runs = [{"shift": random.lognormal(0, width, (4, 300))} for width in (1.0, 2.5)]
    assert variants.pooled(runs, np.full(2, 0.5))[1]["shift"].converged
    runs[0]["shift"][0] *= 3
    assert not variants.pooled(runs, np.full(2, 0.5))[1]["shift"].converged


def test_angles_across_north_are_not_torn_apart():
    (run,) = variants.unwrapped([{"lens.mass.angle": np.array([[179.0, 1.0, 3.0, 178.0]])}])
    assert np.ptp(run["lens.mass.angle"]) == pytest.approx(5.0)
