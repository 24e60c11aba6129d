"""Files as people save them."""

import gzip
import re
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest
import zarr

from flatdist import FlatdistError
from flatdist.columns.schema import gaps_of
from flatdist.io import text
from flatdist.io.readers import open_source
from flatdist.io.source import Reading


def csv(table, **options):
    return table.to_csv(index=False, **options)


TEXTS = {
    "semicolons and decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "tabs": lambda t: csv(t, sep="\t"),
    "bars": lambda t: csv(t, sep="|"),
    "byte-order mark": lambda t: "\ufeff" + csv(t),
    "windows": lambda t: csv(t, lineterminator="\r\n"),
    "old mac": lambda t: csv(t, lineterminator="\r"),
    "all quoted": lambda t: csv(t, quoting=1),
    "title": lambda t: "Survey of 2020, second wave\n\nMade by us\n" + csv(t),
    "title and semicolons": lambda t: "Survey, 2020\n" + csv(t, sep=";", decimal=","),
    "padded title": lambda t: "Survey,,,,,\n,,,,,\n" + csv(t),
    "separator hint": lambda t: "sep=;\n" + csv(t, sep=";"),
    "blank lines": lambda t: "\n" + csv(t).replace("\n", "\n\n", 9) + "  \n\n",
    "blanks after commas": lambda t: csv(t).replace(",", ", "),
    "thousands": lambda t: csv(
        t.assign(income=t["income"].map("{:,.3f}".format, na_action="ignore"))
    ),
    "minus signs": lambda t: csv(t).replace("-", "−"),
    "brackets": lambda t: re.sub(r"-([\d.]+)", r"(\1)", csv(t)),
    "trailing minus": lambda t: re.sub(r"-([\d.]+)", r"\1-", csv(t)),
    "currency": lambda t: csv(t.assign(income=t["income"].map("${}".format, na_action="ignore"))),
    **{
        word: lambda t, word=word: csv(t, na_rep=word)
        for word in ("NA", "N/A", "null", "?", ".", "nUll")
    },
}


def assert_reads_as(path, table, **reading):
    read = open_source(str(path), Reading(**reading)).table.collect().reset_index(drop=True)
    for name in ("code", "town"):
        read[name] = read[name].str.strip().mask(gaps_of(read[name]), None)
    pd.testing.assert_frame_equal(read, table, check_dtype=False)


@pytest.mark.parametrize("name", TEXTS)
def test_text_in_any_dialect(people, tmp_path, name, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2000)
    (tmp_path / "t.csv").write_bytes(TEXTS[name](people[0]).encode())
    assert_reads_as(tmp_path / "t.csv", people[0])


def test_other_formats_and_several_files(people, tmp_path):
    table = people[0]
    (tmp_path / "t.TSV.GZ").write_bytes(gzip.compress(csv(table, sep="\t").encode()))
    table.to_csv(tmp_path / "t.zip", index=False)
    table.to_parquet(tmp_path / "t.parquet", row_group_size=40)
    table.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    (tmp_path / "parts").mkdir()
    for number, part in enumerate((table[:70], table[70:].iloc[:, ::-1])):
        part.to_csv(tmp_path / f"part{number}.csv", index=False)
        part.to_parquet(tmp_path / f"parts/{number}.parquet")
    for name in ("t.TSV.GZ", "t.zip", "t.parquet", "t.xlsx", "part*.csv", "parts"):
        assert_reads_as(tmp_path / name, table)
    assert_reads_as(f"file://{tmp_path}/t.parquet", table)


def test_a_web_server_and_a_password_that_stays_secret(cli, people, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2000)
    people[0].to_csv("t.csv", index=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:hunter2@127.0.0.1:{server.server_port}/t.csv"
        said = cli("cluster", url, "--out", "run")
        server.shutdown()
    assert "2 clusters in 150 rows" in said
    assert not any(b"hunter2" in p.read_bytes() for p in Path("run").rglob("*") if p.is_file())


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("a;b\n1.234;1,5\n", 1234),
        ('a,b\n"1,234",1\n', 1234),
    ],
)
def test_the_file_as_a_whole_decides_its_decimal_mark(tmp_path, content, value):
    (tmp_path / "t.csv").write_text(content)
    assert open_source(str(tmp_path / "t.csv"), Reading()).table.collect().iloc[0, 0] == value


def test_codes_for_missing_and_encodings_are_taken_when_named(people, tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes(
        csv(people[0].fillna({"town": "none given", "score": -999.0})).encode("utf-16")
    )
    with pytest.raises(FlatdistError, match="--encoding"):
        open_source(str(path), Reading())
    assert_reads_as(path, people[0], encoding="utf-16", missing=["-999", "none given"])


def test_line_breaks_in_cells_do_not_split_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 100)
    table = pd.DataFrame({"note": ['a\n"b",\n' * 3 + "c"] * 50, "x": np.arange(50.0)})
    table.to_csv(tmp_path / "t.csv", index=False)
    read = open_source(str(tmp_path / "t.csv"), Reading()).table.collect()
    assert read.to_numpy().tolist() == table.to_numpy().tolist()


@pytest.mark.parametrize(
    ("top", "names", "n_rows"),
    [
        ("1.5,2.5\n", ["column 1", "column 2"], 4),
        ("0,1\n", ["0", "1"], 3),
        ("1999,2000\n", ["1999", "2000"], 3),
        (",x\n", ["Unnamed: 0", "x"], 3),
        ("x,x\n", ["x", "x (2)"], 3),
    ],
)
def test_a_header_is_told_from_data(tmp_path, top, names, n_rows):
    (tmp_path / "t.csv").write_text(top + "3.5,4\n5,6.5\n7,8\n")
    source = open_source(str(tmp_path / "t.csv"), Reading())
    assert (source.names, source.table.n_rows) == (names, n_rows)


def test_a_zero_in_zarr_is_a_zero(tmp_path):
    array = zarr.create_array(
        tmp_path / "t.zarr", shape=(8, 2), chunks=(4, 2), dtype="i4", fill_value=0
    )
    array[:4] = 7
    assert (
        open_source(str(tmp_path / "t.zarr"), Reading()).table.collect()[4:].tolist()
        == [[0, 0]] * 4
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "empty"),
        ("t.csv", b"a,b\n", "0 sample"),
        ("t.csv", b"a,b,c\n" + b"1,2,3\n" * 9 + b"Total: 9\n", "'Total: 9' has 1 cells"),
        ("t.csv", b"a,b\n1," + b"x" * 2**24, "limit"),
        ("t.csv", b"1," * 60_000 + b"1\n", "limit"),
        ("t.csv.gz", gzip.compress(b"a,b\n1,2\n" * 999)[:40], "Cannot read"),
        ("t.parquet", b"PAR1", "Cannot read"),
        ("t.xlsx", b"PK", "Cannot read"),
        ("other.csv", None, "no file"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_gets_one_line_and_leaves_nothing(cli, name, content, message):
    if content is not None:
        Path(name).write_bytes(content)
    assert message in cli("cluster", name, "--out", "run", fails=True)
    assert not Path("run").exists()


def test_a_stray_word_far_down_is_named_and_the_corrected_file_runs(cli, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2**20)
    table = pd.DataFrame(np.random.default_rng(0).random((200_000, 2)), columns=["a", "b"]).astype(
        object
    )
    table.loc[187_653, "b"] = "oops"
    table.to_csv("t.csv", index=False)
    assert re.search(
        "'b'.* row 187654 has 'oops'", cli("cluster", "t.csv", "--out", "run", fails=True)
    )
    assert "No cluster structure" in cli("cluster", "t.csv", "--out", "run", "--missing", "oops")
