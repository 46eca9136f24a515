"""Mass profiles, and their names in a configuration."""

from refsdal.lensing.profiles.base import MassProfile
from refsdal.lensing.profiles.composite import NFW, ExponentialDisc, GaussianSum, SersicMass
from refsdal.lensing.profiles.external import Shear, Sheet, ThirdOrder
from refsdal.lensing.profiles.multipoles import Multipoles
from refsdal.lensing.profiles.power_law import SIE, PointMass, PowerLaw, PseudoIsothermal

__all__ = [
    "MASS_PROFILES",
    "NFW",
    "SIE",
    "ExponentialDisc",
    "GaussianSum",
    "MassProfile",
    "Multipoles",
    "PointMass",
    "PowerLaw",
    "PseudoIsothermal",
    "SersicMass",
    "Shear",
    "Sheet",
    "ThirdOrder",
]

MASS_PROFILES: dict[str, type[MassProfile]] = {
    "power_law": PowerLaw,
    "sie": SIE,
    "pseudo_isothermal": PseudoIsothermal,
    "point_mass": PointMass,
    "sersic": SersicMass,
    "exponential": ExponentialDisc,
    "nfw": NFW,
    "multipoles": Multipoles,
    "shear": Shear,
    "sheet": Sheet,
    "third_order": ThirdOrder,
}
