"""Fit the judge's weights, or score the method: `python -m jobs.judge fit|score FOLDER`."""

import argparse
from collections.abc import Callable, Iterable
from functools import partial
from math import inf
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from flatdist.selection import judge
from jobs.judge import fitting, scoring, sets


def on_all_cores(function: Callable[[sets.Case], Any], cases: Iterable[sets.Case]) -> list[Any]:
    with get_context("spawn").Pool(initializer=threadpool_limits, initargs=[1]) as pool:
        return list(pool.imap(function, cases))


def report_fit(heard: list[fitting.Heard]) -> None:
    """Print the weights for `selection/judge.py`, and what each term earns."""
    names = [*judge.WEIGHTS]
    weights = fitting.fit_weights(heard, names)
    print("WEIGHTS =", weights.round(1).to_dict())
    print("GROUP_WEIGHTS =", fitting.fit_group_weights(heard, weights).round(2).to_dict())
    scores = {"every term": fitting.cross_validated(heard, names)}
    for name in names:
        scores[f"without {name}"] = fitting.cross_validated(heard, [n for n in names if n != name])
    print(f"\nCross-validated ARI of the winners\n{pd.DataFrame(scores).T.round(3).to_string()}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["fit", "score"])
    parser.add_argument("folder", type=Path, help="with corpus.py and the sets that it loads")
    parser.add_argument("--groups", nargs="+", help="score only these")
    parser.add_argument("--without", nargs="+", choices=scoring.STAGES, default=["nothing"])
    parser.add_argument("--rows", type=float, default=inf, help="score no larger tables")
    parser.add_argument("--thorough", action="store_true", help="also the top three, and seeds")
    options = parser.parse_args(arguments)
    corpus = sets.open_corpus(options.folder)
    if options.command == "fit":
        report_fit(on_all_cores(fitting.hear, sets.to_fit(corpus)))
        return
    cases = [*sets.of_groups(corpus, options.groups or [*corpus.GROUPS, "more"])]
    cases = [case for case in cases if len(case.table) <= options.rows]
    for stage in options.without:
        rows = on_all_cores(
            partial(scoring.scored, without=stage, thorough=options.thorough), cases
        )
        print(f"\nWithout {stage}\n{scoring.means(rows).round(3).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
