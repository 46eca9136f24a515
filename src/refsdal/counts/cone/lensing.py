"""Convergence and shear of a slab on a grid of sight lines, in the Born approximation.

Each halo is evaluated at the sight lines themselves, so no pixel smooths its centre.
"""

import numpy as np

from refsdal.counts.cone.haloes import Haloes, Slab
from refsdal.counts.cone.profile import RADIAL_NODES, TRUNCATION, profile_row, profile_tables, whole_mass

LIGHTEST_LENS = 2e11  # lighter haloes are part of the smooth density
_HUBBLE_DISTANCE = 2997.92458  # Mpc/h
_SMALLEST_STAMP = 1.5  # radius, in spacings of the grid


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
            rows = profile_row(concentration[chunk])[halo]
            values = _stamp(dx[halo, column], dy[halo, row], size[chunk][halo], reach[chunk][halo], rows)
            for total, value in zip(maps, values, strict=True):
                total += np.bincount(cell, value * strength[chunk][halo], rays * rays)
    kappa, blobs, *near_shear = maps.reshape(4, rays, rays)
    return np.stack([kappa, *(shear_of(blobs) + near_shear)])


def _stamp(
    dx: np.ndarray, dy: np.ndarray, size: np.ndarray, reach: np.ndarray, row: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For unit strength: the halo's kappa, the blob's kappa, and the shear of their difference."""
    surface, enclosed = profile_tables()
    square = dx**2 + dy**2 + 1e-12
    node = (np.sqrt(np.sqrt(square) / size) * RADIAL_NODES).astype(int)
    inside = node < RADIAL_NODES
    index = row * RADIAL_NODES + np.minimum(node, RADIAL_NODES - 1)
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
        rays, lenses.position * rays, strength, TRUNCATION * lenses.radius / spacing, lenses.concentration
    )
    # The smooth density carries whatever part of the large-scale contrast the haloes do not.
    whole = whole_mass(lenses.concentration) * lenses.mass
    carried = np.sum(whole * np.interp(lenses.mass, slab.masses, slab.bias)) / slab.volume / mean_density
    smooth = factor * slab.distance * (1 + slab.z) * (slab.far - slab.near) * max(1 - carried, 0) * contrast
    maps += [smooth, *shear_of(smooth)]
    maps[0] -= maps[0].mean()
    return maps
