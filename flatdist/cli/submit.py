"""Job files, and the clusters that they name."""

import os
import time
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields
from importlib import import_module
from pathlib import Path
from typing import Any

from flatdist.cli.job import STORE, Job, holds_run, store_of
from flatdist.errors import FlatdistError
from flatdist.execution.scheduler import connect
from flatdist.io.source import Reading
from flatdist.model.settings import Settings
from flatdist.storage.run_store import status

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
#: By kind of cluster: the module and class that start it, and the extra that installs them.
STARTERS = {
    "local": ("distributed", "LocalCluster", ""),
    "slurm": ("dask_jobqueue", "SLURMCluster", "slurm"),
    "kubernetes": ("dask_kubernetes.operator", "KubeCluster", "kubernetes"),
}


@dataclass(frozen=True)
class Place:
    """The [cluster] table of a job file."""

    kind: str = "local"
    address: str | None = None
    workers: int | None = None
    #: Arguments of `distributed.Security`.
    tls: dict[str, Any] = field(default_factory=dict)
    #: Arguments of the class that starts the cluster.
    options: dict[str, Any] = field(default_factory=dict)


def read_job(path: str) -> tuple[Job, Place]:
    """Read a job file. Its relative paths start at its folder."""
    try:
        content = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise FlatdistError(f"Cannot read the job file {path}: {error}.") from error
    given = _checked(
        content, {"input": str, "output": str, "parameters": dict, "cluster": dict}, path
    )
    if absent := {"input", "output"} - set(given):
        raise FlatdistError(f'{path} has no {min(absent)}. Add {min(absent)} = "…" at its top.')
    settings = {own.name: object for own in fields(Settings)}
    others = {
        "id": list,
        "ignore": list,
        "missing": list,
        "kinds": dict,
        "encoding": str,
        "sheet": str,
    }
    chosen = _checked(given.get("parameters", {}), settings | others, "[parameters]")
    ids, ignore, missing = (
        list(map(str, chosen.get(key, ()))) for key in ("id", "ignore", "missing")
    )
    job = Job(
        _beside(path, given["input"]),
        _beside(path, given["output"]),
        Settings(**{key: chosen[key] for key in settings if key in chosen}),
        Reading(missing, chosen.get("encoding", "utf-8"), chosen.get("sheet")),
        ids,
        ignore,
        chosen.get("kinds", {}),
    )
    keys = {"kind": str, "address": str, "workers": int, "tls": dict, "options": dict}
    place = Place(**_checked(given.get("cluster", {}), keys, "[cluster]"))
    if place.kind not in STARTERS:
        raise FlatdistError(f"No cluster of kind {place.kind!r}. Use one of {', '.join(STARTERS)}.")
    return job, place


def _beside(job_file: str, place: str) -> str:
    return (
        place
        if "://" in place
        else os.path.abspath(Path(job_file).parent / Path(place).expanduser())
    )


def _checked(table: dict[str, Any], types: dict[str, Any], where: str) -> dict[str, Any]:
    for key, value in table.items():
        if key not in types:
            raise FlatdistError(f"{where} has an unknown key {key!r}. Use {', '.join(types)}.")
        if not isinstance(value, types[key]):
            raise FlatdistError(f"{key} in {where} must be a {types[key].__name__}, not {value!r}.")
    return table


def arguments_for(place: Place, security: Any) -> dict[str, Any]:
    """Return the arguments that start a cluster. It listens on loopback unless they say not."""
    options: dict[str, Any] = place.options | (
        {"n_workers": place.workers} if place.workers else {}
    )
    if place.kind == "kubernetes":
        if security is not None:
            raise FlatdistError(
                "The Dask operator takes TLS in its cluster spec. Remove [cluster.tls]."
            )
        return options
    options |= {"security": security, "protocol": "tls://"} if security else {}
    if place.kind == "local":
        return LOOPBACK | {"worker_dashboard_address": "127.0.0.1:0"} | options
    own = options.get("scheduler_options", {})
    exposed = "interface" in options or "interface" in own
    scheduler = {key: value for key, value in LOOPBACK.items() if not (exposed and key == "host")}
    return {"n_workers": 1} | options | {"scheduler_options": scheduler | own}


@contextmanager
def connected(place: Place) -> Iterator[Any]:
    """Run the enclosed work on the job's cluster, starting and stopping it if it has no address."""
    from distributed import Client, Security

    with ExitStack() as stack:
        try:
            security = Security(require_encryption=True, **place.tls) if place.tls else None
            if place.address is not None:
                client = stack.enter_context(connect(place.address, security))
            else:
                module, name, extra = STARTERS[place.kind]
                starter = getattr(import_module(module), name)
                cluster = stack.enter_context(starter(**arguments_for(place, security)))
                client = stack.enter_context(Client(cluster))
        except ImportError as error:
            raise FlatdistError(
                f"A {place.kind} cluster needs the extra flatdist[{extra}]."
            ) from error
        except FlatdistError:
            raise
        except (TypeError, ValueError, RuntimeError, OSError) as error:
            raise FlatdistError(f"Cannot start the cluster: {error}. Check [cluster].") from error
        yield client


def describe_status(place: str) -> str:
    """Say in a line how far the job in a folder, a store or a job file has come."""
    output = read_job(place)[0].output if place.endswith(".toml") else place
    output = output.rstrip("/").removesuffix(f"/{STORE}")
    records = store_of(output)
    if not holds_run(output) or (owner := status(records)) is None:
        raise FlatdistError(f"{output} holds no run. Give the output folder of a job.")
    rounds = [name for name in records.names() if name.startswith("round-")]
    n_rounds = sum(records.read(f"{name}/clusters") is not None for name in rounds)
    counted = f", {owner.done:,} of {owner.total:,}" if owner.total > 1 else ""
    advice = " Run the same command again to resume." * (owner.state in ("dead", "stopped"))
    return (
        f"{owner.state}: stage {owner.stage}{counted}; rounds finished: {n_rounds}; process "
        f"{owner.pid} on {owner.host}, last seen {time.time() - owner.seen:,.0f} s ago.{advice}"
    )
