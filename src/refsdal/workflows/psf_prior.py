"""The prior on a PSF's corrections: each knot may change it by a fraction of its local envelope."""

import jax
import numpy as np
from jax import Array
from scipy import ndimage

from refsdal.imaging.psf import KNOT_RADII, KNOTS, ShapedPsf
from refsdal.inference.field import Field

_FIRST_FRACTION = 0.1
_LEAST_FRACTION = 0.01  # No PSF is known better, and from zero the evidence would never recover.
_MOST_FRACTION = 1.0  # With more, the halo of a faint quasar would imitate the galaxies around it.
_CORE = 3  # knots; a coarser grid leaves this much to the finer ones


@jax.jit
def _at_knots(psf: ShapedPsf) -> Array:
    offsets = psf.psf.spacings[:, None] * (jax.numpy.arange(KNOTS) - KNOTS // 2)
    return jax.vmap(psf.sample)(offsets, offsets)


def correction_priors(psf: ShapedPsf) -> list[Field]:
    """One field per grid, from the finest. The evidence sets their fractions, in inner and outer rings."""
    fields, rings = [], np.round(KNOT_RADII).astype(int)
    radii = np.arange(rings.max() + 1) + 0.5
    wing = 0.0  # the envelope times radius^3, which is taken never to fall: no real wing is steeper
    for level, values in enumerate(np.abs(_at_knots(psf))):
        profile = np.bincount(rings.ravel(), values.ravel()) / np.bincount(rings.ravel())
        cubes = (radii * 2**level) ** 3
        wings = np.maximum.accumulate(np.maximum(profile * cubes, wing * (radii > 2 * _CORE)))
        wing = wings[KNOTS // 2]
        envelope = np.maximum((wings / cubes)[rings], ndimage.gaussian_filter(values, 1.0))
        knots = np.flatnonzero((rings <= KNOTS // 2) & (_CORE * (level > 0) <= KNOT_RADII))
        field = Field.independent(
            level * KNOTS**2 + knots, _FIRST_FRACTION * envelope.flat[knots], tuned=True
        )
        field = field.limited(_FIRST_FRACTION, _LEAST_FRACTION, _MOST_FRACTION)
        fields.append(field.banded((rings.flat[knots] > 2 * _CORE).astype(int)))
    return fields
