"""Jobs that could wait for ever."""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask
import joblib
import pytest
from distributed import Client, LocalCluster, worker_client
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from flatdist import FlatClustering
from flatdist.dashboard.blobs import Blobs
from flatdist.execution import scheduler
from flatdist.execution.clusters import LOOPBACK

BLOBS = Blobs(8, 3, missing=0.1)
X = BLOBS.rows(400)


@pytest.fixture
def empty():
    options = LOOPBACK | {"worker_dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        yield cluster


def test_a_fit_makes_an_adaptive_cluster_grow(empty):
    expected = FlatClustering().fit(X).labels_
    empty.adapt(minimum=0, maximum=1, interval="100ms", wait_count=10)
    with Client(empty):
        assert_array_equal(FlatClustering().fit(X).labels_, expected)


def test_a_wait_for_workers_says_so_once_and_goes_on(empty, monkeypatch):
    monkeypatch.setattr(scheduler, "QUIET_WAIT", 0.05)
    with warnings.catch_warnings(record=True) as said, ThreadPoolExecutor() as pool, Client(empty):
        warnings.simplefilter("always")
        fit, deadline = pool.submit(FlatClustering().fit, X), time.monotonic() + 60
        while not any("Waiting" in str(warning.message) for warning in said):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        empty.scale(1)
        assert fit.result().n_clusters_ == 3
    assert sum(f"{empty.scheduler_address} has none" in str(w.message) for w in said) == 1


def test_fits_inside_tasks_that_fill_every_slot(client):
    search = GridSearchCV(
        FlatClustering(), {"n_clusters": [2, 3]}, scoring="adjusted_rand_score", cv=2, n_jobs=-1
    )
    with joblib.parallel_config(backend="dask"):
        search.fit(X, BLOBS.truth(400))
    assert search.best_params_ == {"n_clusters": 3}
    assert search.best_score_ > 0.95


def test_a_task_uses_the_cluster_only_once_it_has_given_up_its_slot(client):
    def look():
        before = scheduler.client() is not None
        with worker_client():
            return before, scheduler.client() is not None

    assert client.submit(look).result() == (False, True)


def test_a_pool_on_windows_stays_within_its_limit(monkeypatch):
    with dask.config.set(scheduler="processes", num_workers=128):
        assert scheduler.n_threads() == 128
        monkeypatch.setattr(scheduler, "sys", SimpleNamespace(platform="win32", modules={}))
        assert scheduler.n_threads() == 61
