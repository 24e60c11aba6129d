"""Time the contestants of one contest, and watch their memory."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pkgutil import resolve_name
from threading import Event, Thread
from typing import Any

import pandas as pd
import psutil

from jobs.speed.contest import Contest

#: By group, the function that gives its contests, as "module:name" in this package.
GROUPS = {
    **{name: f"tables:{name}" for name in ("classes", "separate", "many", "most")},
    "evidence": "analysis:evidence",
    **{name: f"{name}:contests" for name in ("analysis", "flats", "cluster", "files", "density")},
}
#: Each contestant runs this often, and its best time counts, unless that takes over this long.
REPEATS, PATIENCE = 4, 3.0


def _resident() -> int:
    total, me = 0, psutil.Process()
    for process in [me, *me.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


@contextmanager
def watching_memory() -> Iterator[list[float]]:
    """Yield a list that comes to hold the most megabytes that the enclosed work added."""
    base, peak, over = _resident(), [0.0], Event()
    start = time.perf_counter()

    def watch() -> None:
        # Ever more rarely, since long work runs only once and must not be slowed.
        while not over.wait(0.005 + (time.perf_counter() - start) / 50):
            peak[0] = max(peak[0], (_resident() - base) / 1e6)

    watcher = Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        over.set()
        watcher.join()


def _measure(contest: Contest, work: Callable[[Any], Any], given: Any) -> dict[str, float]:
    """Memory is watched in the first run only, since watching takes time."""
    times: list[float] = []

    def timed() -> Any:
        start = time.perf_counter()
        result = work(given)
        times.append(time.perf_counter() - start)
        return result

    with watching_memory() as peak:
        result = timed()
    while len(times) < REPEATS and (
        sum(times) < PATIENCE or (work is contest.ours and len(times) < 2)
    ):
        timed()
    return {"seconds": min(times), "quality": contest.quality(given, result), "MB": peak[0]}


def race(contest: Contest) -> pd.DataFrame:
    """Return a row for each contestant. `ratio` is its time over flatdist's."""
    with warnings.catch_warnings(action="ignore"), contest.make() as given:
        entrants = {"flatdist": contest.ours} | contest.peers
        rows = {name: _measure(contest, work, given) for name, work in entrants.items()}
    results = pd.DataFrame.from_dict(rows, "index")
    return results.assign(ratio=results["seconds"] / rows["flatdist"]["seconds"])


def contests_of(group: str, scale: float) -> list[Contest]:
    return list(resolve_name(f"jobs.speed.{GROUPS[group]}")(scale))


def race_by_number(group: str, scale: float, number: int) -> pd.DataFrame:
    return race(contests_of(group, scale)[number])
