"""Random point-spread functions of a telescope with adaptive optics, for simulations."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import signal

from refsdal.errors import InputError
from refsdal.imaging.pixels import FWHM_PER_SIGMA

OBSTRUCTION = 0.25  # the secondary mirror's share of the aperture's diameter
HALO_INDEX = 2.5  # Moffat's beta


@dataclass(frozen=True)
class AdaptiveOptics:
    """A diffraction core with rings and static speckles, blurred by tip-tilt, on a Moffat seeing halo.

    diffraction: lambda / D in arcsec; 0.045 is a 10 m telescope in the K band.
    aberration: the rms static phase error in radians, which makes the speckles.
    jitter, seeing: the FWHM in arcsec of the tip-tilt blur and of the halo.
    elongation: the axis ratio of the tip-tilt blur, whose direction is random.
    core_fraction: the share of the light that is not in the halo.
    """

    diffraction: float = 0.045
    aberration: float = 0.6
    jitter: float = 0.05
    elongation: float = 1.3
    seeing: float = 0.45
    core_fraction: float = 0.45

    def __post_init__(self) -> None:
        ranges = {
            "diffraction": (0.005, 2),
            "aberration": (0, 2),
            "jitter": (0, 2),
            "elongation": (1, 5),
            "seeing": (0.05, 5),
            "core_fraction": (0, 1),
        }
        for key, (least, most) in ranges.items():
            if not least <= (value := getattr(self, key)) <= most:
                raise InputError(f"simulate.optics.{key}: is {value}; give a number from {least} to {most}")

    def draw(self, step: float, reach: float, rng: np.random.Generator) -> np.ndarray:
        """One optical PSF of unit sum, sampled every `step` arcsec out to `reach` from its middle."""
        axis = step * np.arange(-math.ceil(reach / step), math.ceil(reach / step) + 1)
        direction = rng.uniform(0, np.pi)
        core = self._diffracted(axis, rng)
        if self.jitter > 0:
            near = axis[np.abs(axis) <= 2 * self.jitter * self.elongation]
            radii = _radii_squared(near, self.elongation, direction)
            core = signal.fftconvolve(core, np.exp(-radii * (FWHM_PER_SIGMA / self.jitter) ** 2 / 2), "same")
        radii = _radii_squared(axis, self.elongation**0.4, direction + rng.normal(0, 0.5))
        halo = (1 + 4 * (2 ** (1 / HALO_INDEX) - 1) * radii / self.seeing**2) ** -HALO_INDEX
        return self.core_fraction * core / core.sum() + (1 - self.core_fraction) * halo / halo.sum()

    def _diffracted(self, axis: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """|Fourier transform|^2 of the aberrated pupil, whose samples are close enough not to alias."""
        count = max(64, math.ceil(3 * axis[-1] / self.diffraction))
        pupil_axis = (np.arange(count) + 0.5) / count - 0.5  # in diameters
        radius = np.hypot(pupil_axis, pupil_axis[:, None])
        pupil = np.clip(np.minimum(0.5 - radius, radius - OBSTRUCTION / 2) * count + 0.5, 0, 1)
        phase = _phase_screen(pupil_axis, pupil > 0, rng)
        waves = np.exp(-2j * np.pi * np.outer(axis / self.diffraction, pupil_axis))
        return np.abs(waves @ (pupil * np.exp(1j * self.aberration * phase)) @ waves.T) ** 2


def _radii_squared(axis: np.ndarray, elongation: float, direction: float) -> np.ndarray:
    turned = (axis + 1j * axis[:, None]) * np.exp(-1j * direction)
    return turned.real**2 / elongation + turned.imag**2 * elongation


def _phase_screen(axis: np.ndarray, inside: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Unit rms over the pupil, without piston or tilt. Its power falls beyond two cycles per diameter."""
    cycles = np.arange(-24, 25) / 2
    amplitudes = (4 + cycles**2 + cycles[:, None] ** 2) ** -0.8
    waves = np.exp(2j * np.pi * np.outer(axis, cycles))
    phase = (waves @ (amplitudes * (rng.normal(size=(*amplitudes.shape, 2)) @ [1, 1j])) @ waves.T).real
    plane = np.stack(np.broadcast_arrays(1.0, axis, axis[:, None]), axis=-1)
    phase -= plane @ np.linalg.lstsq(plane[inside], phase[inside])[0]
    return phase / phase[inside].std()
