"""The error of single fills in hidden cells. A gap that is left counts as the mean or mode."""

import time
import warnings
from collections.abc import Callable

import pandas as pd

from flatdist import FlatClustering
from jobs.accuracy.gaps import hide
from jobs.accuracy.scores import fill_error
from jobs.accuracy.tables import Tables

Filler = Callable[[pd.DataFrame, int], pd.DataFrame]


def flatdist_fill(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):  # of the columns and gaps that it leaves
        return FlatClustering(random_state=seed).fit(table).mend(table)


def errors(complete: pd.DataFrame, table: pd.DataFrame, filled: pd.DataFrame) -> dict[str, float]:
    """Return the RMSE of numbers in standard deviations, and the share of wrong categories."""
    numbers, words = table.select_dtypes(float).columns, table.select_dtypes(object).columns
    own = filled[numbers].astype(float).fillna(table[numbers].mean())
    found = {"numbers": fill_error(complete[numbers].values, table[numbers].values, own.values)}
    if len(words):
        hidden = (table[words].isna() & complete[words].notna()).to_numpy()
        guesses = filled[words].where(filled[words].notna(), table[words].mode().iloc[0], axis=1)
        found["categories"] = (guesses.to_numpy() != complete[words].to_numpy())[hidden].mean()
    return found


def score(fill: Filler, tables: Tables, name: str, gaps: str, seed: int) -> dict[str, float]:
    """Hide cells of one table and fill them. Return the errors, and the seconds of CPU time."""
    complete = tables[name]()[0]
    table, start = pd.DataFrame(hide(complete, gaps, seed)), time.process_time()
    filled = fill(table, seed)
    seconds = time.process_time() - start
    return errors(pd.DataFrame(complete), table, filled) | {"seconds": seconds}
