import gzip
import os

import pytest

from refsdal.errors import InputError
from refsdal.files import tables, toml


@pytest.mark.parametrize(
    ("read", "limit", "stated"),
    [(toml.read_toml, toml.MAX_BYTES, "20 MB"), (tables.read_table, tables.MAX_BYTES, "2 GB")],
)
def test_an_oversized_file_is_refused(tmp_path, read, limit, stated):
    (path := tmp_path / "large").touch()
    os.truncate(path, limit + 1)  # sparse, so it takes no space
    with pytest.raises(InputError, match=f"large: over the limit of {stated}"):
        read(path)


def test_a_packed_table_counts_at_its_full_size(tmp_path, monkeypatch):
    text = b"ra,dec\n" + b"1.5,2.5\n" * 1000
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(text))
    monkeypatch.setattr(tables, "MAX_BYTES", len(text))
    assert tables.read_table(path).numbers("dec").sum() == 2500
    monkeypatch.setattr(tables, "MAX_BYTES", len(text) - 1)
    with pytest.raises(InputError, match="over the limit"):
        tables.read_table(path)
