"""Strong scaling of a large search, on 1 to all cores: `python -m jobs.speed.scaling`."""

import argparse
import time
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from sklearn.metrics import adjusted_rand_score

from flatdist import FlatClustering
from jobs.synthetic import correlated


class TaskClock(Callback):
    """Adds up the seconds during which at least one task of a local scheduler is running."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds, self.tasks, self._running, self._since = 0.0, 0, 0, 0.0

    def _pretask(self, *_: Any) -> None:
        if not self._running:
            self._since = time.perf_counter()
        self._running += 1

    def _posttask(self, *_: Any) -> None:
        self._running -= 1
        self.tasks += 1
        if not self._running:
            self.seconds += time.perf_counter() - self._since


def _fit(X: np.ndarray, threads: int) -> tuple[np.ndarray, dict[str, float]]:
    with dask.config.set(scheduler="threads", num_workers=threads), TaskClock() as clock:
        start = time.perf_counter()
        labels = FlatClustering().fit_predict(X)
        seconds = time.perf_counter() - start
    return labels, {
        "seconds": seconds,
        "outside tasks": 1 - clock.seconds / seconds,
        "tasks": clock.tasks,
    }


def measure(n_rows: int, n_clusters: int, most_threads: int) -> pd.DataFrame:
    """Return a row for each number of threads, after an untimed fit that loads the kernels.

    "Outside tasks" is the share of the time in which no task ran. A task that runs alone is serial
    too, and shows in Karp and Flatt's serial share: (1 / speed-up − 1 / p) / (1 − 1 / p).
    """
    X, truth = correlated(n_rows, 24, n_clusters)
    first, runs = _fit(X, most_threads)[0], {}
    for threads in range(1, most_threads + 1):
        labels, times = _fit(X, threads)
        quality = {
            "ARI": adjusted_rand_score(truth, labels),
            "same labels": np.array_equal(labels, first),
        }
        runs[threads] = times | quality
    table = pd.DataFrame.from_dict(runs, "index").rename_axis("threads")
    table["speed-up"] = runs[1]["seconds"] / table["seconds"]
    ideal = 1 / table.index.to_series().iloc[1:]
    table["serial share"] = (1 / table["speed-up"] - ideal) / (1 - ideal)
    return table


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--clusters", type=int, default=3000)
    parser.add_argument("--threads", type=int, default=CPU_COUNT, help="the most to try")
    options = parser.parse_args(arguments)
    print(measure(options.rows, options.clusters, options.threads).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
