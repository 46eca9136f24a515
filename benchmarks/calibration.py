"""Are the error bars true? Fits random adaptive-optics quads with no PSF given, and prints their pulls.

    python benchmarks/calibration.py OUT [FIRST LAST]

Each mock's numbers go to OUT/SEED.json, so a run resumes, and several runs may share OUT. Each mock is
sampled again with its reconstructed PSF held fixed. The chains are short: they need give only a mean and
a width.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import refsdal as rd
from refsdal.progress import console
from refsdal.runs.compilation import cache_compiled_code
from refsdal.workflows.fit import find_modes, sample_modes
from refsdal.workflows.journal import Journal
from refsdal.workflows.mocks import random_quad
from refsdal.workflows.pilot import Descent

NAMES = ("lens.mass.slope", "ddt_model", "theta_e_total")
CHAINS, DRAWS = 2, 90


def numbers(result: rd.Result) -> dict:
    found = {
        name: (result.draws[name].mean(), result.draws[name].std(), result.parameters[name].ess)
        for name in NAMES
    }
    return found | {"chi2": result.reduced_chi2}


def fit_mock(seed: int) -> dict:
    mock, settings, journal = random_quad(seed), rd.FitSettings(chains=CHAINS, max_draws=DRAWS), Journal()
    model, data = mock.fit_inputs()
    modes = find_modes(model, data, settings, journal)
    pilot = modes[0].descent.end.freeing(r"^(?!.*\.first_psf\.)")
    fields = {name: field for name, field in pilot.fields.items() if ".psf." not in name}
    held = replace(modes[0], descent=Descent.of(replace(pilot, fields=fields), journal))
    return {
        "truth": {name: mock.truth[name] for name in NAMES},
        "sampled": numbers(sample_modes(modes, settings, journal)),
        "fixed": numbers(sample_modes([held], replace(settings, max_draws=DRAWS // 2), journal)),
    }


def summarise(folder: Path) -> None:
    records = [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]
    for kind in ("sampled", "fixed"):
        done = [record for record in records if kind in record]
        for name in NAMES if len(done) > 1 else ():
            mean, sigma, _ = np.array([record[kind][name] for record in done]).T
            truth = np.array([record["truth"][name] for record in done])
            pulls, bias = (mean - truth) / sigma, 100 * (mean / truth - 1)
            weights = (mean / sigma) ** 2
            print(
                f"PSF {kind:7} {name:16} {len(done)} mocks: pulls {pulls.mean():+.2f},"
                f" rms {np.sqrt(np.mean(pulls**2)):.2f}, largest {np.abs(pulls).max():.1f};"
                f" bias {bias.mean():+.2f} +- {bias.std(ddof=1) / np.sqrt(len(done)):.2f}%;"
                f" weighted {100 * np.average(np.log(mean / truth), weights=weights):+.2f}"
                f" +- {100 / np.sqrt(weights.sum()):.2f}%;"
                f" median error {np.median(100 * sigma / truth):.2f}%"
            )


if __name__ == "__main__":
    console.quiet = True
    cache_compiled_code()
    out = Path(sys.argv[1])
    out.mkdir(parents=True, exist_ok=True)
    first, last = map(int, sys.argv[2:4] or (201, 240))
    for seed in range(first, last + 1):
        if not (path := out / f"{seed}.json").exists():
            path.write_text(json.dumps(fit_mock(seed)))
    summarise(out)
