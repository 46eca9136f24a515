"""A model's posterior density, for a sampler or a plot of the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np

from refsdal.errors import InputError
from refsdal.files.toml import unknown_key
from refsdal.inference.linear import LinearModel
from refsdal.model.coordinates import ModelLayout
from refsdal.model.declaration import Model
from refsdal.model.term import SCALARS
from refsdal.workflows.completion import complete
from refsdal.workflows.journal import Journal
from refsdal.workflows.mode import Search
from refsdal.workflows.pilot import Pilot


@dataclass(frozen=True, eq=False)
class Density:
    """The posterior that a fit samples, with the masks, noise and regularisation that it finds on the way.

    Its vector holds the sources' nodes, the PSF's knots and the amplitudes, and last the declared parameters,
    each as the standard normal variable that its prior maps to it.
    """

    pilot: Pilot

    @classmethod
    def of(cls, model: Model, data: Mapping[str, Any]) -> Self:
        descent, _ = Search(Journal(), lambda _: None).find_mode(complete(model, data))
        return cls(descent.end)

    @property
    def mode(self) -> np.ndarray:
        return self.pilot.x[self.pilot.target.free]

    def log_posterior(self, vector: np.ndarray) -> float:
        """The joint route, up to a constant."""
        return -self.pilot.target.energy(vector)

    def gradient(self, vector: np.ndarray) -> np.ndarray:
        """Of `log_posterior`, to single precision."""
        return -self.pilot.target.gradient(vector)

    def parameters(self, vector: np.ndarray) -> dict[str, float]:
        """The free declared parameters that a vector stands for."""
        posterior = self.pilot.posterior
        values = jax.jit(ModelLayout.values)(
            posterior.layout, self.pilot.target.filled(vector)[posterior.spans[SCALARS]]
        )
        return {name: float(values[name]) for name in posterior.layout.free_names}

    def log_likelihood(self, parameters: Mapping[str, float]) -> float:
        """The marginal route: ln p(data | parameters), with the rest integrated out.

        Unnamed parameters stay at the mode. It is exact for a fixed PSF. A reconstructed PSF's knots
        are integrated in Laplace's approximation.
        """
        values = self.parameters(self.mode)
        for name in parameters.keys() - values.keys():
            raise InputError(f"{name}: no such free parameter; {unknown_key(name, values)}")
        layout = self.pilot.posterior.layout
        normals = layout.locate(values | dict(parameters))
        pilot = self.pilot.with_values(SCALARS, normals)
        fields = {name: field for name, field in pilot.fields.items() if name != SCALARS}
        prior = jax.jit(ModelLayout.prior_correction)(layout, normals)  # It is in the misfit, but is no data.
        return LinearModel.about(replace(pilot, fields=fields).target).log_evidence() + float(prior)
