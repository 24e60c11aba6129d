"""Reach or start the Dask cluster of a job."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from flatdist.errors import FlatdistError
from flatdist.execution.memory import memory_limit
from flatdist.execution.scheduler import connect, meanwhile
from flatdist.model.settings import require_count

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
#: By kind of cluster: the module and class that start it, and the extra that installs them.
STARTERS = {
    "local": ("distributed", "LocalCluster", ""),
    "slurm": ("dask_jobqueue", "SLURMCluster", "slurm"),
    "kubernetes": ("dask_kubernetes.operator", "KubeCluster", "kubernetes"),
}
#: Seconds without a task after which the operator deletes a Kubernetes cluster, and between the
#: empty tasks by which a living client prevents that.
IDLE_TIMEOUT, KEEP_ALIVE = 300, 20.0


@dataclass(frozen=True)
class Place:
    """Where a job runs: at a scheduler's `address`, or else on a new cluster of some `kind`."""

    kind: str = "local"
    address: str | None = None
    workers: int | None = None
    #: Arguments of `distributed.Security`.
    tls: dict[str, Any] = field(default_factory=dict)
    #: Arguments of the class that starts the cluster.
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.kind not in STARTERS:
            raise FlatdistError(
                f"No cluster of kind {self.kind!r}. Use one of {', '.join(STARTERS)}."
            )
        for name, count in (
            ("workers", self.workers),
            ("n_workers", self.options.get("n_workers")),
        ):
            if count is not None:
                require_count(name, count)


class CannotStart(FlatdistError):
    """A cluster refused its settings. Whoever took them from the user knows where to point."""


@contextmanager
def connected(place: Place) -> Iterator[Any]:
    """Run the enclosed work on a cluster, starting and stopping it if it has no address."""
    from distributed import Client, Security

    with ExitStack() as stack:
        try:
            security = Security(require_encryption=True, **place.tls) if place.tls else None
            if place.address is not None:
                client = stack.enter_context(connect(place.address, security))
            else:
                cluster = stack.enter_context(_starter(place)(**arguments_for(place, security)))
                client = stack.enter_context(Client(cluster))
        except FlatdistError:
            raise
        except (TypeError, ValueError, LookupError, RuntimeError, OSError) as error:
            raise CannotStart(f"Cannot start the cluster: {error}.") from error
        if place.kind == "kubernetes":
            stack.enter_context(meanwhile(lambda: client.submit(int, pure=False), KEEP_ALIVE))
        yield client


def _starter(place: Place) -> Any:
    module, name, extra = STARTERS[place.kind]
    try:
        return getattr(import_module(module), name)
    except ImportError as error:
        raise FlatdistError(f"A {place.kind} cluster needs the extra flatdist[{extra}].") from error


def arguments_for(place: Place, security: Any) -> dict[str, Any]:
    """Return the arguments that start a cluster. It listens on loopback unless they say not."""
    options: dict[str, Any] = place.options | (
        {"n_workers": place.workers} if place.workers else {}
    )
    if place.kind == "kubernetes":
        if security is not None:
            raise CannotStart("The Dask operator takes TLS in its cluster spec, and not as tls.")
        return _for_kubernetes(options)
    options |= {"security": security, "protocol": "tls://"} if security else {}
    if place.kind == "local":
        return _for_this_machine(options)
    own = options.get("scheduler_options", {})
    exposed = "interface" in options or "interface" in own
    scheduler = {key: value for key, value in LOOPBACK.items() if not (exposed and key == "host")}
    return {"n_workers": 1} | options | {"scheduler_options": scheduler | own}


def _for_this_machine(options: dict[str, Any]) -> dict[str, Any]:
    from dask.system import CPU_COUNT
    from distributed.deploy.utils import nprocesses_nthreads

    if threads := options.get("threads_per_worker"):
        n_workers = max(1, CPU_COUNT // threads)
    else:
        n_workers = nprocesses_nthreads()[0] if options.get("processes", True) else 1
    share = memory_limit() // options.get("n_workers", n_workers)
    return LOOPBACK | {"worker_dashboard_address": "127.0.0.1:0", "memory_limit": share} | options


def _for_kubernetes(options: dict[str, Any]) -> dict[str, Any]:
    """Make the cluster end when idle, since a client that is killed cannot delete it."""
    import yaml

    options = {"idle_timeout": IDLE_TIMEOUT} | options
    if (given := options.get("custom_cluster_spec")) is None:
        return options
    # KubeCluster ignores its other arguments once it has a manifest.
    manifest = (
        yaml.safe_load(Path(given).read_bytes()) if isinstance(given, str) else deepcopy(given)
    )
    manifest["spec"].setdefault("idleTimeout", options["idle_timeout"])
    if "n_workers" in options:
        manifest["spec"]["worker"]["replicas"] = options["n_workers"]
    return options | {"custom_cluster_spec": manifest}
