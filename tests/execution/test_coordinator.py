import shutil
from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import get_task_stream
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

from flatdist import FlatClustering, FlatdistError
from flatdist.dashboard.blobs import Blobs
from flatdist.execution.coordinator import cluster
from flatdist.execution.table import Table, task
from flatdist.model.settings import Settings
from jobs.synthetic import correlated, flats_through_balls, with_gaps


@pytest.fixture(scope="module")
def million():
    X = Blobs().rows(1_000_000)
    with dask.config.set(scheduler="sync"):
        return X, FlatClustering().fit(X).labels_


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_a_million_rows_get_the_same_labels_on_every_scheduler(million, scheduler):
    X, expected = million
    assert adjusted_rand_score(Blobs().truth(len(X)), expected) >= 0.99
    assert_array_equal(FlatClustering().fit(X).labels_, expected)


def test_labels_do_not_depend_on_blocks_or_workers():
    X = Blobs(8, 4, spread=1.5).rows(30_000)
    expected = FlatClustering().fit(X).labels_
    with dask.config.set(num_workers=5):
        labels = FlatClustering().fit(da.from_array(X, ((0, 7, 20_000, 0, 9993), (5, 3)))).labels_
    assert isinstance(labels, da.Array)
    assert_array_equal(labels, expected)


@pytest.mark.parametrize("stage", ["dbscan", "deli"])
@pytest.mark.parametrize("radius", [None, 2.0])
def test_peeling_finds_five_very_unequal_balls(radius, stage):
    flats, truth = flats_through_balls([16_000, 3000, 800, 160, 40])
    model = FlatClustering(radius=radius, stage=stage).fit(flats)
    assert model.n_clusters_ == 5
    assert np.mean(model.labels_ == truth) > 0.995


@pytest.mark.parametrize(
    "choice", [{"n_clusters": 2}, {"min_cluster_size": 0.1}, {"min_cluster_size": 41}]
)
def test_clusters_of_too_few_flats_are_dropped(choice):
    flats, truth = flats_through_balls([300, 200, 40])
    assert_array_equal(
        FlatClustering(radius=2.0, **choice).fit(flats).labels_, np.where(truth < 2, truth, -1)
    )


def test_a_rare_cluster_close_to_the_outlier_threshold_is_mostly_found():
    def found(seed):
        rng = np.random.default_rng(seed)
        truth = rng.choice(5, 100_000, p=[0.5, 0.3, 0.15, 0.048, 0.002])
        X = 3 * rng.normal(size=(5, 10))[truth] + rng.normal(size=(100_000, 10))
        labels = FlatClustering().fit_predict(with_gaps(X, 0.25))
        own = labels == labels.max()
        return (own & (truth == 4)).sum() > 0.8 * (own | (truth == 4)).sum()

    assert np.mean([found(seed) for seed in range(10)]) >= 0.7


def test_a_search_in_many_slots_gives_the_same_labels_anywhere_and_resumes(client, tmp_path):
    X = correlated(20_000, 16, 300)[0]
    with dask.config.set(scheduler="sync"):
        expected = FlatClustering().fit(X).labels_
    assert_array_equal(FlatClustering(store=tmp_path).fit(X).labels_, expected)
    searched = sorted(tmp_path.glob("search-*/*/slot-*/zarr.json"))
    assert len(searched) > 4
    for folder in (*tmp_path.glob("pass-*"), searched.pop().parent):  # as a killed job leaves it
        shutil.rmtree(folder)
    stamps = [path.stat().st_mtime_ns for path in searched]
    assert_array_equal(FlatClustering(store=tmp_path).fit(X).labels_, expected)
    assert [path.stat().st_mtime_ns for path in searched] == stamps


def test_a_given_count_includes_the_rare_clusters():
    flats, truth = flats_through_balls([9000, 3000, 20])
    assert_array_equal(FlatClustering(n_clusters=3).fit(flats).labels_, truth)


def test_a_rare_cluster_in_a_million_rows_costs_three_reads():
    reads = Counter()

    def read(block):
        reads[block] += 1
        rows = Blobs(16, 3).rows(100_000, block)
        rows[:100] = Blobs(16, 3, spread=0).rows(100, block) - 1.5 * np.nanmean(rows[:99], axis=0)
        return rows

    run = cluster(
        Table.of_blocks([task("read", read, b) for b in range(10)], [100_000] * 10),
        (16,),
        Settings(),
    )
    labels = run.predictions.collect()[:, 0].reshape(10, -1)
    assert run.model.n_clusters == 4
    assert np.mean(labels[:, :100] == 3) > 0.98
    assert set(reads.values()) == {3}


def test_a_cluster_gets_many_stored_blocks_in_few_tasks(client, tmp_path, monkeypatch):
    monkeypatch.setattr("flatdist.execution.table.BLOCK_ROWS", 50)
    X = Blobs(6, 3).rows(20_000)
    stored = zarr.create_array(tmp_path / "table", data=X, chunks=(50, 6))
    with get_task_stream() as stream:
        model = FlatClustering(store=tmp_path / "run").fit(stored)
    assert len(stream.data) < len(X) / 50 / 2  # the search has about a hundred of its own
    with dask.config.set(scheduler="sync"):
        assert_array_equal(model.labels_, FlatClustering().fit(X).labels_)
        FlatClustering(store=tmp_path / "run").fit(stored)  # the checksum is the same unbatched


def test_a_store_resumes_and_refuses_one_changed_cell_or_setting(tmp_path):
    X = Blobs(6, 3).rows(40_000)
    first = FlatClustering(store=tmp_path).fit(X).labels_

    def stamps():
        return {p: p.stat().st_mtime_ns for p in tmp_path.rglob("*") if "owners" not in p.parts}

    before = stamps()
    assert_array_equal(FlatClustering(store=tmp_path).fit(X).labels_, first)
    with pytest.raises(FlatdistError, match="other settings"):
        FlatClustering(store=tmp_path, tau=5000).fit(X)
    X[31_234, 2] = 0.123
    with pytest.raises(FlatdistError, match="other data"):
        FlatClustering(store=tmp_path).fit(X)
    assert stamps() == before
