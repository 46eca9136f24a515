"""The way to the mode: the outer and inner loops of Chen et al. (2016), with no one to steer them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from refsdal.inference.tree import replace_named
from refsdal.workflows import first_fit, revisions
from refsdal.workflows.assembly import assemble, pixelated, size_limit
from refsdal.workflows.completion import Problem
from refsdal.workflows.journal import Journal
from refsdal.workflows.knot_search import with_knot_placed
from refsdal.workflows.pilot import Descent, Pilot
from refsdal.workflows.psf_prior import correction_priors

SAMPLED = r"^(?!.*\.first_psf\.)|\.extra$"  # The first PSF's shape is frozen once its corrections are free.
_UNCORRECTED = r"^(?!.*\.extra$)"  # Until then, the PSF is positive.
# What is easily led astray waits for the source.
_FIRST_FREE = r"^(?!galaxies\.|.*\.(slope$|twist|knot|extra$))"
_SETTLED = 0.002  # the fall in chi2 per pixel at which a loop stops, as in the paper

Sizes = Mapping[tuple[str, str], int]  # by image and source


@dataclass
class Search:
    """`history` keeps the pilot after each pass of the PSF loop, for the report."""

    journal: Journal
    say: Callable[[str], None]
    history: list[tuple[str, Pilot]] = field(default_factory=list)
    log_evidence: float = -np.inf  # of the latest descent

    def descend(self, pilot: Pilot, label: str) -> Descent:
        descent = Descent.of(pilot, self.journal)
        self.log_evidence = descent.log_evidence
        chi2 = ", ".join(f"{descent.end.chi2(name):.3f}" for name in pilot.problem.frames)
        self.say(f"{label}: chi2 {chi2}" if chi2 else label)
        return descent

    def settle(self, pilot: Pilot, label: str, limit: int, update_noise: bool = True) -> Descent:
        """Descend until chi2 stops falling, and a new noise no longer raises the evidence."""
        pixels, before = (
            sum(frame.image.usable.sum() for frame in pilot.problem.frames.values()),
            self.log_evidence,
        )
        for _ in range(limit):
            descent = self.descend(pilot, label)
            gain, before = (descent.log_evidence - before) * update_noise, descent.log_evidence
            if 2 * max(descent.fall, gain / 10) < max(_SETTLED * pixels, 0.1):
                break
            pilot = (
                revisions.with_fluxes_frozen(descent.with_noise_updated()) if update_noise else descent.end
            )
        return descent

    def find_mode(self, problem: Problem) -> tuple[Descent, Sizes]:
        """A quasar whose host is not seen is fitted again without one."""
        if found := self._from(first_fit.starting_pilot(problem, assemble(problem))):
            return found
        self.history.clear()
        return self.find_mode(replace(problem, model=replace_named(problem.model, "source.light", ())))

    def _from(self, pilot: Pilot) -> tuple[Descent, Sizes] | None:
        """None, as soon as the whole PSF leaves a host that is false."""
        if not pilot.problem.frames:
            return self.settle(first_fit.with_mass_from_quasar(pilot).freeing(""), "positions", 8, False), {}
        self.say("light, with the arcs masked")
        pilot = self._coarse(first_fit.fit_light(pilot, self.journal))
        self.history.append(("first PSF", pilot))
        pilot = revisions.with_fluxes_frozen(pilot)
        if revisions.has_faint_quasar(pilot):
            pilot = pilot.keeping_blurs()
        sizes = _sizes(pilot)
        priors = {name: correction_priors(psf) for name, psf in pilot.fitted_psfs.items()}
        pilot, grids = pilot.freeing(SAMPLED), max(map(len, priors.values()), default=0)
        for done, levels in enumerate((1, 2, grids) if priors else (0, 0)):
            for name, fields in priors.items():
                block = pilot.term(name).block("psf")
                for level, prior in enumerate(fields[:levels]):
                    if f"{block}.{level}" not in pilot.fields:
                        pilot = pilot.with_field(f"{block}.{level}", block, prior)
                if done < 2:  # The corrections are to explain what was put down to the model's error.
                    pilot = pilot.with_noise(name, pilot.noise(name), pilot.excess[name] / 5)
            scale = 0.7 if priors and not done else 1.0
            descent = self.descend(regridded(pilot, sizes, scale), f"pass {done + 1}")
            pilot = revisions.with_fluxes_frozen(descent.with_noise_updated())
            self.history.append((f"{min(levels, grids)} of {grids} correction grids", pilot))
        if revisions.has_false_host(descent.end):
            return None
        pilot = regridded(revisions.without_idle_knots(pilot, descent), sizes)
        # Faint images leave the PSF's halo loose, and a blur that followed it would never settle.
        descent = self.settle(pilot.keeping_blurs(), "final passes", 4)
        self.history.append(("final", descent.end))
        return descent, sizes

    def coarsened(self, pilot: Pilot, sizes: Sizes, scale: float) -> Descent:
        """The mode with fewer nodes in each source, and the same noise."""
        return self.descend(regridded(pilot, sizes, scale), "coarser source")

    def _coarse(self, light: Pilot) -> Pilot:
        """All but the PSF's corrections, with a coarse source, from the guess with the best evidence."""
        guesses = light.problem.guesses if light.problem.model.source.quasar is None else []
        starts = [first_fit.with_guess(light, guess) for guess in guesses[:3]] or [light]
        tries = []
        for start in starts:
            pilot = first_fit.with_coarse_sources(start)
            pilot = Descent.of(pilot.freeing("^$"), self.journal, steps=3).end.freeing(_FIRST_FREE)
            tries.append(self.descend(self.descend(pilot, "first source").end, "first source"))
        descent = max(tries, key=lambda tried: tried.log_evidence)
        coarse = dict.fromkeys(_sizes(light), first_fit.COARSE_SIZE)
        pilot = revisions.without_neighbours(descent)
        knots = [
            self.descend(self.descend(placed.freeing("^$"), "knot").end.freeing(_UNCORRECTED), "knot")
            for placed in with_knot_placed(pilot)
        ]
        if knots:
            pilot = max(knots, key=lambda tried: tried.log_evidence).end
        pilot = regridded(revisions.with_structure(pilot).freeing(_UNCORRECTED), coarse)
        return self.settle(pilot, "coarse source", 3).with_noise_updated()


def regridded(pilot: Pilot, sizes: Sizes, scale: float = 1.0) -> Pilot:
    for (name, source), size in sizes.items():
        pilot = pilot.regridded(name, source, round(scale * size))
    return pilot


def _sizes(pilot: Pilot) -> dict[tuple[str, str], int]:
    """Nodes across each source: as declared, or about one node for two resolved patches of bright arc."""
    sizes = {}
    for name, frame in pilot.problem.frames.items():
        bright = frame.image.usable & (pilot.views[name]["parts"]["arcs"] > 3 * pilot.noise(name))
        patches = bright.sum() / max(1, frame.fwhm / 2) ** 2
        for source, part in pixelated(pilot.problem.model).items():
            sizes[name, source] = part.size or min(max(round(0.7 * np.sqrt(patches)), 40), size_limit(frame))
    return sizes
