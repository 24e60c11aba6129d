"""Time the main job on generated tables, over worker counts and over τ."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import numpy as np
import pandas as pd
from distributed import wait
from sklearn.metrics import adjusted_rand_score

from flatdist.dashboard.blobs import Blobs
from flatdist.errors import FlatdistError
from flatdist.execution.clusters import Place, connected
from flatdist.execution.coordinator import cluster
from flatdist.execution.scheduler import compute
from flatdist.execution.table import BLOCK_CELLS, Table, persist, task
from flatdist.execution.workspace import Progress, quiet
from flatdist.model.settings import Settings, require_count


class Trial(NamedTuple):
    #: "strong" keeps the rows, "weak" keeps the rows per worker, and "tau" varies τ.
    series: str
    workers: int
    rows: int
    tau: int


@dataclass(frozen=True)
class Plan:
    rows: int = 1_000_000
    dimensions: int = 32
    missing: float = 0.25
    #: The last one serves the scaling runs.
    taus: tuple[int, ...] = (1000, 3000, 10_000, 30_000)
    workers: tuple[int, ...] = (1, 2)
    #: A scheduler's address, or None to start a local cluster.
    address: str | None = None
    #: A folder or URL that all workers see, if they are on other machines.
    store: str | None = None

    def __post_init__(self) -> None:
        require_count("rows", self.rows, least=100)
        require_count("dimensions", self.dimensions)
        for name in ("taus", "workers"):
            for value in getattr(self, name) or [None]:
                require_count(f"Each of {name}", value)
        if not 0 <= self.missing < 1:
            raise FlatdistError(f"missing must be a share from 0 to below 1, not {self.missing}.")

    def trials(self) -> list[Trial]:
        most, tau = max(self.workers), self.taus[-1]
        return [
            *(Trial("strong", n, self.rows, tau) for n in self.workers),
            *(Trial("weak", n, self.rows * n // most, tau) for n in self.workers),
            *(Trial("tau", most, self.rows, other) for other in self.taus),
        ]


def run_plan(
    plan: Plan,
    progress: Progress = quiet,
    started: Callable[[Trial, str], None] = lambda trial, link: None,
) -> pd.DataFrame:
    """Return the seconds and the accuracy of each trial.

    `started` is told of each trial, with the link to Dask's dashboard.
    """
    place = Place("local", plan.address, max(plan.workers), options={"threads_per_worker": 1})
    with connected(place) as client:
        if (n_workers := len(client.nthreads())) < max(plan.workers):
            raise FlatdistError(f"The cluster has {n_workers} workers. Ask for no more than that.")
        results = []
        warm_up = Trial("warm-up", max(plan.workers), min(plan.rows, 20_000), plan.taus[-1])
        for trial in [warm_up, *plan.trials()]:
            started(trial, client.dashboard_link)
            with dask.annotate(workers=sorted(client.nthreads())[: trial.workers]):
                results.append(trial._asdict() | _measure(plan, trial, progress))
    settings = {name: asdict(plan)[name] for name in ("dimensions", "missing")}
    return pd.DataFrame(results[1:]).assign(**settings)


def _measure(plan: Plan, trial: Trial, progress: Progress) -> dict[str, Any]:
    blobs = Blobs(plan.dimensions, missing=plan.missing, spread=max(1.5, 16 / plan.dimensions))
    n_blocks = max(4 * trial.workers, trial.rows * plan.dimensions // BLOCK_CELLS)
    lengths = np.diff(np.linspace(0, trial.rows, n_blocks + 1).astype(int)).tolist()
    blocks = persist(task("generate", blobs.rows, n, b) for b, n in enumerate(lengths))
    wait(blocks)
    store = plan.store and f"{plan.store}/{uuid4().hex}.zarr"
    start = time.perf_counter()
    table, settings = Table(tuple(blocks), tuple(lengths)), Settings(tau=trial.tau)
    run = cluster(table, (plan.dimensions,), settings, store, progress=progress)
    seconds = time.perf_counter() - start
    labels = compute(run.predictions.blocks[:1])[0][:, 0].astype(int)
    accuracy = adjusted_rand_score(blobs.truth(lengths[0]), labels)
    return {"seconds": seconds, "ari": accuracy, "clusters": run.model.n_clusters}
