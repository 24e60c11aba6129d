import dask.array as da
import numpy as np
import pandas as pd
import pytest

from flatdist import FlatClustering
from flatdist.columns.audit import audit
from flatdist.execution.survey import described
from flatdist.execution.table import Table


@pytest.mark.parametrize(("usual", "other"), [(0.0, 3.0), ("Web", "shop"), (False, True)])
def test_a_column_is_constant_only_if_it_is_in_all_rows(usual, other):
    table = pd.DataFrame(
        {"x": np.random.default_rng(0).normal(size=30_000), "a": usual, "b": usual}
    )
    table.loc[29_000, "a"] = other
    schema = described(Table.of(table), table[:500], audit)
    assert [column.used for column in schema.columns] == [True, True, False]


def test_the_few_rows_that_differ_there_are_not_taken_for_usual_ones():
    X = np.c_[np.random.default_rng(0).normal(size=(100_000, 2)), np.zeros(100_000)]
    X[::2, :2] += 12
    X[-3:, 2] = 50
    model = FlatClustering(tau=15_000).fit(da.from_array(X, 30_000))
    assert model.columns_["used"].all()
    assert (model.n_clusters_, model.labels_[-3:].compute().tolist()) == (2, [-1] * 3)
