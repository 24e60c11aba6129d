"""Take each stage out in turn, and run the paper as written: `python -m jobs.accuracy.ablation`."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.preprocessing import scale

from flatdist import FlatClustering, Flats, midpoints
from jobs.accuracy.__main__ import score
from jobs.accuracy.peers import Answer
from jobs.accuracy.tables import TUNING

#: What stands in for a stage that is taken out, by its place in the package.
WITHOUT = {
    "flatdist": {},
    "without log scales": {"methods.columns.audit._is_skewed": lambda _: False},
    "without spreading rounded values": {"methods.pool.unround": lambda sample, _: sample},
    "without midpoints (gaps start at the median)": {
        "methods.partners.mean_midpoints": lambda pairs, points, n: 0 * points[:n]
    },
    "without settling": {"methods.stages.SETTLING_STEPS": 0},
    "without EM": {"methods.mixture.em._maximise": lambda sample, mixture, _: mixture},
    "without factors": {"methods.mixture.component.FIRST_FACTOR_MARGIN": np.inf},
    "without merging": {"methods.mixture.merge._sweep": lambda sample, mixture, *_: mixture},
    "without merging details": {"methods.mixture.merge.NEAR": 0},
}
#: The paper needs a radius. It gets the one within which this share of all pairs lie.
CLOSE_SHARE = 0.02


def _patched(name: str, table: np.ndarray, k: int) -> Iterator[Answer]:
    with ExitStack() as stack:
        for target, replacement in WITHOUT[name].items():
            stack.enter_context(patch(f"flatdist.{target}", replacement))
        model = FlatClustering().fit(table)
        yield Answer(name, False, model.labels_, model.mend(table))


def _others(table: np.ndarray, k: int) -> Iterator[Answer]:
    yield Answer('stage="deli"', False, FlatClustering(stage="deli").fit_predict(table))
    scaled = scale(table)
    pairs = np.random.default_rng(0).integers(len(table), size=(2, 20_000))
    distances = midpoints(*(Flats.from_incomplete(scaled[rows]) for rows in pairs))[1]
    radius = np.quantile(distances[distances > 0], CLOSE_SHARE)
    yield Answer("the paper as written", False, FlatClustering(radius=radius).fit_predict(scaled))


def run(tables: list[str], seeds: int) -> pd.DataFrame:
    """Return each variant's mean ARI and RMSE with a quarter of the cells hidden."""
    variants = [*(partial(_patched, name) for name in WITHOUT), _others]
    with warnings.catch_warnings(action="ignore"):
        scores = pd.concat(
            score(variant, name, "25%", seed)
            for variant in variants
            for name in tables
            for seed in range(seeds)
        )
    return scores.groupby("method", sort=False)[["ARI", "RMSE"]].mean()


if __name__ == "__main__":
    print(run(list(TUNING), 3).round(3).to_string())
