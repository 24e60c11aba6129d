"""A run's store: whose job it holds, who is working in it, and how far the work has come."""

from __future__ import annotations

import json
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatch
from typing import Any
from uuid import uuid4

import fsspec
import psutil

from flatdist.errors import FlatdistError, TryAgain, is_temporary, without_secrets
from flatdist.storage.atomic import leaving_no_empty_folders
from flatdist.storage.records import Records, open_store
from flatdist.storage.remote import holds_objects

FORMAT_VERSION = 2
#: Seconds between an owner's signs of life, and of silence after which it counts as dead.
HEARTBEAT, PATIENCE = 1.0, 120.0
#: Starts the name of the folder, beside a file, that holds the claims on it.
CLAIMS = ".flatdist-claim-"

#: Told (stage, done, total) as the work goes on.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Owner:
    """One process's lease on a store. Leases are numbered, and at most one is alive."""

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
        exists = self.process_exists()
        return time.time() - self.seen < PATIENCE if exists is None else exists

    def process_exists(self) -> bool | None:
        """Ask the operating system. None if it cannot say, as of a process on another host."""
        if self.host != socket.gethostname():
            return None
        try:
            process = psutil.Process(self.pid)
            same = abs(process.create_time() - self.started) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return None


class Lease:
    """The right to write to a store. Call it with (stage, done, total) to publish progress."""

    def __init__(self, records: Records, name: str, owner: Owner, watch: Progress | None) -> None:
        self._records, self._name, self.owner, self._watch = records, name, owner, watch
        self.over = threading.Event()
        #: Whether the store has accepted the job. One that is refused before leaves no claim.
        self.accepted = False

    def __call__(self, stage: str, done: int, total: int) -> None:
        self.owner = replace(self.owner, stage=stage, done=done, total=total)
        if self._watch is not None:
            self._watch(stage, done, total)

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
    """Return the store's living owner, or else its latest."""
    owners = [owner for owner in _claims(records).values() if owner]
    if not owners:
        return None
    owner = next((owner for owner in owners if owner.alive), owners[-1])
    return replace(owner, state="dead") if owner.state == "running" and not owner.alive else owner


def _claims(records: Records) -> dict[int, Owner | None]:
    """Read the claims in order. One that is being written, or was cut short, has no owner."""
    numbers = sorted(map(int, filter(str.isdigit, (records / "owners").names())))
    noted = {number: records.noted(f"owners/{number}") for number in numbers}
    return {number: Owner(**own) if own else None for number, own in noted.items()}


def check(records: Records, job: dict[str, Any]) -> None:
    """Refuse a store that holds anything but this job."""
    if (stored := job_in(records)) is None:
        # A client that was killed within its first write leaves Zarr's draft of it.
        names = [name for name in records.names() if not fnmatch(name, "zarr*.partial")]
        # Another job may have bound the store since it was first read.
        if set(names) - {"owners"} and job_in(records) is None:
            raise FlatdistError(
                f"{records} holds files that are not a flatdist run. Give a new or empty store."
            )
    elif changed := [k for k, own in json.loads(json.dumps(job)).items() if stored.get(k) != own]:
        raise FlatdistError(
            f"The store {records} was written for other {' and '.join(changed)}. Give a new store "
            "or output folder, or delete this one to start afresh."
        )


def bind(records: Records, job: dict[str, Any]) -> None:
    """Make a store that this process owns this job's, or refuse it if it holds anything else."""
    check(records, job)
    if job_in(records) is None:
        attributes = {"flatdist_format": FORMAT_VERSION, "job": job}
        records.note(
            "zarr.json", {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        )


def release(records: Records) -> None:
    """Delete the work of a job that can never finish, which frees the store for any other."""
    for name in records.names():
        if name.startswith(("round-", "labels-", "search-", "pass-")):
            (records / name).clear()
    records.remove("zarr.json")


def _outlasts(records: Records, holder: Owner, place: str) -> bool:
    """Watch a claim until it shows a sign of life, and then return False, or until it lapses."""
    if holder.process_exists():
        return False
    logging.getLogger(__name__).info(
        "waiting up to %.0f s for the claim on %s from %s to lapse", PATIENCE, place, holder.host
    )
    deadline = time.monotonic() + PATIENCE  # the holder's clock may be ahead of ours
    while time.monotonic() < deadline:
        time.sleep(HEARTBEAT)
        now = next((o for o in _claims(records).values() if o and o.token == holder.token), None)
        if now is None or not now.alive:
            break
        if now.seen != holder.seen:
            return False
    return True


def _claim(records: Records, me: Owner, place: str) -> str:
    """Write the next claim if nobody has, and withdraw it if any other turns out to be alive.

    Of two processes, the one that writes later sees the other's claim, so both never go on.
    """

    def settled() -> dict[int, Owner | None]:
        if (claims := _claims(records)) and claims[max(claims)] is None:
            time.sleep(HEARTBEAT)  # for its writer to finish, if it lives
            return _claims(records)
        return claims

    def rival(claims: dict[int, Owner | None]) -> Owner | None:
        others = (o for o in claims.values() if o and o.token != me.token and o not in lapsed)
        return next((owner for owner in others if owner.alive), None)

    lapsed: set[Owner] = set()
    while True:
        if (holder := rival(claims := settled())) is not None:
            if not _outlasts(records, holder, place):
                break
            lapsed.add(holder)
            continue
        me = replace(me, seen=time.time())
        number = max(claims, default=0) + 1
        records.note(name := f"owners/{number}", asdict(me), exclusive=True)
        if (claims := _claims(records)).get(number) == me:
            if (holder := rival(claims)) is None:
                return name
            records.remove(name)
            break
        if number not in claims:
            raise FlatdistError(
                f"The store {records} does not list what was just written to it. Run the job "
                "again, or give it another store."
            )
    raise TryAgain(
        f"Another job (process {holder.pid} on {holder.host}) is using {place}. Wait for it, or "
        "give this job a place of its own."
    )


@contextmanager
def owning(
    records: Records, watch: Progress | None = None, file: str | None = None
) -> Iterator[Lease]:
    """Hold a store for this process, or refuse it if a living one holds it.

    `watch` is told of progress too. Claims that only guard a `file` are not kept afterwards.
    """
    started = psutil.Process().create_time()
    me = Owner(uuid4().hex, socket.gethostname(), os.getpid(), started, time.time())
    name = _claim(records, me, without_secrets(file or f"the store {records}"))
    lease, state, refused = Lease(records, name, me, watch), "stopped", False
    heart = threading.Thread(target=lease.beat, daemon=True)
    try:
        heart.start()
        yield lease
        state = "finished"
    except FlatdistError as error:
        refused = not (lease.accepted or is_temporary(error))
        raise
    finally:
        lease.over.set()
        with suppress(RuntimeError):  # a signal came before it had started
            heart.join()
        if file or refused:
            _withdraw(records, name, earlier_too=bool(file))
        else:
            lease.publish(state)


def _withdraw(records: Records, name: str, earlier_too: bool) -> None:
    with suppress(FlatdistError):
        for number in range(1, int(name.removeprefix("owners/")) if earlier_too else 0):
            records.remove(f"owners/{number}")
        records.remove(name)


@contextmanager
def owning_file(url: str) -> Iterator[None]:
    """Keep other jobs from a file or folder while this one writes it."""
    files, path = fsspec.url_to_fs(url)
    parent, _, name = path.rstrip("/").rpartition("/")
    folder = files.unstrip_protocol(f"{parent}/{CLAIMS}{name}")
    with leaving_no_empty_folders(folder):
        try:
            with owning(Records(open_store(folder)), file=url):
                yield
        finally:
            for own in () if holds_objects(files) else (f"{folder}/owners", folder):
                with suppress(OSError):  # which a killed job may have made; another may be in it
                    files.rmdir(own)
