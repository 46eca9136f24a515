"""Mass profiles, and their names in a configuration."""

from refsdal.lensing.profiles.base import MassProfile
from refsdal.lensing.profiles.external import Shear, Sheet
from refsdal.lensing.profiles.power_law import SIE, PointMass, PowerLaw, PseudoIsothermal

__all__ = [
    "MASS_PROFILES",
    "SIE",
    "MassProfile",
    "PointMass",
    "PowerLaw",
    "PseudoIsothermal",
    "Shear",
    "Sheet",
]

MASS_PROFILES: dict[str, type[MassProfile]] = {
    "power_law": PowerLaw,
    "sie": SIE,
    "pseudo_isothermal": PseudoIsothermal,
    "point_mass": PointMass,
    "shear": Shear,
    "sheet": Sheet,
}
