"""The chains of one variant, drawn in steps that a journal keeps."""

from functools import cached_property
from typing import Any

import jax
import numpy as np

from refsdal.inference.hmc import Run, Sampler
from refsdal.inference.threads import in_parallel
from refsdal.model.reported import reported
from refsdal.model.term import SCALARS
from refsdal.workflows.journal import Journal
from refsdal.workflows.pilot import Descent

_WARM_UP = 24
_DIVERGENCE = 1000.0
_KEPT_EVERY = 10  # draws; the whole x is kept for the maps of errors


class Chains:
    """`draws` and `units` hold the reported numbers, as (chain, draw) arrays by dotted name."""

    def __init__(
        self, descent: Descent, count: int, seed: list[int], journal: Journal, step: float = 0.1
    ) -> None:
        self.descent, self.seed, self.journal = descent, seed, journal
        self.records: list[dict[str, np.ndarray]] = []

        def warm_up() -> dict[str, Any]:
            run, tuned = self._sampler.warm_up(count, _WARM_UP, np.random.default_rng(seed), step)
            return {"z": run.z, "step": tuned, "gradients": run.gradients}

        self.warm = journal.step(warm_up)
        self.step = float(self.warm["step"])
        self.units = dict(self._reported(descent.end.x).keys())

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.descent.end.target, self.descent.linear.factor)

    def _reported(self, x: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
        pilot = self.descent.end
        return jax.device_get(reported(pilot.posterior, x, float(pilot.problem.guesses[0].theta_e)))

    def _record(self, run: Run) -> dict[str, Any]:
        rows = in_parallel(lambda x: list(self._reported(x).values()), run.x.reshape(-1, run.x.shape[-1]))
        scalars = self.descent.end.fields[SCALARS].index
        return run._asdict() | {
            "x": run.x[:, ::_KEPT_EVERY].astype(np.float32),
            "scalars": run.x[..., scalars],
            "reported": np.reshape(rows, (*run.x.shape[:2], -1)),
        }

    def advance(self, draws: int) -> None:
        z = (self.records[-1] if self.records else self.warm)["z"]
        generator = np.random.default_rng([*self.seed, 1 + len(self.records)])
        self.records.append(
            self.journal.step(lambda: self._record(self._sampler.advance(z, draws, self.step, generator)))
        )
        # Warm-up is short, so the step is corrected between runs, by less each time.
        accepted = np.exp(-self.records[-1]["energy_errors"].clip(0)).mean()
        self.step = min(0.6, self.step * np.exp(1.5 * (accepted - 0.75) / len(self.records)))

    def joined(self, key: str) -> np.ndarray:
        return np.concatenate([record[key] for record in self.records], axis=1)

    @property
    def length(self) -> int:
        return sum(record["gradients"].shape[1] for record in self.records)

    @property
    def draws(self) -> dict[str, np.ndarray]:
        return dict(zip(self.units, np.moveaxis(self.joined("reported"), -1, 0), strict=True))

    @property
    def statistics(self) -> dict[str, float]:
        errors = self.joined("energy_errors")
        return {
            "gradients": float(self.joined("gradients").sum() + self.warm["gradients"].sum()),
            "trajectories": errors.size,
            "accepted": float(np.exp(-errors.clip(0)).sum()),
            "divergences": float((errors > _DIVERGENCE).sum()),
        }

    def log_evidence(self) -> tuple[float, float]:
        """ln Z of the whole model, with its error.

        Z = p(d | theta) p(theta) / p(theta | d) at the mode's declared parameters theta (Chib 1995). The first
        factor is the linear model's evidence, and the last is a Gaussian fitted to the draws. A jackknife over
        stretches of the chains removes that fit's bias and gives its error.
        """
        pilot = self.descent.end
        draws = self.joined("scalars") - pilot.x[pilot.fields[SCALARS].index]
        white = draws.reshape(-1, draws.shape[-1]) @ self.descent.record["scalar_factor"].T

        def correction(sample: np.ndarray) -> float:
            mean, covariance = sample.mean(0), np.cov(sample.T) + 1e-9 * np.eye(sample.shape[1])
            return (np.linalg.slogdet(covariance)[1] + mean @ np.linalg.solve(covariance, mean)) / 2

        count = 8
        parts = np.array(
            [correction(np.delete(white, part, 0)) for part in np.array_split(np.arange(len(white)), count)]
        )
        value = count * correction(white) - (count - 1) * parts.mean()
        return self.descent.log_evidence + float(value), float(np.sqrt((count - 1) * parts.var()))
