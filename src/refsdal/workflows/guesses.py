"""Starting values from the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from refsdal.imaging.image import Image
from refsdal.inference.priors import Normal
from refsdal.lensing.geometry import position_angle
from refsdal.model.declaration import Model
from refsdal.model.stars import Stars
from refsdal.workflows.simple_lens import Guess as Guess


def guess_lens(points: np.ndarray, images: Mapping[str, Image]) -> list[Guess]:
    """The likely lenses, best first: from the quasar's images at these (x, y), or else from the arcs."""
    if len(points):
        return [_from_points(points[:, 0], points[:, 1], share) for share in (0.5, 0.0, 1.0)]
    from refsdal.workflows.arc_search import search_arcs

    return list(search_arcs(next(iter(images.values()))))


def _from_points(x: np.ndarray, y: np.ndarray, share: float) -> Guess:
    """The lens equation of an isothermal sphere with shear is linear in all five unknowns.

    Ellipticity of size e acts much like a shear of -2 e / 3, and takes `share` of what that finds.
    """
    radius, one, zero = np.hypot(x, y), np.ones_like(x), np.zeros_like(x)
    design = np.column_stack(
        [np.r_[x / radius, y / radius], np.r_[x, -y], np.r_[y, x], np.r_[one, zero], np.r_[zero, one]]
    )
    ridge = 0.1 * radius.mean() * np.eye(5)[1:3]
    theta_e, gamma1, gamma2, *source = np.linalg.lstsq(np.r_[design, ridge], np.r_[x, y, 0, 0])[0]
    theta_e, shear = np.clip(theta_e, radius.min() / 2, radius.max()), np.array([gamma1, gamma2])
    ellipticity = np.clip(-1.5 * share * shear, -0.3, 0.3)
    return Guess(*np.r_[theta_e, ellipticity, (1 - share) * shear, source, 0.15 * theta_e])


def starting_point(
    layout: Any, model: Model, places: Mapping[str, tuple[float, float]], guess: Guess
) -> np.ndarray:
    """The variables of a `ModelLayout`. A measured coordinate starts at its usual value."""
    measured = {each.name for each in layout.coordinates}
    values = starting_values(model, places, guess)
    return layout.locate({name: value for name, value in values.items() if name not in measured})


def starting_values(
    model: Model, places: Mapping[str, tuple[float, float]], guess: Guess
) -> dict[str, float]:
    """Values by dotted name, of which those of free parameters are used."""
    values: dict[str, float] = {}
    theta_e, size = guess.theta_e, np.hypot(guess.e1, guess.e2)
    main = [
        name
        for name, galaxy, part in model.named_parts("mass")
        if galaxy is model.lens and (hasattr(part, "e1") or isinstance(part, Stars))
    ]
    for name, galaxy, part in model.named_parts("mass", "shear", "light"):
        wanted: dict[str, float]
        if ".light" in name and model.is_lensed(galaxy):
            wanted = {"r_eff": guess.source_radius * (1.0 if galaxy is model.source else 0.4), "n": 1.5}
            if galaxy is model.source and not galaxy.seen:
                wanted |= {"center.east": -guess.source_x, "center.north": guess.source_y}
        elif ".light" in name:
            wanted = {"r_eff": theta_e * (0.8 if galaxy is model.lens else 0.1), "n": 3.0}
        elif ".shear" in name:
            wanted = {
                "gamma1": guess.gamma1,
                "gamma2": guess.gamma2,
                "gamma": np.hypot(guess.gamma1, guess.gamma2),
            }
            wanted["angle"] = float(position_angle(guess.gamma1, guess.gamma2))  # type: ignore[arg-type]
        elif name in main:
            wanted = _profile_start(theta_e, 1 / len(main)) | {"e1": guess.e1, "e2": guess.e2}
            wanted |= {"q": (1 - size) / (1 + size), "angle": float(position_angle(guess.e1, guess.e2))}  # type: ignore[arg-type]
        else:
            wanted = _profile_start(0.1 * theta_e, 1.0) | {"q": 0.85, "mass_to_light": 0.02}
            # A Gaussian prior on a neighbour's mass knows better than this guess.
            wanted = {key: v for key, v in wanted.items() if not isinstance(getattr(part, key, None), Normal)}
        values |= {f"{name}.{key}": float(value) for key, value in wanted.items()}
    return values


def _profile_start(theta_e: float, share: float) -> dict[str, float]:
    """Parameters with which each kind of profile deflects by about `share` of theta_e at that radius."""
    shapes = {"core": 0.02 * theta_e, "r_eff": theta_e, "n": 4.0}
    return shapes | {
        "theta_e": share * theta_e,
        "kappa_eff": 0.28 * share,
        "kappa_0": share,
        "mass_to_light": share,
        "kappa_s": 0.2 * share,
    }
