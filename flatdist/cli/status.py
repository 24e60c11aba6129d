"""How far a job has come: what `flatdist status` says."""

import time
from typing import NamedTuple

import fsspec

from flatdist.cli.job import STORE, SUMMARY, store_of
from flatdist.cli.submit import read_job
from flatdist.errors import without_secrets
from flatdist.storage.remote import patiently
from flatdist.storage.run_store import job_in, status


class Status(NamedTuple):
    output: str
    #: "finished", "running", "stopped", "dead", or "none" for a folder without a run.
    state: str
    stage: str | None = None
    done: int = 0
    total: int = 0
    rounds_finished: int = 0
    host: str | None = None
    pid: int | None = None
    seconds_since_seen: float | None = None

    def __str__(self) -> str:
        if self.pid is None:
            return f"{self.state}: the results are in {self.output}, and its store was deleted."
        counted = f", {self.done:,} of {self.total:,}" if self.total > 1 else ""
        advice = " Run the same command again to resume." * (self.state in ("dead", "stopped"))
        return (
            f"{self.state}: stage {self.stage}{counted}; rounds finished: {self.rounds_finished}; "
            f"process {self.pid} on {self.host}, last seen {self.seconds_since_seen:,.0f} s "
            f"ago.{advice}"
        )


def status_of(place: str) -> Status:
    """Look at the job in a folder, a store or a job file."""
    output = read_job(place)[0].output if place.endswith(".toml") else place
    output = output.rstrip("/").removesuffix(f"/{STORE}")
    (files, path), shown = fsspec.url_to_fs(output), without_secrets(output)

    def holds(name: str) -> bool:
        files.invalidate_cache()
        return patiently(output, files.exists, f"{path}/{name}")

    if not holds(STORE) or (owner := status(records := store_of(output))) is None:
        return Status(shown, "finished" if holds(SUMMARY) else "none")
    job_in(records)  # which refuses a newer format
    names = records.names()
    n_begun = sum(name.startswith(("search-", "round-")) for name in names)
    n_rounds = max(0, n_begun - (not {"pass-1", "labels-1"} & set(names)))
    progress = owner.stage, owner.done, owner.total, n_rounds
    seconds = round(time.time() - owner.seen, 1)
    return Status(shown, owner.state, *progress, owner.host, owner.pid, seconds)
