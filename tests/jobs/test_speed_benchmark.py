"""The speed benchmark runs, at a tiny size, and everyone in it does the work."""

import pytest

from jobs.speed import scaling
from jobs.speed.__main__ import main
from jobs.speed.race import GROUPS, contests_of
from jobs.speed.rows import BOTH_FAISS, ari, drawn
from jobs.synthetic import correlated

#: This takes a minute on any input.
SLOW_PEERS = ("dask-ml",)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("group", GROUPS)
def test_each_contest_runs_and_flatdist_does_its_work(group):
    least = 0.3 if group == "classes" else 0.7  # real classes overlap, and the rows are few
    for contest in contests_of(group, 0.002):
        with contest.make() as given:
            quality = contest.quality(given, contest.ours(given))
            assert quality < 0.4 if "RMSE" in contest.name else quality > least, contest.name
            for name, peer in contest.peers.items():
                if name not in SLOW_PEERS:
                    contest.quality(given, peer(given))


@pytest.mark.parametrize("peer", BOTH_FAISS)
def test_faiss_finds_clusters_that_are_far_apart(peer):
    with drawn(correlated, 10_000, 32, 3) as given:
        assert ari(given, BOTH_FAISS[peer](given)) > 0.99


def test_the_command(capsys):
    main(["separate", "--scale", "0.002", "--only", "× 11"])
    assert "NumPy fill, faiss" in capsys.readouterr().out


def test_an_unknown_group_is_refused_before_any_work(capsys):
    with pytest.raises(SystemExit):
        main(["classes", "rows"])
    assert "no group rows" in capsys.readouterr().err


def test_tasks_that_overlap_are_timed_once(monkeypatch):
    clock = scaling.TaskClock()
    with monkeypatch.context() as patch:
        for now, event in enumerate(["pre", "pre", "post", "post", "pre", "post"]):
            patch.setattr(scaling.time, "perf_counter", lambda now=now: now)
            getattr(clock, f"_{event}task")()
    assert clock.seconds == 3 + 1


def test_strong_scaling():
    table = scaling.measure(3000, 5, most_cores=2)
    assert list(table.index) == [1, 2]
    assert table["same labels"].all()
    assert table["outside tasks"].between(0, 1, inclusive="neither").all()
    assert table["ARI"].min() > 0.9
