"""Score flatdist and its peers on the same masks: `python -m jobs.accuracy [--set SET]...`."""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd

from flatdist import FlatClustering
from jobs.accuracy import nulls, survey
from jobs.accuracy.gaps import GAPS, Table
from jobs.accuracy.held_out_mixed import HELD_OUT_MIXED
from jobs.accuracy.scores import Answer, agreement, score, singled_out
from jobs.accuracy.tables import HELD_OUT, MIXED, TUNING, Tables, shapes

LABELLED = {
    "mixed": MIXED,
    "tuning": TUNING,
    "held-out": HELD_OUT,
    "held-out-mixed": HELD_OUT_MIXED,
}
#: By set, the gaps and the number of seeds, unless others are asked for.
DEFAULTS = {
    "mixed": ("20%", 3),
    "tuning": ("25%", 3),
    "held-out": ("25%", 3),
    "held-out-mixed": ("20%", 3),
    "shapes": ("0%", 1),
    "nulls": ("20%", 8),
    "bfi": ("0%", 3),
}


def ours(table: Table, k: int, seed: int = 0, segments: bool = False) -> Iterator[Answer]:
    """Run flatdist on its defaults, and told k.

    With `segments`, also give the labels again, or the suggested segments if there is one cluster.
    """
    estimator = partial(FlatClustering, random_state=seed)
    model = estimator().fit(table)
    labels = model.labels_
    yield Answer(
        "flatdist", False, labels, model.mend(table) if isinstance(table, np.ndarray) else None
    )
    if segments:
        if model.n_clusters_ == 1:
            suggested = model.evidence().query("suggested").index.to_numpy().max(initial=1)
            labels = estimator(int(suggested)).fit_predict(table) if suggested > 1 else labels
        yield Answer("flatdist, or its segments", False, labels)
    yield Answer("flatdist, told k", True, estimator(k).fit_predict(table))


def our_scores(tables: Tables, name: str, gaps: str, seed: int, reseed: bool) -> pd.DataFrame:
    """Score flatdist and, with `reseed`, its agreement with a second seed on the same mask."""
    scores = score(partial(ours, seed=seed, segments=True), name, gaps, seed, tables)
    if reseed:
        again = score(partial(ours, seed=seed + 1, segments=True), name, gaps, seed, tables)
        scores["two seeds"] = list(
            map(agreement, map(singled_out, scores["labels"]), again["labels"])
        )
    return scores


def peer_scores(
    cache: Path, tables: Tables, name: str, gaps: str, seed: int, run: bool
) -> pd.DataFrame | None:
    """Return the peers' scores, which take far longer than ours and so are kept in `cache`."""
    path = cache / f"{name}-{gaps}-{seed}.parquet"
    if run and not path.exists():
        from jobs.accuracy import peers

        methods = peers.of_points if cache.name == "shapes" and gaps == "0%" else peers.of_table
        cache.mkdir(parents=True, exist_ok=True)
        score(methods, name, gaps, seed, tables).to_parquet(unfinished := path.with_suffix(".tmp"))
        unfinished.replace(path)
    return pd.read_parquet(path) if path.exists() else None


def _between_masks(labels: pd.Series) -> float:
    pairs = [agreement(singled_out(a), b) for a, b in combinations(labels.dropna(), 2)]
    return np.mean(pairs) if pairs else np.nan


def run(chosen: str, gaps: list[str], seeds: range, options: argparse.Namespace) -> pd.DataFrame:
    """Return a row for each method, table and mask of a labelled set."""
    tables = shapes(options.shapes) if chosen == "shapes" else LABELLED[chosen]
    cache, parts = options.out / "peers" / chosen, []
    for seed, name, pattern in product(seeds, options.tables or tables, gaps):
        if options.only != "peers":
            parts.append(our_scores(tables, name, pattern, seed, reseed=seed == seeds[0]))
        parts.append(peer_scores(cache, tables, name, pattern, seed, options.only != "flatdist"))
    scores = pd.concat(parts, ignore_index=True)
    labels = scores.groupby(["method", "table", "gaps"])["labels"]
    scores["two masks"] = labels.transform(_between_masks).astype(float)
    return scores.drop(columns="labels")


def show(scores: pd.DataFrame) -> None:
    """Print each method's means, then each table beside the peers that did best on it."""
    scores = scores.assign(
        **{"one cluster": (scores["clusters"] <= 1).where(scores["ARI"].notna()).astype(float)}
    )
    measures = scores.columns.intersection(["ARI", "one cluster", "two seeds", "two masks", "RMSE"])
    for gaps, part in scores.groupby("gaps", sort=False):
        methods = part.groupby(["told k", "method"])
        means = methods[measures].mean().dropna(axis=1, how="all").assign(runs=methods.size())
        means = means.sort_values(["told k", "ARI"], ascending=[True, False])
        print(f"\nMeans, with gaps {gaps}\n{means.round(3).to_string(na_rep='')}")
        by_table = part.pivot_table("ARI", "table", ["method", "told k"], sort=False)
        mine = by_table.filter(like="flatdist")
        best = by_table.drop(columns=mine.columns).T.groupby("told k").max().T
        best = best.rename(columns={False: "best peer", True: "best peer, told k"})
        by_table = pd.concat([mine.droplevel("told k", axis=1), best], axis=1)
        by_table.loc["mean"] = by_table.mean()
        print(f"\nARI by table\n{by_table.round(3).to_string()}")


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", nargs="+", choices=DEFAULTS, default=["mixed", "tuning"])
    parser.add_argument("--shapes", type=Path, help="the folder of the set `shapes`")
    parser.add_argument("--tables", nargs="+", help="some tables of the set")
    parser.add_argument("--gaps", nargs="+", choices=GAPS, help="instead of the set's own")
    parser.add_argument("--seeds", type=int, help="how many masks, each with its own seed")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument(
        "--only", choices=["flatdist", "peers"], help="run one side; cached peers are still shown"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("results/accuracy"),
        help="for the scores, and the peers' cache",
    )
    options = parser.parse_args(arguments)
    if "shapes" in options.set and not (options.shapes and shapes(options.shapes)):
        parser.error("The set `shapes` needs --shapes FOLDER, with files SUITE/NAME.data.gz.")
    if "nulls" in options.set and options.only == "peers":
        parser.error("The set `nulls` has no peers. Leave out --only.")
    return options


def main(arguments: list[str] | None = None) -> None:
    """Run the benchmark."""
    options = _options(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    for chosen in options.set:
        print(f"\n# {chosen}", flush=True)
        usual_gaps, n_seeds = DEFAULTS[chosen]
        gaps = options.gaps or [usual_gaps]
        seeds = range(options.first_seed, options.first_seed + (options.seeds or n_seeds))
        with warnings.catch_warnings(action="ignore"):
            if chosen == "nulls":
                nulls.show(scores := nulls.run(options.tables or nulls.CLOUDS, gaps, seeds))
            elif chosen == "bfi":
                sides = options.only != "peers", options.only != "flatdist"
                survey.show(scores := survey.run(seeds, *sides))
            else:
                show(scores := run(chosen, gaps, seeds, options))
        scores.to_csv(options.out / f"{chosen}.csv", index=False)


if __name__ == "__main__":
    main()
