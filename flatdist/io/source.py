"""An opened table, whatever its format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from flatdist.execution.table import Table, task


@dataclass(frozen=True)
class Reading:
    """What the user says about a file."""

    #: Further spellings of a missing value, and numbers that stand for one.
    missing: Sequence[str] = ()
    encoding: str = "utf-8"
    sheet: str | None = None
    #: Columns to leave as text, even if they read as numbers.
    text: Sequence[str] = ()


@dataclass(frozen=True)
class Source:
    #: "csv", "parquet" or "zarr": the format in which results are written.
    format: str
    names: list[str]
    #: Blocks to compute with. DataFrames are indexed by row, counted from 1.
    table: Table
    #: Returns blocks of the named columns exactly as they are stored.
    verbatim: Callable[[list[str]], Table]
    #: How copies of the rows are written: with commas, unless those are the decimal mark.
    delimiter: str = ","
    decimal: str = "."


def prepared(table: Table, missing: Sequence[str]) -> Table:
    """Number the rows of a table's blocks, and blank the codes for missing."""
    blocks = zip(table.blocks, table.starts.tolist(), strict=False)
    return replace(table, blocks=tuple(task("prepare", _prepare, *b, missing) for b in blocks))


def _prepare(block: Any, start: int, missing: Sequence[str]) -> Any:
    codes = pd.to_numeric(pd.Series(missing, dtype=object), errors="coerce").dropna().to_numpy()
    if isinstance(block, np.ndarray):
        stored = codes.astype(block.dtype) if block.dtype.kind == "f" else codes
        return np.where(np.isin(block, stored), np.nan, block) if len(codes) else block
    block = block.copy(deep=False)
    block.index = pd.RangeIndex(start + 1, start + 1 + len(block))
    return block.mask(block.isin([*codes, *missing])) if missing else block
