"""Time the main job over worker counts and over τ, and tell of each step."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from distributed import wait

from flatdist.columns.blocks import take_rows
from flatdist.dashboard.blobs import Blobs
from flatdist.dashboard.plan import BLOCKS_PER_WORKER, Plan, Trial
from flatdist.errors import FlatdistError
from flatdist.estimators.inputs import n_columns, unwrap
from flatdist.execution.clusters import Place, connected
from flatdist.execution.coordinator import cluster
from flatdist.execution.scheduler import compute, meanwhile
from flatdist.execution.table import BLOCK_CELLS, Table, persist, task
from flatdist.io.readers import open_source
from flatdist.io.source import Reading
from flatdist.model.settings import Settings
from flatdist.selection.agreement import adjusted_rand_of_counts
from flatdist.storage.records import Records, open_store

#: Rows of the run that loads the kernels before anything is timed.
WARM_UP_ROWS = 20_000


class Connected(NamedTuple):
    link: str


class Started(NamedTuple):
    #: From 1; the warm-up is 0.
    number: int
    trial: Trial
    rows: int


class Advanced(NamedTuple):
    stage: str
    done: int
    total: int


class Measured(NamedTuple):
    row: dict[str, Any]


class Failed(NamedTuple):
    message: str


Event = Connected | Started | Advanced | Measured | Failed


class _Subject:
    """The table of every trial, in blocks whose number is a multiple of the most workers.

    The blocks do not depend on a trial's workers, and so neither do the rows or the answer.
    """

    def __init__(self, plan: Plan) -> None:
        most = max(plan.workers)
        #: By block, the labels to score against: the true ones, or else the first trial's.
        self.truth: dict[int, Delayed] = {}
        self._recipes: list[tuple[Any, ...]] = []
        self.lengths: list[int] = []
        if plan.table is None:
            self.n_columns = width = plan.dimensions
            blobs = Blobs(width, missing=plan.missing, spread=max(1.5, 16 / width))
            each = max(BLOCKS_PER_WORKER, plan.rows * width // BLOCK_CELLS // most)
            self.lengths = [span.stop - span.start for span in _spans(plan.rows, most * each)]
            self._recipes = [(blobs.rows, n, b) for b, n in enumerate(self.lengths)]
            self.truth = {b: task("truth", blobs.truth, n, b) for b, n in enumerate(self.lengths)}
            return
        if plan.from_file:
            source = open_source(str(plan.table), Reading())
            table, self.n_columns = source.table, len(source.names)
        else:
            table, self.n_columns = Table.of(data := unwrap(plan.table)), n_columns(data)
        plan.check_rows(table.n_rows)
        for block, length in zip(table.blocks, table.lengths, strict=True):
            spans = _spans(length, most * -(-BLOCKS_PER_WORKER * length // table.n_rows))
            self._recipes += [(take_rows, block, span) for span in spans]
            self.lengths += [span.stop - span.start for span in spans]

    def load(self, chosen: Sequence[int], most_rows: int | None = None) -> Table:
        """Put some blocks, or their first rows, into the memory of a trial's workers."""
        blocks = [task("load", *self._recipes[b]) for b in chosen]
        lengths = [self.lengths[b] for b in chosen]
        if most_rows is not None:
            blocks = [task("head", take_rows, block, slice(most_rows)) for block in blocks]
            lengths = [min(length, most_rows) for length in lengths]
        return Table(tuple(_held(blocks)), tuple(lengths))


def _spans(n_rows: int, count: int) -> list[slice]:
    return [
        slice(*ends) for ends in pairwise(n_rows * i // max(count, 1) for i in range(count + 1))
    ]


def _held(blocks: Sequence[Delayed]) -> list[Delayed]:
    wait(held := persist(blocks))
    return held


def run_plan(plan: Plan, store: str, scratch: str, tell: Callable[[Event], None]) -> None:
    """Run every trial. Each uses a store within `store`, and local workers spill to `scratch`.

    The cluster becomes this process's default. `Failed` is told from another thread, and means that
    this call will never return, so give it a process of its own.
    """
    most = max(plan.workers)
    options = {"threads_per_worker": 1, "local_directory": scratch}
    with (
        connected(Place(address=plan.address, workers=most, options=options)) as client,
        _watched_workers(client, most, tell) as workers,
    ):
        tell(Connected(client.dashboard_link))
        subject = _Subject(plan)
        for number, trial in enumerate([Trial("warm-up", most, max(plan.taus)), *plan.trials()]):
            records = Records(open_store(f"{store}/trial-{number}.zarr"))
            with dask.annotate(workers=workers[: trial.workers]):
                _run_trial(number, trial, plan, subject, records, tell)
            records.clear()


@contextmanager
def _watched_workers(client: Any, count: int, tell: Callable[[Event], None]) -> Iterator[list[str]]:
    """Choose the workers to time. A task that is tied to a lost one would wait for ever."""
    if len(workers := sorted(client.nthreads())[:count]) < count:
        raise FlatdistError(
            f"{count} workers are asked for, and the cluster has {len(workers)}. Ask for fewer, or "
            "scale it up first."
        )

    def look() -> None:
        if lost := set(workers) - set(client.nthreads()):
            tell(Failed(f"The worker {min(lost)} was lost, so no later timing would compare."))

    with meanwhile(look, 1.0):
        yield workers


def _run_trial(
    number: int,
    trial: Trial,
    plan: Plan,
    subject: _Subject,
    records: Records,
    tell: Callable[[Event], None],
) -> None:
    most = max(plan.workers)
    share = trial.workers if trial.series == "weak" else most
    chosen = [b for b, length in enumerate(subject.lengths) if length and b % most < share]
    table = subject.load(chosen, None if number else -(-WARM_UP_ROWS // len(chosen)))
    tell(Started(number, trial, table.n_rows))
    start = time.perf_counter()
    run = cluster(
        table,
        (subject.n_columns,),
        Settings(tau=trial.tau),
        records.store,
        progress=lambda stage, done, total: tell(Advanced(stage, int(done), int(total))),
    )
    seconds = time.perf_counter() - start
    if not number:
        return
    labels = [task("labels", _labels, block) for block in run.predictions.blocks]
    subject.truth = subject.truth or dict(zip(chosen, _held(labels), strict=True))
    pairs = zip(chosen, labels, strict=True)
    counts = compute(task("score", count_pairs, subject.truth[b], own) for b, own in pairs)
    row = {
        "series": trial.series,
        "workers": trial.workers,
        "rows": table.n_rows,
        "tau": trial.tau,
        "seconds": seconds,
        "ari": adjusted_rand_index(sum(counts, Counter())),
        "clusters": run.model.n_clusters,
        "dimensions": subject.n_columns,
        "missing": plan.missing if plan.table is None else np.nan,
    }
    tell(Measured(row))


def _labels(predictions: np.ndarray) -> np.ndarray:
    return predictions[:, 0].astype(np.int32)


def count_pairs(truth: np.ndarray, labels: np.ndarray) -> Counter[Any]:
    """Count a block's rows by (true label, label): its share of the contingency table."""
    return Counter(pd.DataFrame({"truth": truth, "label": labels}).value_counts().to_dict())


def adjusted_rand_index(counts: Counter[Any]) -> float:
    """Return Hubert and Arabie's index of a contingency table."""
    cells = pd.Series(counts, dtype=float)
    margins = cells.groupby(level=0).sum(), cells.groupby(level=1).sum()
    return adjusted_rand_of_counts(*(own.to_numpy() for own in (cells, *margins)))
