"""Blocks of rows, which are NumPy arrays or pandas DataFrames."""

from typing import Any

import numpy as np
import pandas as pd


def take_rows(block: Any, rows: np.ndarray | slice) -> Any:
    """Select rows of an array or a DataFrame by position."""
    return block.iloc[rows] if isinstance(block, pd.DataFrame) else block[rows]


def join_rows(*blocks: Any) -> Any:
    """Concatenate arrays or DataFrames."""
    if not isinstance(blocks[0], pd.DataFrame | pd.Series):
        return np.concatenate(blocks)
    return pd.concat([block for block in blocks if len(block)] or blocks[:1])
