"""Measured time delays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from refsdal.errors import InputError


@dataclass(frozen=True, init=False)
class Delays:
    """Delays by pair of image labels: `{"X-Y": (days, error)}` is t_X - t_Y.

    A `covariance` (days squared, in the order of the pairs) takes the place of the errors.
    """

    pairs: tuple[tuple[str, str], ...]
    days: np.ndarray
    covariance: np.ndarray

    def __init__(
        self, measured: Mapping[str, Sequence[float]], covariance: Sequence[Sequence[float]] | None = None
    ) -> None:
        if not measured:
            raise InputError('delays: none given; add one such as "A-B" = [days, error]')
        table = np.array([_measurement(key, value) for key, value in measured.items()])
        object.__setattr__(self, "pairs", tuple(map(_pair, measured)))
        object.__setattr__(self, "days", table[:, 0])
        given = np.diag(table[:, 1] ** 2)
        if covariance is not None:
            from refsdal.model.covariance import checked_covariance  # which loads JAX

            given = checked_covariance(covariance, len(table), "delays.covariance", "pairs")
        object.__setattr__(self, "covariance", given)

    def differences(self, labels: Sequence[str]) -> np.ndarray:
        """The matrix that turns the arrival times of the labelled images into these delays."""
        matrix = np.zeros((len(self.pairs), len(labels)))
        for row, pair in zip(matrix, self.pairs, strict=True):
            for label, sign in zip(pair, (1, -1), strict=True):
                if label not in labels:
                    known = f"use {', '.join(labels)}" if labels else "list the images under [quasar.images]"
                    raise InputError(f"delays.{'-'.join(pair)}: there is no image '{label}'; {known}")
                row[labels.index(label)] = sign
        independent = np.linalg.matrix_rank(matrix)
        if independent < len(matrix) and np.allclose(self.covariance, np.diag(np.diag(self.covariance))):
            raise InputError(
                f"delays: only {independent} of the {len(matrix)} pairs are independent, so some would count"
                " twice; keep those from one reference image, or give their covariance"
            )
        return matrix


def _pair(key: str) -> tuple[str, str]:
    labels = [label.strip() for label in key.split("-")]
    if len(labels) != 2 or not all(labels) or labels[0] == labels[1]:
        raise InputError(f'delays.{key}: name two different images as "X-Y", meaning t_X - t_Y')
    return labels[0], labels[1]


def _measurement(key: str, value: Sequence[float]) -> Sequence[float]:
    if np.shape(value) != (2,) or not np.isfinite(value).all() or value[1] <= 0:
        raise InputError(f"delays.{key}: give [days, error] with a positive error, not {value}")
    return value
