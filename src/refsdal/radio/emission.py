"""Finding the emission in a dirty image, for the mask, the default grid and starting values."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal, stats

from refsdal.radio.operator import Convolution

FWHM = np.sqrt(8 * np.log(2))  # in sigma
_CANDIDATES, _MINOR_STEPS, _MAJOR_CYCLES, _GAIN = 4000, 3000, 40, 0.3
_REACH = 2.0  # of a window around a component, in the main lobe's sigma
_SEED = 0.7  # a new window needs this share of the highest residual
_UNFINISHED = 20.0  # a scatter this far above the thermal noise is taken for sidelobes
_DEPTH = 3.0  # to which windows are cleaned, in the noise


@dataclass(frozen=True)
class Emission:
    """A CLEAN deconvolution. It only says where to look: no fit uses its values."""

    components: np.ndarray  # Jy per pixel
    restored: np.ndarray  # Jy per beam, with the residuals
    noise: float  # the larger of the thermal noise and the scatter of the residuals


def main_lobe(beam: np.ndarray) -> np.ndarray:
    """The covariance, in (row, column) pixels, of the Gaussian with the beam's curvature at its peak."""
    n = len(beam) // 2
    core = beam[n - 1 : n + 2, n - 1 : n + 2] / beam[n, n]
    cross = (core[2, 0] - core[2, 2]) / 2
    values, vectors = np.linalg.eigh([[2 - 2 * core[2, 1], cross], [cross, 2 - 2 * core[1, 2]]])
    return vectors / np.maximum(values, (8 / n) ** 2) @ vectors.T


def _lobe_distances(beam: np.ndarray, reach: float) -> np.ndarray:
    """Squared distances from the middle of a stamp that extends `reach`, both in the lobe's sigma."""
    covariance = main_lobe(beam)
    rows, columns = np.minimum(np.ceil(reach * np.sqrt(np.diag(covariance))), len(beam) // 2).astype(int)
    offsets = np.mgrid[-rows : rows + 1, -columns : columns + 1]
    return np.einsum("i...,ij,j...", offsets, np.linalg.inv(covariance), offsets)


def _minor_cycle(residual: np.ndarray, model: np.ndarray, beam: np.ndarray, floor: float) -> None:
    """Clark's cycle over the highest pixels. Components stay positive, and wrong ones are taken back."""
    size = len(model)
    wanted = np.where(model > 0, np.abs(residual), residual).ravel()
    chosen = np.flatnonzero(wanted > floor)
    if len(chosen) > _CANDIDATES:
        chosen = chosen[np.argpartition(wanted[chosen], -_CANDIDATES)[-_CANDIDATES:]]
    values, flux, lags = residual.flat[chosen], model.flat[chosen], beam.ravel()
    places = chosen // size * 2 * size + chosen % size
    centred = places + size * (2 * size + 1)
    for _ in range(_MINOR_STEPS):
        steps = np.maximum(_GAIN * values, -flux)
        best = np.argmax(np.abs(steps))
        if abs(steps[best]) <= _GAIN * floor:
            break
        flux[best] += steps[best]
        values -= steps[best] * lags[centred - places[best]]
    model.flat[chosen] = flux


def deconvolve(dirty: np.ndarray, beam: np.ndarray, threshold: float) -> Emission:
    """CLEAN sums of w V and w, deeply, in windows that open only where the residual is significant.

    With few baselines, an unconfined CLEAN turns the sidelobes of extended emission into false sources.
    """
    weight = beam[len(dirty), len(dirty)]
    dirty, beam, thermal = dirty / weight, beam / weight, weight**-0.5
    convolve, model, residual = Convolution(beam, np.float32), np.zeros_like(dirty), dirty
    reach = 1 + 2 * np.ceil(_REACH * np.sqrt(np.diag(main_lobe(beam)))).astype(int)
    seeds, sparse = np.zeros(dirty.shape, bool), np.s_[:: 1 + len(dirty) // 256, :: 1 + len(dirty) // 256]
    for cycle in range(_MAJOR_CYCLES + 1):
        noise = max(thermal, stats.median_abs_deviation(residual[sparse], axis=None, scale="normal"))
        highest = residual.max()
        seeds |= residual > max(threshold * noise, _SEED * highest)
        # Sidelobes can raise the scatter so far that nothing stands out: the highest pixel then goes on.
        if highest > threshold * thermal and (not seeds.any() or noise > _UNFINISHED * thermal):
            seeds |= residual == highest
        window = ndimage.maximum_filter(seeds | (model > 0), reach)
        peak, goal = residual.max(where=window, initial=0), _DEPTH * max(thermal, noise / 2)
        if peak < goal or cycle == _MAJOR_CYCLES:
            break
        _minor_cycle(residual * window, model, beam, max(0.8 * goal, 0.3 * peak))
        residual = dirty - convolve(model)
    restored = signal.fftconvolve(model, np.exp(-_lobe_distances(beam, 4) / 2), "same") + residual
    return Emission(model, restored, float(noise))


def padded(region: np.ndarray, beam: np.ndarray, padding: float) -> np.ndarray:
    """`region` grown in every direction by `padding` times the beam's FWHM in that direction."""
    footprint = _lobe_distances(beam, padding * FWHM) <= (padding * FWHM) ** 2
    return signal.fftconvolve(region.astype(float), footprint.astype(float), "same") > 0.5
