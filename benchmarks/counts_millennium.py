"""The light cone against the Millennium ray tracing, to which nothing in it is fitted.

    python benchmarks/counts_millennium.py DATA/counts

The SLACS and J1206 references were conditioned on counts times the median weight, relative to the controls'
median, so that is how they are matched here. The last lines show what B1608+656's median depends on.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from refsdal.counts.cone.haloes import ConeSettings
from refsdal.counts.matching import match_sight_lines
from refsdal.counts.observed import BeyondSimulation, ObservedCounts
from refsdal.counts.sight_lines import LightCone
from refsdal.counts.weights import Counting, Measure
from refsdal.files.tables import read_table
from refsdal.progress import console

B1608 = ObservedCounts(1.394, 66, 45, {Measure("count", 45): (2.0, 0)})
B1608_PERCENTILES = (0.0576, 0.1026, 0.1864)
J1206 = ObservedCounts(
    1.789,
    35 / 1.28,
    45,
    {
        Measure("count", 45): (1.28, 0.115),
        Measure("z_over_r", 45): (1.25, 0.095),
        Measure("count", 120): (0.90, 0.04),
        Measure("z_over_r", 120): (1.00, 0.06),
    },
    Counting(5.0, "median", z_limit=1.789),
)


def slacs(folder):
    """Each sight line with a count ratio up to 2.5: its name, observation and reference percentiles."""
    table = read_table(folder / "millennium_kappa" / "slacs_summary.csv")
    columns = ("z_source", "ratio_n", "ratio_inv_r", "kappa_p16", "kappa_p50", "kappa_p84")
    rows = zip(table.text("name"), table.text("conditioned_on"), *map(table.numbers, columns), strict=True)
    for name, condition, z_source, count, inv_r, *reference in rows:
        ratios = {Measure("count", 120): (count, 0)}
        if condition != "n":
            ratios[Measure("inv_r", 120)] = (inv_r, 0)
        if count <= 2.5:
            yield (
                f"{name} {condition}",
                ObservedCounts(z_source, 63, 120, ratios, Counting(1.0, "median")),
                reference,
            )


def compare(name, seen, reference, cone=None):
    """Print one line, and return the median's offset, the ratio of half-widths and the systematic error."""
    try:
        found = match_sight_lines(seen, cone).summary()
    except BeyondSimulation:
        print(f"{name:28} refused: too few sight lines")
        return np.nan, np.nan, np.nan
    width, expected = (found["upper"] - found["lower"]) / 2, (reference[2] - reference[0]) / 2
    print(
        f"{name:28} {found['median']:+.4f} ({reference[1]:+.4f})  half-width {width:.4f} ({expected:.4f})  "
        f"systematic {found['systematic']:.4f}  independent {found['independent_sight_lines']}"
    )
    return found["median"] - reference[1], width / expected, found["systematic"]


def main():
    console.quiet = True
    cases = list(slacs(Path(sys.argv[1])))
    offset, width, systematic = np.array([compare(*case) for case in cases]).T
    allowed = 0.005 + np.abs([reference[1] for *_, reference in cases]) / 4
    print(f"median within 0.005 + a quarter: {np.sum(np.abs(offset) <= allowed)} of {len(cases)}")
    print(f"half-width within 30%: {np.sum(np.abs(width - 1) <= 0.3)} of {len(cases)}")
    print(f"median within the systematic error: {np.sum(np.abs(offset) <= systematic)} of {len(cases)}")
    print(
        f"typical offset {np.nanmedian(offset):+.4f}, typical ratio of half-widths {np.nanmedian(width):.2f}"
    )
    compare("J1206+4332", J1206, (-0.025, -0.004, 0.032))
    compare("B1608+656", B1608, B1608_PERCENTILES)
    compare(
        "  Millennium's cosmology", B1608, B1608_PERCENTILES, LightCone(ConeSettings(cosmology="millennium"))
    )
    more_satellites = LightCone(ConeSettings(satellite_mass_ratio=17 / 1.25), (8,))
    compare("  25% more satellites", B1608, B1608_PERCENTILES, more_satellites)
    for count in (50, 33):  # the paper's controls down to about 24.5 and 24 AB
        compare(f"  {count} galaxies in a control", replace(B1608, control_count=count), B1608_PERCENTILES)


if __name__ == "__main__":
    main()
