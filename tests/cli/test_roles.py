import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal

from flatdist import FlatClustering
from flatdist.cli.submit import read_job

EVERYTHING = shlex.split(
    "--columns HEIGHT --columns ratio --columns income --weight W --outcome town --outcome score "
    "--column-weight Height=2 --id code --kind income=measurement"
)


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_text())


@pytest.fixture
def table(cli, people):
    table = people[0].assign(w=1 + 4 * people[1] + np.arange(150) % 2)
    table.to_csv("t.csv", index=False)
    return table


def test_the_options_give_what_python_does(cli, table):
    printed = cli("cluster", "t.csv", "--out", "run", *EVERYTHING)
    loaded, summary = FlatClustering.load("run"), summary_of("run")
    assert loaded.columns_.query("used").index.tolist() == ["height", "income", "ratio"]
    assert loaded.column_weights == {"height": 2}
    assert loaded.kinds["income"] == "measurement"
    model = FlatClustering(**loaded.get_params()).fit(table, sample_weight=table["w"])
    assert_array_equal(pd.read_csv("run/labels.csv")["cluster"], model.labels_)
    expected = model.summary(["town", "score"])
    pd.testing.assert_frame_equal(loaded.summary(), model.summary(), check_dtype=False)
    assert expected["rows"].tolist() == [60, 90]  # by falling weight
    for found, name in zip(summary["outcomes"], ["town=Derby", "town=Åby", "score"], strict=True):
        for ours, theirs in (("value", found["measure"]), ("low", "low"), ("rows", "rows")):
            values = [cluster[ours] for cluster in found["clusters"]]
            assert values == pytest.approx(expected[f"{name} {theirs}"].tolist())
    assert "town is Derby: 100% (" in printed
    assert "weighted by w" in printed
    assert "2 clusters" in cli(*shlex.split(summary["command"])[1:])
    assert summary_of("run") == summary


def test_weights_and_outcomes_of_many_blocks_on_a_cluster(cli, cluster):
    rng, group = np.random.default_rng(0), np.arange(6000) % 3 // 2
    X = np.c_[rng.normal(size=(6000, 4)) + 9 * group[:, None], rng.random(6000)]
    Path("t").mkdir()
    for part, rows in enumerate(np.split(X, 3)):
        pd.DataFrame(rows).rename(columns=str).to_parquet(f"t/{part}.parquet")
    zarr.create_array("t.zarr", data=X)
    for name, scheduler in (("t", cluster.scheduler_address), ("t.zarr", "threads")):
        options = "--weight", 4, "--outcome", 3, "--scheduler", scheduler
        cli("cluster", name, "--out", f"{name}-run", *options)
        labels = FlatClustering.load(f"{name}-run").predict(X)
        means = [np.average(X[labels == c, 3], weights=X[labels == c, 4]) for c in (0, 1)]
        found = summary_of(f"{name}-run")["outcomes"][0]["clusters"]
        assert [own["value"] for own in found] == pytest.approx(means)


def test_a_previous_run_keeps_its_numbers_and_the_new_and_the_gone_are_named(cli, page):
    rng, centres = np.random.default_rng(0), 20 * np.eye(4)
    for name, sizes in (("may", [200, 150, 100, 0]), ("june", [80, 0, 160, 240])):
        rows = centres.repeat(sizes, axis=0) + rng.normal(size=(sum(sizes), 4))
        frame = pd.DataFrame(rows, columns=list("abcd"))
        frame.iloc[:, :: 1 if name == "may" else -1].to_csv(f"{name}.csv", index=False)
    cli("cluster", "may.csv", "--out", "may")
    assert "New: 3. Gone: 1." in cli("cluster", "june.csv", "--out", "june", "--previous", "may")
    labels = pd.read_csv("june/labels.csv")["cluster"]
    assert (labels == np.repeat([0, 2, 3], [80, 160, 240])).mean() > 0.99
    summary = summary_of("june")
    assert summary["previous"] == {"run": "may", "new": [3], "gone": [1]}
    for cluster, column in zip(summary["clusters"], "acd", strict=True):
        assert cluster["rows"] == (labels == cluster["cluster"]).sum()
        assert f"high {column} " in cluster["description"]
    page.goto(Path("june/report.html").absolute().as_uri())
    assert "New: 3. Gone: 1." in page.inner_text("#findings")
    for selector in ("[id^=picture-number-]", "[id^=tree-leaf-]", "#profiles thead th + th"):
        assert sorted(map(str.strip, page.locator(selector).all_text_contents())) == list("023")
    cli(*shlex.split(summary["command"])[1:])
    assert "another --previous" in cli("cluster", "june.csv", "--out", "june", fails=True)
    assert pd.read_csv("june/labels.csv")["cluster"].equals(labels)


def test_a_job_file_takes_every_option(cli, table):
    cli("cluster", "t.csv", "--out", "before")
    Path("job.toml").write_text(
        'input = "t.csv"\noutput = "run"\n[parameters]\ncolumns = ["height", "ratio"]\n'
        'weight = "w"\noutcome = ["town"]\nprevious = "before"\ncolumn_weights = { ratio = 2 }\n'
        'delimiter = ","\ndecimal = "."\nheader = true\nskip = 0\n'
    )
    words = shlex.split(read_job("job.toml")[0].command)
    assert set(words) >= {
        *("--columns=height", "--columns=ratio", "--weight=w", "--outcome=town", "--header"),
        *("--column-weight=ratio=2.0", "--delimiter=,", "--decimal=.", "--skip=0"),
        f"--previous={Path('before').absolute()}",
    }
    assert "New: none. Gone: none." in cli(*words[1:])


def test_a_chosen_column_that_the_audit_leaves_out_is_named(cli, table):
    printed = cli("cluster", "t.csv", "--out", "run", "--columns", "height", "--columns", "code")
    assert "leaves out 'code' (identifier) despite --columns" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--columns height,ratio", "no column 'height,ratio', which --columns names"),
        ("--outcome nope", "which --outcome names"),
        ("--columns height --outcome height", "Drop one of the two"),
        ("--weight ratio", "has no weight in 'ratio'"),
        ("--weight negative", "Row 1 has the weight '-1.5'"),
        ("--weight zero", "are zero in all"),
        ("--outcome typo", "row 150 has 'x'"),
        ("--column-weight height", "gives no weight"),
        ("--column-weight height=0", "must be a positive number"),
        ("--column-weight code=2", "has a weight but is not clustered"),
        ("--previous nowhere", "holds no whole flatdist model"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_folder_free(cli, table, options, message):
    table = table.assign(negative=-1.5, zero=0, typo=[*range(149), "x"])
    table.to_csv("t.csv", index=False)
    options = ["--ignore", "typo", *options.split()]
    assert message in cli("cluster", "t.csv", "--out", "run", *options, fails=True)
    assert not Path("run/labels.csv").exists()
    cli("cluster", "t.csv", "--out", "run", "--ignore", "typo", "--n-clusters", 1)
