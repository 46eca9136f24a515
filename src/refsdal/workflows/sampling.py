"""The chains of one variant, drawn in steps that a journal keeps."""

from functools import cached_property
from typing import Any

import jax
import numpy as np

from refsdal.inference.bend import Bend
from refsdal.inference.hmc import Run, Sampler, acceptance, corrected_step, divergences
from refsdal.inference.metric import Metric
from refsdal.inference.ridges import NODES, Straightened
from refsdal.model.reported import reported
from refsdal.model.term import SCALARS
from refsdal.workflows.journal import Journal
from refsdal.workflows.pilot import Descent

_WARM_UP = 10  # trajectories
_SHORTEST_RUN = 10  # draws
# The light's shapes run into walls and plateaus, which a polynomial would follow badly.
_MASS = r"^(?!data\.|source\.quasar|.*\.light\b|anisotropy)"
_KEPT_EVERY = 10  # draws; the whole x is kept for the maps of errors


class Chains:
    """`draws` and `units` hold the reported numbers, as (chain, draw) arrays by dotted name.

    Chains that are `like` earlier ones, on nearly the same posterior, start from their step and warm up less.
    """

    def __init__(
        self, descent: Descent, count: int, seed: list[int], journal: Journal, like: Chains | None
    ) -> None:
        self.descent, self.seed, self.journal = descent, seed, journal
        self.records: list[dict[str, np.ndarray]] = []
        self.bend = Bend.from_record(journal.step(self._bend))
        self.warm = journal.step(lambda: self._warm_up(count, like))
        self.step, self.metric = float(self.warm["step"]), Metric(*(self.warm[key] for key in Metric._fields))
        self.units = dict(self._reported(descent.end.x[None]).keys())

    @property
    def _nonlinear(self) -> int:
        return sum(len(field.index) for field in self.descent.end.fields.values() if not field.tuned)

    @cached_property
    def _target(self) -> Straightened:
        pilot = self.descent.end
        span, layout = pilot.posterior.spans[SCALARS], pilot.posterior.layout
        traded = np.asarray(jax.jit(type(layout).traded)(layout, NODES))
        parameters = traded[:, pilot.fields[SCALARS].index - span.start]
        return Straightened.of(pilot.target, self.descent.linear, parameters)

    def _bend(self) -> dict[str, np.ndarray]:
        pilot, random = self.descent.end, np.random.default_rng(self.seed)
        linear_count = pilot.target.spans[SCALARS].start
        masses = pilot.posterior.spans[SCALARS].start + pilot.matching(_MASS)
        levelling = pilot.fields[SCALARS].index[self._target.levelling]
        leading, ignored = (
            np.isin(pilot.target.free[-self._nonlinear :], each) for each in (masses, levelling)
        )
        leading &= ~ignored
        if not leading.any():
            leading[-1], ignored[-1] = True, False
        return Bend.of(self.descent.linear, self._target, linear_count, leading, ignored, random).record

    def _warm_up(self, count: int, like: Chains | None) -> dict[str, Any]:
        sampler, nonlinear, random = self._sampler, self._nonlinear, np.random.default_rng(self.seed)
        white, mean = np.zeros((count, len(sampler.centre))), np.zeros(len(sampler.centre))
        step, spent = like.step if like else 0.2, 0
        # The mode can lie far from where the chains go, so the Hessian is taken again at their mean.
        for _ in range(2 if like else 3):
            metric = Metric.from_hessian(sampler.gradients, mean, nonlinear)
            run, step = sampler.warm_up(white, _WARM_UP, step, metric, random)
            white, mean, spent = run.white, run.mean, spent + int(run.counts.sum()) + 2 * nonlinear
        metric = metric.learning(run.positions, run.gradients)
        return {"white": white, "step": step, "counts": spent, **metric._asdict()}

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self._target, self.descent.linear.factor, self.bend)

    def _reported(self, x: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
        pilot = self.descent.end
        return reported(pilot.posterior, x, float(pilot.problem.guesses[0].theta_e))

    def _record(self, run: Run) -> dict[str, Any]:
        columns = self._reported(run.x.reshape(-1, run.x.shape[-1])).values()
        scalars = self.descent.end.fields[SCALARS].index
        return run._asdict() | {
            "x": run.x[:, ::_KEPT_EVERY].astype(np.float32),
            "scalars": run.x[..., scalars],
            "reported": np.column_stack(list(columns)).reshape(*run.x.shape[:2], -1),
        }

    def advance(self, draws: int) -> None:
        """Warm-up is short, so the step and the metric are corrected between runs, by less each time."""
        wanted = self.length + draws
        while self.length < wanted:
            self._run(min(wanted - self.length, max(_SHORTEST_RUN, self.length // 3)))

    def _run(self, draws: int) -> None:
        white = (self.records[-1] if self.records else self.warm)["white"]
        random = np.random.default_rng([*self.seed, 1 + len(self.records)])
        run = self.journal.step(
            lambda: self._record(self._sampler.advance(white, draws, self.step, self.metric, random))
        )
        self.records.append(run)
        self.step = corrected_step(
            self.step, run["energy_errors"], 1.5 * np.sqrt(min(1, 2 / len(self.records)))
        )
        self.metric = self.metric.learning(run["positions"], run["gradients"])

    def joined(self, key: str) -> np.ndarray:
        return np.concatenate([record[key] for record in self.records], axis=1)

    @property
    def length(self) -> int:
        return sum(record["counts"].shape[1] for record in self.records)

    @property
    def draws(self) -> dict[str, np.ndarray]:
        return dict(zip(self.units, np.moveaxis(self.joined("reported"), -1, 0), strict=True))

    @property
    def statistics(self) -> dict[str, float]:
        errors = self.joined("energy_errors")
        return {
            "gradients": float(self.joined("counts").sum() + self.warm["counts"]),
            "trajectories": errors.size,
            "accepted": acceptance(errors) * errors.size,
            "divergences": divergences(errors),
        }

    def log_evidence(self) -> tuple[float, float]:
        """ln Z of the whole model, with its error.

        Z = p(d | theta) p(theta) / p(theta | d) at the mode's declared parameters theta (Chib 1995). The
        first factor is the linear model's evidence, and the last is a Gaussian fitted to the draws. A
        jackknife over stretches of the chains removes that fit's bias and gives its error.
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
