"""Large tables shaped like real classes, over seeds: `python -m jobs.accuracy.large`."""

import argparse
from itertools import product

import pandas as pd

from flatdist import FlatClustering
from jobs.accuracy.scores import agreement
from jobs.synthetic import CLASS_TABLES, class_gaussians


def measure(n_rows: int, n_seeds: int) -> pd.DataFrame:
    """Return each table's mean and worst ARI, and its fewest and most clusters."""
    runs = []
    for name, seed in product(CLASS_TABLES, range(n_seeds)):
        X, truth = class_gaussians(name, n_rows, seed)
        model = FlatClustering().fit(X)
        runs.append((name, agreement(truth, model.labels_), model.n_clusters_))
    by_table = pd.DataFrame(runs, columns=["table", "ARI", "k"]).groupby("table", sort=False)
    return by_table.agg(
        mean=("ARI", "mean"), worst=("ARI", "min"), fewest=("k", "min"), most=("k", "max")
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args(arguments)
    table = measure(options.rows, options.seeds)
    print(table.round(3).to_string(), f"mean ARI {table['mean'].mean():.3f}", sep="\n")


if __name__ == "__main__":
    main()
