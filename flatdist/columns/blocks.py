"""Blocks of rows, which are NumPy arrays or pandas DataFrames."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd


def take_rows(block: Any, rows: np.ndarray | slice) -> Any:
    """Select rows of an array or a DataFrame by position."""
    if isinstance(block, pd.DataFrame):
        return block.iloc[rows]
    numbers = isinstance(rows, np.ndarray) and rows.dtype != bool and isinstance(block, np.ndarray)
    # `take` is several times as fast as indexing, but would first copy a strided array.
    return block.take(rows, axis=0) if numbers and block.flags.c_contiguous else block[rows]


def join_rows(*blocks: Any) -> Any:
    """Concatenate arrays or DataFrames. A category stays one, whichever levels each block has."""
    if not isinstance(blocks[0], pd.DataFrame | pd.Series):
        return np.concatenate(blocks)
    parts = [block for block in blocks if len(block)] or [blocks[0]]
    if len(parts) > 1 and isinstance(parts[0], pd.DataFrame):
        parts = [part.copy(deep=False) for part in parts]
        for j, dtype in enumerate(parts[0].dtypes):
            if isinstance(dtype, pd.CategoricalDtype):
                _share_levels(parts, j, dtype.ordered)
    return pd.concat(parts)


def _share_levels(parts: list[pd.DataFrame], j: int, ordered: bool) -> None:
    columns = [part.iloc[:, j].astype("category") for part in parts]
    # The longest list of levels says most about their order.
    first, *others = sorted((column.cat.categories for column in columns), key=len, reverse=True)
    levels = first.append([other for other in others if len(other)]).unique()
    for part, column in zip(parts, columns, strict=True):
        part.isetitem(j, column.cat.set_categories(levels, ordered).array)


def distinct_names(header: Iterable[str]) -> list[str]:
    """Give each column a name of its own.

    >>> distinct_names(["", "x", "x", "x (2)"])
    ['Unnamed: 0', 'x', 'x (3)', 'x (2)']
    """
    given = [cell if cell.strip() else f"Unnamed: {j}" for j, cell in enumerate(header)]
    taken, seen, names = set(given), Counter[str](), []
    for name in given:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        names.append(f"{name} ({seen[name]})" if seen[name] > 1 else name)
    return names


def resolve(names: Iterable[str], columns: Sequence[str]) -> list[str]:
    """Spell the names that the user typed as the table does, whatever their letter case."""
    exact, folded = set(columns), {column.casefold(): column for column in columns}
    return [n if n in exact else folded.get(n.strip().casefold(), n) for n in names]
