"""Ways of hiding cells of a table."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import rankdata

Table = np.ndarray | pd.DataFrame
Mask = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _at_random(values: np.ndarray, rng: np.random.Generator, share: float) -> np.ndarray:
    return rng.random(values.shape) < share


def _in_blocks(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row loses one of four sets of columns, as on a split questionnaire."""
    n_rows, n_columns = values.shape
    return rng.integers(4, size=(n_rows, 1)) == rng.permutation(n_columns) % 4


def _by_value(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The chance of a gap rises from 0 at a column's lowest value to a half at its highest."""
    ranks = rankdata(values, axis=0, nan_policy="omit") / (~np.isnan(values)).sum(axis=0)
    return rng.random(values.shape) < ranks / 2


GAPS: dict[str, Mask] = {
    **{f"{share:.0%}": partial(_at_random, share=share) for share in (0, 0.1, 0.2, 0.25, 0.5)},
    "blocks": _in_blocks,
    "by value": _by_value,
}


def hide(values: Table, gaps: str, seed: int) -> Table:
    """Return a copy with the gaps named in `GAPS`.

    A row that would be hidden whole keeps one value in an array, and all of them in a frame.
    """
    rng = np.random.default_rng(seed)
    if isinstance(values, pd.DataFrame):
        hidden = GAPS[gaps](values.rank().to_numpy(), rng)
        return values.mask(hidden & ~hidden.all(axis=1, keepdims=True))
    known = ~np.isnan(values)
    hidden = GAPS[gaps](values, rng)
    emptied = np.flatnonzero(~(known & ~hidden).any(axis=1))
    hidden[emptied, known[emptied].argmax(axis=1)] = False
    return np.where(hidden, np.nan, values)
