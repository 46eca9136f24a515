"""`refsdal counts`: from a configuration to a folder with the report, the numbers and each lens's prior."""

import json
from pathlib import Path
from typing import Any

import tomli_w

from refsdal.counts.sight_lines import LightCone, SightLineTable
from refsdal.counts.statistics import h0_bias
from refsdal.files.atomic import write_text
from refsdal.progress import console
from refsdal.report.counts import doubts, write_report
from refsdal.runs.counts_config import CountsConfig, read_config
from refsdal.runs.counts_inputs import input_files, load_fields
from refsdal.runs.folder import FORMAT, REPORT, SUMMARY, file_stems, output_folder
from refsdal.workflows.counts import LENSES, Comparison, CountAnalysis, compare_fields
from refsdal.workflows.counts_kappa import LineOfSight, lines_of_sight


def run_counts(config_path: Path | str, out: Path | str) -> dict[str, Any]:
    """Run a configuration into the folder `out`, and return what its summary.json holds."""
    root, config = Path(config_path).parent, read_config(Path(config_path))
    with output_folder(Path(out), "counts", config.model_dump(), input_files(config, root)) as folder:
        return analyse_into(folder, config, root)


def analyse_into(folder: Path, config: CountsConfig, root: Path) -> dict[str, Any]:
    files = {name: f"kappa/{stem}.csv" for name, stem in file_stems(config.lenses).items()}
    analysis = compare_fields(*load_fields(config, root), config.selection, config.apertures)
    simulation = SightLineTable(root / config.kappa.sight_lines) if config.kappa.sight_lines else LightCone()
    lines = lines_of_sight(analysis, config.kappa, simulation)
    summary = _summary(analysis, lines, files)
    for line in lines:
        if line.prior:
            (folder / "kappa").mkdir(exist_ok=True)
            write_text(folder / files[line.lens.name], line.prior.csv())
    write_text(
        folder / "config.toml", tomli_w.dumps(config.model_dump(exclude_none=True, exclude={"lens_table"}))
    )
    write_report(folder / REPORT, analysis, lines, files)
    write_text(folder / SUMMARY, json.dumps(summary, indent=1, allow_nan=False))
    for remark in summary["warnings"] + [
        f"{line.lens.name}: {line.refusal}" for line in lines if line.refusal
    ]:
        console.print(f"warning: {remark}")
    console.print(f"The report is {folder / REPORT}")
    return summary


def _summary(analysis: CountAnalysis, lines: list[LineOfSight], files: dict[str, str]) -> dict[str, Any]:
    widest = analysis.comparisons[0]
    sample = widest.samples[LENSES]
    lenses = {
        line.lens.name: {
            "count": int(sample.counts[n].sum()),
            "coverage": float(sample.coverage[n]),
            "ratio": float(widest.ratios()[n]),
            "weighted_ratios": {
                str(m): {"value": value, "error": error} for m, (value, error) in line.ratios.items()
            },
            "kappa_ext": line.prior and {**line.prior.summary(), "file": files[line.lens.name]},
            "refusal": line.refusal,
        }
        for n, line in enumerate(lines)
    }
    return {
        "format": FORMAT,
        "complete": not any(line.refusal for line in lines),
        "warnings": doubts(analysis, lines),
        "radius": widest.radius,
        "control_count": float(widest.samples[widest.reference].corrected.sum(axis=1).mean()),
        "lenses": lenses,
        "magnitude_edges": analysis.selection.edges.tolist(),
        "apertures": [_comparison(comparison) for comparison in analysis.comparisons],
        "bootstrap": [
            {
                "size": drawn.size,
                "mean": float(drawn.means.mean()),
                "rms": float(drawn.means.std()),
                "median": float(drawn.medians.mean()),
                "h0_bias": float(h0_bias(drawn.means).mean()),
            }
            for drawn in analysis.bootstraps
        ],
    }


def _comparison(found: Comparison) -> dict[str, Any]:
    return {
        "radius": found.radius,
        "samples": {
            name: {
                "apertures": len(sample.counts),
                "independent": sample.independent,
                "mean_counts": sample.corrected.mean(axis=0).tolist(),
                "mu0": [fit.mu0._asdict() for fit in found.by_bin[name]],
                "underlying_mean": [fit.mean._asdict() for fit in found.by_bin[name]],
            }
            for name, sample in found.samples.items()
        },
        "lens_counts": found.samples[LENSES].counts.tolist(),
        "ks": [{"samples": list(pair), "p": p} for pair, p in found.ks.items()],
        "clustering_correction": found.correction.tolist(),
        "excess": {name: interval._asdict() for name, interval in found.excess(LENSES).items()},
    }
