"""What the command adds to the report and to predictions: reasons, other answers and moves."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from flatdist import FlatClustering


def opened(page, folder):
    page.goto(Path(folder, "report.html").absolute().as_uri())
    return json.loads(Path(folder, "summary.json").read_text())


def nested(seed, sizes):
    centres = np.array([[0, 0, 0], [0, 9, 0], [60, 0, 0], [60, 0, 9]]).repeat(sizes, axis=0)
    rows = centres + np.random.default_rng(seed).normal(size=centres.shape)
    return pd.DataFrame(rows.round(2), columns=list("abc"))


def test_predict_explains_each_row_as_python_does(cli, people):
    table = people[0]
    table.to_csv("t.csv", index=False)
    cli("cluster", "t.csv", "--out", "run", "--id", "code")
    expected = FlatClustering.load("run").explain(table).drop(columns="confidence")
    for name, read in (("why.csv", pd.read_csv), ("why.parquet", pd.read_parquet)):
        cli("predict", "run", "t.csv", "--out", name, "--explain")
        assert list(found := read(name))[:3] == ["code", "cluster", "confidence"]
        assert found[list(expected)].to_numpy().tolist() == expected.to_numpy().tolist()
    assert "CSV or Parquet" in cli(
        "predict", "run", "t.csv", "--out", "w.zarr", "--explain", fails=True
    )


def test_the_report_offers_answers_that_the_command_then_gives_and_shows_who_moved(cli, page):
    nested(0, [160, 120, 80, 40]).to_parquet("may.parquet")
    cli("cluster", "may.parquet", "--out", "may", "--n-clusters", 4)
    others = opened(page, "may")["alternatives"]
    assert page.locator("#answers h3").count() == 1 + len(others) == 3
    assert "labels.parquet" in page.inner_text("#next")
    other, before = others[0], pd.read_parquet("may/labels.parquet")["cluster"]
    assert f"--n-clusters {other['n_clusters']}" in page.inner_text("#answers")
    cli("cluster", "may.parquet", "--out", "other", "--n-clusters", other["n_clusters"])
    after = pd.read_parquet("other/labels.parquet")["cluster"]
    for promised, given in zip(other["clusters"], opened(page, "other")["clusters"], strict=True):
        assert promised["description"] == given["description"]
        shares = before[(after == given["cluster"]) & (before >= 0)].value_counts(normalize=True)
        drawn = {part["cluster"]: part["share"] for part in promised["drawn_from"]}
        assert drawn == pytest.approx(shares.to_dict())

    nested(1, [100, 0, 90, 70]).to_parquet("june.parquet")
    cli("cluster", "june.parquet", "--out", "june", "--previous", "may", "--n-clusters", 3)
    assert {"previous": 3, "cluster": 3, "rows": 70} in opened(page, "june")["moves"]
    assert "70 stay in 3" in page.inner_text("#moves")


def test_guesses_are_counted_at_the_top_and_weigh_less_in_outcomes(cli, page):
    rng, group = np.random.default_rng(0), np.arange(600) % 2
    table = pd.DataFrame(rng.normal(size=(600, 6)) + 5 * group[:, None] * [1, 1, 1, 1, 0, 0])
    table.iloc[:200, :4] = np.nan
    table = table.add_prefix("x").assign(y=rng.normal(10 * group), sold=group)
    table.assign(mail=[f"p{n}@example.org" for n in range(600)]).to_csv("t.csv", index=False)
    cli(
        "cluster", "t.csv", "--out", "run", "--n-clusters", 2, "--outcome", "y", "--outcome", "sold"
    )
    opened(page, "run")
    labels = pd.read_csv("run/labels.csv")
    assert f"({(labels['confidence'] >= 0.8).sum()}) are sure" in page.inner_text(
        "#findings .warning"
    )
    own = [labels["cluster"] == c for c in (0, 1)]
    y, sold = (
        [np.average(table[name][rows], weights=labels["confidence"][rows]) for rows in own]
        for name in ("y", "sold")
    )
    shown = [float(text.strip("%")) for text in page.locator("#outcomes b").all_inner_texts()]
    assert shown[:2] == pytest.approx(y, abs=0.051)
    assert shown[2:] == pytest.approx(100 * np.array(sold), abs=0.51)
    assert "mail" in labels
    assert "@example.org" not in Path("run/report.html").read_text()
