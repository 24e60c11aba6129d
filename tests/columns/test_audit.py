import numpy as np
import pandas as pd
import pytest

from flatdist import FlatdistError
from flatdist.columns.audit import MAX_COLUMNS, audit

RNG, N = np.random.default_rng(0), 300
DAYS = pd.date_range("2020-01-01", periods=N)
CASES = [
    ("x", RNG.normal(size=N), "measurement"),
    ("x", np.sort(RNG.normal(size=N)), "measurement"),
    ("x", RNG.normal(size=N).astype(str), "measurement"),
    ("x", RNG.normal(size=N) + 30 * (RNG.random(N) < 0.2), "measurement"),
    ("number of visits", RNG.integers(0, 90, N), "measurement"),
    ("paid", RNG.integers(0, 900, N), "measurement"),
    ("x", RNG.lognormal(size=N), "skewed"),
    ("x", RNG.integers(1, 6, N), "ordinal"),
    ("x", [*"12" * 149, "Don't Know", "refused"], "ordinal"),
    ("x", pd.Categorical(RNG.choice(["low", "high"], N), ["low", "high"], ordered=True), "ordinal"),
    ("x", RNG.choice(["a", "b", "NA"], N), "category"),
    ("x", RNG.random(N) < 0.5, "category"),
    ("x", RNG.choice([*"123456", "7 or more"], N), "category"),
    ("x", np.arange(N), "identifier"),
    ("x", RNG.permutation(N) + 1000.0, "identifier"),
    ("x", np.cumsum(RNG.integers(1, 9, N)), "identifier"),
    ("patientID", RNG.integers(0, 90, N), "identifier"),
    ("x", [f"{n:04}" for n in RNG.integers(0, 2000, N)], "identifier"),
    ("x", [f"name {n}" for n in range(N)], "identifier"),
    ("Year", RNG.integers(1990, 2020, N), "date"),
    *[(name, RNG.integers(1, 24, N), "measurement") for name in ("hour", "day", "index")],
    ("code", RNG.choice([1, 2, 3, np.nan], N), "category"),
    ("postcode", RNG.integers(10_000, 99_999, N), "identifier"),
    ("zip", RNG.choice([10115, 80331, 20095], N), "category"),
    ("x", [*RNG.choice(["4", "6", "8"], N - 1), "rotary"], "category"),
    ("x", -RNG.lognormal(size=N), "skewed"),
    ("x", DAYS, "date"),
    *[("x", DAYS.strftime(f), "date") for f in ("%d.%m.%Y", "%b %d, %Y", "%d-%b-%y", "%FT%TZ")],
    ("x", np.where(RNG.random(N) < 0.5, 3.0, np.nan), "constant"),
    ("x", RNG.choice(["Yes", "yes ", "YES"], N), "constant"),
    ("x", np.where(np.arange(N) < 9, RNG.random(N), np.nan), "nearly-empty"),
    ("x", np.full(N, np.nan), "nearly-empty"),
    ("x", [" "] * N, "nearly-empty"),
    ("x", [" "] * (N - 9) + ["yes"] * 9, "category"),
    ("x", [[n] for n in range(N)], "ignored"),
]


def beside_another(name, values):
    return pd.DataFrame({name: values, "other": np.sin(np.arange(N))})


@pytest.mark.parametrize(("name", "values", "kind"), CASES)
def test_each_kind_of_column_is_told(name, values, kind):
    assert audit(beside_another(name, values)).columns[0].kind == kind


def test_a_decision_can_be_overridden():
    table = beside_another("zip", RNG.choice([10115, 80331, 20095], N))
    assert set(audit(table, {"zip": "category"}).columns[0].levels) == {"10115", "80331", "20095"}
    with pytest.raises(FlatdistError, match="no column 'Zap'"):
        audit(table, {"Zap": "category"})
    with pytest.raises(FlatdistError, match="no kind"):
        audit(table, {"zip": "postcode"})


@pytest.mark.parametrize(("code", "suspects"), [(-999, (-999,)), (9999, (9999,)), (99, ())])
def test_codes_for_missing_are_pointed_out(code, suspects):
    values = np.r_[[code] * 5, RNG.uniform(20, 95, N - 5)]
    assert audit(beside_another("age", values)).columns[0].suspects == suspects


def test_a_stray_word_is_named():
    values = RNG.normal(size=N).astype(object)
    values[123] = "oops"
    with pytest.raises(FlatdistError, match="'x' holds numbers, but row 123 has 'oops'"):
        audit(beside_another("x", values))


def test_every_column_with_a_stray_word_is_named_at_once():
    table = pd.DataFrame(RNG.normal(size=(N, 3)), columns=[*"abc"]).astype(object)
    table.loc[5, "a"], table.loc[9, "c"] = "oops", "again"
    with pytest.raises(FlatdistError, match=r"'a' .* row 5 has 'oops'.* 'c' .* row 9 has 'again'"):
        audit(table)


def test_parts_of_a_date_count_as_one_only_together():
    table = beside_another("month", DAYS.month).assign(day=DAYS.day)
    assert [column.kind for column in audit(table).columns] == ["date", "measurement", "date"]


def test_too_many_columns_are_refused():
    with pytest.raises(FlatdistError, match="limit"):
        audit(np.zeros((2, MAX_COLUMNS + 1)))
