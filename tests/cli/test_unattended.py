"""What a scheduler sees of a job: states, exit statuses, claims and the log."""

import json
import logging
import os
import socket
import time
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import psutil
import pytest

from flatdist.cli import apply
from flatdist.cli.app import run
from flatdist.cli.job import Job, run_job, store_of
from flatdist.errors import TryAgain
from flatdist.storage import remote, run_store
from flatdist.storage.run_store import Owner, owning


@pytest.fixture
def ask(cli, people, capsys):
    """Run a command with --json beside t.csv, and return its exit status and its answer."""
    people[0].to_csv("t.csv", index=False)

    def call(*arguments):
        capsys.readouterr()
        return run([*arguments, "--json"]), json.loads(capsys.readouterr().out)

    return call


def state(ask):
    code, answer = ask("status", "run")
    return code, answer["state"]


def claim_from_elsewhere(number=1, ago=0):
    owner = Owner("theirs", "elsewhere", 1, 0, time.time() - ago)
    store_of("run").note(f"owners/{number}", asdict(owner))


def test_a_job_is_running_from_its_first_read_to_its_last_write(ask):
    seen = {}
    assert state(ask) == (7, "none")
    assert not Path("run").exists()
    run_job(Job("t.csv", "run"), lambda stage, *_: seen.setdefault(stage, state(ask)))
    assert {"reading", "clusters", "writing"} <= set(seen)
    assert set(seen.values()) == {(4, "running")}
    assert os.listdir("run/run.zarr/owners") == ["1"]
    assert state(ask) == (0, "finished")
    assert run(["cluster", "t.csv", "--out", "run", "--seed", "1"]) == 1
    assert state(ask) == (0, "finished")
    claim_from_elsewhere(2, ago=1000)
    assert state(ask) == (6, "dead")
    store_of("run").clear()
    assert state(ask) == (0, "finished")


def test_a_job_that_fails_while_it_writes_has_not_finished(ask):
    def fail(stage, done, total):
        if stage == "writing":
            raise TryAgain("The store is down.")

    with pytest.raises(TryAgain):
        run_job(Job("t.csv", "run"), fail)
    assert state(ask) == (5, "stopped")


@pytest.mark.parametrize("ago", [0, -1000], ids=["same clock", "a clock that is ahead"])
def test_a_dead_claim_is_waited_out(ask, monkeypatch, ago):
    monkeypatch.setattr(run_store, "HEARTBEAT", 0.02)
    monkeypatch.setattr(run_store, "PATIENCE", 0.3)
    start = time.time()
    claim_from_elsewhere(ago=ago)
    with owning(store_of("run")):
        assert time.time() - start >= 0.3


def test_a_living_claim_on_another_host_is_worth_a_retry(ask, monkeypatch):
    claim_from_elsewhere()
    monkeypatch.setattr(run_store.time, "sleep", lambda _: claim_from_elsewhere())
    assert run(["cluster", "t.csv", "--out", "run"]) == 75
    assert os.listdir("run/run.zarr/owners") == ["1"]


def test_a_process_that_may_not_be_inspected_is_judged_by_its_heartbeat(monkeypatch):
    def deny(pid):
        raise psutil.AccessDenied(pid)

    monkeypatch.setattr(psutil, "Process", deny)
    owners = (Owner("a", socket.gethostname(), 1, 0, time.time() - ago) for ago in (0, 1000))
    assert [owner.alive for owner in owners] == [True, False]


def test_a_server_that_is_down_is_worth_a_retry(ask, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(remote, "PAUSES", (0, 0))
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/t.csv"
        assert run(["cluster", url, "--out", "run"]) == 75


@pytest.mark.parametrize("second", ["predict m.csv", "mend m.csv", "mend m-1.csv"])
def test_of_two_jobs_on_one_output_one_is_refused(ask, cli, monkeypatch, second):
    def write(*arguments, original=apply.write_table):
        monkeypatch.setattr(apply, "write_table", original)
        command, out = second.split()
        codes.append(run([command, "run", "t.csv", "--out", f"./{out}"]))
        original(*arguments)

    codes = []
    cli("cluster", "t.csv", "--out", "run")
    monkeypatch.setattr(apply, "write_table", write)
    cli("mend", "run", "t.csv", "--out", "m.csv", *["--draws", 1] * ("-1" in second))
    assert codes == [75]
    assert sorted(os.listdir()) == [second.split()[1], "run", "t.csv"]


def test_drift_is_told_to_programs_and_can_stop_them(ask, cli, people):
    cli("cluster", "t.csv", "--out", "run")
    code, same = ask("predict", "run", "t.csv", "--out", "same.csv", "--fail-on-drift")
    assert (code, same["written"], same["drift"]["found"], same["n_rows"]) == (0, True, False, 150)
    new = people[0].assign(income=100 * people[0]["income"], town="Oslo").drop(columns="ratio")
    new.to_csv("new.csv", index=False)
    code, other = ask("predict", "run", "new.csv", "--out", "p.csv", "--fail-on-drift")
    assert (code, other["written"], Path("p.csv").exists()) == (3, False, False)
    assert other["drift"]["outside_range"] == {"height": 0, "income": 1, "ratio": 0, "score": 0}
    assert (other["absent_columns"], other["unseen_levels"]) == (["ratio"], {"town": ["Oslo"]})
    assert ask("predict", "run", "new.csv", "--out", "p.csv") == (0, other | {"written": True})
    assert other["drift"]["outlier_share"] == (pd.read_csv("p.csv")["cluster"] == -1).mean() > 0.5


def test_a_model_that_is_cut_short_is_rebuilt(ask, cli, caplog):
    with caplog.at_level(logging.INFO, "flatdist"):
        cli("cluster", "t.csv", "--out", "run")
    assert (caplog.messages[0], caplog.messages[-1]) == ("reading", "writing")
    labels, model = Path("run/labels.csv").read_text(), Path("run/model.npz")
    model.write_bytes(model.read_bytes()[:500])
    assert "command again" in cli("predict", "run", "t.csv", "--out", "p.csv", fails=True)
    assert "rebuilt" in cli("cluster", "t.csv", "--out", "run")
    cli("predict", "run", "t.csv", "--out", "p.csv")
    assert Path("p.csv").read_text() == Path("run/labels.csv").read_text() == labels
