"""Which Dask scheduler runs the tasks."""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import count
from threading import Event, Lock, Thread
from typing import Any

import dask
import dask.local
import dask.multiprocessing
import dask.threaded
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

from flatdist.errors import FlatdistError, TryAgain

#: Seconds to wait for a scheduler address to answer.
CONNECT_TIMEOUT = 15
#: Seconds that tasks wait on a cluster with no workers before the user is told.
QUIET_WAIT = 5.0
#: The most processes that Python allows in a pool on Windows.
WINDOWS_WORKERS = 61

_override = ContextVar[Callable[..., Any] | None]("scheduler", default=None)


class _OneBlasThread:
    """Limits BLAS for as long as any thread is inside, and then restores the user's setting."""

    def __init__(self) -> None:
        self._lock, self._depth, self._pools = Lock(), 0, cache(ThreadpoolController)

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                import scipy.linalg  # noqa: F401  (a library that is loaded later would escape)

                self._limit = self._pools().limit(limits=1, user_api="blas")
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._limit.restore_original_limits()


_one_blas_thread = _OneBlasThread()


def current() -> Callable[..., Any]:
    """Return the scheduler that Dask is set to, else the active client's, else threads.

    A task of a cluster works in its own thread: tasks that wait for tasks can fill every slot.
    """
    if (local := _override.get()) is not None:
        return local
    if _holds_a_workers_slot():
        return dask.local.get_sync
    chosen = dask.config.get("scheduler", None)
    if chosen is None and "distributed" not in sys.modules:
        return dask.threaded.get  # there can be no client, and asking would import distributed
    return get_scheduler() or dask.threaded.get


def _holds_a_workers_slot() -> bool:
    """Tell whether this thread runs a worker's task, and has not seceded to submit others."""
    pool = sys.modules.get("distributed.threadpoolexecutor")
    return getattr(getattr(pool, "thread_state", None), "proceed", False)


def shares_memory() -> bool:
    """Tell whether tasks run in this process, and so see its objects."""
    return current() in (dask.threaded.get, dask.local.get_sync)


def client() -> Any:
    """Return the `distributed.Client` that runs the tasks, or None."""
    owner = getattr(current(), "__self__", None)
    return owner if hasattr(owner, "nthreads") else None


def n_threads() -> int:
    """Count the tasks that can run at once."""
    if (cluster := client()) is not None:
        return max(1, sum(cluster.nthreads().values()))
    if current() is dask.local.get_sync:
        return 1
    wanted = dask.config.get("num_workers", None) or CPU_COUNT
    limited = sys.platform == "win32" and current() is dask.multiprocessing.get
    return min(wanted, WINDOWS_WORKERS) if limited else wanted


@contextmanager
def meanwhile(action: Callable[[], Any], seconds: float) -> Iterator[None]:
    """Repeat an action every so many seconds, in a thread, while the enclosed work lasts."""
    over = Event()

    def repeat() -> None:
        while not over.wait(seconds):
            with suppress(Exception):  # a cluster that has failed is reported by the work itself
                action()

    Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        over.set()


@contextmanager
def _explaining_waits() -> Iterator[None]:
    """Say so, once, if the enclosed work waits on a cluster that has no workers."""
    if (cluster := client()) is None:
        yield
        return
    told = Event()

    def look() -> None:
        if not told.is_set() and not cluster.nthreads():
            told.set()
            warnings.warn(
                f"Waiting for workers: the Dask scheduler at {cluster.scheduler.address} has none. "
                "The job goes on when one joins.",
                stacklevel=1,
            )

    with meanwhile(look, QUIET_WAIT):
        yield


def first_worker(cluster: Any) -> Any:
    """Wait for a worker, and return a future that keeps an adaptive cluster from dropping it.

    Only a task makes such a cluster grow. This one runs where flatdist is not installed, too.
    """
    with _explaining_waits():
        (future := cluster.submit(int, pure=False)).result()
    return future


def compute(tasks: Iterable[Any]) -> list[Any]:
    """Run delayed tasks on the current scheduler and return their results in order."""
    if shares_memory():
        return _compute_here(list(tasks))
    with _explaining_waits():
        return list(dask.compute(*tasks, scheduler=current()))


def _compute_here(tasks: list[Any], **options: Any) -> list[Any]:
    """Call the scheduler itself: `dask.compute` takes as long to prepare as a small stage."""
    graph = HighLevelGraph.merge(*(own.dask for own in tasks))
    return list(current()(graph, [own.key for own in tasks], **options))


def compute_watched(final: Any, parts: Sequence[Any], report: Callable[[int, int], None]) -> Any:
    """Compute a task, and report (done, total) as the `parts` that it needs finish."""
    report(0, len(parts))
    if (cluster := client()) is not None:
        from distributed import as_completed

        result, *futures = cluster.compute([final, *parts])
        with _explaining_waits():
            for done, future in enumerate(as_completed(futures, loop=cluster.loop), 1):
                future.release()
                if future.status == "error":
                    break
                report(done, len(parts))
            return result.result()
    keys, counter = {part.key for part in parts}, count(1)

    def finished(key: Any, *_: Any) -> None:
        if key in keys:
            report(next(counter), len(parts))

    callbacks = [*Callback.active, (None, None, None, finished, None)]
    if shares_memory():
        return _compute_here([final], callbacks=callbacks)[0]
    return dask.compute(final, scheduler=current(), callbacks=callbacks, optimize_graph=False)[0]


def exit_with_parent() -> None:
    """End this child process as soon as its parent is gone, which may have had no time to say."""

    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()


def _start_worker() -> None:
    exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and ends the pool
    _one_blas_thread.__enter__()


@contextmanager
def computing() -> Iterator[None]:
    """Prepare for the many computes of one fit: one process pool, and no BLAS threads.

    Threaded BLAS would compete with Dask's threads and make sums depend on the number of cores.
    """
    with ExitStack() as stack:
        if current() is dask.multiprocessing.get and dask.config.get("pool", None) is None:
            pool = ProcessPoolExecutor(
                n_threads(),
                mp_context=dask.multiprocessing.get_context(),
                initializer=_start_worker,
            )
            stack.callback(pool.shutdown, cancel_futures=True)
            stack.enter_context(dask.config.set(pool=pool, chunksize=1))
        stack.enter_context(_one_blas_thread)
        yield


@contextmanager
def locally(threads: bool = True) -> Iterator[None]:
    """Keep the enclosed work in this process, where its data is, even if there is a cluster.

    Dask's own setting would reach other threads too.
    """
    token = _override.set(dask.threaded.get if threads else dask.local.get_sync)
    try:
        yield
    finally:
        _override.reset(token)


@contextmanager
def using(scheduler: str = "threads", workers: int | None = None) -> Iterator[None]:
    """Run the enclosed work on "threads", on "processes" or at a scheduler's address."""
    local = {"threads": dask.threaded.get, "processes": dask.multiprocessing.get}
    if scheduler in local:
        with dask.config.set(scheduler=local[scheduler], num_workers=workers), computing():
            yield
        return
    if ":" not in scheduler:
        raise FlatdistError(
            f"Unknown scheduler {scheduler!r}. Use threads, processes or an address such as "
            "tcp://127.0.0.1:8786."
        )
    with connect(scheduler):
        yield


def connect(address: str, security: Any = None) -> Any:
    """Return a `distributed.Client` of the scheduler at an address."""
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_TIMEOUT, security=security)
    except ValueError as error:
        raise FlatdistError(
            f"{address} is no Dask scheduler's address. Write it like tcp://127.0.0.1:8786."
        ) from error
    except OSError as error:
        raise TryAgain(
            f"No Dask scheduler answers at {address}. Check the address and that it is running."
        ) from error
