"""Job files, on separately started Dask processes and a real S3 server."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from threading import Barrier, Timer

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal

from flatdist import FlatClustering, FlatdistError
from flatdist.cli.submit import read_job
from flatdist.dashboard.blobs import Blobs
from flatdist.execution import clusters
from flatdist.execution.clusters import Place, arguments_for
from flatdist.execution.scheduler import compute
from flatdist.io import shelf
from flatdist.io.readers import open_source
from flatdist.io.source import Reading
from flatdist.storage import atomic, run_store
from flatdist.storage.records import Records, open_store
from flatdist.storage.run_store import owning, status

HOST = "127.0.0.1"
JOB = 'input = "{}"\noutput = "{}"\n[parameters]\nid = ["code"]\n[cluster]\n{}\n'


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1]
            for _ in range(count)
        ]


@contextmanager
def running(command, **options):
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def dask_processes(folder, *options, protocol="tcp"):
    """A scheduler and two workers, each in a folder of its own. Yields the address."""
    address = f"{protocol}://{HOST}:{free_ports(1)[0]}"
    common = ["--dashboard-address", f"{HOST}:0", "--no-dashboard", *options]
    scheduler = ["scheduler", "--host", address]
    worker = ["worker", address, "--host", HOST, "--nthreads", "1", "--no-nanny"]
    with ExitStack() as stack:
        for number, command in enumerate([scheduler, worker, worker]):
            (own := folder / f"process-{number}").mkdir()
            stack.enter_context(running([sys.executable, "-m", "dask", *command, *common], cwd=own))
        yield address


class Server:
    def __init__(self, weed, folder):
        names = [
            f"{part}.port{kind}"
            for part in ("s3", "master", "volume", "filer")
            for kind in ("", ".grpc")
        ]
        ports = dict(zip(names, free_ports(8), strict=True))
        self.url, self.stack = f"http://{HOST}:{ports['s3.port']}", ExitStack()
        self.command = [weed, "server", "-s3", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"]
        self.command += [
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
            "-master.volumeSizeLimitMB=64",
        ]
        self.command += ["-volume.max=50", *(f"-{name}={port}" for name, port in ports.items())]

    def start(self):
        self.stack.enter_context(running(self.command))


@pytest.fixture(scope="module")
def s3(program, tmp_path_factory):
    import s3fs

    server = Server(program("weed"), tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch, server.stack:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "dummy-credential")
        patch.setenv("AWS_ENDPOINT_URL", server.url)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", HOST)
        server.start()
        server.files = s3fs.S3FileSystem(skip_instance_cache=True)
        for _ in range(120):
            try:
                server.files.makedirs("bucket", exist_ok=True)
                server.files.pipe("bucket/ready", b"yes")
                break
            except Exception:
                time.sleep(0.5)
        yield server


@pytest.mark.xdist_group("s3")
def test_input_and_store_on_s3_with_workers_that_share_no_folder(s3, cli, people, tmp_path):
    s3.files.pipe("bucket/t.parquet", people[0].to_parquet())
    with dask_processes(tmp_path) as address:
        Path("job.toml").write_text(
            JOB.format("s3://bucket/t.parquet", "s3://bucket/run", f'address = "{address}"')
        )
        assert "2 clusters" in cli("submit", "job.toml")
    assert cli("status", "job.toml").startswith("finished")
    assert_array_equal(pd.read_parquet("s3://bucket/run/labels.parquet")["cluster"], people[1])
    assert b"dummy-credential" not in b"".join(s3.files.cat(s3.files.find("bucket/run")).values())
    assert "hunter2" not in cli("cluster", "s3://me:hunter2@bucket/t.csv", "--out", "a", fails=True)
    cli("predict", "s3://bucket/run", "s3://bucket/t.parquet", "--out", "p.csv")
    assert_array_equal(pd.read_csv("p.csv")["cluster"], people[1])


@pytest.mark.xdist_group("s3")
def test_a_job_of_many_blocks_from_s3_to_s3(s3, cli, tmp_path):
    blobs = Blobs(8, 3, missing=0.1)
    X, truth = blobs.rows(3000), blobs.truth(3000)
    frame = pd.DataFrame(X).add_prefix("x")
    for part in range(3):
        rows = frame[1000 * part : 1000 * (part + 1)]
        s3.files.pipe_file(f"bucket/parts/part.{part}.parquet", rows.to_parquet(index=False))
    zarr.create_array("s3://bucket/t.zarr", data=X, chunks=(1000, 8))
    for folder in ("of[1]/", "of[1]/run.zarr/"):  # as a web console makes them
        s3.files.call_s3("put_object", Bucket="bucket", Key=folder, Body=b"")
    s3.files.pipe_file(bystander := "bucket/of1/run.zarr/search-1/slot-0/c/0/0", b"mine")

    with dask_processes(tmp_path) as address:
        for table, out in (("parts", "of[1]"), ("t.zarr", "of-zarr"), ("t.zarr", "of-zarr")):
            places = f"s3://bucket/{table}", "--out", f"s3://bucket/{out}"
            assert "3 clusters" in cli("cluster", *places, "--scheduler", address)
        places = "s3://bucket/of[1]", "s3://bucket/parts", "--out", "s3://bucket/m.parquet"
        cli("mend", *places, "--scheduler", address)

    def read(folder):
        s3.files.invalidate_cache()
        return pd.concat(pd.read_parquet(s3.files.open(key)) for key in s3.files.find(folder))

    from_zarr = zarr.open("s3://bucket/of-zarr/labels.zarr", mode="r")["cluster"][:]
    for labels in (read("bucket/of[1]/labels.parquet")["cluster"].to_numpy(), from_zarr):
        assert pd.crosstab(truth, labels).max(axis=1).sum() > 2950
    assert read("bucket/m.parquet").notna().sum().sum() == X.size
    assert not [key for key in s3.files.find("bucket") if ".partial" in key or "probe" in key]
    assert not [key for key in s3.files.find("bucket") if run_store.CLAIMS in key]
    assert s3.files.cat_file(bystander) == b"mine"


@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize("kind", ["parquet", "zarr"])
def test_a_folder_that_is_half_committed_cannot_be_read(s3, monkeypatch, kind):
    url = f"s3://bucket/cut.{kind}"

    def write(n):
        with atomic.staging(url) as draft:
            if kind == "zarr":
                zarr.create_array(draft, data=np.full(n, n), chunks=(1,))
            for part in range(n * (kind == "parquet")):
                pd.DataFrame({"n": [n]}).to_parquet(f"{draft}/part-{part}.parquet")

    def read():
        if kind == "zarr":
            return zarr.open_array(url, mode="r")[:].tolist()
        return pd.read_parquet(url, storage_options={"use_listings_cache": False})["n"].tolist()

    def copy_but_one(self, source, target):
        if source.endswith(("/c/1", "/part-1.parquet")):
            raise OSError("the connection is lost")
        self.pipe_file(target, self.cat_file(source))

    write(4)
    assert read() == [4] * 4
    with monkeypatch.context() as patch:
        patch.setattr(fsspec.filesystem("s3"), "cp_file", partial(copy_but_one, s3.files))
        with pytest.raises(FlatdistError, match="connection is lost"):
            write(3)
    with pytest.raises((ValueError, FileNotFoundError)):
        read()
    write(2)
    assert read() == [2] * 2


@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize("where", ["s3", "a folder without hard links"])
def test_of_jobs_that_claim_a_store_at_once_exactly_one_wins(s3, tmp_path, monkeypatch, where):
    def contend(url):
        records = Records(open_store(url))
        together.wait()
        with ExitStack() as stack:
            try:
                stack.enter_context(owning(records))
            except FlatdistError as error:
                return str(error).split(" (")[0]
            finally:
                stack.callback(together.wait)
            return "won"

    monkeypatch.delattr(os, "link")
    together, root = Barrier(4), "s3://bucket" if where == "s3" else tmp_path
    with ThreadPoolExecutor(4) as pool:
        for attempt in range(6):
            outcomes = pool.map(contend, [f"{root}/race-{attempt // 2}"] * 4)
            assert sorted(outcomes) == ["Another job"] * 3 + ["won"]


@pytest.mark.xdist_group("s3")
def test_a_claim_by_another_process_is_seen_and_never_written_over(s3, monkeypatch):
    records = Records(open_store("s3://bucket/claimed"))
    with owning(records) as lease:
        pass
    assert status(records).state == "finished"  # which fills this process's cache of listings
    theirs = json.dumps(vars(lease.owner) | {"token": "theirs", "host": "elsewhere"}).encode()
    s3.files.pipe_file("bucket/claimed/owners/2", theirs)
    monkeypatch.setattr(run_store, "_outlasts", lambda *_: False)  # as if its heart beat
    with pytest.raises(FlatdistError, match="on elsewhere"), owning(records):
        pass
    records.note("owners/2", "mine", exclusive=True)
    assert s3.files.cat_file("bucket/claimed/owners/2") == theirs


@pytest.mark.xdist_group("s3")
def test_a_job_outlasts_restarts_of_the_s3_server(s3, people, monkeypatch):
    from flatdist.cli.job import Job, run_job

    restarts = {}

    def interrupt(stage, done, total):
        if stage in ("survey", "clusters") and stage not in restarts:  # the input, then the store
            s3.stack.close()
            restarts[stage] = Timer(1, s3.start)
            restarts[stage].start()

    monkeypatch.setattr(shelf, "MEMORY_SHARE", 0)
    s3.files.pipe_file("bucket/restart.parquet", people[0].to_parquet())
    run_job(Job("s3://bucket/restart.parquet", "s3://bucket/restarted"), interrupt)
    assert len(restarts) == 2
    labels = pd.read_parquet("s3://bucket/restarted/labels.parquet")
    assert_array_equal(labels["cluster"], people[1])


@pytest.mark.xdist_group("s3")
def test_a_mistyped_bucket_is_not_created(s3, cli, people):
    people[0].to_csv("t.csv", index=False)
    cli("cluster", "t.csv", "--out", "run")
    for job in (["cluster"], ["predict", "run"]):
        assert "no bucket 'bukket'" in cli(*job, "t.csv", "--out", "s3://bukket/a", fails=True)
    with pytest.raises(FlatdistError, match="no bucket"):
        FlatClustering.load("run").save("s3://bukket/model.npz")
    assert s3.files.ls("", refresh=True) == ["bucket"]


@pytest.mark.xdist_group("s3")
def test_a_delta_table_and_a_replaced_object_on_s3(s3, monkeypatch):
    from deltalake import write_deltalake

    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    for x in (1.0, 2.0):
        write_deltalake("s3://bucket/delta", pd.DataFrame({"x": [x]}), mode="overwrite")
    source = open_source("s3://bucket/delta", Reading())
    assert list(source.table.collect()["x"]) == [2]
    for key in s3.files.glob("bucket/delta/*.parquet"):
        s3.files.pipe_file(key, pd.DataFrame({"x": [3.0]}).to_parquet())
    with pytest.raises(FlatdistError, match="changed while"):
        compute(source.stored(["x"]).blocks)


def test_a_store_that_one_worker_cannot_see_is_named(client, tmp_path):
    from zarr.storage import LocalStore

    def move(folder):
        before = os.getcwd()
        os.chdir(folder)
        return before

    blind = sorted(client.nthreads())[0]
    (tmp_path / "elsewhere").mkdir()
    before = client.run(move, tmp_path)
    client.run(move, tmp_path / "elsewhere", workers=[blind])
    home = move(tmp_path)
    try:
        with pytest.raises(FlatdistError, match=f"worker {blind} cannot see"):
            FlatClustering(store=LocalStore("relative")).fit(
                np.random.default_rng(0).random((99, 2))
            )
    finally:
        os.chdir(home)
        client.run(move, before[blind])


def test_tls_settings_pass_through(cli, people, tmp_path):
    from distributed import Security

    temporary = Security.temporary()
    (cert := tmp_path / "cert.pem").write_text(temporary.tls_ca_file)
    (key := tmp_path / "key.pem").write_text(temporary.tls_client_key)
    people[0].to_csv("t.csv", index=False)
    options = ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
    with dask_processes(tmp_path, *options, protocol="tls") as address:
        tls = f'tls_ca_file = "{cert}"\ntls_client_cert = "{cert}"\ntls_client_key = "{key}"'
        Path("job.toml").write_text(
            JOB.format("t.csv", "run", f'address = "{address}"\n[cluster.tls]\n{tls}')
        )
        assert "2 clusters" in cli("submit", "job.toml")


def test_a_local_job_listens_on_loopback_only(cli, people, monkeypatch):
    import psutil

    from flatdist.cli import job

    def listeners():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {c.laddr for p in family for c in p.net_connections() if c.status == "LISTEN"}

    def spy(*arguments, run_job=job.run_job):
        opened.update(listeners() - before)
        return run_job(*arguments)

    opened, before = set(), listeners()
    monkeypatch.setattr(job, "run_job", spy)
    people[0].to_csv("t.csv", index=False)
    Path("job.toml").write_text(JOB.format("t.csv", "run", "workers = 2"))
    cli("submit", "job.toml")
    assert {address.ip for address in opened} == {HOST}
    assert json.loads(Path("run/summary.json").read_text())["n_clusters"] == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("input = ", "Cannot read the job file"),
        ('input = "a"', "there is no output"),
        (
            'input = "a"\noutput = "b"\n[parameters]\nk = 3',
            "k in [parameters] is an unknown key. Use n_clusters",
        ),
        ('input = "a"\noutput = "b"\n[parameters]\nid = "x"', "id in [parameters] is wrong"),
        (JOB.format("a", "b", 'kind = "pbs"'), "No cluster of kind"),
        (JOB.format("a", "b", "workers = -1"), "greater than or equal to 1"),
        (JOB.format("a", "b", "workers = true"), "workers in [cluster] is wrong"),
        (JOB.format("a", "b", "options = {n_workers = 0}"), "n_workers must be"),
        (JOB.format("a", "b", "adress = 'x'"), "adress in [cluster] is an unknown key. Use kind"),
        (JOB.format("a", "b", "address = 'tcp://127.0.0.1:x'"), "no Dask scheduler's address"),
        (JOB.format("", "b", ""), "input is wrong"),
        ('input = "a"\noutput = "b"\n[parameters]\nkinds = {a = 1}', "kinds in [parameters]"),
        ('input = "a"\noutput = "b"\n[parameters]\nmissing = [[1]]', "missing in [parameters]"),
    ],
)
def test_bad_job_files(cli, content, message):
    Path("job.toml").write_text(content)
    assert message in cli("submit", "job.toml", fails=True)


def test_a_job_files_keys_reach_the_job(tmp_path):
    keys = 'id = ["code", 7]\nmissing = [-999, "?"]\nseed = 3\nmin_cluster_size = 0.1'
    text = f'input = "t.csv"\noutput = "s3://b/run"\n[parameters]\n{keys}'
    (tmp_path / "job.toml").write_text(text, "utf-8-sig", newline="\r\n")
    job, place = read_job(str(tmp_path / "job.toml"))
    assert (job.input, job.output, place) == (str(tmp_path / "t.csv"), "s3://b/run", Place())
    assert (job.ids, job.reading.missing) == (["code", "7"], ["-999", "?"])
    assert (job.settings.seed, job.settings.min_cluster_size) == (3, 0.1)


def test_a_kubernetes_cluster_idles_only_once_its_client_is_gone(cluster, monkeypatch):
    """The operator deletes a cluster by the scheduler's `check_idle`. A local one stands in."""

    def idle_for():
        time.sleep(1)
        since = cluster.sync(cluster.scheduler_comm.check_idle)
        return time.time() - since if since else 0

    monkeypatch.setattr(clusters, "KEEP_ALIVE", 0.05)
    monkeypatch.setattr(clusters, "_starter", lambda place: lambda **_: nullcontext(cluster))
    with clusters.connected(Place("kubernetes")):
        assert max(idle_for(), idle_for()) < 0.9
    assert max(idle_for(), idle_for(), idle_for()) > 0.9


def test_every_kubernetes_cluster_has_an_idle_timeout():
    assert arguments_for(Place("kubernetes"), None)["idle_timeout"] == 300
    options = {"custom_cluster_spec": {"spec": {"worker": {"replicas": 8}}}}
    manifest = arguments_for(Place("kubernetes", workers=3, options=options), None)
    assert manifest["custom_cluster_spec"]["spec"] == {
        "worker": {"replicas": 3},
        "idleTimeout": 300,
    }


DEPLOY = Path(__file__).parents[2] / "deploy"


def test_the_slurm_job_makes_a_worker_script_and_listens_only_where_told():
    from dask_jobqueue import SLURMCluster

    place = read_job(str(DEPLOY / "slurm.toml"))[1]
    assert "host" not in arguments_for(place, None)["scheduler_options"]
    options = {key: value for key, value in place.options.items() if key != "interface"}
    with SLURMCluster(
        **arguments_for(Place("slurm", options=options), None) | {"n_workers": 0}
    ) as slurm:
        assert "#SBATCH --cpus-per-task=4" in slurm.job_script()
        assert f"tcp://{HOST}:" in slurm.job_script()
    subprocess.run([shutil.which("sh"), "-n", DEPLOY / "flatdist.sbatch"], check=True)


def test_the_manifests_follow_their_schemas(monkeypatch):
    from importlib.metadata import distribution
    from inspect import signature

    import jsonschema
    import yaml
    from dask_kubernetes.operator import KubeCluster

    package = Path(distribution("dask-kubernetes").locate_file("dask_kubernetes"))
    definition = yaml.safe_load(next(package.rglob("crds/daskcluster.yaml")).read_text())
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    manifest = yaml.safe_load((DEPLOY / "daskcluster.yaml").read_text())
    jsonschema.validate(manifest, schema)
    assert set(manifest["spec"]) <= set(schema["properties"]["spec"]["properties"])
    monkeypatch.chdir(DEPLOY.parent)
    place = read_job(str(DEPLOY / "kubernetes.toml"))[1]
    assert set(arguments_for(place, None)) <= set(signature(KubeCluster.__init__).parameters)
    check = ["-m", "check_jsonschema", "--builtin-schema", "compose-spec", DEPLOY / "compose.yaml"]
    subprocess.run([sys.executable, *check], check=True)
