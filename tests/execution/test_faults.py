"""Kill real workers and real clients."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
import zarr
from distributed import Client, LocalCluster, WorkerPlugin
from numpy.testing import assert_array_equal

import flatdist
from flatdist import DBSCAN, FlatClustering, FlatdistError
from flatdist.cli.status import status_of
from flatdist.dashboard.blobs import Blobs

X = Blobs(8, 4, spread=2).rows(60_000)


@pytest.fixture(scope="module")
def doomed():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def table(tmp_path):
    return zarr.create_array(tmp_path / "table.zarr", data=X, chunks=(10_000, 8))


@pytest.mark.parametrize("stage", ["sample", "find-midpoints", "neighbours", "assign", "link"])
def test_a_worker_killed_in_any_stage_changes_nothing(doomed, table, tmp_path, stage):
    class Killer(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if str(key).startswith(stage) and finish == "executing":
                with suppress(FileExistsError):
                    (tmp_path / "killed").touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)

    points = np.random.default_rng(0).normal(size=(40_000, 2))
    model, data = (DBSCAN(0.03), points) if stage == "link" else (FlatClustering(), table)
    expected = np.asarray(model.fit(data).labels_)
    with Client(doomed) as client:
        client.wait_for_workers(2)
        client.register_plugin(Killer(), name="killer")
        assert_array_equal(model.fit(data).labels_, expected)
    assert (tmp_path / "killed").exists()


def test_a_worker_with_another_version_is_named(client, monkeypatch):
    monkeypatch.setattr(flatdist, "__version__", "9.9")
    with pytest.raises(FlatdistError, match=r"worker tcp://127.0.0.1:\d+ has flatdist 0.*has 9.9"):
        FlatClustering().fit(X)


def start(*options, job=("cluster", "table.zarr", "--out", "run")):
    command = [sys.executable, "-m", "flatdist", *job, *options]
    # Tests that run in the background inherit a Ctrl-C that is ignored.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=listen
    )


def wait_for(path, process):
    while not list(Path("run").glob(path)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)


@pytest.mark.parametrize(
    "moment", ["run.zarr", "run.zarr/search-*/*/slot-0", "run.zarr/pass-1/block-0", "labels.zarr*"]
)
def test_a_killed_client_resumes_and_repeats_no_finished_round(cli, table, moment):
    with start() as process:
        wait_for(moment, process)
        process.kill()
    assert not Path("run/summary.json").exists()
    rounds = {p: p.stat().st_mtime_ns for p in Path("run").glob("run.zarr/pass-1/model/c/0")}
    if "block" in moment or "labels" in moment:
        assert rounds
        assert status_of("run").state == "dead"
    cli("cluster", "table.zarr", "--out", "run")
    assert rounds == {path: path.stat().st_mtime_ns for path in rounds}
    assert_array_equal(zarr.open("run/labels.zarr")["cluster"], FlatClustering().fit(X).labels_)
    assert not list(Path("run").glob("*.partial"))


def test_a_second_job_is_refused_while_the_first_lives(cli, table):
    with start() as process:
        wait_for("run.zarr/search-*/*/slot-0", process)
        process.send_signal(signal.SIGSTOP)
        try:
            assert status_of("run").state == "running"
            assert "Another job" in cli("cluster", "table.zarr", "--out", "run", fails=True)
        finally:
            process.send_signal(signal.SIGCONT)
    assert process.returncode == 0


def test_ctrl_c_leaves_no_process_behind(cli, table):
    with start("--scheduler", "processes", "--workers", "2") as process:
        wait_for("run.zarr/search-*/*/slot-0", process)
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert children
    left = psutil.wait_procs(children, timeout=10)[1]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in left)
    assert status_of("run").state == "stopped"


def test_sigterm_releases_the_claim_and_the_log_has_plain_lines(cli, table):
    with start() as process:
        wait_for("run.zarr/search-*/*/slot-0", process)
        process.terminate()
        log = process.stderr.read()
    assert process.returncode == 143
    assert re.fullmatch(r"\S+ reading\n(\d{4}-\S+ [\w ,]+\n)+", log)
    assert status_of("run").state == "stopped"


@pytest.mark.parametrize(
    "job", ["cluster table.zarr --out run --scheduler processes --workers 2", "submit job.toml"]
)
def test_a_killed_client_leaves_no_process_behind(cli, table, job):
    Path("job.toml").write_text('input = "table.zarr"\noutput = "run"\n[cluster]\nworkers = 1')
    with start(job=job.split()) as process:
        wait_for("run.zarr/search-*/*/slot-0", process)
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert children
    deadline = time.monotonic() + 60
    while (left := list(filter(lives, children))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for child in left:
        child.kill()
    assert not left


def lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_store_with_no_room_is_reported_and_the_job_resumes(cli, table):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        assert "has room" in cli("cluster", "table.zarr", "--out", "run", fails=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "4 clusters" in cli("cluster", "table.zarr", "--out", "run")
