"""Profiles under their COOLEST names. The two share their axes, angles and radii."""

from typing import Any

import numpy as np

from refsdal.inference.parameters import Component
from refsdal.inference.tree import children
from refsdal.lensing.geometry import Elliptical, Position
from refsdal.lensing.profiles import SIE, PowerLaw, PseudoIsothermal, Shear, Sheet
from refsdal.light.profiles import Sersic

_ELLIPSE = {"q": "q", "phi": "angle"}
# Each type's class, and our name for each of its parameters. All that are elliptical have a centre too.
MASSES: dict[str, tuple[type[Component], dict[str, str]]] = {
    "PEMD": (PowerLaw, {"gamma": "slope", "theta_E": "theta_e", **_ELLIPSE}),
    "SIE": (SIE, {"theta_E": "theta_e", **_ELLIPSE}),
    "NIE": (PseudoIsothermal, {"theta_E": "theta_e", "r_core": "core", **_ELLIPSE}),
    "ExternalShear": (Shear, {"gamma_ext": "gamma", "phi_ext": "angle"}),
    "ConvergenceSheet": (Sheet, {"kappa_s": "kappa"}),
}
LIGHTS: dict[str, tuple[type[Component], dict[str, str]]] = {
    "Sersic": (Sersic, {"theta_eff": "r_eff", "n": "n", **_ELLIPSE})
}


def coolest_values(profile: Component) -> tuple[str, dict[str, np.ndarray]] | None:
    """The type and parameters of a mass profile, or None if the standard lacks it."""
    kind = next((name for name, (held, _) in MASSES.items() if type(profile) is held), None)
    if kind is None:
        return None
    ours = children(profile) | profile.derived()
    if kind == "SIE":  # The coolest package reads this type, but can evaluate only a power law.
        kind, ours["slope"] = "PEMD", np.full(np.shape(ours["theta_e"]), 2.0)
    values = {theirs: ours[key] for theirs, key in MASSES[kind][1].items()}
    if isinstance(profile, Elliptical):
        xy = profile.center.xy if isinstance(profile.center, Position) else [0 * ours["q"]] * 2
        values["center_x"], values["center_y"] = xy
    return kind, {name: np.asarray(value) for name, value in values.items()}


def from_coolest(kind: str, values: Any) -> Component:
    """`values` gives a number for each of the standard's parameter names."""
    held, names = (MASSES | LIGHTS)[kind]
    given = {ours: values(theirs) for theirs, ours in names.items()}
    if issubclass(held, Elliptical):
        given["center"] = Position(-values("center_x"), values("center_y"))
    return held(**given)
