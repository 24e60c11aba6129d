"""Job files, on separately started Dask processes and a real S3 server."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Timer

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from flatdist.cli.submit import Place, arguments_for, read_job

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
def test_a_job_outlasts_a_restart_of_the_s3_server(s3, people, tmp_path):
    from flatdist.cli.job import Job, run_job

    restarts = []

    def interrupt(stage, done, total):
        if stage == "clusters" and not restarts:
            s3.stack.close()
            restarts.append(Timer(1, s3.start))
            restarts[0].start()

    people[0].to_csv(tmp_path / "t.csv", index=False)
    run_job(Job(str(tmp_path / "t.csv"), "s3://bucket/restarted"), interrupt)
    assert restarts
    assert_array_equal(pd.read_csv("s3://bucket/restarted/labels.csv")["cluster"], people[1])


def test_a_store_that_one_worker_cannot_see_is_named(client, tmp_path):
    from zarr.storage import LocalStore

    from flatdist import FlatClustering, FlatdistError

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
        ('input = "a"', "has no output"),
        ('input = "a"\noutput = "b"\n[parameters]\nk = 3', "unknown key 'k'"),
        ('input = "a"\noutput = "b"\n[parameters]\nid = "x"', "must be a list"),
        (JOB.format("a", "b", 'kind = "pbs"'), "No cluster of kind"),
    ],
)
def test_bad_job_files(cli, content, message):
    Path("job.toml").write_text(content)
    assert message in cli("submit", "job.toml", fails=True)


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


def test_the_manifests_follow_their_schemas():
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
    place = read_job(str(DEPLOY / "kubernetes.toml"))[1]
    assert set(arguments_for(place, None)) <= set(signature(KubeCluster.__init__).parameters)
    check = ["-m", "check_jsonschema", "--builtin-schema", "compose-spec", DEPLOY / "compose.yaml"]
    subprocess.run([sys.executable, *check], check=True)
