"""Stellar velocity dispersions from the spherical Jeans equation."""

from refsdal.lensing.kinematics.apertures import Aperture
from refsdal.lensing.kinematics.jeans import Anisotropy, velocity_dispersion

__all__ = ["Anisotropy", "Aperture", "velocity_dispersion"]
