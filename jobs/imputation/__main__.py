"""Print the tables of docs/mending.md."""

import argparse
from collections.abc import Sequence
from itertools import product

import pandas as pd

from jobs.accuracy.tables import MIXED, TUNING
from jobs.imputation import coverage, errors, peers

#: miceforest fits a model for each column, which rules out the 6,830 of this table.
TOO_WIDE = "nci60"


def _fills(suite: str, seeds: range, with_peers: bool, only: Sequence[str] | None) -> pd.DataFrame:
    tables, gaps = (MIXED, "20%") if suite == "mixed" else (TUNING, "25%")
    methods = {"flatdist": errors.flatdist_fill}
    if with_peers:
        methods["miceforest"] = peers.miceforest_fill
    names = [name for name in only or tables if name != TOO_WIDE]
    scores = pd.DataFrame(
        {"table": name, "method": method} | errors.score(methods[method], tables, name, gaps, seed)
        for name, method, seed in product(names, methods, seeds)
    )
    means = scores.groupby(["table", "method"], sort=False).mean().unstack()
    return pd.concat([means, means.mean().to_frame("mean").T])


def _intervals(seeds: range, with_peers: bool, only: Sequence[str] | None) -> pd.DataFrame:
    methods = {"flatdist": coverage.flatdist_draws}
    if with_peers:
        methods |= {"IterativeImputer": peers.iterative_draws, "miceforest": peers.miceforest_draws}
    trials = pd.DataFrame(
        {"method": method} | row
        for name, method in product(only or coverage.TABLES, methods)
        for row in coverage.trials(methods[method], name, seeds)
    )
    by_slope = trials.groupby(["table", "method", "slope"], sort=False)["held"].mean()
    by_table = trials.groupby(["table", "method"], sort=False).agg(
        coverage=("held", "mean"), seconds=("seconds", "median")
    )
    means = by_table.assign(worst=by_slope.groupby(["table", "method"]).min()).unstack()
    return pd.concat([means, means.mean().to_frame("mean").T])


def main(arguments: Sequence[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser("python -m jobs.imputation", description=__doc__)
    parser.add_argument("suite", choices=["mixed", "tables", "coverage"])
    parser.add_argument(
        "--seeds", type=int, help="masks or trials: by default 1, or 100 for coverage"
    )
    parser.add_argument("--peers", action="store_true", help="run the other imputers too")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    asked = parser.parse_args(arguments)
    if asked.suite == "coverage":
        found = _intervals(range(asked.seeds or 100), asked.peers, asked.only)
    else:
        found = _fills(asked.suite, range(asked.seeds or 1), asked.peers, asked.only)
    print(found.round(3).to_string())
    return found


if __name__ == "__main__":
    main()
