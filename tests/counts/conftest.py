import numpy as np
import pytest

from refsdal.counts.cone.haloes import ConeSettings
from refsdal.counts.sight_lines import LightCone
from refsdal.counts.sky import deproject, ra_dec, unit_vectors

SMALL = LightCone(ConeSettings(side=3600.0, rays=128, max_density=50.0), patches=(3, 6))


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def cone(monkeypatch, cache):
    """A small light cone in a temporary cache, which also stands in for the default one."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: cache)
    for module in ("refsdal.counts.matching", "refsdal.runs.counts"):
        monkeypatch.setattr(f"{module}.LightCone", lambda: SMALL)
    return SMALL


@pytest.fixture
def mock_catalogue():
    """Columns of a square field of unclustered galaxies, with pixels of 0.5 arcsec."""

    def make(ra=150.0, dec=-0.02, side=400.0, number=3000, seed=0):
        rng = np.random.default_rng(seed)
        offsets = rng.uniform(-side / 2, side / 2, (number, 2))
        x, y = (offsets.T + side / 2) * 2 + 1
        columns = dict(zip(("ra", "dec"), ra_dec(deproject(offsets, unit_vectors(ra, dec)[0])), strict=True))
        magnitude = 25 - rng.exponential(1 / (0.3 * np.log(10)), number)
        return {**columns, "mag": magnitude.round(3), "X_IMAGE": x, "Y_IMAGE": y}

    return make
