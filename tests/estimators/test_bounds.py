"""Gaps of which something is known, and values that are gaps in disguise."""

import json
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from flatdist import FlatClustering, FlatdistError, FlatImputer
from flatdist.columns.audit import audit
from jobs.accuracy.scores import agreement


def assay(seed=0, n=600):
    """Three groups of concentrations, a third of which lie below 1."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=n)
    logs = 0.4 * rng.normal(size=(n, 4)) + 2 * np.eye(4)[truth] + 0.3 * rng.normal(size=(n, 1))
    return pd.DataFrame(np.exp(logs).round(2), columns=[*"abcd"]), truth


@pytest.mark.parametrize("bounds", ["below", (None, 1), {"*": (0, 1), "b": "below"}])
def test_bounded_gaps_keep_their_groups_and_get_fills_that_beat_the_limit(bounds):
    def holds(seed):
        table, truth = assay(seed)
        low = (table < 1).to_numpy()
        model = FlatClustering(bounds=bounds).fit(table.mask(low))
        filled, spreads = (own.values[low] for own in model.mend(table.mask(low), return_std=True))
        assert 0 <= filled.min() <= filled.max() <= 1
        errors = filled - table.values[low]
        better = np.square(errors).mean() < 0.7**2 * np.square(1 - table.values[low]).mean()
        covered = np.mean(abs(errors) < 1.96 * spreads) > 0.9
        return better and covered and agreement(truth, model.labels_) > 0.9

    assert np.mean([holds(seed) for seed in range(4)]) >= 0.75


def test_above_mirrors_below_and_lazy_rows_and_saved_models_agree(tmp_path, client):
    table, truth = assay()
    X = np.log(table.mask(table < 1)).to_numpy() * -1
    model = FlatClustering(bounds="above").fit(da.from_array(X, 200))
    assert agreement(truth, model.labels_.compute()) > 0.9
    model.save(tmp_path)
    loaded = FlatClustering.load(tmp_path)
    assert_array_equal(loaded.predict(X), model.labels_)
    assert_array_equal(loaded.mend(X), model.mend(X))
    assert loaded.mend(X)[np.isnan(X)].min() >= 0
    assert loaded.bounds == {"*": "above"}


def test_draws_stay_within_bounds_and_restore_the_spread():
    table = np.log(assay(n=1500)[0])
    hidden = table.mask(table < 0)
    for drawn in FlatImputer(bounds="below").fit(hidden).draws(hidden, 2):
        assert drawn.to_numpy()[hidden.isna()].max() <= 0
        assert_allclose(drawn.mean(), table.mean(), atol=0.06)
        assert_allclose(drawn.std(), table.std(), 0.15)


def test_typed_limits_are_gaps_that_mend_replaces_only_by_name(cli):
    table, truth = assay()
    typed = table.astype(str).mask(table < 1, "<1").mask(table > 12, ">12")
    typed.to_csv("t.csv", index=False)
    cli("cluster", "t.csv", "--out", "run")
    assert agreement(truth, pd.read_csv("run/labels.csv")["cluster"]) > 0.9
    cli("mend", "run", "t.csv", "--out", "m.csv", "--columns", "a")
    mended = pd.read_csv("m.csv", dtype=dict.fromkeys("bcd", str))
    assert mended[[*"bcd"]].equals(typed[[*"bcd"]])
    assert mended["a"][table["a"] < 1].between(0.4, 0.95).all()
    assert mended["a"][table["a"] > 12].gt(12.2).all()
    assert FlatClustering.load("run").mend(typed).equals(typed)


def test_the_command_and_job_files_take_bounds_and_suggest_them(cli):
    table = assay(n=1200)[0]
    table.mask(table < 1).to_csv("t.csv", index=False)
    assert "bounds={'d': 'below'}" in cli("cluster", "t.csv", "--out", "plain")
    assert "abruptly" not in cli("cluster", "t.csv", "--out=run", "--bounds=below", "--bounds=A=:1")
    assert "--bounds=a=:1.0" in json.loads(Path("run/summary.json").read_text())["command"]
    assert "other settings" in cli("cluster", "t.csv", "--out", "run", fails=True)
    job = 'input = "t.csv"\noutput = "job"\n[parameters]\nbounds = {"*" = "below", a = [-inf, 1]}'
    Path("job.toml").write_text(job)
    cli("submit", "job.toml")
    assert Path("job/labels.csv").read_text() == Path("run/labels.csv").read_text()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"bounds": "under"}, "'below', 'above'"),
        ({"bounds": {"a": (2, 1)}}, "of column 'a'"),
        ({"bounds": {"z": "below"}}, "no column 'z'"),
        ({"bounds": {"site": "below"}}, "kind is category"),
        ({"bounds": "below", "radius": 1}, "radius"),
    ],
)
def test_bad_bounds_are_named(settings, said):
    with pytest.raises(FlatdistError, match=said):
        FlatClustering(**settings).fit(assay(n=60)[0].assign(site=[*"xy"] * 30))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_code_for_missing_makes_no_cluster_and_stays_as_it_is(dtype):
    table, truth = assay()
    coded = np.log(table).mask(np.random.default_rng(0).random(table.shape) < [0, 0, 0, 0.2], 999.9)
    with pytest.warns(UserWarning, match="999.9 in 'd'.*--missing=999.9"):
        model = FlatClustering().fit(coded := coded.astype(dtype))
    assert agreement(truth, model.labels_) > 0.9
    assert model.mend(coded).equals(coded)


def test_only_columns_that_look_wrong_get_advice():
    def looks(seed):
        rng = np.random.default_rng(seed)
        z, gaps = rng.normal(size=(500, 6)), rng.random((500, 4)) < 0.3
        fine = np.c_[z[:, 0], np.exp(z[:, 1]), rng.exponential(size=500), rng.uniform(18, 80, 500)]
        table = pd.DataFrame(fine).mask(gaps).add_prefix("x")
        table["paid"] = np.exp(3 + z[:, 2]) * gaps[:, 0]
        table["glucose"] = (120 + 20 * z[:, 3]) * (rng.random(500) > 0.05)
        table["low"] = np.where(z[:, 4] > -0.5, np.exp(z[:, 4]), np.nan)
        table["high"] = np.where(z[:, 5] < 0.5, z[:, 5], np.nan)
        with warnings.catch_warnings(action="error"):
            return [column.looks for column in audit(table).columns]

    right = np.array([looks(seed) for seed in range(20)]) == [""] * 5 + ["zeros", "below", "above"]
    assert right.mean(axis=0).min() >= 0.85
