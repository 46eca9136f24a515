"""The mass of a finished fit, held fixed for imaging other data."""

from dataclasses import replace

import jax
import numpy as np

from refsdal.errors import InputError
from refsdal.model.declaration import Band, Galaxy, Model
from refsdal.workflows.draws import mass_draws
from refsdal.workflows.framing import around
from refsdal.workflows.radio_joint import ASTROMETRY
from refsdal.workflows.result import Result

_DRAWS = 400


def fixed_mass(result: Result, *names: str) -> Model:
    """A model with the fit's deflectors fixed, default light, and a free offset for each named data set.

    It takes the draw nearest to the posterior's mean, since the medians together can miss a thin posterior.
    """
    if (draws := mass_draws(result, _DRAWS)) is None:
        raise InputError("result: its variants differ in their mass profiles; fit one of them alone")
    table = np.column_stack(jax.tree.leaves(draws))
    table -= table.mean(axis=0)
    left, sizes, _ = np.linalg.svd(table, full_matrices=False)
    nearest = np.argmin(np.sum(left[:, sizes > 1e-9] ** 2, axis=1))
    model = jax.tree.map(lambda values: float(values[nearest]), draws)
    cosmology = model.cosmology and replace(model.cosmology, h0=result.model.cosmology.h0)  # type: ignore[union-attr]
    bands = {name: Band(offset=around(0, 0, ASTROMETRY)) for name in names}
    return Model(replace(model.lens, light=None), Galaxy(z=model.source.z), model.galaxies, bands, cosmology)
