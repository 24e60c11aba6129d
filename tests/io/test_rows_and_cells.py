"""No row is lost or moved, and no cell is misread."""

import pickle
from pathlib import Path
from zipfile import ZipFile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from flatdist import FlatClustering, FlatdistError
from flatdist.columns.cells import as_numbers, as_text, read_numbers
from flatdist.estimators.inputs import unwrap
from flatdist.execution.table import Table, constant
from flatdist.io import shelf, text
from flatdist.io.readers import open_source
from flatdist.io.source import Reading
from flatdist.io.writers import write_table


@pytest.fixture
def read(tmp_path):
    def call(content, **reading):
        (tmp_path / "t.csv").write_text(content, "utf-8")
        return open_source(str(tmp_path / "t.csv"), Reading(**reading)).table.collect()

    return call


@pytest.mark.parametrize("block", [300, 2**20])
@pytest.mark.parametrize("later", ["3,x\n", '3,"x"\n'])
def test_a_quote_that_is_not_closed_is_named(read, monkeypatch, block, later):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    with pytest.raises(FlatdistError, match="quote on line 402"):
        read("a,b\n" + "1,x\n" * 400 + '2,"x\n' + "3,x\n" * 5 + later * 2000)


def test_an_inch_mark_beside_quoted_line_breaks(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 300)
    cells = read('a,b\n1,5" pipe\n' + '2,"x,\ny"\n' * 2000)["b"]
    assert list(cells) == ['5" pipe'] + ["x,\ny"] * 2000


def test_sparse_first_rows_are_rows_and_what_is_open_is_refused(read):
    body = "1.5,2,3,4\n" * 5
    assert len(read("7,,,\n,,8,\n" + body)) == 7
    assert list(read(",,,d\n" + body))[3] == "d"
    with pytest.raises(FlatdistError, match=r"Line 1.*--skip"):
        read("Survey,,,\n" + body)
    assert len(read("Survey,,,\n" + body, skip=1, header=False)) == 5
    with pytest.raises(FlatdistError, match="--no-header"):
        read("0,1\n1,1\n0,0\n")
    assert len(read("0,1\n1,1\n0,0\n", header=True)) == 2


def test_the_whole_input_decides_the_decimal_mark(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 300)
    assert read("a;b\n" + "1;\n" * 2000 + "1;2,617\n")["b"].iloc[-1] == 2.617
    assert read("a\tb\n" + "1,234\t1\n" * 2000 + "1\t2,5\n")["a"].iloc[0] == 1.234
    for content in ("a;b\n1.234;1\n", "a\tb\n1,234\t1\n", "a;b\n1.5;1\n1,5;1\n"):
        with pytest.raises(FlatdistError, match=r"'a'.*--decimal"):
            read(content)
    assert read("a;b\n1.234;1\n", decimal=",").iloc[0, 0] == 1234
    assert read("a:b\n1.234:1\n", delimiter=":").iloc[0, 0] == 1.234


@pytest.mark.parametrize(
    ("rows", "missing", "n_gaps"),
    [
        ("1,EU\n,NA\n", [], 0),
        ("1,EU\nNA,NA\n", [], 1),
        ("1,EU\n,NA\n", ["b=NA"], 1),
        ("1,red\n,NA\n", [], 1),
    ],
)
def test_na_is_a_value_among_codes(read, rows, missing, n_gaps):
    assert read("a,b\n" + rows, missing=missing)["b"].isna().sum() == n_gaps


def test_codes_by_column_are_remembered(cli, people):
    table = people[0].fillna({"height": 999}).assign(income=people[0]["income"].fillna(999))
    table.to_csv("t.csv", index=False)
    assert "no column 'x'" in cli("cluster", "t.csv", "--out", "r", "--missing", "x=1", fails=True)
    cli("cluster", "t.csv", "--out", "r", "--missing", "HEIGHT=999")
    cli("mend", "r", "t.csv", "--out", "m.csv")
    assert pd.read_csv("m.csv")["height"].max() < 200
    assert_array_equal(pd.read_csv("m.csv")["income"], table["income"])


def test_every_table_of_a_zip_is_read(tmp_path):
    with ZipFile(tmp_path / "t.zip", "w") as archive:
        for name, content in {"10.csv": "a,b\n3,4", "2.csv": "a,b\n1,2", "about.txt": "x"}.items():
            archive.writestr(name, content)
    assert list(open_source(str(tmp_path / "t.zip"), Reading()).table.collect()["a"]) == [1, 3]


def test_parquet_files_get_one_schema_and_only_their_own_folders(tmp_path):
    for day, kind in ((2, pa.float32()), (10, pa.float64())):
        (tmp_path / f"day={day}").mkdir()
        pq.write_table(pa.table({"a": pa.array([day / 100], kind)}), tmp_path / f"day={day}/t.pq")
    (tmp_path / "_SUCCESS").touch()
    source = open_source(str(tmp_path), Reading())
    assert source.table.collect().to_numpy().tolist() == [[np.float32(0.02), 2], [0.1, 10]]
    assert open_source(str(tmp_path / "day=2/t.pq"), Reading()).names == ["a"]
    pq.write_table(pa.table({"a": ["x"]}), tmp_path / "day=10/u.pq")
    with pytest.raises(FlatdistError, match=r"'a' is string in .*u.pq"):
        open_source(str(tmp_path), Reading())
    for path in tmp_path.rglob("*.pq"):
        path.unlink()
    assert len(pickle.loads(pickle.dumps(source.stored(["a"]).blocks))) == 2  # opens no file


def test_the_index_that_dask_writes_is_no_measurement(cli, people):
    table = people[0].set_axis(np.random.default_rng(0).random(150))
    dd.from_pandas(table, 2, sort=False).to_parquet("t")
    assert "__null_dask_index__ identifier" in " ".join(cli("cluster", "t", "--out", "r").split())


@pytest.mark.parametrize("version", [2, 3])
def test_the_fill_value_of_xarray_is_a_gap(tmp_path, version):
    cells, path = np.array([[1.5, np.nan], [0, 4]]), tmp_path / "t.zarr"
    xr.Dataset({"v": (("i", "j"), cells)}).to_zarr(
        path, encoding={"v": {"_FillValue": -9999.0}}, zarr_format=version, consolidated=False
    )
    assert_array_equal(open_source(str(path), Reading()).table.collect(), cells)
    assert_array_equal(unwrap(zarr.open(path / "v")), cells)
    assert_array_equal(
        unwrap(xr.open_zarr(path, mask_and_scale=False, consolidated=False).v), cells
    )


def test_the_writer_counts_rows_and_keeps_types_over_uneven_blocks(tmp_path):
    cells = [[2**60 + 1], [2, None, 4], [5, 6]]
    blocks = tuple(constant(pa.table({"a": own})) for own in cells)
    with pytest.raises(FlatdistError, match="now has 3"):
        write_table(Table(blocks, (1, 2, 2)), str(tmp_path / "t.csv"))
    assert not list(tmp_path.iterdir())
    write_table(Table(blocks, (1, 3, 2)), str(tmp_path / "t.zarr"))
    array = zarr.open(tmp_path / "t.zarr")["a"]
    assert array[:].tolist() == [2**60 + 1, 2, array.attrs["_FillValue"], 4, 5, 6]


def test_workers_parse_files_and_write_to_a_relative_place(cli, people, cluster, monkeypatch):
    monkeypatch.setattr(shelf, "SENT_BYTES", 0)
    for number in range(2):
        people[0][75 * number :][:75].to_csv(f"t{number}.csv", index=False)
    cli("cluster", "t*.csv", "--out", "r", "--scheduler", cluster.scheduler_address)
    cli("mend", "r", "t*.csv", "--out", "m.parquet", "--scheduler", cluster.scheduler_address)
    assert list(pd.read_parquet("m.parquet")["code"]) == list(people[0]["code"])
    assert not list(Path().rglob(f"{shelf.PREFIX}*"))


def test_other_names_do_not_overwrite_results(cli, people):
    people[0].to_csv("t.csv", index=False)
    cli("cluster", "t.csv", "--out", "r")
    people[0].rename(columns={"ratio": "score", "score": "ratio"}).to_csv("t.csv", index=False)
    assert "other names" in cli("cluster", "t.csv", "--out", "r", fails=True)


def test_repeated_names_are_matched_in_order(people):
    table = people[0].iloc[:, 1:5].set_axis(["x", "x", "y", "x"], axis=1)
    model = FlatClustering().fit(table)
    assert_array_equal(model.predict(table.assign(extra=1)), model.labels_)
    with pytest.raises(FlatdistError, match="2 columns named 'x'"):
        model.predict(table.iloc[:, 1:])


@pytest.mark.parametrize("scheduler", ["threads", "distributed"], indirect=True)
def test_a_shuffled_frame_is_refused_until_it_is_persisted(people, scheduler):
    table = people[0].iloc[:, 1:5].assign(id=range(150), group=people[1])
    left, right = (dd.from_pandas(table[own], 3) for own in (list(table)[:5], ["id", "group"]))
    frame = left.merge(right, on="id")
    for rows in (frame, frame.to_dask_array()):
        with pytest.raises(FlatdistError, match="persist"):
            FlatClustering().fit(rows)
    frame = frame.persist()
    assert_array_equal(FlatClustering().fit(frame).labels_, frame.compute()["group"])


def test_cells_of_a_frame():
    codes, texts = as_text(pd.Series(["NA", "", None, "e\u0301", "é "]))
    assert list(np.append(texts, None)[codes]) == ["NA", "", None, "é", "é"]
    assert list(as_numbers(pd.Series(["<0.5", ">100", "3"]))) == [0.5, 100, 3]
    assert list(read_numbers(pd.Series(["1", "2", "12a", "NA"]))[1]) == [False, False, True, True]
    assert_array_equal(as_numbers(pd.Series(["1", "refused"])), [1, np.nan])
    assert read_numbers(pd.Series(["<=50K", ">50K"]))[1].all()
