"""Measured fluxes of a quasar's images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from refsdal.errors import InputError


@dataclass(frozen=True, init=False)
class Fluxes:
    """Fluxes by image label, `{"A": (flux, error)}`, in any one unit. Only their ratios count.

    The errors are taken as Gaussian in the logarithm. They must cover microlensing, dust and variability.
    """

    labels: tuple[str, ...]
    logarithms: np.ndarray
    relative_errors: np.ndarray

    def __init__(self, measured: Mapping[str, Sequence[float]]) -> None:
        if len(measured) < 2:
            raise InputError("fluxes: a ratio needs two images; give each as A = [flux, error]")
        for label, value in measured.items():
            if np.shape(value) != (2,) or not 0 < value[1] < value[0] < np.inf:
                raise InputError(
                    f"fluxes.{label}: give [flux, error] with 0 < error < flux, not {list(np.ravel(value))}"
                )
        flux, error = np.array(list(measured.values()), float).T
        object.__setattr__(self, "labels", tuple(measured))
        object.__setattr__(self, "logarithms", np.log(flux))
        object.__setattr__(self, "relative_errors", error / flux)

    def ratios(self, labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """ln ratios with the first: their matrix on the labelled images' ln flux, values and covariance."""
        for label in self.labels:
            if label not in labels:
                known = f"use {', '.join(labels)}" if labels else "list the images under [quasar.images]"
                raise InputError(f"fluxes.{label}: there is no image '{label}'; {known}")
        own = np.eye(len(self.labels))
        contrasts = own[1:] - own[0]
        picked = np.eye(len(labels))[[labels.index(label) for label in self.labels]]
        covariance = contrasts * self.relative_errors**2 @ contrasts.T
        return contrasts @ picked, contrasts @ self.logarithms, covariance
