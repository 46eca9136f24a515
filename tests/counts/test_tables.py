import gzip

import numpy as np
import pytest
from astropy.table import Table

from refsdal.errors import InputError
from refsdal.files.tables import read_table

CLEAN = "name,ra,mag\n0435,1.5,20.25\nb,-2,\nc,3,22.5\n"
SAVED = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "title and empty rows": "Galaxies, 2021 run\n,,\n" + CLEAN.replace("b,", "\n,,\nb,") + "\n\n",
    "padded title": "Galaxies,,\n" + CLEAN,
    "units and a rule": CLEAN.replace("mag\n", "mag\n,deg,AB\n---,---,---\n"),
    "case and brackets": CLEAN.replace("name,ra,mag", '"Name", "RA (deg)", "MAG [AB]"'),
    "spaces under a commented header": "# made today\n#name ra  mag\n0435 \t1.5 20.25\nb -2 nan\n c 3 22.5\n",
    "typographic minus and N/A": CLEAN.replace("-2,", "\u22122,N/A"),
    "empty margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("text", [CLEAN, *SAVED.values()], ids=["clean", *SAVED])
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "t").write_bytes(text.encode())
    table = read_table(tmp_path / "t")
    assert table.text("name").tolist() == ["0435", "b", "c"]
    np.testing.assert_array_equal(
        [table.numbers("ra"), table.numbers("mag")], [[1.5, -2, 3], [20.25, np.nan, 22.5]]
    )


@pytest.mark.parametrize("form", ["fits", "votable", "ascii.ecsv", "ascii.csv"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_formats_are_known_by_their_content(tmp_path, form, compress):
    path = tmp_path / "catalogue.cat"
    Table({"ID": [1, 2], "mag": np.ma.array([20.5, 0], mask=[False, True])}).write(path, format=form)
    path.write_bytes(compress(path.read_bytes()))
    table = read_table(path)
    assert table.text("id").tolist() == ["1", "2"]
    np.testing.assert_array_equal(table.numbers("MAG"), [20.5, np.nan])


def test_no_sample_is_lost_from_a_column_without_a_header(tmp_path):
    (tmp_path / "t").write_text("1e-2\n-.5\n+3\n")
    assert read_table(tmp_path / "t").numbers("col1").tolist() == [0.01, -0.5, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n3,4\n5\n", "line 4 has 1 cells"),
        (b"a,b\noops,2\n3,4\n", "line 2: a is 'oops'"),
        (b'a,b\n"1,234",2\n"5,678",4\n', "line 2: a is '1,234'"),
        (b"x,y\n1,2\n", "no column named a; its columns are x, y"),
        (b"A,A\n1,2\n", "clash"),
        (b"a,b\n", "no rows"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"SIMPLE  =   T and then nothing", "cannot be read"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t").numbers("a")


def test_real_catalogues(sample_data):
    text, ldac = (
        read_table(sample_data / f"counts/images/ntt_sextractor.{kind}") for kind in ("cat", "ldac")
    )
    np.testing.assert_allclose(text.numbers("mag_auto"), ldac.numbers("mag_auto"), atol=1e-4)
    assert len(read_table(sample_data / "counts/formats/multiext.ldac.fits")) == 20
    assert (
        read_table(sample_data / "counts/formats/borg_0110-0224_multiband.cat").numbers("dec")[0]
        == -2.4359789
    )
    assert len(read_table(sample_data / "counts/millennium_kappa/tdcosmo_sample.csv")) == 7
