"""The likelihood, its gradient and the posterior of a parametric quad, beside the fastest peer.

All codes get the same pixels, noise and PSF, one ray per pixel, and refsdal's mode. A peer's steps for an
independent sample are those of its sampler on a Gaussian, so the time of its posterior is an estimate.
"""

from functools import partial

import scene
from peers import NUDGES, gradient_seconds, herculens_likelihood, peer_fit, peer_parameters, peer_seconds
from timing import emcee_steps, nuts_steps, row, seconds, timed

import refsdal as rd
from refsdal.inference.diagnostics import Estimate, estimates
from refsdal.inference.tree import replace_named
from refsdal.workflows.fit import Mode, find_modes
from refsdal.workflows.journal import Journal
from refsdal.workflows.sampling import Chains
from refsdal.workflows.simulate import Mock


def sample_seconds(mode: Mode, draws: int) -> tuple[float, float, Estimate]:
    """For one independent sample of the slope after the warm-up; its gradients; and the slope."""
    chains = Chains(mode.descent, 4, [0], Journal(), None)
    chains.advance(20)
    _, spent = timed(lambda: chains.advance(draws))
    slope = estimates({"slope": chains.draws["lens.mass.slope"][:, -draws:]})["slope"]
    return spent / slope.ess, float(chains.joined("counts")[:, -draws:].sum() / slope.ess), slope


def find_mode(mock: Mock) -> Mode:
    model, data = mock.fit_inputs()
    band = rd.Band(radius=4.0, oversample=1, fit_psf=False, kernel_size=scene.KERNEL)
    changes = {"lens.light": rd.Sersic(), "source.light": rd.Sersic(), "data": {"image": band}}
    for name, part in (changes | {"lens.position": rd.Position()}).items():
        model = replace_named(model, name, part)
    return find_modes(model, data, rd.FitSettings(), Journal())[0]


def rows() -> list[dict]:
    mock = scene.quad()
    mode = find_mode(mock)
    pilot, density = mode.descent.end, rd.Density(mode.descent.end)
    usable, model = pilot.problem.frames["image"].image.usable, pilot.posterior.model_at(pilot.x)
    vectors = [density.mode + nudge for nudge in NUDGES]
    slopes = [{"lens.mass.slope": float(model.lens.mass.slope) + nudge} for nudge in NUDGES]
    joint, gradient = seconds(density.log_posterior, vectors), seconds(density.gradient, vectors)
    marginal = seconds(density.log_likelihood, slopes)
    sample, gradients, slope = sample_seconds(mode, 100)

    parameters = peer_parameters(model)
    plain, solving = (
        peer_fit(package, "ImageLinearFit", mock, usable) for package in ("lenstronomy", "jaxtronomy")
    )
    fits = {"lenstronomy": plain, "JAXtronomy": solving}
    solved = {name: peer_seconds(fit.likelihood_data_given_model, parameters) for name, fit in fits.items()}
    plain.update_linear_kwargs(plain.image_linear_solve(*parameters)[-1], *parameters)
    builds = {
        "JAXtronomy": lambda: peer_fit("jaxtronomy", "ImageModel", mock, usable).likelihood_data_given_model,
        "Herculens": partial(
            herculens_likelihood, mock.image.pixels, usable / scene.NOISE, scene.pixel_psf(mock), scene.SCALE
        ),
    }
    likelihoods = {name: build() for name, build in builds.items()}
    given = {name: peer_seconds(likelihood, parameters) for name, likelihood in likelihoods.items()}
    steering = {name: gradient_seconds(build, parameters) for name, build in builds.items()}

    def beside_best(work: str, target: int, ours: float, times: dict[str, float]) -> dict:
        best = min(times, key=times.get)
        chi2 = -2 * float(likelihoods.get(best, likelihoods["JAXtronomy"])(*parameters)) / usable.sum()
        agreement = f"reduced chi2 {pilot.chi2('image'):.3f} and {chi2:.3f}"
        return row(work, target, ours, best, times[best], agreement, all_peers=times)

    def posterior(target: int, peer: str, each: float, steps: float, sampler: str) -> dict:
        found = f"slope {slope.median:.3f} ± {slope.sigma:.3f}, truly {scene.MASS['slope']}"
        agreement = f"{found}; {gradients:.1f} gradients, and {steps:.1f} steps of {sampler}"
        work = "parametric posterior, per independent sample"
        return row(work, target, sample, peer, each * steps, agreement, estimate=True)

    nonlinear, best = len(pilot.posterior.layout.free_names), min(steering, key=steering.get)
    return [
        posterior(20, "lenstronomy", solved["lenstronomy"], emcee_steps(nonlinear), "emcee"),
        posterior(5, best, steering[best], nuts_steps(len(density.mode)), "NUTS"),
        beside_best("parametric likelihood, amplitudes given", 2, joint, given),
        beside_best("parametric likelihood, amplitudes solved", 2, marginal, solved),
        beside_best("parametric gradient", 4, gradient, steering),
    ]
