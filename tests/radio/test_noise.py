import shutil
from datetime import datetime

import numpy as np
import pytest
from astropy.io import fits

import refsdal as rd
from refsdal.radio import uvfits

EF_JB, WB_MC = 256 + 2, 3 * 256 + 4


def edited(path, folder, edit):
    """A copy in which astropy has applied edit(cube, baselines, minutes) to (rows, IF, channel, hand, 3)."""
    with fits.open(copy := shutil.copy(path, folder / "edited.uvfits"), "update") as hdus:
        groups = hdus[0].data
        edit(groups.data[:, 0, 0], groups.par("BASELINE"), (groups.par("DATE") - 2456221.5) * 1440)
    return copy


def weights(path, **options):
    return np.concatenate([block.weight for block in rd.Visibilities.read(path, **options).blocks()])


@pytest.mark.parametrize("block_samples", [2**19, 160])
def test_time_differences_restore_lost_weights(mock, tmp_path, monkeypatch, block_samples):
    """The smaller blocks hold less than one integration, so every pair spans two of them."""
    truth = weights(mock, noise="stored")
    monkeypatch.setattr(uvfits, "BLOCK_SAMPLES", block_samples)

    def forget(cube, baselines, minutes):
        cube[..., 2] = 1

    data = rd.Visibilities.read(edited(mock, tmp_path, forget))
    ratio = np.concatenate([block.weight for block in data.blocks()]) / truth
    assert data.noise[0].method == "time"
    assert (ratio.mean(), ratio.std()) == pytest.approx((1, 0.065), abs=0.02)


def test_noisy_baselines_and_intervals_are_flagged(mock, tmp_path):
    bad = []

    def spoil(cube, baselines, minutes):
        bad.append((baselines == EF_JB) | ((baselines == WB_MC) & (minutes > 15) & (minutes < 30)))
        part = cube[bad[0]]
        part[..., :2] += np.random.default_rng(0).normal(0, 10, part[..., :2].shape) / part[..., 2:] ** 0.5
        cube[bad[0]] = part

    found = weights(edited(mock, tmp_path, spoil))
    np.testing.assert_array_equal(found.all(axis=(1, 2, 3)), ~bad[0])
    assert not found[bad[0]].any()


@pytest.mark.parametrize("hands", [1, 2])
def test_a_bright_moving_fringe_is_not_taken_for_noise(simulate, tmp_path, hands):
    def keep_hands(cube, baselines, minutes):
        cube[..., hands:, 2] = 0

    path = edited(simulate([(0.3, 0.2, 5.0)], integration=60, hours=3), tmp_path, keep_hands)
    assert rd.Visibilities.read(path).noise[0].method != "time"
    np.testing.assert_array_equal(weights(path), weights(path, noise="stored"))


def test_sparse_data_have_wrong_weights_rescaled(simulate, tmp_path):
    def inflate(cube, baselines, minutes):
        cube[..., 2] *= 9

    path = simulate(integration=600, hours=4)
    assert weights(edited(path, tmp_path, inflate)) == pytest.approx(weights(path, noise="stored"), rel=0.06)


def test_copied_hands_are_not_counted_twice(mock, tmp_path):
    def copy_hands(cube, baselines, minutes):
        cube[..., 1, :] = cube[..., 0, :]

    found, truth = weights(edited(mock, tmp_path, copy_hands)), weights(mock, noise="stored")
    assert np.mean(found.sum(axis=1) / truth[:, 0]) == pytest.approx(1, abs=0.02)


def test_flags_by_name_and_time(mock):
    groups = fits.getdata(mock)
    baselines, minutes = groups.par("BASELINE"), (groups.par("DATE") - 2456221.5) * 1440
    late = {"antennas": "TR", "start": datetime(2012, 10, 21, 0, 40)}
    flags = ["jb-EF", "MC", late, {"end": "2012-10-21T02:05:00+02:00"}]
    first, second = np.divmod(baselines, 256)
    expected = (baselines == EF_JB) | (first == 4) | (second == 4) | (minutes < 5)
    expected |= ((first == 5) | (second == 5)) & (minutes > 40)
    np.testing.assert_array_equal(weights(mock, flag=flags).any(axis=(1, 2, 3)), ~expected)
    with pytest.raises(rd.InputError, match=r"'EF-XX' is no antenna or baseline.*EF, JB"):
        rd.Visibilities.read(mock, flag=["EF-XX"])


def test_wholly_flagged_data(mock, tmp_path):
    def flag_all(cube, baselines, minutes):
        cube[..., 2] *= -1

    with pytest.raises(rd.InputError, match=r"edited\.uvfits: every cross-correlation is flagged"):
        rd.Visibilities.read(edited(mock, tmp_path, flag_all)).reduce(tmp_path)
