import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from flatdist import FlatClustering, FlatdistError

FORMAT_1 = Path(__file__).parent / "format-1"


def test_every_damaged_array_of_a_mender_is_refused(people, tmp_path):
    table = people[0].drop(columns="code").assign(stage=np.arange(150) % 4)
    table["later"] = np.where(people[1], np.sin(np.arange(150)), np.nan)
    FlatClustering().fit(table).save(tmp_path / "whole.npz")
    arrays = dict(np.load(tmp_path / "whole.npz"))
    names = [name for name in arrays if name.startswith("mend.") and name[5] in "1acdfilnprswz"]
    shorter = {name: arrays[name][:-1] for name in names if arrays[name].ndim and arrays[name].size}
    indices = ("mend.pairs", "mend.starts", "mend.1.columns", "mend.1.indicates", "mend.1.ranks")
    beyond = {name: arrays[name] + 99 for name in (*indices, "mend.limits", "mend.weights")}
    assert len(shorter) > 20
    for name, damaged in [*shorter.items(), *beyond.items()]:
        np.savez(tmp_path / "damaged.npz", **arrays | {name: damaged})
        with pytest.raises(FlatdistError, match="no whole flatdist model"):
            FlatClustering.load(tmp_path / "damaged.npz")


def test_a_model_of_format_1_mends_and_draws_from_its_own_mixture(cli, tmp_path):
    table = pd.read_csv(FORMAT_1 / "table.csv")
    model = FlatClustering.load(FORMAT_1 / "run")
    used, labels = model.columns_.query("used").index, model.predict(table)
    cli("mend", FORMAT_1 / "run", FORMAT_1 / "table.csv", "--out", "m.csv", "--draws", 1)
    model.save("again.npz")
    with warnings.catch_warnings(action="ignore"):
        mended = model.mend(table)
        pd.testing.assert_frame_equal(FlatClustering.load("again.npz").mend(table), mended)
    for filled in (mended, pd.read_csv("m-1.csv")):
        assert filled[used].notna().all(axis=None)
        assert (model.predict(filled) == labels)[labels >= 0].mean() > 0.97


def test_no_component_of_a_mender_is_a_single_row(people, tmp_path):
    table = people[0].drop(columns="code")
    table.iloc[0, :4] = [300, -9000, 5, 200]
    FlatClustering().fit(table).save(tmp_path / "model.npz")
    arrays = np.load(tmp_path / "model.npz")
    sizes = [arrays[name] for name in arrays if name.startswith("mend.") and "sizes" in name]
    assert np.concatenate(sizes).min() >= 3
