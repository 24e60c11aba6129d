"""Fills that a person would accept."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from flatdist import FlatClustering, FlatdistError, FlatImputer


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.normal([0, 10, 500], size=(400, 3)), columns=[*"abc"])


def test_no_fill_lands_between_two_modes(table, rng):
    wind, sizes = rng.normal(0, 20, 400).round() % 360, rng.normal(rng.choice([0, 12], 400))
    gaps = rng.random(400) < 0.2
    table = table.assign(wind=np.where(gaps, np.nan, wind), size=np.where(gaps, np.nan, sizes))
    imputer = FlatImputer().fit(table)
    assert abs(imputer.transform(table)["size"][gaps] - 6).min() > 3
    for filled in (imputer.transform(table), *imputer.draws(table, 3)):
        assert not filled["wind"][gaps].between(70, 290).any()


@pytest.mark.parametrize("whole", [True, False])
def test_shares_still_add_up_after_filling_drawing_and_saving(whole, table, rng, tmp_path):
    chances = rng.dirichlet([2, 1, 1, 0.5], 400)
    shares = rng.multinomial(100, chances) if whole else 100 * chances
    table[[*"wxyz"]] = shares * 1.0
    table = table.mask(rng.random(table.shape) < 0.2)
    FlatClustering().fit(table).save(tmp_path)
    for filled in (
        FlatClustering.load(tmp_path).mend(table),
        *FlatImputer().fit(table).draws(table, 2),
    ):
        parts = filled[[*"wxyz"]].to_numpy()
        assert_allclose(parts.sum(axis=1), 100, atol=0.02)
        assert parts.min() >= 0
        assert not whole or not (parts % 1).any()


def test_a_mark_of_gaps_is_no_skip_rule_but_a_question_is(table, rng):
    gaps = rng.random(400) < 0.3
    table["a"] = table["a"].mask(gaps)
    marked, asked = table.assign(a_missing=gaps * 1), table.assign(smoker=~gaps * 1)
    assert FlatClustering().fit(marked).mend(marked)["a"].notna().all()
    with pytest.warns(UserWarning, match="'smoker' is 0"):
        assert FlatClustering().fit(asked).mend(asked)["a"].isna().sum() == gaps.sum()


def test_mend_invents_no_row(table):
    table.iloc[:3] = table.iloc[3, 1:] = np.nan
    mended = FlatClustering().fit(table).mend(table)
    assert mended.isna().sum(axis=1).tolist() == [3] * 3 + [0] * 397


def test_a_nan_that_is_stored_as_a_value_is_filled(table):
    table.iloc[::10, 0] = np.nan
    stored = pa.table({name: pa.array(table[name].to_numpy()) for name in table})
    masked = pd.arrays.FloatingArray(table["a"].to_numpy(), np.zeros(400, bool))
    for own in (stored.to_pandas(types_mapper=pd.ArrowDtype), table.assign(a=masked)):
        assert not np.isnan(FlatImputer().fit_transform(own).to_numpy(float)).any()


def test_columns_keep_their_values_under_set_output(table):
    imputer = FlatImputer().set_output(transform="pandas").fit(table)
    assert imputer.transform(table[[*"cab"]]).equals(table)
    assert imputer.transform(table[[*"cab"]].rename(columns=str.upper)).equals(table)
    with (
        pytest.raises(FlatdistError, match="in place of 'b'"),
        pytest.warns(UserWarning, match="b"),
    ):
        imputer.transform(table.rename(columns={"b": "z"}))
