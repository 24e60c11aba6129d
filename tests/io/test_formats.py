"""What other programs write is read as they meant it, or refused."""

import json
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from deltalake import DeltaTable, write_deltalake
from numpy.testing import assert_allclose, assert_array_equal

from flatdist import FlatdistError
from flatdist.estimators.inputs import rewrap, unwrap
from flatdist.execution.table import Table
from flatdist.io import binary
from flatdist.io.readers import open_source
from flatdist.io.source import Reading
from flatdist.io.writers import write_table

pytestmark = pytest.mark.usefixtures("cli")  # for an empty folder


def read(path, **reading):
    return open_source(str(path), Reading(**reading)).table.collect()


def copy(path, out):
    source = open_source(path, Reading())
    write_table(source.stored(source.names), out, source.form)


def put(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_a_delta_table_is_what_its_log_says():
    write_deltalake("t", pa.table({"k": ["old"], "x": [0.5]}), partition_by="k")
    rows = pa.table({"k": ["007", "a b/c%", None, "gone"], "x": [1.0, 2, 3, 4]})
    write_deltalake("t", rows, mode="overwrite", partition_by="k")
    DeltaTable("t").delete("x = 4")
    later = pa.table({"k": ["007"], "x": [5.0], "new": [9]})
    write_deltalake("t", later, mode="append", schema_mode="merge")
    found = read("t")
    assert found["x"].iloc[-1] == 5
    assert found.sort_values("x").fillna({"k": "", "new": 0}).to_dict("list") == {
        "k": ["007", "a b/c%", "", "007"],
        "x": [1, 2, 3, 5],
        "new": [0, 0, 0, 9],
    }
    for part in ("t/*/*.parquet", "t/k=007", "."):
        with pytest.raises(FlatdistError, match=r"Delta.*that folder itself"):
            read(part)


def test_rows_in_a_deletion_vector_are_left_out(monkeypatch):
    monkeypatch.setattr(binary, "BLOCK_CELLS", 2)
    settings = {"delta.enableDeletionVectors": "true"}
    write_deltalake("a b", rows := pa.table({"x": np.arange(40.0)}), configuration=settings)
    log = Path("a b/_delta_log", f"{0:020}.json")
    actions = list(map(json.loads, log.read_text().splitlines()))
    added = next(action["add"] for action in actions if "add" in action)
    pq.write_table(rows, f"a b/{added['path']}", row_group_size=7)
    # A Roaring bitmap of six rows, in Z85.
    bitmap = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
    vector = {"storageType": "i", "pathOrInlineDv": bitmap, "sizeInBytes": 44, "cardinality": 6}
    added["deletionVector"] = vector
    log.write_text("\n".join(map(json.dumps, actions)))
    assert_array_equal(read("a b")["x"], np.delete(np.arange(40), [3, 4, 7, 11, 18, 29]))


def test_a_delta_table_names_its_extra(monkeypatch):
    write_deltalake("t", pa.table({"x": [1.0]}))
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(FlatdistError, match=r"flatdist\[delta\]"):
        read("t")


@pytest.mark.parametrize(
    ("name", "log"),
    [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")],
)
@pytest.mark.parametrize("given", ["t", "t/data", "t/data/day=1/*.parquet"])
def test_other_table_formats_are_refused_by_name(name, log, given):
    put("t/data/day=1/a.parquet", x=[1])
    Path("t", log).parent.mkdir()
    Path("t", log).write_text("{}")
    with pytest.raises(FlatdistError, match=name):
        read(given)


def test_a_folder_with_a_manifest_a_link_a_later_column_and_two_kinds_of_string():
    put("t/day=1/a.parquet", s=["a"])
    put("elsewhere/a.parquet", s=pa.array(["b"], pa.string_view()), x=[2.5])
    Path("t/day=2").symlink_to("../elsewhere")
    Path("t/_manifest.json").write_text("{}")
    for given in ("t", "t/*"):
        assert read(given).fillna(0).to_dict("list") == {"s": [*"ab"], "x": [0, 2.5], "day": [1, 2]}
    copy("t", "copy.parquet")
    assert list(read("copy.parquet")) == ["s", "x", "day"]
    for target in ("day=1", "."):
        Path("t/latest").symlink_to(target)
        with pytest.raises(FlatdistError, match="count twice"):
            read("t")
        Path("t/latest").unlink()
    put("t/day=3/a.parquet", renamed=["c"])
    with pytest.raises(FlatdistError, match="other columns"):
        read("t")


def test_far_dates_in_int96():
    dates = [datetime(9999, 12, 31, 23, 59, 59, 999_999), datetime(1, 1, 1), None]
    table = pa.table({"end": pa.array(dates, pa.timestamp("us"))})
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    copy("t.parquet", "m.parquet")
    assert pq.read_table("m.parquet")["end"].to_pylist() == dates


def test_a_named_range_and_periods(cli, people, monkeypatch):
    monkeypatch.setattr(binary, "BLOCK_CELLS", 400)
    table = people[0].set_axis(pd.RangeIndex(900, 450, -3, name="visit"))
    table["month"] = pd.period_range("2020-01", periods=5, freq="M").repeat(30)
    table.to_parquet("t.parquet", row_group_size=40)
    assert "month date" in " ".join(cli("cluster", "t.parquet", "--out", "run").split())
    assert_array_equal(pd.read_parquet("run/labels.parquet")["visit"], table.index)
    copy("t.parquet", "m.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("m.parquet"), table)
    copy("t.parquet", "m.csv")
    assert pd.read_csv("m.csv")["month"][0] == "2020-01"


@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_keep_their_value_beside_decimal_commas(decimal):
    book = openpyxl.Workbook()
    rows = [["dose", "text", "mixed", "a", "b"], [1.234, "1,5", "2,5", 0.5, 0.5]]
    for row in [*rows, [2.345, "1,234", 1.234, 1e-7, 0.25]]:
        book.active.append(row)
    hidden = book.create_sheet("lookups")
    hidden.sheet_state = "veryHidden"
    for row in [["p", "q"], [1.5, 2], [3, 4]]:
        hidden.append(row)
    book.save("t.xlsx")
    found = read("t.xlsx", decimal=decimal).to_numpy().tolist()
    assert found == [[1.234, 1.5, 2.5, 0.5, 0.5], [2.345, 1.234, 1.234, 1e-7, 0.25]]
    assert list(read("t.xlsx", sheet="lookups")) == ["p", "q"]
    with pytest.raises(FlatdistError, match="has the sheets 'Sheet'"):
        read("t.xlsx", sheet="other")


@pytest.mark.parametrize("version", [2, 3])
def test_packed_numbers_are_unpacked_once(version):
    cells = np.array([[271.5, np.nan], [280.25, 300]])
    packing = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 273, "_FillValue": -32768}
    xr.Dataset({"v": (("i", "j"), cells)}).to_zarr(
        "t.zarr", encoding={"v": packing}, zarr_format=version, consolidated=False
    )
    raw = xr.open_zarr("t.zarr", mask_and_scale=False, consolidated=False).v
    copy("t.zarr", "m.zarr")
    copy("t.zarr", "m.csv")
    arrays = zarr.open("t.zarr/v"), raw, raw.compute(), rewrap(raw, cells)
    for found in (*map(read, ["t.zarr", "m.zarr"]), pd.read_csv("m.csv"), *map(unwrap, arrays)):
        assert_allclose(found, cells)


def test_any_name_is_one_array_of_a_zarr_group():
    names = ["mg/dL", "mg%2FdL", "mg", "..", "zarr.json", "a\\b", "5 %"]
    write_table(Table.whole(pa.table([[j] for j in range(7)], names)), "t.zarr")
    found = {name: array[0] for name, array in zarr.open("t.zarr").members()}
    escaped = ["mg%2FdL", "mg%2FdL (2)", "mg", "%2E.", "zarr%2Ejson", "a%5Cb", "5 %"]
    assert found == dict(zip(escaped, range(7), strict=True))


MAGIC = {
    "zst": "28b52ffd",
    "lz4": "04224d18",
    "GZ": "1f8b",
    "bz2": "425a",
    "xz": "fd37",
    "zip": "504b",
}


@pytest.mark.parametrize("suffix", MAGIC)
def test_text_is_compressed_as_its_name_says(suffix):
    table = pd.DataFrame({"a": [1.5, 2.5], "b": [3.5, 4.5]}, [1, 2])
    write_table(Table.whole(table), path := f"m.csv.{suffix}")
    assert Path(path).read_bytes().hex().startswith(MAGIC[suffix])
    pd.testing.assert_frame_equal(read(path), table)


@pytest.mark.parametrize("name", ["m.json", "m.feather", "m.csv.br", "m.parquet.gz", "m.xlsx"])
def test_a_name_that_promises_another_format_is_refused(name):
    with pytest.raises(FlatdistError, match="Cannot write"):
        write_table(Table.whole(pa.table({"a": [1]})), name)
    assert not list(Path().iterdir())
