"""Measured stellar velocity dispersions of the main lens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from refsdal.errors import InputError
from refsdal.lensing.kinematics import Aperture
from refsdal.model.covariance import checked_covariance

_RANGE = (10.0, 3000.0)  # km/s


@dataclass(frozen=True, eq=False, kw_only=True)
class Dispersions:
    """`sigma` is [km/s, error], or one such pair for each radial bin. Sizes are in arcsec.

    The aperture is a `slit` [length, width], a `fibre` of that diameter, or `bins`, the radii of their edges.
    `seeing` is the FWHM of a Gaussian, or of a Moffat with `moffat_beta`. A `covariance`, in (km/s)^2, takes
    the place of the errors.
    """

    sigma: tuple[float, float] | Sequence[tuple[float, float]]
    seeing: float
    slit: tuple[float, float] | None = None
    fibre: float | None = None
    bins: Sequence[float] | None = None
    moffat_beta: float | None = None
    covariance: Sequence[Sequence[float]] | None = None

    def __post_init__(self) -> None:
        if sum(shape is not None for shape in (self.slit, self.fibre, self.bins)) != 1:
            raise InputError("give one of slit = [length, width], fibre = diameter and bins = [edges]")
        if self.slit is not None and np.shape(self.slit) != (2,):
            raise InputError("slit: give [length, width] in arcsec")
        if self.bins is not None and (np.ndim(self.bins) != 1 or len(self.bins) < 2):
            raise InputError("bins: give the radii of their edges in arcsec, such as [0, 0.5, 1.2]")
        count = 1 if self.bins is None else len(self.bins) - 1
        if self._table.shape != (count, 2) or not (np.isfinite(self._table) & (self._table > 0)).all():
            wanted = "[km/s, error]" if count == 1 else f"{count} pairs of [km/s, error], one for each bin,"
            raise InputError(f"sigma: give {wanted} with a positive error")
        if not ((_RANGE[0] < self.values) & (self.values < _RANGE[1])).all():
            raise InputError("sigma: is no galaxy's dispersion; give it in km/s")
        _ = self.error_matrix, self.apertures  # Making them checks them.

    @cached_property
    def _table(self) -> np.ndarray:
        try:
            return np.atleast_2d(np.array(self.sigma, float))
        except TypeError, ValueError:
            return np.zeros((0, 0))

    @property
    def values(self) -> np.ndarray:
        return self._table[:, 0]

    @cached_property
    def error_matrix(self) -> np.ndarray:
        """The covariance, as given or from the errors."""
        if self.covariance is None:
            return np.diag(self._table[:, 1] ** 2)
        return checked_covariance(self.covariance, len(self.values), "covariance", "bins")

    @cached_property
    def apertures(self) -> tuple[Aperture, ...]:
        blur: dict[str, Any] = {"seeing": self.seeing, "moffat_beta": self.moffat_beta}
        if self.slit is not None:
            return (Aperture.slit(*self.slit, **blur),)
        if self.fibre is not None:
            return (Aperture.fibre(self.fibre, **blur),)
        assert self.bins is not None
        return tuple(Aperture.annulus(*edges, **blur) for edges in pairwise(self.bins))

    def names(self, name: str) -> tuple[str, ...]:
        """What a fit calls the model's dispersions in the data set of this name. Bins are numbered from 0."""
        stem = f"kinematics.{name}.sigma"
        return (stem,) if self.bins is None else tuple(f"{stem}.{n}" for n in range(len(self.values)))
