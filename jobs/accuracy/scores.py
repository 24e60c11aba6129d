"""What a method makes of a table, and how that is scored."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from jobs.accuracy.gaps import Table, hide
from jobs.accuracy.tables import TUNING, Tables


class Answer(NamedTuple):
    """What one method made of one table: labels, filled values, or both."""

    method: str
    told_k: bool
    labels: np.ndarray | None = None
    filled: np.ndarray | None = None


#: Takes a table with gaps, and its true number of clusters.
Methods = Callable[[Table, int], Iterator[Answer]]


def singled_out(labels: np.ndarray) -> np.ndarray:
    """Put each outlier or undecided row in a cluster alone."""
    return np.where(labels < 0, labels.max() + 1 + np.arange(len(labels)), labels)


def agreement(truth: np.ndarray, labels: np.ndarray) -> float:
    """Return the adjusted Rand index, with each outlier or undecided row in a cluster alone."""
    return float(adjusted_rand_score(truth, singled_out(labels)))


def fill_error(complete: np.ndarray, table: np.ndarray, filled: np.ndarray) -> float:
    """Return the RMSE over the hidden cells, in each column's standard deviations."""
    spread = np.nanstd(complete, axis=0)
    errors = (filled - complete) / np.where(spread > 0, spread, 1)
    hidden = np.isnan(table) & ~np.isnan(complete)
    return float(np.sqrt(np.mean(errors[hidden] ** 2))) if hidden.any() else np.nan


def score(
    methods: Methods, name: str, gaps: str, seed: int, tables: Tables = TUNING
) -> pd.DataFrame:
    """Return a row for each method on one masked table, with its scores and its labels.

    Where several answers are accepted, k is the first one's, and the best ARI counts, on the rows
    that are not noise in that answer.
    """
    complete, accepted = tables[name]()
    table, accepted = hide(complete, gaps, seed), np.atleast_2d(accepted)

    def best(labels: np.ndarray) -> float:
        return max(agreement(truth[truth >= 0], labels[truth >= 0]) for truth in accepted)

    scores = pd.DataFrame(
        {
            "method": method,
            "told k": told_k,
            "ARI": np.nan if labels is None else best(labels),
            "RMSE": np.nan if filled is None else fill_error(complete, table, filled),
            "clusters": np.nan if labels is None else len(set(labels[labels >= 0])),
            "labels": labels,
        }
        for method, told_k, labels, filled in methods(table, len(set(accepted[0]) - {-1}))
    )
    return scores.assign(table=name, gaps=gaps, seed=seed)
