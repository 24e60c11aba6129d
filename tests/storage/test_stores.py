import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from flatdist import FlatClustering, FlatdistError
from flatdist.storage.atomic import writing
from flatdist.storage.migrations import only_renumbers
from flatdist.storage.records import Records, open_store
from flatdist.storage.run_store import bind, owning, status

#: A run that format 1 wrote. Every later release must open it, so never write it again.
FORMAT_1 = Path(__file__).parent / "format-1"
#: The same with categories, a skewed column, correlations, outliers and two files, and a store that
#: Python wrote for its columns a to d. Their midpoints are left out.
MIXED_1 = Path(__file__).parent / "format-1-mixed"
#: What format 2 stored for that table, and how it mended the second file.
FORMAT_2 = Path(__file__).parent / "format-2"
DAMAGE = {
    "deleted": Path.unlink,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:5]),
    "emptied": lambda path: path.write_bytes(b""),
    "changed": lambda path: path.write_bytes(path.read_bytes()[:-1] + b"x"),
}


@pytest.fixture
def records(tmp_path):
    return Records(open_store(tmp_path / "store"))


@pytest.mark.parametrize("file", ["c/0", "zarr.json"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_record_is_recomputed_or_reported_but_never_read(records, tmp_path, file, damage):
    records.write("a", np.arange(9.0))
    assert_array_equal(records.checkpoint("a", np.zeros, 9), np.arange(9.0))
    DAMAGE[damage](tmp_path / "store/a" / file)
    with pytest.raises(FlatdistError, match="missing or damaged"):
        records.require("a")
    assert_array_equal(records.checkpoint("a", np.ones, 9), 1)


def test_a_store_takes_one_job_and_one_owner_at_a_time(records):
    records.note("zarr.0123abcd.partial", "left by a killed client")
    bind(records, {"data": 1, "settings": 2})
    with pytest.raises(FlatdistError, match="other data"):
        bind(records, {"data": 3, "settings": 2})
    with owning(records), pytest.raises(FlatdistError, match="Another job"), owning(records):
        pass
    with owning(records):
        assert status(records).state == "running"
    assert status(records).state == "finished"


def test_a_folder_of_other_files_is_no_store(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(FlatdistError, match="not a flatdist run"):
        FlatClustering(store=tmp_path).fit(np.random.default_rng(0).random((50, 2)))
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail():
        with writing(str(tmp_path / "a")) as file:
            file.write(b"new")
            raise OSError(28, "No space left on device")

    (tmp_path / "a").write_text("old")
    with pytest.raises(FlatdistError, match="No space left"):
        fail()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_a_saved_model_answers_as_the_fitted_one(people, tmp_path):
    table, model = people[0], FlatClustering(random_state=3).fit(people[0])
    model.save(tmp_path / "model")
    loaded = FlatClustering.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))
    pd.testing.assert_frame_equal(loaded.mend(table), model.mend(table))
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())


def test_broken_and_newer_models_are_refused(tmp_path):
    (tmp_path / "cut").write_bytes((FORMAT_1 / "run/model.npz").read_bytes()[:500])
    with pytest.raises(FlatdistError, match="no whole flatdist model"):
        FlatClustering.load(tmp_path / "cut")
    np.savez(
        tmp_path / "new", header=np.frombuffer(json.dumps({"flatdist_model": 99}).encode(), "u1")
    )
    with pytest.raises(FlatdistError, match="newer flatdist"):
        FlatClustering.load(tmp_path / "new.npz")


def test_what_format_1_stored_still_opens(cli, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    expected = pd.read_csv("labels.csv")
    assert cli("status", "run").startswith("finished")
    cli("predict", "run", "table.csv", "--out", "predicted.csv")
    cli("cluster", "table.csv", "--out", "run")
    for name in ("predicted.csv", "run/labels.csv"):
        assert_allclose(pd.read_csv(name), expected, atol=1e-3)


def test_a_format_1_model_with_categories_gives_its_labels_and_mends(cli, tmp_path):
    shutil.copytree(MIXED_1, tmp_path, dirs_exist_ok=True)
    cli("predict", "run", "part-*.csv", "--out", "predicted.csv")
    assert_allclose(pd.read_csv("predicted.csv"), pd.read_csv("labels.csv"), atol=1e-3)
    table, model = pd.read_csv("part-2.csv"), FlatClustering.load("run")
    assert set(model.mend(table)["town"]) == {"x", "y", "z"}
    model.save("again.npz")
    assert_array_equal(FlatClustering.load("again.npz").predict(table), model.predict(table))


def test_a_format_1_folder_resumes_with_its_labels_and_model_but_not_for_other_data(cli, tmp_path):
    shutil.copytree(MIXED_1, tmp_path, dirs_exist_ok=True)
    cli("cluster", "part-*.csv", "--out", "run")
    assert_allclose(pd.read_csv("run/labels.csv"), pd.read_csv("labels.csv"), atol=1e-3)
    assert Path("run/model.npz").read_bytes() == (MIXED_1 / "run/model.npz").read_bytes()
    pd.read_csv("part-2.csv").iloc[::-1].to_csv("part-2.csv", index=False)
    assert "other data" in cli("cluster", "part-*.csv", "--out", "run", fails=True)


def test_a_format_2_folder_gives_its_labels_and_fills_and_resumes(cli, tmp_path):
    shutil.copytree(FORMAT_2, tmp_path, dirs_exist_ok=True)
    for part in MIXED_1.glob("part-*.csv"):
        shutil.copy(part, tmp_path)
    expected = pd.read_csv("run/labels.csv")
    cli("predict", "run", "part-*.csv", "--out", "predicted.csv")
    cli("mend", "run", "part-2.csv", "--out", "again.csv")
    pd.testing.assert_frame_equal(*map(pd.read_csv, ("again.csv", "mended.csv")), atol=1e-3)
    cli("cluster", "part-*.csv", "--out", "run")
    for name in ("predicted.csv", "run/labels.csv"):
        assert_allclose(pd.read_csv(name), expected, atol=1e-3)


def test_a_format_1_store_resumes_from_python(tmp_path):
    shutil.copytree(MIXED_1 / "store", tmp_path / "store")
    X = pd.concat(map(pd.read_csv, sorted(MIXED_1.glob("part-*.csv"))))[[*"abcd"]].to_numpy()
    model = FlatClustering(store=tmp_path / "store").fit(X)
    assert_array_equal(model.labels_, np.load(MIXED_1 / "store-labels.npy"))
    assert np.mean(model.predict(X) == model.labels_) > 0.9


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_with_any_array_damaged_is_refused(version, people, tmp_path):
    path = MIXED_1 / "run/model.npz"
    if version == 2:
        FlatClustering().fit(people[0]).save(path := tmp_path / "model.npz")
    arrays = {name: own for name, own in np.load(path).items() if not name.startswith("mend.")}
    changes = [(name, own[:-1]) for name, own in arrays.items() if len(own)]
    changes += [
        (name, own + 1000)
        for name, own in arrays.items()
        if own.dtype.kind == "i" and name != "indicates"
    ]
    changes += [
        (name, own * np.nan) for name, own in arrays.items() if own.dtype.kind == "f" and own.size
    ]
    for name, changed in changes:
        np.savez(tmp_path / "damaged.npz", **{**np.load(path), name: changed})
        with pytest.raises(FlatdistError, match="no whole flatdist model"):
            FlatClustering.load(tmp_path / "damaged.npz")


def test_only_a_run_from_before_refits_keeps_to_renumbering(people, tmp_path):
    FlatClustering(store=tmp_path).fit(people[0])
    old, new = (Records(open_store(own)) for own in (FORMAT_2 / "run" / "run.zarr", tmp_path))
    assert [only_renumbers(own / "pass-1") for own in (old, new)] == [True, False]
