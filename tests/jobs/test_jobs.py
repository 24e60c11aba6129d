"""The experiments at full size, and the job on large tables at a tiny one."""

import os
from pathlib import Path

import pytest

from jobs import demo, out_of_core
from jobs.papers import deli, mending

PAPER_FILES = Path(os.environ.get("DELI_DATA", "deli-data"))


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


def test_the_out_of_core_job(tmp_path):
    result = out_of_core.measure(tmp_path, "parquet", 20_000)
    assert result["ARI"] == 1
