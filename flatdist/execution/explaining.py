"""A frame of explanations for a table of any kind."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from flatdist.execution.scheduler import computing, locally
from flatdist.execution.table import Table, constant, is_instance, task


def explained(data: Any, explain: Callable[[Any], pd.DataFrame], lazy: bool) -> Any:
    """Apply `explain` to every block. A frame keeps its index, and an array's rows are numbered."""
    if is_instance(data, "dask.dataframe", "DataFrame"):
        return data.map_partitions(explain, meta=explain(data._meta), enforce_metadata=False)
    table, shared = Table.of(data), constant(explain)
    blocks = [
        task("explain", _numbered, shared, block, int(start))
        for block, start in zip(table.blocks, table.starts, strict=False)
    ]
    if not lazy:
        with locally(), computing():
            return Table.of_blocks(blocks, table.lengths).collect()
    import dask.dataframe as dd

    return dd.from_delayed(blocks, meta=explain(np.empty((0, data.shape[1]), data.dtype)))


def _numbered(explain: Callable[[Any], pd.DataFrame], block: Any, start: int) -> pd.DataFrame:
    found = explain(block)
    return found if isinstance(block, pd.DataFrame) else found.set_axis(found.index + start)
