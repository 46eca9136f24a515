"""Convergence and shear of a slab on a grid of sight lines, in the Born approximation.

Haloes are NFW profiles times (1 + (r / r_t)^2)^-2, with r_t = 2.6 virial radii (Oguri & Hamana 2011), cut in
projection at r_t. Each is evaluated at the sight lines themselves, so no pixel smooths its centre.
"""

from functools import cache

import numpy as np

from refsdal.counts.cone.haloes import Haloes, Slab

LIGHTEST_LENS = 2e11  # lighter haloes are part of the smooth density
_TRUNCATION = 2.6
_HUBBLE_DISTANCE = 2997.92458  # Mpc/h
_CONCENTRATIONS = np.geomspace(1.5, 30, 48)
_RADIAL_NODES = 1024  # evenly spaced in the square root of R / r_t
_SMALLEST_STAMP = 1.5  # radius, in spacings of the grid


@cache
def _profiles() -> tuple[np.ndarray, np.ndarray]:
    """Surface density, and mass within R, by concentration and radius; the virial mass and r_t are 1."""

    def density(r: np.ndarray) -> np.ndarray:
        x = r * _TRUNCATION * _CONCENTRATIONS.reshape(-1, *[1] * r.ndim)
        return 1 / (x * (1 + x) ** 2 * (1 + r**2) ** 2)

    r = np.linspace(1e-6, 1 / _TRUNCATION, 1000)
    virial = np.trapezoid(4 * np.pi * r**2 * density(r), r)
    edges = np.linspace(0, 1, _RADIAL_NODES + 1)
    radius = ((edges[1:] + edges[:-1]) / 2)[:, None] ** 2
    t = np.linspace(0, 1, 48) * np.arcsinh(10 / radius)  # the depth is R sinh(t)
    along = radius * np.cosh(t)
    surface = 2 * np.trapezoid(density(along) * along, t[None]) / virial[:, None]
    rings = surface * np.pi * np.diff(edges**4)
    return surface, np.cumsum(rings, axis=1) - rings / 2


def _profile_row(concentration: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sqrt(_CONCENTRATIONS[1:] * _CONCENTRATIONS[:-1]), concentration)


def paint(
    rays: int, position: np.ndarray, strength: np.ndarray, size: np.ndarray, concentration: np.ndarray
) -> np.ndarray:
    """Maps of kappa, gamma1 and gamma2. `position` and `size` (r_t) are in spacings of the grid, and
    `strength` is the integral of kappa that the virial mass gives.

    Shear reaches far, so each halo is split into a smooth blob of equal mass, whose shear comes from an FFT,
    and the remainder, whose shear vanishes outside the stamp.
    """
    maps = np.zeros((4, rays * rays))
    reach = np.maximum(size, _SMALLEST_STAMP)
    widths = np.ceil(2 * reach).astype(int)
    for width in np.unique(widths):
        members = np.flatnonzero(widths == width)
        for chunk in np.array_split(members, min(len(members), 1 + len(members) * width**2 // 400_000)):
            corner = np.ceil(position[chunk] - reach[chunk, None]).astype(int)
            x, y = (corner[:, axis, None] + np.arange(width) for axis in (0, 1))
            dx, dy = x - position[chunk, :1], y - position[chunk, 1:]
            halo, row, column = np.nonzero(
                dy[:, :, None] ** 2 + dx[:, None] ** 2 < reach[chunk, None, None] ** 2
            )
            cell = (y % rays * rays)[halo, row] + (x % rays)[halo, column]
            rows = _profile_row(concentration[chunk])[halo]
            values = _stamp(dx[halo, column], dy[halo, row], size[chunk][halo], reach[chunk][halo], rows)
            for total, value in zip(maps, values, strict=True):
                total += np.bincount(cell, value * strength[chunk][halo], rays * rays)
    kappa, blobs, *near_shear = maps.reshape(4, rays, rays)
    return np.stack([kappa, *(shear_of(blobs) + near_shear)])


def _stamp(
    dx: np.ndarray, dy: np.ndarray, size: np.ndarray, reach: np.ndarray, row: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For unit strength: the halo's kappa, the blob's kappa, and the shear of their difference."""
    surface, enclosed = _profiles()
    square = dx**2 + dy**2 + 1e-12
    node = (np.sqrt(np.sqrt(square) / size) * _RADIAL_NODES).astype(int)
    inside = node < _RADIAL_NODES
    index = row * _RADIAL_NODES + np.minimum(node, _RADIAL_NODES - 1)
    kappa = surface.ravel()[index] * inside / size**2
    total, taper = enclosed[row, -1], 1 - square / reach**2
    blob = total * 3 / np.pi * (taper / reach) ** 2
    mean_inside = (enclosed.ravel()[index] - total * (1 - taper**2 * taper)) / (np.pi * square)
    tangential = (mean_inside - kappa + blob) / square
    return kappa, blob, tangential * (dy**2 - dx**2), -2 * tangential * dx * dy


def shear_of(kappa: np.ndarray) -> np.ndarray:
    """gamma1 and gamma2 of a smooth periodic map."""
    ky, kx = np.fft.fftfreq(len(kappa))[:, None], np.fft.rfftfreq(len(kappa))
    potential = np.fft.rfft2(kappa) / np.maximum(kx**2 + ky**2, 1e-12)
    return np.fft.irfft2(np.stack([(kx**2 - ky**2) * potential, 2 * kx * ky * potential]), kappa.shape)


def slab_lensing(slab: Slab, contrast: np.ndarray, haloes: Haloes) -> np.ndarray:
    """kappa, gamma1 and gamma2 for a source at infinity, relative to the mean density.

    kappa = (3/2) Omega_m (H0 / c)^2 chi (1 + z) Sigma / rho_m, with comoving chi, Sigma and rho_m.
    """
    rays, mean_density = slab.settings.rays, slab.cosmology.rho_m(0.0) * 1e9
    factor = 1.5 * slab.cosmology.Om0 / _HUBBLE_DISTANCE**2
    lenses = haloes.heavier_than(LIGHTEST_LENS)
    spacing = lenses.distance * slab.settings.radians / rays
    strength = factor * lenses.distance * (1 + lenses.z) * lenses.mass / mean_density / spacing**2
    maps = paint(
        rays, lenses.position * rays, strength, _TRUNCATION * lenses.radius / spacing, lenses.concentration
    )
    # The smooth density carries whatever part of the large-scale contrast the haloes do not.
    whole = _profiles()[1][_profile_row(lenses.concentration), -1] * lenses.mass
    carried = np.sum(whole * np.interp(lenses.mass, slab.masses, slab.bias)) / slab.volume / mean_density
    smooth = factor * slab.distance * (1 + slab.z) * (slab.far - slab.near) * max(1 - carried, 0) * contrast
    maps += [smooth, *shear_of(smooth)]
    maps[0] -= maps[0].mean()
    return maps
