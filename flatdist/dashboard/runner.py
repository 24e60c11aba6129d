"""Run an experiment in a process of its own, and keep each trial as it ends.

That process has its own Dask client, which the notebook never sees, and it can be ended at once.
"""

import atexit
import json
import multiprocessing
import pickle
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock, Thread
from uuid import uuid4

import cloudpickle
import dask
import pandas as pd
import psutil
from distributed import Client

from flatdist.dashboard import plots
from flatdist.dashboard.experiment import (
    Advanced,
    Connected,
    Event,
    Failed,
    Measured,
    Started,
    run_plan,
)
from flatdist.dashboard.plan import Plan
from flatdist.dashboard.switch import Switch
from flatdist.errors import FlatdistError, without_secrets
from flatdist.execution.scheduler import CONNECT_TIMEOUT, exit_with_parent
from flatdist.storage.atomic import writing
from flatdist.storage.records import Records, open_store

#: Most seconds to wait for a remote cluster's last tasks, which could still write to the store.
DRAIN_TIMEOUT = 30


class Experiment:
    """One run of a plan, and all that a dashboard shows of it."""

    def __init__(self, plan: Plan, out: str | Path) -> None:
        plan.check()
        self.plan, self.folder = plan, _new_folder(Path(out).expanduser().absolute())
        self.results: pd.DataFrame | None = None
        #: By series, a PNG of its plot and what it shows.
        self.pictures: dict[str, tuple[bytes, str]] = {}
        self.progress: dict[str, Advanced] = {}
        self.link: str | None = None
        #: False once the processes and the stores are gone.
        self.running = True
        #: Called whenever any of the above changes.
        self.watchers: list[Callable[[], None]] = []
        self._rows: list[dict[str, object]] = []
        self._doing, self._ending = "Starting the cluster", ""
        self._trials_began = False
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=[theirs], name="flatdist-experiment")
        self._process.start()
        theirs.close()
        self.switch = Switch(self.stop)
        self._thread = Thread(target=self._follow, daemon=True)
        self._thread.start()
        atexit.register(self._close)

    @property
    def status(self) -> str:
        """Say what is going on, or how it ended and what is kept."""
        if not self._ending:
            return self._doing
        kept = f"{len(self._rows)} of {len(self.plan.trials())} trials"
        return self._ending + f" Data and plots of {kept} are in {self.folder}" * bool(self._rows)

    def stop(self, why: str = "Stopped as you asked.") -> None:
        """End the work now, with its local workers. Finished trials stay."""
        if not self._ending:
            self._ending, self.link = why, None
            with suppress(psutil.NoSuchProcess):
                top = psutil.Process(self._process.pid)
                for process in (top, *top.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            self._changed()

    def wait(self) -> None:
        self._thread.join()

    def _close(self) -> None:
        self.stop()
        self.wait()

    def _changed(self) -> None:
        for watcher in list(self.watchers):
            watcher()

    def _follow(self) -> None:
        with TemporaryDirectory(prefix="flatdist-", ignore_cleanup_errors=True) as scratch:
            store = f"{(self.plan.store or scratch).rstrip('/')}/trials-{uuid4().hex}"
            try:
                settings = {"distributed": dask.config.get("distributed")}  # TLS, links, limits
                self._pipe.send_bytes(cloudpickle.dumps((self.plan, store, scratch, settings)))
                while (event := self._pipe.recv()) is not None:
                    self._note(event)
                    self._changed()
                self._ending, self.link = self._ending or "Finished.", None
            except (EOFError, ConnectionError):
                self.stop("Failed: the experiment's process died, perhaps for lack of memory.")
            except Exception as error:  # a thread has nobody else to tell
                self.stop(f"Failed: {_explained(error)}")
            self._process.join()
            self._pipe.close()
            if self._trials_began:
                self._remove(store)
        with suppress(OSError):
            self.folder.rmdir()  # only if it is empty
        self.switch.close()
        self.running = False
        atexit.unregister(self._close)
        self._changed()

    def _note(self, event: Event) -> None:
        match event:
            case Connected(link) if not self._ending:
                self.link, self._doing = link, "Loading the table"
            case Started(number, trial, rows):
                which = (
                    f"Trial {number} of {len(self.plan.trials())}" if number else "Before timing"
                )
                workers = f"{trial.workers} worker{'s' * (trial.workers != 1)}"
                self._doing = (
                    f"{which}, {plots.TITLES.get(trial.series, trial.series)}: {rows:,} rows on "
                    f"{workers}, τ = {trial.tau:,}"
                )
                self.progress, self._trials_began = {}, True
            case Advanced(stage):
                self.progress = self.progress | {stage: event}
            case Measured(row):
                self._keep(row)
                self._pipe.send(None)
            case Failed(message):
                self.stop(f"Failed: {message}")

    def _keep(self, row: dict[str, object]) -> None:
        self.results = results = pd.DataFrame([*self._rows, row])
        settings, series = self.plan.describe(), str(row["series"])
        self._save("scaling.csv", results.to_csv(index=False).encode())
        self._rows.append(row)
        self._save("settings.json", json.dumps(settings, indent=1).encode())
        self._save("scaling.png", plots.draw(results, settings, list(plots.TITLES)))
        picture = plots.draw(results, settings, [series]), plots.caption(results, settings, series)
        self.pictures = self.pictures | {series: picture}

    def _save(self, name: str, content: bytes) -> None:
        with writing(str(self.folder / name)) as file:
            file.write(content)

    def _remove(self, store: str) -> None:
        if self.plan.address is not None and len(self._rows) < len(self.plan.trials()):
            with suppress(Exception):  # a cluster that cannot be reached is past waiting for
                _drain(self.plan.address)
        try:
            Records(open_store(store)).clear()
        except FlatdistError:
            self._ending += f" If {without_secrets(store)} is left, delete it."


def _new_folder(out: Path) -> Path:
    try:
        out.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            with suppress(FileExistsError):
                (folder := out / f"run-{number}").mkdir()
                break
    except OSError as error:
        raise FlatdistError(
            f"Cannot keep results in {out}: {error.strerror}. Give Dashboard another folder as out."
        ) from error
    return folder


def _drain(address: str) -> None:
    """Wait for the tasks that a cluster is running now, since Dask cannot interrupt one."""
    with Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False) as client:

        def busy() -> set[object]:
            return set().union(*client.run(lambda dask_worker: [*dask_worker.active_keys]).values())

        running, deadline = busy(), time.monotonic() + DRAIN_TIMEOUT
        while running & busy() and time.monotonic() < deadline:
            time.sleep(0.1)


def _explained(error: Exception) -> str:
    text = str(error) if isinstance(error, FlatdistError) else f"{type(error).__name__}: {error}"
    return without_secrets(text)


def _work(pipe: Connection) -> None:
    """Run the plan that comes down the pipe, and send back its events, then None."""
    exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Jupyter's interrupt is meant for a cell
    lock = Lock()

    def tell(event: Event) -> None:
        with lock:
            pipe.send(event)
        if isinstance(event, Measured):
            pipe.recv()  # so that plotting takes no time from the next trial

    try:
        plan, store, scratch, settings = pickle.loads(pipe.recv_bytes())
        dask.config.set(settings)
        run_plan(plan, store, scratch, tell)
        pipe.send(None)
    except Exception as error:
        tell(Failed(_explained(error)))
