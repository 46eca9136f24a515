import sys

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from scipy.constants import speed_of_light

import refsdal as rd
from refsdal.radio.summary import describe_visibilities


def only_block(path, **options):
    (block,) = rd.Visibilities.read(path, noise="stored", **options).blocks()
    return block


def test_astropy_reads_the_simulated_sky(mock, fringes):
    with fits.open(mock) as hdus:
        hdus.verify("exception")
        groups, header, positions = hdus[0].data, hdus[0].header, hdus["AIPS AN"].data["STABXYZ"]
        frequency = header["CRVAL4"] + hdus["AIPS FQ"].data["IF FREQ"][0, 1] + 3 * header["CDELT4"]
        u, v, w = (groups.par(name).astype(float) for name in ("UU", "VV", "WW"))
        real, imaginary, weight = groups.data[:, 0, 0, 1, 3, 1].T
        first, second = np.divmod(groups.par("BASELINE").astype(int), 256)
        model = fringes(u * frequency, v * frequency, [0.03, -0.04], [0.05, 0]) @ [0.2, 0.1]
        assert np.mean(weight * abs(real + 1j * imaginary - model) ** 2) == pytest.approx(2, rel=0.04)
        lengths = np.linalg.norm(positions[first - 1] - positions[second - 1], axis=1)
        np.testing.assert_allclose(np.linalg.norm([u, v, w], axis=0) * speed_of_light, lengths, rtol=1e-6)


@pytest.mark.parametrize("kept", [100, 2880, 50_000, -2880 * 4, -2880 - 100, -2880, -2860])
def test_truncated_uvfits(mock, tmp_path, kept):
    (tmp_path / "cut.uvfits").write_bytes(mock.read_bytes()[:kept])
    with pytest.raises(rd.InputError, match=r"cut\.uvfits: .*truncated"):
        rd.Visibilities.read(tmp_path / "cut.uvfits")


def test_uvfits_with_fields_large_antenna_numbers_and_falling_channels(tmp_path):
    cube = np.arange(4 * 3 * 2 * 3, dtype=">f4").reshape(4, 1, 3, 2, 3) + 1
    names = ["SOURCE", "BASELINE", "DATE", "VV---SIN", "UU---SIN"]
    values = [np.array([1, 2, 2, 2]), 65536 + 2048 * 300 + np.array([1, 1, 300, 2]), 2.45e6, 2e-3, 1e-3]
    hdu = fits.GroupsHDU(fits.GroupData(cube, parnames=names, pardata=values, bitpix=-32))
    for n, (name, value, step) in enumerate([("COMPLEX", 1, 1), ("STOKES", 1, 1), ("FREQ", 1e9, -1e6)], 2):
        hdu.header.update({f"CTYPE{n}": name, f"CRVAL{n}": value, f"CDELT{n}": step, f"CRPIX{n}": 1})
    rows = [(1, "3C286", 1.0, 2.0), (2, "LENS", 3.0, 4.0), (3, "UNSEEN", 5.0, 6.0)]
    sources = fits.BinTableHDU(
        Table(rows=rows, names=["ID. NO.", "SOURCE", "RAEPO", "DECEPO"]), name="AIPS SU"
    )
    fits.HDUList([hdu, sources]).writeto(path := tmp_path / "fields.uvfits")
    with pytest.raises(rd.InputError, match="its fields are 3C286, LENS; set field"):
        rd.Visibilities.read(path)
    block = only_block(path, field="LENS")
    assert block.antennas.tolist() == [[300, 1], [300, 300], [300, 2]]
    np.testing.assert_allclose(block.wavelengths(0)[0, 0], [1e6, 0.999e6, 0.998e6], rtol=1e-6)
    np.testing.assert_array_equal(block.weight[:, 0, 0], cube[1:, 0, :, 0, 2] * [[1], [0], [1]])
    np.testing.assert_array_equal(block.data[0, 0, 0], cube[1, 0, :, 0, :2] @ [1, 1j])


def test_measurement_set_prefers_corrected_data_and_obeys_flags(radio_data):
    path = radio_data("ms_rasg/X5707_1spw_1scan_10chan_1time_1bl_noatm.ms")
    import arcae

    before = rd.Visibilities.read(path).selections[0].reader.digest()
    with arcae.table(str(path), readonly=False) as table:
        for name, kind in (
            ("CORRECTED_DATA", "COMPLEX"),
            ("WEIGHT_SPECTRUM", "FLOAT"),
        ):  # the second stays empty
            column = {"valueType": kind, "ndim": 2, "option": 0, "maxlen": 0, "comment": "", "keywords": {}}
            table.addcols({name: column | {"dataManagerType": "StandardStMan", "dataManagerGroup": name}}, {})
        table.putcol("CORRECTED_DATA", 2 * table.getcol("DATA"))
        table.putcol("FLAG_ROW", np.arange(40) == 3)
        table.putcol("FLAG", np.broadcast_to(np.arange(11)[:, None] == 5, (40, 11, 2)).copy())
    corrected, raw = only_block(path), only_block(path, column="DATA")
    np.testing.assert_array_equal(corrected.data, 2 * raw.data)
    assert np.count_nonzero(corrected.weight) == 39 * 10 * 2
    assert rd.Visibilities.read(path).selections[0].reader.digest() != before


def test_truncated_measurement_set(radio_data):
    path = radio_data("ms_rasg/day2_TDEM0003_10s_norx_1src_1spw.ms")
    largest = max(path.glob("table.f*"), key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100_000])
    with pytest.raises(rd.InputError, match="truncated"):
        describe_visibilities(path)


def test_measurement_set_without_arcae(tmp_path, monkeypatch):
    (tmp_path / "table.dat").touch()
    monkeypatch.setitem(sys.modules, "arcae", None)
    with pytest.raises(rd.InputError, match=r"pip install 'refsdal\[ms\]'"):
        rd.Visibilities.read(tmp_path)


def test_visilens_and_its_truncation(tmp_path):
    columns = np.r_[np.random.default_rng(0).random((5, 50)), np.zeros((1, 50)), np.ones((1, 50))]
    np.r_[columns.ravel(), 20.0].tofile(path := tmp_path / "data.bin")
    block = only_block(path)
    np.testing.assert_allclose(block.data.ravel(), columns[2] + 1j * columns[3])
    np.testing.assert_allclose(block.weight.ravel(), columns[4] ** -2)
    assert rd.Visibilities.read(path).primary_beam() == 20
    for lost in (8, 56 * 3):
        (tmp_path / "cut.bin").write_bytes(path.read_bytes()[:-lost])
        with pytest.raises(rd.InputError, match="truncated"):
            rd.Visibilities.read(tmp_path / "cut.bin")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1000 2000 0 0.5 4", {"uv_units": "lambda"}),
        ("1 2 0 0.5 4", {"uv_units": "m", "frequency": speed_of_light * 1e3}),
        ("# wavelength[m] = 1e-3\n# Columns:\tu[m]\tv[m]\tRe(V)[Jy]\tIm(V)[Jy]\tweights\n1 2 0 0.5 4", {}),
        ("# Columns [units] are: u [m], v [m], Re [Jy], Im [Jy], weights\n1 2 0 0.5 4", {"wavelength": 1e-3}),
        ("v (klambda),u (klambda),sigma (mJy),Im (mJy),Re (mJy)\n2,1,500,500,0", {}),
        ("U(lambda),V(lambda),amp,phase(deg),sigma\n1000,2000,0.5,90,0.5", {}),
    ],
)
def test_uv_tables(tmp_path, text, options):
    (tmp_path / "uv.txt").write_text(text + "\n" + text.splitlines()[-1] + "\n")
    block = only_block(tmp_path / "uv.txt", **options)
    found = [*block.uvw[0, :2], block.data.flat[0], block.weight.flat[0]]
    assert found == pytest.approx([1000, 2000, 0.5j, 4])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 2 0 0.5 4", {}, "units of u and v are unknown; set uv_units"),
        ("1 2 0 0.5 4", {"uv_units": "m"}, "wavelength is unknown"),
        ("u[m],v[m],re,im,weight\n1,2,0,1,4", {"uv_units": "lambda"}, "stated in m"),
        ("u[lambda],v[lambda],amp,phase,weight\n1,2,0,1,4", {}, "phase has no units"),
        ("1 2 3 0 0.5 4", {"uv_units": "lambda"}, "add a header"),
        ("1 2 0 0.5 4\n1 2 0 0.5 4\n1 2 0", {"uv_units": "lambda"}, "line 3"),
    ],
)
def test_ambiguous_uv_tables(tmp_path, text, options, message):
    (tmp_path / "uv.txt").write_text(text + "\n")
    with pytest.raises(rd.InputError, match=message):
        rd.Visibilities.read(tmp_path / "uv.txt", **options)


def test_a_file_given_twice(mock, tmp_path):
    (tmp_path / "copy.uvfits").write_bytes(mock.read_bytes())
    with pytest.raises(rd.InputError, match="the same data"):
        rd.Visibilities.read([mock, tmp_path / "copy.uvfits"]).reduce(tmp_path)
