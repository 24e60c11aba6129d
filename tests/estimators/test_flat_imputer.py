import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from flatdist import FlatdistError, FlatImputer
from jobs.imputation import coverage


@parametrize_with_checks([FlatImputer()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_a_pipeline_gets_no_gap_even_in_odd_columns(people):
    table, group = people[0].drop(columns=["code", "town"]), people[1]
    rows = np.arange(len(table), dtype=float)
    table = table.assign(
        sparse=np.where(rows < 9, np.sin(rows), np.nan),
        year=np.where(rows % 5, 2000 + rows % 7, np.nan),
        empty=np.nan,
        constant=np.where(rows % 2, 1, np.nan),
    )
    pipeline = make_pipeline(FlatImputer(), LogisticRegression(max_iter=999))
    assert pipeline.fit(table, group).score(table, group) == 1
    X = np.c_[table, np.where(rows % 9, rows, np.nan)]
    filled = FlatImputer().set_output(transform="pandas").fit_transform(X)
    assert list(filled) == [f"x{j}" for j in range(9)]
    assert filled.notna().all(axis=None)


def test_draws_differ_only_in_the_gaps_and_follow_the_seed(people):
    table = people[0]
    first, second = FlatImputer().fit(table).draws(table, 2)
    numbers = table.select_dtypes(float).columns
    assert_array_equal(first[numbers] != second[numbers], table[numbers].isna())
    pd.testing.assert_frame_equal(FlatImputer().fit(table).draws(table, 1)[0], first)
    assert not FlatImputer(random_state=1).fit(table).draws(table, 1)[0].equals(first)
    with pytest.raises(FlatdistError, match="m must be"):
        FlatImputer().fit(table).draws(table, 0)


def test_every_scheduler_gives_the_same_lazy_tables(people, scheduler):
    lazy = dd.from_pandas(people[0].drop(columns=["code", "town"]), 3)

    def tables():
        imputer = FlatImputer().fit(lazy)
        return dask.compute(imputer.transform(lazy), *imputer.draws(lazy, 2))

    with dask.config.set(scheduler="sync"):
        expected = tables()
    assert_allclose(tables(), expected, rtol=1e-5)


def test_pooled_intervals_hold_the_truth():
    rng, held = np.random.default_rng(0), []
    age = rng.normal(size=50_000)
    waist, fat = age * [[0.6], [0.3]] + rng.normal(size=(2, 50_000))
    population = pd.DataFrame(np.c_[age + waist + fat + rng.normal(size=50_000), waist, fat, age])
    for seed in range(50):
        table = coverage.with_gaps(population, seed, n_rows=300)
        slopes, halves = coverage.pooled(coverage.flatdist_draws(table, 8, seed))
        held.append(abs(slopes - 1) <= halves)
    assert 0.89 <= np.mean(held) < 1


COLUMNS = [
    lambda rng, n: rng.normal(size=n) + 1e4 * (rng.random(n) < 0.3),
    lambda rng, n: np.where(rng.random(n) < 0.02, 1e30, rng.normal(size=n)),
    lambda rng, n: -np.exp(3 * rng.normal(size=n)) * (rng.random(n) < 0.6),
    lambda rng, n: rng.integers(4, size=n) * 1.0,
    lambda rng, n: 1e9 + rng.integers(200, size=n),
    lambda rng, n: rng.choice([*"ab"], n),
    lambda rng, n: rng.choice([*"abcdefghijklmnop"][: max(2, n // 6)], n),
    lambda rng, n: rng.random(n) < 0.1,
]


@given(
    st.integers(0, 999),
    st.sampled_from([12, 40, 150]),
    st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=5),
    st.sampled_from([0.1, 0.6]),
)
def test_any_table_is_filled_within_each_columns_own_values(seed, n, columns, share):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({f"c{j}": make(rng, n) for j, make in enumerate(columns)})
    hidden = (rng.random(table.shape) < share) & (np.arange(n) >= 10)[:, None]
    table = table.mask(hidden).assign(anchor=rng.choice([*"xy"], n))
    imputer = FlatImputer().fit(table)
    for filled in (imputer.transform(table), *imputer.draws(table, 3)):
        pd.testing.assert_frame_equal(filled.where(table.notna()), table, check_exact=True)
        for name, cells in table.items():
            if cells.dtype == float:
                assert filled[name].between(cells.min(), cells.max()).all()
            else:
                assert set(filled[name]) == set(cells.dropna())
