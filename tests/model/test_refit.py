import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

from flatdist import FlatClustering

CENTRES = 12 * np.eye(4)


def groups(sizes, seed):
    rows = CENTRES.repeat(sizes, axis=0) + np.random.default_rng(seed).normal(size=(sum(sizes), 4))
    return pd.DataFrame(rows, columns=list("abcd"))


def cloud(seed):
    """A round cloud, whose slices could lie in any direction."""
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(400, 2)), columns=list("ab"))


def test_segments_last_where_fresh_fits_would_wander():
    first, kept, fresh = FlatClustering(3).fit(cloud(0)), [], []
    for seed in range(1, 7):
        table = cloud(seed)
        model = FlatClustering(3, previous=first).fit(table)
        kept.append(np.mean(model.labels_ == first.predict(table)))
        fresh.append(adjusted_rand_score(model.labels_, FlatClustering(3).fit_predict(table)))
    assert min(kept) > 0.9
    assert np.mean(fresh) < 0.7
    unasked = FlatClustering(previous=first).fit(table)
    assert (unasked.n_clusters_, unasked.structure_) == (3, "given")
    assert_array_equal(unasked.cut(3).labels_, model.labels_)
    assert FlatClustering(4, previous=first).fit(table).n_clusters_ == 4


def test_a_cluster_that_clearly_splits_in_halves_gives_its_number_to_neither():
    first = FlatClustering().fit(groups([200, 100, 0, 0], 0))
    table = groups([200, 200, 0, 0], 1)
    table.loc[200:, "d"] += np.tile([-4.5, 4.5], 100)
    model = FlatClustering(previous=first).fit(table)
    assert (model.new_clusters_.tolist(), model.gone_clusters_.tolist()) == ([2, 3], [1])


def test_groups_that_have_dissolved_are_not_kept():
    first = FlatClustering().fit(groups([200, 200, 0, 0], 0))
    table = 2 * groups([400, 0, 0, 0], 1) + [-18, 6, 0, 0]
    assert FlatClustering(previous=first).fit(table).structure_ == "none"


@pytest.mark.parametrize("lazy", [False, True])
def test_moves_count_every_row_by_both_labels(lazy, request):
    first, table = FlatClustering().fit(groups([200, 150, 100, 0], 0)), groups([90, 0, 150, 60], 1)
    table.iloc[0] = np.nan
    if lazy:
        request.getfixturevalue("client")
    model = FlatClustering(previous=first).fit(dd.from_pandas(table, 3) if lazy else table)
    with pytest.warns(UserWarning, match="do not look like"):
        expected = pd.crosstab(first.predict(table), np.asarray(model.labels_))
    assert model.moves_.loc[1].sum() == 0
    assert model.moves_.drop(index=1).to_dict() == expected.to_dict()
    assert not hasattr(model.set_params(previous=None).fit(table), "moves_")


def test_a_store_resumes_a_refit_and_keeps_it_apart_from_a_fresh_fit(tmp_path):
    first, table = FlatClustering(3).fit(cloud(0)), cloud(1)
    for previous in (first, None, first):
        stored = FlatClustering(3, previous=previous, store=tmp_path / "s").fit(table)
        assert_array_equal(stored.labels_, FlatClustering(3, previous=previous).fit_predict(table))
