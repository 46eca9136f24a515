"""The regularised linear model: its solution, its evidence, and the strengths that maximise that.

With the Gauss-Newton matrix G and the priors' precision H, the curvature is A = G + H. The results are exact
where the misfit is quadratic in the free values, and are Laplace's approximation elsewhere.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from refsdal.inference import dense
from refsdal.inference.field import Field
from refsdal.inference.target import Target

_PROBES = 12
_LARGEST_CHANGE = 30.0


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A target, expanded to second order about its x."""

    target: Target
    gram: dense.Matrix
    misfit_gradient: np.ndarray

    @classmethod
    def about(cls, target: Target) -> LinearModel:
        values = target.x[target.free]
        gradient = target.gradient(values) - target.precision @ values
        return cls(target, target.likelihood.gram(target.x, target.free), gradient)

    @cached_property
    def factor(self) -> dense.Matrix:
        """The upper triangle U of A = U^T U."""
        return dense.upper_factor(self.gram, self.target.precision)

    def colour(self, white: np.ndarray) -> np.ndarray:
        """U^-1 white: unit Gaussians become draws with the covariance A^-1."""
        return dense.solve(self.factor, white)

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """U^-T gradient: the gradient in the coordinates of `colour`."""
        return dense.solve(self.factor, gradient, transposed=True)

    def solution(self, held: slice = slice(0)) -> np.ndarray:
        """The quadratic's minimum, with the last free values `held` where they are."""
        values = self.target.x[self.target.free]
        white = self.whiten(self.misfit_gradient + self.target.precision @ values)
        white[held] = 0
        return values - self.colour(white)

    def log_evidence(self, values: np.ndarray | None = None) -> float:
        """ln of the integral over the free values, -E + (ln det H - ln det A) / 2, with E at its minimum."""
        prior = sum(field.log_determinant for field in self.target.fields.values())
        energy = self.target.energy(self.solution() if values is None else values)
        return -energy + prior / 2 - float(np.log(dense.diagonal(self.factor)).sum())

    def measured_modes(self, name: str) -> np.ndarray:
        """How many modes the data measure in each band of a field: its rank less tr(A^-1 H_band).

        Fixed random probes give the trace, with an error below the count's own statistical one.
        """
        field = self.target.fields[name]
        rows, bands = len(field.bands), len(field.strengths)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (rows, 1, _PROBES))
        probes = (signs * np.eye(bands)[field.bands][..., None]).reshape(rows, -1)
        pulls = np.zeros((len(self.gram), bands * _PROBES))
        pulls[self.target.spans[name]] = field.weighted_root.T @ probes
        traces = (self.whiten(pulls) ** 2).sum(0).reshape(bands, _PROBES).mean(1)
        return np.maximum(field.per_band(np.ones(rows)) * len(field.index) / rows - traces, 1e-3)

    def _retuned(self, name: str, solution: np.ndarray) -> tuple[Field, float]:
        """MacKay's update of a field's strengths, and the gain in ln evidence that it promises.

        Each band also counts one mode at the field's overall strength, which steadies the empty ones.
        """
        field, modes = self.target.fields[name], self.measured_modes(name)
        roughness = field.per_band((field.root @ solution[self.target.spans[name]]) ** 2) + 1e-300
        wanted = (modes + 1) / (roughness + roughness.sum() / modes.sum())
        wanted = wanted.clip(field.weakest, field.strongest)
        change = np.clip(wanted / field.strengths, 1 / _LARGEST_CHANGE, _LARGEST_CHANGE)
        return replace(field, strengths=field.strengths * change), float(modes @ np.log(change) ** 2 / 4)

    def tuned(self, tolerance: float = 2.0, limit: int = 8, held: slice = slice(0)) -> LinearModel:
        """This model with the strengths that maximise its evidence, to within `tolerance` in the logarithm.

        The last free values may be `held`, where the expansion would let them run beyond its reach.
        """
        model = self
        for _ in range(limit):
            solution = model.solution(held)
            updates = {
                name: model._retuned(name, solution)
                for name, field in model.target.fields.items()
                if field.tuned
            }
            if sum(gain for _, gain in updates.values()) < tolerance:
                break
            fields = {**model.target.fields, **{name: field for name, (field, _) in updates.items()}}
            model = replace(model, target=replace(model.target, fields=fields))
        return model
