"""How far the prior's median moves with the light cone's uncertain inputs, against the stated error.

    python benchmarks/counts_systematic.py

The satellites change by the 25% that measured angular clustering allows, and sigma_8 by the 5% between Planck
and weak lensing. Each shift includes some sampling noise, as the stated error does.
"""

import numpy as np

from refsdal.counts.cone.haloes import ConeSettings
from refsdal.counts.matching import match_sight_lines
from refsdal.counts.observed import ObservedCounts
from refsdal.counts.sight_lines import LightCone
from refsdal.counts.weights import Measure
from refsdal.progress import console

VARIANTS = [
    ConeSettings(),
    ConeSettings(satellite_mass_ratio=17 / 1.25),
    ConeSettings(satellite_mass_ratio=17 * 1.25),
    ConeSettings(sigma8=0.77),
]


def main():
    console.quiet = True
    print("radius  z_source  ratio   median  satellites  sigma_8  stated")
    for radius, control_count, z_source in [(45, 66, 1.4), (120, 63, 0.6)]:
        for ratio in (0.7, 1.0, 1.3, 1.6, 1.9):
            seen = ObservedCounts(z_source, control_count, radius, {Measure("count", radius): (ratio, 0)})
            found = [match_sight_lines(seen, LightCone(settings, (8,))).summary() for settings in VARIANTS]
            usual, more, fewer, smoother = (summary["median"] for summary in found)
            shifts = np.abs([(more - fewer) / 2, smoother - usual])
            print(
                f"{radius:6} {z_source:9} {ratio:6} {usual:+8.4f} {shifts[0]:11.4f} {shifts[1]:8.4f} "
                f"{found[0]['systematic']:7.4f}"
            )


if __name__ == "__main__":
    main()
