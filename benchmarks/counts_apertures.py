"""1e5 apertures on 1e7 galaxies, against astropy's sky search. The field lies across RA = 0.

    python benchmarks/counts_apertures.py

Each side starts from RA and Dec in a process of its own, which gives its CPU time and peak memory.
"""

import multiprocessing
import resource
import time

import astropy.units as u
import numpy as np
from astropy.coordinates import SkyCoord, search_around_sky

from refsdal.counts.field import Galaxies
from refsdal.counts.sky import unit_vectors

GALAXIES, APERTURES, RADIUS = 10**7, 10**5, 45.0
SIDE = 8.6  # degrees, which gives the 66 galaxies an aperture of the ACS fields


def ours(galaxies, centers, magnitude):
    field = Galaxies(unit_vectors(*galaxies), magnitude, z=np.full(GALAXIES, np.nan))
    return field.count(unit_vectors(*centers), 0.0, RADIUS, np.arange(18.5, 25)).sum(axis=1)


def astropy(galaxies, centers, _):
    pairs = search_around_sky(
        SkyCoord(*centers, unit="deg"), SkyCoord(*galaxies, unit="deg"), RADIUS * u.arcsec
    )
    return np.bincount(pairs[0], minlength=APERTURES)


def measure(count):
    rng = np.random.default_rng(0)
    galaxies, centers = (rng.uniform(-SIDE / 2, SIDE / 2, (2, n)) for n in (GALAXIES, APERTURES))
    galaxies[0] %= 360
    centers[0] %= 360
    magnitude = rng.uniform(18.5, 24.5, GALAXIES)
    start = time.process_time()
    counts = count(galaxies, centers, magnitude)
    return counts, time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main():
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (own, own_time, own_memory), (peer, peer_time, peer_memory) = pool.map(measure, [ours, astropy], 1)
    print(f"refsdal {own_time:.1f} s, {own_memory:.2f} GB; astropy {peer_time:.1f} s, {peer_memory:.2f} GB")
    print(f"{peer_time / own_time:.1f} times as fast; {np.sum(own != peer)} apertures differ in their count")


if __name__ == "__main__":
    main()
