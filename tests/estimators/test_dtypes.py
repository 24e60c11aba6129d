"""Every type of column that pandas holds can be clustered and mended, and keeps its type."""

from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from flatdist import FlatClustering, FlatImputer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FILLED = ["view", "wide", "wider", "sparse", "dummy"]


@pytest.fixture
def table(people):
    table, group = people
    gaps = np.arange(150) % 10 == 0

    def arrow(values, kind=None):
        cells = [None if gap else value for gap, value in zip(gaps, values, strict=True)]
        return pd.arrays.ArrowExtensionArray(pa.array(cells, kind))

    months = pd.period_range("2020-01", periods=5, freq="M").repeat(30).array
    amounts = 1e12 * (8 * group + np.random.default_rng(0).normal(size=150))
    amounts = [Decimal(f"{amount:.0f}.000000000000000001") for amount in amounts]
    return table.iloc[:, 1:5].assign(
        view=arrow(np.array(["a", "b"])[group].tolist(), pa.string_view()),
        wide=arrow(amounts, pa.decimal128(38, 18)),
        wider=arrow(amounts, pa.decimal256(60, 30)),
        sparse=pd.arrays.SparseArray(table["score"] + 1),
        dummy=pd.arrays.SparseArray(group == 1),
        tags=arrow([[own] for own in group.tolist()]),
        record=arrow([{"a": own} for own in group.tolist()]),
        month=months,
        arrow_month=pd.arrays.ArrowExtensionArray(pa.array(months)),
    )


def assert_mended(mended, table):
    assert mended.dtypes.equals(table.dtypes)
    for name in table:
        pairs = zip(table[name].tolist(), table[name].isna(), mended[name].tolist(), strict=True)
        assert all(gap or old == new for old, gap, new in pairs)
    assert not any(mended[name].isna().any() for name in FILLED)


def test_clustering(table, people, tmp_path):
    model = FlatClustering(store=tmp_path).fit(table)
    assert_array_equal(model.labels_, people[1])
    assert_array_equal(model.predict(table.iloc[:, ::-1]), people[1])
    assert list(model.columns_["kind"])[-4:] == ["ignored", "ignored", "date", "date"]
    assert_mended(mended := model.mend(table), table)
    spread = model.mend(table, return_std=True)[1]
    assert_array_equal(spread["wide"] > 0, table["wide"].isna())
    assert [amount > 4e12 for amount in mended["wide"]] == list(people[1])
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(table.drop(columns="view"), 2)
        assert_array_equal(FlatClustering().fit(lazy).labels_, people[1])


def test_imputing(table):
    assert_mended(FlatImputer().fit_transform(table), table)


def test_wide_decimals_as_python_objects(table):
    table = table.iloc[:, :4].assign(wide=table["wide"].to_numpy(object, na_value=None))
    assert FlatImputer().fit_transform(table)["wide"].map(type).eq(Decimal).all()
