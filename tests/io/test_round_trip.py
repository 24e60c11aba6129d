"""Random tables, cut into random files and blocks, come back from `cluster` and `mend` whole."""

import csv
import os
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from flatdist.io import binary, shelf, text

N_ROWS = 90
#: For each type, a value from a whole number below 40.
TYPES = {
    **dict.fromkeys([pa.int8(), pa.uint8(), pa.int16(), pa.uint32()], int),
    pa.int64(): lambda v: 2**60 + 2**40 * v + 1,
    pa.uint64(): lambda v: 2**63 + 2**40 * v + 1,
    pa.float16(): np.float16,
    **dict.fromkeys([pa.float32(), pa.float64()], lambda v: v / 7),
    pa.decimal128(6, 2): lambda v: Decimal(v) / 4,
    pa.decimal256(45, 3): lambda v: Decimal(v) / 8,
    pa.bool_(): lambda v: v > 19,
    **dict.fromkeys(
        [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())],
        lambda v: ["NA", "", "é\n"][v // 15],
    ),
    **dict.fromkeys(
        [pa.binary(), pa.large_binary(), pa.binary(2)], lambda v: bytes([255, v // 20])
    ),
    pa.uuid(): lambda v: bytes([200 + v] * 16),
    pa.date32(): lambda v: date(2020, 1, 1) + timedelta(v),
    pa.time64("us"): lambda v: time(1, v),
    pa.timestamp("ms", "Europe/Oslo"): lambda v: datetime(2020, 1, 1, 0, v),
    pa.duration("ms"): timedelta,
    pa.list_(pa.int32()): lambda v: [v] * (v % 3),
    pa.struct({"a": pa.int8()}): lambda v: {"a": v},
    pa.map_(pa.string(), pa.int8()): lambda v: [("a", v)],
    pa.null(): lambda v: None,
}
SPELLINGS = [
    lambda v, mark: f"{v / 8:.4f}".replace(".", mark),
    lambda v, mark: f"-${v / 4:.2f}".replace(".", mark),
    lambda v, mark: f"{v / 2} mm".replace(".", mark),
    lambda v, mark: "<3" if v < 3 else str(v),
    lambda v, mark: f"{v:05}",
    lambda v, mark: str(2**60 + 2**40 * v + 1),
    lambda v, mark: ["EU", "NA", "AS"][v // 15],
    lambda v, mark: ['5" pipe', "a,b;c\td", 'say\n"so"'][v // 15],
]
NAMES = st.lists(st.sampled_from(["", "x", "a.b", "é f"]), min_size=len(TYPES), max_size=len(TYPES))
CUTS = st.lists(st.integers(0, N_ROWS), max_size=12).map(lambda c: [0, *sorted(c), N_ROWS])
FEW = settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])


def draw(seed, makers):
    """Return each row's group, and columns that follow it: four full ones, then those with gaps."""
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.arange(N_ROWS) < 30)
    full = (rng.normal(size=(4, N_ROWS)) + 30 * group).round(2).tolist()
    numbers = (rng.integers(20, size=(len(makers), N_ROWS)) + 20 * group).tolist()
    own = zip(makers, numbers, strict=True)
    return group, full + [[None if rng.random() < 0.1 else f(v) for v in vs] for f, vs in own]


def assert_follow(labels, group):
    """Check that no cluster spans the two groups, and that most rows are in one."""
    counts = pd.crosstab(np.asarray(labels, int), group).loc[0:].to_numpy()
    assert (counts.min(axis=1) == 0).all()
    assert counts.sum() > N_ROWS / 2


def read_parts(path):
    paths = sorted(Path(path).iterdir()) if Path(path).is_dir() else [path]
    return pa.concat_tables(pq.ParquetFile(part).read() for part in paths)


@FEW
@example(list(TYPES), [f"c{j}" for j in range(len(TYPES))], list(range(0, 91, 6)), 4, 0)
@given(
    st.lists(st.sampled_from(list(TYPES)), max_size=5),
    NAMES,
    CUTS,
    st.integers(3, 90),
    st.integers(0, 99),
)
def test_parquet(cli, monkeypatch, tmp_path, kinds, names, cuts, group_rows, seed):
    monkeypatch.setattr(binary, "BLOCK_CELLS", 400)
    os.chdir(mkdtemp(dir=tmp_path))
    group, cells = draw(seed, [TYPES[kind] for kind in kinds])
    columns = list(map(pa.array, cells, [pa.float64()] * 4 + kinds))
    table = pa.table([pa.array(range(N_ROWS)), *columns], ["row", *"pqrs", *names[: len(kinds)]])
    os.mkdir("in")
    for number, (start, stop) in enumerate(pairwise(cuts)):
        pq.write_table(table[start:stop], f"in/part.{number}.parquet", row_group_size=group_rows)
    cli("cluster", "in", "--out", "run", "--id", "row")
    labels = read_parts("run/labels.parquet")
    assert labels["row"].to_pylist() == list(range(N_ROWS))
    assert_follow(labels["cluster"], group)

    cli("mend", "run", "in/*.parquet", "--out", "out.parquet")
    mended = read_parts("out.parquet")
    assert mended.schema.equals(pq.read_schema("in/part.0.parquet"))
    for before, after in zip(table.columns, mended.columns, strict=True):
        pairs = zip(before.to_pylist(), after.to_pylist(), strict=True)
        assert all(old is None or old == new for old, new in pairs)
        if pa.types.is_floating(before.type) or pa.types.is_decimal(before.type):
            assert not after.null_count


@FEW
@example(SPELLINGS, ["x"] * 8, list(range(0, 91, 6)), ";,", 0, 0)
@given(
    st.lists(st.sampled_from(SPELLINGS), max_size=5),
    NAMES,
    CUTS,
    st.sampled_from([",.", ";,", "|.", ",,"]),
    st.sampled_from([0, 0.1]),
    st.integers(0, 99),
)
def test_text(cli, monkeypatch, tmp_path, spellings, names, cuts, dialect, memory, seed):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(text, "COLUMN_BYTES", 1)
    monkeypatch.setattr(shelf, "MEMORY_SHARE", memory)
    os.chdir(mkdtemp(dir=tmp_path))
    delimiter, mark = dialect
    group, cells = draw(seed, [lambda v, spell=spell: spell(v, mark) for spell in spellings])
    cells[:4] = [[str(value).replace(".", mark) for value in own] for own in cells[:4]]
    header = ["row", *"pqrs", *names[: len(spellings)]]
    rows = [
        [str(i), *(cell or "" for cell in row)] for i, row in enumerate(zip(*cells, strict=True))
    ]
    for number, (start, stop) in enumerate(pairwise(cuts)):
        with open(f"part.{number}.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=delimiter).writerows([header, *rows[start:stop]])
    cli("cluster", "part.*.csv", "--out", "run", "--id", "row")
    labels = pd.read_csv("run/labels.csv")
    assert list(labels["row"]) == list(range(N_ROWS))
    assert_follow(labels["cluster"], group)

    cli("mend", "run", "part.*.csv", "--out", "out.csv")
    with open("out.csv", newline="", encoding="utf-8") as file:
        top, *mended = csv.reader(file, delimiter=delimiter)
    assert top == header
    before, after = np.array(rows), np.array(mended)
    assert ((before == after) | (before == "")).all()
    for j, spell in enumerate(spellings, 5):
        assert spell not in SPELLINGS[:4] or (after[:, j] != "").all()
    assert "warning" not in cli("predict", "run", "out.csv", "--out", "again.csv")
    assert_follow(pd.read_csv("again.csv")["cluster"], group)
    assert not list(Path().rglob(f"{shelf.PREFIX}*"))
