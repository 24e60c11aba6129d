"""Put filled features into an array or a DataFrame, in each column's own type."""

from collections.abc import Mapping, Sequence
from decimal import MAX_PREC, Context, Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from flatdist.columns.cells import as_text, is_numeric, sides_of, unit_of
from flatdist.columns.schema import Schema, cells_of, gaps_of

_TRUTHS = {"True": True, "False": False}


def with_values(
    block: Any,
    schema: Schema,
    filled: np.ndarray,
    usual: Mapping[int, float | str],
    replacing: bool,
) -> Any:
    """Return a copy with the (n, F) features, and other columns' `usual` values, in its gaps.

    If `replacing`, a cell such as "<0.5" is a gap too.
    """
    frame = isinstance(block, pd.DataFrame)
    numbers = set(block.dtypes if frame else [block.dtype]) == {filled.dtype}
    numbers &= not any(c.levels or c.blanks for c in schema.features)
    if numbers and block.shape == filled.shape:
        if not frame:
            return filled
        by_column = pd.DataFrame(np.asfortranarray(filled), block.index, block.columns, copy=False)
        return by_column.__finalize__(block)
    mended = block.copy()
    fills = [(j, filled[:, f], column.levels) for f, (j, column) in enumerate(schema.used)]
    for j, value in usual.items():
        own = (value,) if isinstance(value, str) else ()
        fills.append(
            (j, np.where(np.isnan(filled).all(axis=1), np.nan, 0.0 if own else value), own)
        )
    for j, values, levels in fills:
        cells = cells_of(block, j)
        bounded = replacing and not levels and sides_of(cells) != 0
        gaps = (gaps_of(cells) | bounded) & (values == values)
        if gaps.any() or not len(gaps):  # an empty block tells Dask the types
            if not levels and isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "f":
                cells = np.where(gaps, values, cells).astype(cells.dtype, copy=False)
            elif levels:
                cells = _with_levels(cells, gaps, values[gaps].astype(np.intp), levels)
            else:
                cells = _put(cells, gaps, _numbers_like(cells, values[gaps]))
            if isinstance(mended, pd.DataFrame):
                mended.isetitem(j, cells)
            else:
                mended = mended if cells.dtype == mended.dtype else mended.astype(object)
                mended[:, j] = cells
    return mended


def _numbers_like(cells: pd.Series, values: np.ndarray) -> np.ndarray:
    if cells.dtype.kind in "iub":
        return values > 0.5 if cells.dtype.kind == "b" else np.rint(values)
    if cells.dtype.kind == "f":
        return values.astype(getattr(cells.dtype, "numpy_dtype", cells.dtype))
    categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    held = infer_dtype(cells.cat.categories if categorical else cells.dropna())
    if held == "string":
        return np.char.add(np.char.mod("%.10g", values), unit_of(cells)).astype(object)
    if held == "decimal":
        step = Decimal(1).scaleb(
            min(cell.as_tuple().exponent for cell in cells.dropna()[:100]) if cells.count() else -6
        )
        return np.array([Context(MAX_PREC).quantize(Decimal(str(v)), step) for v in values], object)
    if held == "boolean":
        return values > 0.5
    return np.rint(values).astype(np.int64) if held == "integer" else values


def _with_levels(
    cells: pd.Series, gaps: np.ndarray, places: np.ndarray, levels: Sequence[str]
) -> pd.Series:
    """Turn places in `levels` back into the values, of whatever type, that stand for them."""
    categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    present = pd.Series(cells.cat.categories if categorical else cells.dropna().unique())
    held = infer_dtype(present) if len(present) or cells.dtype.kind != "f" else "empty"
    numbers = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce")
    values = np.array(levels, object)
    if held == "string":
        pass
    elif set(levels) <= set(_TRUTHS):
        values = np.array([_TRUTHS[level] for level in levels], object)
    elif numbers.notna().all() and (held != "empty" or is_numeric(cells)):
        values = numbers.to_numpy(object)
    if categorical or (held not in ("string", "empty") and not is_numeric(cells)):
        codes, texts = as_text(present)
        own = dict(zip(texts.str.casefold().iloc[codes], present, strict=True))
        for place, level in enumerate(levels):
            values[place] = own.get(level.casefold(), values[place])
    if is_numeric(cells) and cells.dtype.kind != "b":
        words = infer_dtype(values) == "string" or (held == "empty" and numbers.isna().any())
        cells, values = (cells.astype(object), values) if words else (cells, values.astype(float))
    return _put(cells, gaps, values[places])


def _put(cells: pd.Series, gaps: np.ndarray, values: np.ndarray) -> pd.Series:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        new = pd.Index(list(pd.unique(values))).difference(cells.cat.categories)
        cells = cells.cat.add_categories(new) if len(new) else cells
    elif str(cells.dtype) == "null[pyarrow]":
        cells = cells.astype(object)
    cells = cells.copy()
    cells.array[gaps] = pd.array(values, cells.dtype)
    return cells
