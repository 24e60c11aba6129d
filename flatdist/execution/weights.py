"""Row weights, cut into the same blocks as their table."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from flatdist.errors import FlatdistError
from flatdist.execution.table import Table, constant, is_instance, task


def checked(weights: Any) -> np.ndarray:
    """Return one block's weights as floats."""
    values = pd.to_numeric(pd.Series(weights), errors="coerce").to_numpy("float64", na_value=np.nan)
    if not (fine := np.isfinite(values) & (values >= 0)).all():
        raise FlatdistError(
            f"A row has the weight {pd.Series(weights).iloc[fine.argmin()]}. Give every row a "
            "finite number, zero or more."
        )
    return values


def weights_for(table: Table, weights: Any) -> Table | None:
    """Block a number for each row, in an array, a Series or their Dask forms, like the table."""
    if weights is None:
        return None
    if is_instance(weights, "dask.dataframe", "Series"):
        weights = weights.to_dask_array(lengths=True)
    lazy = is_instance(weights, "dask.array", "Array")
    weights = weights.compute_chunk_sizes() if lazy and np.isnan(weights.size) else weights
    weights = weights if lazy else np.asarray(weights)
    if weights.shape != (table.n_rows,):
        raise FlatdistError(
            f"sample_weight has the shape {weights.shape}, and the table has {table.n_rows} rows. "
            "Give one number for each row."
        )
    if lazy:
        blocks = [
            task("weights", checked, b) for b in weights.rechunk((table.lengths,)).to_delayed()
        ]
    else:
        if not (weights := checked(weights)).any():
            raise FlatdistError("Every sample weight is zero. Give some rows a positive weight.")
        blocks = [constant(weights[a:b]) for a, b in pairwise(table.starts)]
    return replace(table, blocks=tuple(blocks))
