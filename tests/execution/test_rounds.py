"""Rounds of the search: their tasks, their midpoints, and samples that the workers hold."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from pandas.util import hash_pandas_object
from sklearn.metrics import adjusted_rand_score

from flatdist import FlatClustering
from flatdist.columns.audit import audit
from flatdist.execution import table as tables
from flatdist.execution.scheduler import compute
from flatdist.execution.source import Source
from flatdist.execution.table import Table
from flatdist.mixture.sample import Sample
from flatdist.model.pool import POOL_ROWS, Pool
from flatdist.model.settings import Settings
from flatdist.pairs.partners import MAX_PARTNERS
from jobs.synthetic import correlated


def midpoints_by_round(store):
    rounds = sorted(store.glob("search-[0-9]*"))
    return [sum(zarr.open(slot).shape[0] for slot in own.glob("*/slot-*")) for own in rounds]


def test_a_default_fit_on_a_cluster_runs_every_stage_as_tasks_and_stores_all_midpoints(
    client, tmp_path
):
    X, truth = correlated(9000, 12, 150, hidden=0.1)
    with get_task_stream() as stream:
        model = FlatClustering(store=tmp_path).fit(X)
    names = pd.Series([task["key"].rpartition("-")[0] for task in stream.data]).value_counts()
    assert names["find-midpoints"] == 1 + 5  # 150 clusters need a second round, of all rows
    assert names[["density-tree", "communities", "mixtures", "judge", "components"]].min() >= 2
    assert midpoints_by_round(tmp_path) == [2048 * MAX_PARTNERS, 9000 * MAX_PARTNERS]
    assert adjusted_rand_score(truth, model.labels_) > 0.99


@pytest.mark.parametrize(("tau", "expected"), [(None, 2048 * MAX_PARTNERS), (75_000, 75_000)])
def test_far_clusters_settle_in_one_round_of_tau_midpoints(tau, expected, tmp_path):
    FlatClustering(tau=tau, store=tmp_path).fit(correlated(50_000, 12, 4, hidden=0.1)[0])
    assert midpoints_by_round(tmp_path) == [expected]


def test_the_rows_and_their_weights_are_the_same_in_any_blocks():
    X, weights = correlated(30_000, 6, 3)[0], np.linspace(0.1, 8, 30_000)
    pool = Pool.of(X[::10], weights[::10], len(X), audit(X[::10]), Settings())

    def drawn(rows):
        table, own = (Table.of(da.from_array(a, (rows, -1)[: a.ndim])) for a in (X, weights))
        return compute([Source(table, own, 0).enlarged(pool, 20_000)])[0].sample

    first, second = drawn(30_000), drawn(777)
    assert 19_900 < len(first) < 20_000  # rows with no value are left out
    assert_array_equal(first.rows.values, second.rows.values)
    assert_array_equal(first.weights, second.weights)
    assert_allclose([first.weights.mean(), first.weights.max()], [1, 2], atol=0.04)


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_the_client_never_holds_a_sample_that_outgrows_the_pool(client, monkeypatch):
    X, truth = correlated(60_000, 16, 900)
    sizes, made = [], Sample.__init__

    def watched(self, rows, *rest, **named):
        sizes.append(len(rows))
        made(self, rows, *rest, **named)

    monkeypatch.setattr(Sample, "__init__", watched)
    gather = client.gather

    def gathered(*arguments, **named):
        results = gather(*arguments, **named)
        assert len(pickle.dumps(results)) < 1.5 * POOL_ROWS * X[0].nbytes
        return results

    monkeypatch.setattr(client, "gather", gathered)
    labels = FlatClustering().fit(da.from_array(X, (7000, -1))).labels_
    assert adjusted_rand_score(truth, labels) > 0.99  # which takes about 36,000 rows
    assert max(sizes) <= POOL_ROWS


def test_a_wide_frame_has_the_checksum_that_pandas_gives_it():
    frame = pd.DataFrame(correlated(5, 40, 2)[0].astype(float))
    expected = hash_pandas_object(frame, index=False, categorize=False)
    assert_array_equal(tables._row_hashes(frame), expected)
