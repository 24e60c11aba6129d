"""The experiments at full size, and the benchmarks at a tiny one."""

import os
from pathlib import Path

import pytest

from jobs import demo, out_of_core
from jobs.accuracy import ablation
from jobs.accuracy.__main__ import main as accuracy
from jobs.papers import deli, mending
from jobs.speed.__main__ import main as speed
from jobs.speed.race import GROUPS, contests_of

PAPER_FILES = Path(os.environ.get("DELI_DATA", "deli-data"))
#: These take a minute on any input.
SLOW_PEERS = ("dask-ml", "KNNImputer, fast_hdbscan")


def test_the_paper_keeps_90_of_190_pairs_and_its_spread_falls():
    summary = mending.summarise(mending.run(repeats=6))
    assert summary.iloc[:, :3].drop_duplicates().to_numpy().tolist() == [[45, 45, 100]]
    assert (summary.filter(like="spread").diff()[1:] < 0).all(axis=None)


@pytest.mark.skipif(not PAPER_FILES.is_dir(), reason="DELI_DATA names no folder")
def test_the_deli_paper_on_its_own_files():
    found = deli.summarise(list(deli.paper_sets(PAPER_FILES)))
    assert list(found["clusters"]) == [3, 2, 5, 5, 4, 2, 2, 4, 33]
    assert list(found["core"]) == [148, 387, 350, 43, 92, 59, 21, 188, 1980]
    assert list(found["outliers"]) == [0, 4, 18, 5, 7, 0, 13, 3, 12]
    assert list(deli.sporulation(PAPER_FILES).loc["complete"]) == [[219, 62, 50, 17], 277, 126]


def test_the_demo(tmp_path, capsys):
    assert demo.main(tmp_path) == 0
    assert "clusters in 908 rows" in capsys.readouterr().out


def test_the_accuracy_benchmark(tmp_path, capsys):
    accuracy(["--tables", "iris", "--gaps", "25%", "--seeds", "1", "--out", str(tmp_path)])
    assert "best peer" in capsys.readouterr().out
    scores = ablation.run(["wine"], 1)["ARI"]
    assert scores["flatdist"] > scores["without merging"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("group", GROUPS)
def test_each_speed_contest_runs_and_flatdist_does_its_work(group):
    for contest in contests_of(group, 0.002):
        with contest.make() as given:
            quality = contest.quality(given, contest.ours(given))
            assert quality < 0.4 if "RMSE" in contest.name else quality > 0.7, contest.name
            for name, peer in contest.peers.items():
                if name not in SLOW_PEERS:
                    contest.quality(given, peer(given))


def test_the_speed_command(capsys):
    speed(["density", "--scale", "0.002", "--only", "DeLi"])
    assert "Shapely" in capsys.readouterr().out


def test_the_out_of_core_job(tmp_path):
    result = out_of_core.measure(tmp_path, "parquet", 20_000)
    assert result["ARI"] == 1
