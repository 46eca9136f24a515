"""The parts of a posterior that only some models have: measured coordinates, and dispersions."""

from collections.abc import Iterator, Mapping

from refsdal.inference.parameters import Ref
from refsdal.inference.priors import Prior
from refsdal.inference.tree import walk
from refsdal.lensing.profiles import NFW
from refsdal.model.coordinates import (
    SMOOTH_PRIORS,
    Coordinate,
    DeclaredPriors,
    HaloCoordinate,
    HubbleCoordinate,
    ModelLayout,
)
from refsdal.model.delays import Delays
from refsdal.model.dispersions import Dispersions
from refsdal.model.kinematics_term import KinematicsTerm
from refsdal.model.stars import Stars
from refsdal.model.term import Term
from refsdal.workflows.completion import Problem, only_parameters


def model_layout(problem: Problem) -> ModelLayout:
    model = only_parameters(problem.model)
    targets = {node.name for _, node in walk(model) if isinstance(node, Ref)}
    return ModelLayout.with_coordinates(model, [c for c in _coordinates(problem) if c.name not in targets])


def _coordinates(problem: Problem) -> Iterator[Coordinate]:
    model, radius = problem.model, float(problem.guesses[0].theta_e)
    h0 = model.cosmology.h0 if model.cosmology and problem.only(Delays) else None
    if isinstance(h0, SMOOTH_PRIORS) and any(isinstance(sheet, Prior) for sheet in model.sheets.values()):
        prior = h0.within(0.0, float("inf"))
        usual = float(prior.from_normal(0.0))
        yield HubbleCoordinate("cosmology.h0", prior, 0.01 * usual, usual)
    masses = {f"lens.{key}": part for key, part in model.lens.parts("mass").items()}
    stars = {
        f"{name}.mass_to_light": part.unit_mean_convergence(radius)
        for name, part in masses.items()
        if isinstance(part, Stars)
    }
    halos = {name: part for name, part in masses.items() if isinstance(part, NFW)}
    if len(halos) == 1 and not any(
        hasattr(part, "e1") for part in masses.values() if not isinstance(part, NFW)
    ):
        ((name, halo),) = halos.items()
        if isinstance(halo.kappa_s, SMOOTH_PRIORS):
            prior = halo.kappa_s.within(0.0, float("inf"))
            yield HaloCoordinate(f"{name}.kappa_s", prior, 0.002, radius, stars)


def declared_terms(problem: Problem, layout: ModelLayout, images: Mapping[str, Term]) -> dict[str, Term]:
    """`images` holds the terms of the images, one of which may give the stars' light."""
    terms: dict[str, Term] = {"priors": DeclaredPriors(layout)} if layout.coordinates else {}
    for name, item in problem.others.items():
        if isinstance(item, Dispersions):
            light = problem.model.starlight
            assert light is not None
            image = images[f"data.{light.data}"] if light.r_eff is None else None
            terms[f"data.{name}"] = KinematicsTerm.build(name, item, image)  # type: ignore[arg-type]
    return terms
