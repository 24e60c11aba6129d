"""A sample that the workers hold, and the cells that it is cut into."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.util import hash_pandas_object
from sklearn.metrics import adjusted_rand_score

from flatdist import FlatClustering
from flatdist.columns.audit import audit
from flatdist.execution import table as tables
from flatdist.execution.scheduler import compute
from flatdist.execution.spread import Spread
from flatdist.execution.table import Table
from flatdist.hierarchy import cells
from flatdist.mixture.sample import Sample
from flatdist.model.pool import POOL_ROWS, Pool
from flatdist.model.settings import Settings
from jobs.synthetic import correlated, sample_of


def test_the_rows_and_their_weights_are_the_same_in_any_blocks():
    X, weights = correlated(30_000, 6, 3)[0], np.linspace(0, 8, 30_000)
    pool = Pool.of(X[::10], weights[::10], len(X), audit(X[::10]), Settings())

    def drawn(rows):
        table, own = (Table.of(da.from_array(a, (rows, -1)[: a.ndim])) for a in (X, weights))
        return Sample.join(*compute(Spread.drawn(pool, table, own, 20_000).blocks))

    first, second = drawn(30_000), drawn(777)
    assert 19_000 < len(first) < 20_000  # rows with one value are left out
    assert_array_equal(first.rows.values, second.rows.values)
    assert_array_equal(first.weights, second.weights)
    assert_allclose([first.weights.mean(), first.weights[-1]], [1, 2], atol=0.02)


def test_cells_get_their_shares_of_each_label():
    labels = np.random.default_rng(0).integers(4, size=4000, dtype="i4")
    sample = sample_of(np.c_[labels, np.arange(4000)])
    blocks = [cells.Labelled(sample[s], labels[s], None) for s in (slice(900), slice(900, None))]
    sharing = cells.Sharing(np.array([1, -1, 0, 1]), np.array([1, 1, 0.25, 0.5]))
    counts = [
        np.bincount(own.rows.values[:, 0].astype(int), minlength=4)
        for own in sharing.gather(range(2), blocks)
    ]
    assert_allclose(counts, np.bincount(labels) * [[0, 0, 0.25, 0], [1, 0, 0, 0.5]], atol=1)
    alone = sharing.gather(range(1, 2), blocks)[0]
    assert_array_equal(alone.rows.values, sharing.gather(range(2), blocks)[1].rows.values)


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
