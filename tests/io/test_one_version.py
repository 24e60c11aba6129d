"""A run reads one version of its input, or stops."""

from itertools import count
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal

from flatdist import FlatClustering, FlatdistError
from flatdist.cli.job import Job, run_job
from flatdist.estimators.inputs import unwrap
from flatdist.execution.table import _row_hashes
from flatdist.io import text
from flatdist.io.readers import open_source
from flatdist.io.source import Reading


@pytest.mark.parametrize("how", ["rewritten", "removed"])
def test_a_partition_that_changes_before_its_ids_are_read(cli, people, how):
    Path("t").mkdir()
    for number in range(2):
        people[0][75 * number :][:75].to_parquet(f"t/{number}.parquet", index=False)

    def change(stage, done, total):
        if stage == "writing" and how == "removed":
            Path("t/1.parquet").unlink()
        elif stage == "writing":
            people[0][:74:-1].to_parquet("t/1.parquet", index=False)

    with pytest.raises(FlatdistError, match=r"1.parquet changed while"):
        run_job(Job("t", "run", ids=["code"]), change)
    assert [path.name for path in Path("run").iterdir()] == ["run.zarr"]


def test_text_that_changes_while_it_is_parsed(cli, people, monkeypatch):
    def parse(*arguments, original=text._parse):
        people[0][:9].to_csv("t.csv", index=False)
        return original(*arguments)

    people[0].to_csv("t.csv", index=False)
    monkeypatch.setattr(text, "_parse", parse)
    with pytest.raises(FlatdistError, match="changed while"):
        open_source("t.csv", Reading())


def test_an_array_that_changes_leaves_no_wrong_label_in_the_store(cli, people):
    X = people[0].iloc[:, 1:5].to_numpy()
    array = zarr.create_array("t.zarr", data=X)

    def change(stage, done, total):
        if stage == "labels":
            array[:] = X[::-1]

    with pytest.raises(FlatdistError, match="rows changed"):
        run_job(Job("t.zarr", "run"), change)
    array[:] = X
    run_job(Job("t.zarr", "run"))
    assert_array_equal(zarr.open("run/labels.zarr")["cluster"], people[1])


@pytest.mark.parametrize("kind", ["frame", "array", "frame of an array"])
def test_rows_whose_order_differs_between_reads(people, kind):
    table, seeds = people[0].iloc[:, 1:5], count()
    block = dask.delayed(lambda: table.sample(frac=1, random_state=next(seeds)))()
    array = da.from_delayed(block.to_numpy(), table.shape, float)
    rows = dd.from_delayed([block], table[:0]) if kind == "frame" else array
    rows = dd.from_dask_array(array) if kind == "frame of an array" else rows
    with pytest.raises(FlatdistError, match="persist"):
        FlatClustering().fit(rows)


@pytest.mark.parametrize("scheduler", ["threads", "distributed"], indirect=True)
def test_a_hidden_shuffle_is_refused_even_where_nothing_is_read(people, scheduler):
    frame = dd.from_pandas(people[0].iloc[:, 1:5], 3).shuffle("height")
    hidden = dd.from_delayed(frame.to_delayed(), people[0].iloc[:0, 1:5])
    for rows in (hidden, dd.from_dask_array(frame.to_dask_array())):
        with pytest.raises(FlatdistError, match="persist"):
            unwrap(rows)


def test_a_wide_frame_has_the_checksums_that_stores_hold():
    frame = pd.DataFrame(np.random.default_rng(0).random((3, 40)))
    assert_array_equal(_row_hashes(frame), pd.util.hash_pandas_object(frame, index=False))
