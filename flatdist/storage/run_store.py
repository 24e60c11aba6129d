"""A run's store: whose job it holds, who is working in it, and how far the work has come."""

from __future__ import annotations

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatch
from typing import Any
from uuid import uuid4

import psutil

from flatdist.errors import FlatdistError
from flatdist.storage.records import Records

FORMAT_VERSION = 1
#: Seconds between an owner's signs of life, and of silence after which it counts as dead.
HEARTBEAT, PATIENCE = 1.0, 120.0


@dataclass(frozen=True)
class Owner:
    """One process's lease on a store. Leases are numbered, and the highest one holds it."""

    token: str
    host: str
    pid: int
    started: float
    seen: float
    #: "running", "finished" or "stopped"; `status` also says "dead".
    state: str = "running"
    stage: str = "starting"
    done: int = 0
    total: int = 0

    @property
    def alive(self) -> bool:
        if self.state != "running":
            return False
        if self.host != socket.gethostname():
            return time.time() - self.seen < PATIENCE
        try:
            process = psutil.Process(self.pid)
            same = abs(process.create_time() - self.started) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


class Lease:
    """The right to write to a store. Call it with (stage, done, total) to publish progress."""

    def __init__(self, records: Records, name: str, owner: Owner) -> None:
        self._records, self._name, self.owner = records, name, owner
        self.over = threading.Event()

    def __call__(self, stage: str, done: int, total: int) -> None:
        self.owner = replace(self.owner, stage=stage, done=done, total=total)

    def publish(self, state: str = "running") -> None:
        # A store that fails is reported by the work itself, which must not be masked from here.
        with suppress(FlatdistError):
            owner = replace(self.owner, seen=time.time(), state=state)
            self._records.note(self._name, asdict(owner))

    def beat(self) -> None:
        while not self.over.wait(HEARTBEAT):
            self.publish()


def job_in(records: Records) -> dict[str, Any] | None:
    """Return the description of the store's job, or None for a store with none."""
    attributes = (records.noted("zarr.json") or {}).get("attributes", {})
    version = attributes.get("flatdist_format", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise FlatdistError(
            f"The store {records} has format {version}, from a newer flatdist. Upgrade flatdist."
        )
    return attributes.get("job")


def status(records: Records) -> Owner | None:
    """Return the store's latest owner."""
    owner = _latest(records)[1]
    return (
        replace(owner, state="dead")
        if owner and owner.state == "running" and not owner.alive
        else owner
    )


def _latest(records: Records) -> tuple[int, Owner | None]:
    number = max(map(int, filter(str.isdigit, (records / "owners").names())), default=0)
    noted = records.noted(f"owners/{number}")
    return number, Owner(**noted) if noted else None


def bind(records: Records, job: dict[str, Any]) -> None:
    """Make a store this job's, or refuse it if it holds anything else."""
    job = json.loads(json.dumps(job))
    if job_in(records) is None:
        # A client that was killed within its first write leaves Zarr's draft of it.
        if any(name != "owners" and not fnmatch(name, "zarr*.partial") for name in records.names()):
            raise FlatdistError(
                f"{records} holds files that are not a flatdist run. Give a new or empty store."
            )
        attributes = {"flatdist_format": FORMAT_VERSION, "job": job}
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        records.note("zarr.json", group, exclusive=True)
    stored = job_in(records) or {}
    if changed := [key for key in job if stored.get(key) != job[key]]:
        raise FlatdistError(
            f"The store {records} was written for other {' and '.join(changed)}. Give a new store "
            "or output folder, or delete this one to start afresh."
        )


def release(records: Records) -> None:
    """Delete the work of a job that can never finish, which frees the store for any other."""
    for name in records.names():
        if name.startswith(("round-", "labels-")):
            (records / name).clear()
    records.remove("zarr.json")


@contextmanager
def owning(records: Records) -> Iterator[Lease]:
    """Hold a store for this process, or refuse it if a living one holds it."""
    number, holder = _latest(records)
    name, process = f"owners/{number + 1}", psutil.Process()
    me = Owner(uuid4().hex, socket.gethostname(), os.getpid(), process.create_time(), time.time())
    if not (holder and holder.alive):
        # Nothing says who won an exclusive write, and on object stores the last writer wins.
        records.note(name, asdict(me), exclusive=True)
        holder = Owner(**records.noted(name))
    if holder.token != me.token:
        raise FlatdistError(
            f"Another job (process {holder.pid} on {holder.host}) is using the store {records}. "
            "Wait for it, or give this job a store of its own."
        )
    lease, state = Lease(records, name, me), "stopped"
    heart = threading.Thread(target=lease.beat, daemon=True)
    heart.start()
    try:
        yield lease
        state = "finished"
    finally:
        lease.over.set()
        heart.join()
        lease.publish(state)
