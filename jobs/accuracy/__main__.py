"""Score flatdist and its peers on the same masks: `python -m jobs.accuracy`."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import flatdist
from jobs.accuracy import peers
from jobs.accuracy.gaps import GAPS, hide
from jobs.accuracy.peers import Answer
from jobs.accuracy.tables import HELD_OUT, TUNING

Methods = Callable[[np.ndarray, int], Iterator[Answer]]
SETS = {"tuning": TUNING, "held-out": HELD_OUT}


def ours(table: np.ndarray, k: int) -> Iterator[Answer]:
    """Run flatdist on its defaults, and told k."""
    model = flatdist.FlatClustering().fit(table)
    yield Answer("flatdist", False, model.labels_, model.mend(table))
    yield Answer("flatdist, told k", True, flatdist.FlatClustering(n_clusters=k).fit_predict(table))


def agreement(truth: np.ndarray, labels: np.ndarray) -> float:
    """Return the adjusted Rand index, with each outlier or undecided row in a cluster alone."""
    alone = labels.max() + 1 + np.arange(len(labels))
    return float(adjusted_rand_score(truth, np.where(labels < 0, alone, labels)))


def fill_error(complete: np.ndarray, table: np.ndarray, filled: np.ndarray) -> float:
    """Return the RMSE over the hidden cells, in each column's standard deviations."""
    spread = np.nanstd(complete, axis=0)
    errors = (filled - complete) / np.where(spread > 0, spread, 1)
    hidden = np.isnan(table) & ~np.isnan(complete)
    return float(np.sqrt(np.mean(errors[hidden] ** 2))) if hidden.any() else np.nan


def score(methods: Methods, name: str, gaps: str, seed: int) -> pd.DataFrame:
    """Return one row of scores for each method on one masked table."""
    complete, truth = (TUNING | HELD_OUT)[name]()
    table = hide(complete, gaps, seed)
    scores = pd.DataFrame(
        {
            "method": method,
            "told k": told_k,
            "ARI": np.nan if labels is None else agreement(truth, labels),
            "RMSE": np.nan if filled is None else fill_error(complete, table, filled),
        }
        for method, told_k, labels, filled in methods(table, len(set(truth)))
    )
    return scores.assign(table=name, gaps=gaps, seed=seed)


def peer_scores(cache: Path, name: str, gaps: str, seed: int) -> pd.DataFrame:
    """Return the peers' scores, which take far longer than ours and so are kept in `cache`."""
    path = cache / f"{name}-{gaps}-{seed}.csv"
    if not path.exists():
        score(peers.answers, name, gaps, seed).to_csv(path, index=False)
    return pd.read_csv(path)


def show(scores: pd.DataFrame) -> None:
    """Print means over seeds and tables, then each table at a quarter hidden."""
    for measure in ("ARI", "RMSE"):
        means = scores.pivot_table(measure, ["told k", "method"], "gaps", sort=False)
        print(f"\nMean {measure}\n{means.round(3).to_string()}")
    quarter = scores[scores["gaps"] == "25%"].pivot_table("ARI", "table", "method", sort=False)
    mine = quarter.filter(like="flatdist")
    by_table = mine.assign(**{"best peer": quarter.drop(columns=mine.columns).max(axis=1)})
    by_table.loc["mean"] = by_table.mean()
    print(f"\nARI at 25% hidden\n{by_table.round(3).to_string()}")


def main(arguments: list[str] | None = None) -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="tuning")
    parser.add_argument("--tables", nargs="+", help="some tables of the set")
    parser.add_argument("--gaps", nargs="+", choices=GAPS, default=list(GAPS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("results/accuracy"))
    options = parser.parse_args(arguments)
    cache = options.out / "peers"
    cache.mkdir(parents=True, exist_ok=True)
    cases = product(options.tables or SETS[options.set], options.gaps, range(options.seeds))
    with warnings.catch_warnings(action="ignore"):
        scores = pd.concat(
            part
            for name, gaps, seed in cases
            if seed == 0 or gaps != "0%"
            for part in (score(ours, name, gaps, seed), peer_scores(cache, name, gaps, seed))
        )
    scores.to_csv(options.out / f"{options.set}.csv", index=False)
    show(scores)


if __name__ == "__main__":
    main()
