"""Give a job a store that it owns and that every worker can see."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import flatdist
from flatdist.errors import BadCell, FlatdistError
from flatdist.execution.scheduler import client, compute, first_worker, shares_memory
from flatdist.execution.table import task
from flatdist.storage.records import Records, Scratch, open_store
from flatdist.storage.run_store import Lease, bind, check, owning, release
from flatdist.storage.run_store import Progress as Progress


def quiet(stage: str, done: int, total: int) -> None:
    """Ignore progress."""


def open_records(store: Any) -> Records:
    """Open the user's store, or make a temporary one, and check that the workers can use it."""
    if store is not None:
        records = Records(open_store(store))
    elif shares_memory():
        records = Scratch()
    else:
        folder = TemporaryDirectory(prefix="flatdist-", ignore_cleanup_errors=True)
        records = Records(open_store(folder.name), keeper=folder)
    if not shares_memory():
        _check_workers(records, temporary=store is None)
    return records


@contextmanager
def holding(records: Records, job: dict[str, Any] | None, watch: Progress) -> Iterator[Progress]:
    """Own a lasting store for a `job`, and yield where to report progress. None needs no owner.

    A caller that owns the store already gives its lease as `watch`.
    """
    if job is None:
        yield watch
        return
    check(records, job)  # so that a store which is refused gains no claim
    with nullcontext(watch) if isinstance(watch, Lease) else owning(records, watch) as lease:
        bind(records, job)
        lease.accepted = True
        try:
            yield lease
        except BadCell:
            release(records)  # or it would refuse the corrected table
            raise


def _sees(records: Records, name: str) -> bool:
    try:
        records.note(f"{name}-reply", True)
        return bool(records.noted(name))
    except FlatdistError:
        return False


def _ask_workers(cluster: Any, *call: Any) -> dict[str, Any]:
    """Return each worker's answer or error, except from those that leave meanwhile."""
    answers = cluster.run(*call, on_error="return")
    return {worker: own for worker, own in answers.items() if not isinstance(own, OSError)}


def _check_versions(cluster: Any) -> None:
    # By name, since a function of ours cannot be unpickled where flatdist is not installed.
    versions = _ask_workers(cluster, eval, "__import__('flatdist').__version__", {})
    for worker, version in versions.items():
        if version != (ours := flatdist.__version__):
            has = f"flatdist {version}" if isinstance(version, str) else "no flatdist"
            raise FlatdistError(
                f"The worker {worker} has {has}, and this client has {ours}. Install the "
                "same version everywhere."
            )


def _check_workers(records: Records, temporary: bool) -> None:
    if (cluster := client()) is not None:
        _held = first_worker(cluster)
        _check_versions(cluster)
    name = f"owners/probe-{uuid4().hex}"
    records.note(name, True)
    try:
        sights = {} if cluster is None else _ask_workers(cluster, _sees, records, name)
        sights = sights or {"process": compute([task("probe", _sees, records, name)])[0]}
        blind = [worker for worker, sees in sights.items() if sees is not True]
        if blind or not records.noted(f"{name}-reply"):
            which = "a temporary store on this machine" if temporary else f"the store {records}"
            raise FlatdistError(
                f"The worker {(blind or list(sights))[0]} cannot see or write to {which}. Give a "
                "store that all workers share: a shared folder, or an s3:// URL."
            )
    finally:
        records.remove(name)
        records.remove(f"{name}-reply")
