"""Strong scaling of a large search, on 1 to all cores: `python -m jobs.speed.scaling`."""

import argparse
import time
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from distributed import wait
from sklearn.metrics import adjusted_rand_score

from flatdist import FlatClustering
from flatdist.execution.clusters import Place, connected
from jobs.synthetic import correlated


class TaskClock(Callback):
    """Adds up the seconds during which at least one task of a local scheduler is running."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds, self._running, self._since = 0.0, 0, 0.0

    def _pretask(self, *_: Any) -> None:
        if not self._running:
            self._since = time.perf_counter()
        self._running += 1

    def _posttask(self, *_: Any) -> None:
        self._running -= 1
        if not self._running:
            self.seconds += time.perf_counter() - self._since


def _fit(X: np.ndarray, cores: int, processes: bool) -> tuple[np.ndarray, dict[str, float]]:
    """Time a fit, after a smaller one that loads the kernels."""
    if processes:
        scheduler = connected(Place(options={"n_workers": cores, "threads_per_worker": 1}))
    else:
        scheduler = dask.config.set(scheduler="threads", num_workers=cores)
    with scheduler:
        FlatClustering().fit(correlated(min(len(X), 30_000), 24, min(len(X), 30_000) // 100)[0])
        rows = da.from_array(X, (2**17, -1)).persist() if processes else X
        if processes:
            wait(rows)
        with TaskClock() as clock:
            start = time.perf_counter()
            model = FlatClustering().fit(rows)
            seconds = time.perf_counter() - start
        outside = np.nan if processes else 1 - clock.seconds / seconds
        return np.asarray(model.labels_), {"seconds": seconds, "outside tasks": outside}


def measure(n_rows: int, n_clusters: int, most_cores: int, processes: bool = False) -> pd.DataFrame:
    """Return a row for each number of threads, or of worker processes.

    "Outside tasks" is the share of the time in which no task ran. A task that runs alone is serial
    too, and shows in Karp and Flatt's serial share: (1 / speed-up − 1 / p) / (1 − 1 / p).
    """
    X, truth = correlated(n_rows, 24, n_clusters)
    first, runs = None, {}
    for cores in range(1, most_cores + 1):
        labels, times = _fit(X, cores, processes)
        first = labels if first is None else first
        quality = {
            "ARI": adjusted_rand_score(truth, labels),
            "same labels": np.array_equal(labels, first),
        }
        runs[cores] = times | quality
    table = pd.DataFrame.from_dict(runs, "index").rename_axis("cores")
    table["speed-up"] = runs[1]["seconds"] / table["seconds"]
    ideal = 1 / table.index.to_series().iloc[1:]
    table["serial share"] = (1 / table["speed-up"] - ideal) / (1 - ideal)
    return table


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--clusters", type=int, default=3000)
    parser.add_argument("--threads", type=int, default=CPU_COUNT, help="the most to try")
    parser.add_argument("--processes", action="store_true", help="use workers of a local cluster")
    options = parser.parse_args(arguments)
    table = measure(options.rows, options.clusters, options.threads, options.processes)
    print(table.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
