import tarfile

import numpy as np
import pytest

import refsdal as rd
from refsdal.radio.block import ARCSEC
from refsdal.radio.stations import GLOBAL_ARRAY


@pytest.fixture(scope="session")
def radio_data(sample_data, tmp_path_factory):
    """The path of a sample file. Measurement Sets are unpacked."""

    def path_of(name):
        path = sample_data / "radio" / name
        if not name.endswith(".ms"):
            return path
        pytest.importorskip("arcae")
        folder = tmp_path_factory.mktemp("ms")
        with tarfile.open(f"{path}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
        return folder / path.name

    return path_of


@pytest.fixture(scope="session")
def simulate(tmp_path_factory):
    """Writes a mock of points at (east, north, Jy), by default an hour on seven stations."""

    def write(points=((0.03, 0.05, 0.2), (-0.04, 0.0, 0.1)), noise=1e-4, seed=0, **plan):
        grid, sky = rd.RadioGrid(128, 0.005, 0.01, -0.02), np.zeros((128, 128))
        x, y = grid.axes
        for east, north, flux in points:
            sky[np.argmin(abs(y - north)), np.argmin(abs(x + east))] = flux
        plan = {"hours": 1, "integration": 10, "channels": 4, "stations": GLOBAL_ARRAY[:7]} | plan
        path = tmp_path_factory.mktemp("mock") / "mock.uvfits"
        rd.simulate_visibilities(path, sky, grid, rd.Observation(**plan), noise, seed)
        return path

    return write


@pytest.fixture(scope="session")
def mock(simulate):
    return simulate()


@pytest.fixture(scope="session")
def samples():
    """u, v, value and weight of every unflagged sample of a data set."""

    def flatten(data):
        parts = []
        for block in data.blocks():
            u, v = (block.wavelengths(axis)[:, None] for axis in (0, 1))
            parts.append([a[block.weight > 0] for a in np.broadcast_arrays(u, v, block.data, block.weight)])
        u, v, values, weight = map(np.concatenate, zip(*parts, strict=True))
        return u, v, values.astype(complex), weight.astype(float)

    return flatten


@pytest.fixture(scope="session")
def fringes():
    """exp(2 pi i (u east + v north)) for each sample and each point, written out."""
    return lambda u, v, east, north: np.exp(2j * np.pi * ARCSEC * (np.outer(u, east) + np.outer(v, north)))
