"""Fill a block's gaps, and leave every other cell as it is."""

from typing import Any

import numpy as np
import pandas as pd

from flatdist.columns.cells import as_text, is_numeric
from flatdist.columns.schema import cells_of, gaps_of
from flatdist.model.model import Model


def mend(block: Any, model: Model) -> Any:
    """Return a copy of an array or DataFrame, filled in. General flats give their best points."""
    means = _expected(block, model, False)[0]
    if block.ndim == 3:
        return means
    usual = enumerate(column.usual for column in model.schema.columns)
    fills: dict[int, Any] = {j: value for j, value in usual if value is not None}
    fills |= {j: column.decode(means.T[span]) for j, column, span in model.schema.used}
    if isinstance(block, np.ndarray) and block.dtype.kind == "f":
        filled = np.empty(block.shape[::-1], block.dtype).T
        for j in range(block.shape[1]):
            filled[:, j] = fills.get(j, np.nan)
        return np.where(np.isnan(block), filled, block)
    mended = block.copy()
    for j, values in fills.items():
        cells = cells_of(block, j)
        if (gaps := gaps_of(cells)).any():
            cells = _fill(cells, gaps, np.broadcast_to(values, len(cells))[gaps])
            if isinstance(mended, pd.DataFrame):
                mended.isetitem(j, cells)
            else:
                mended[:, j] = cells
    return mended


def uncertainty(block: Any, model: Model) -> Any:
    """Return a standard deviation for each filled number, and a chance of error for each category.

    Observed cells have 0. Gaps in columns that the model does not describe have NaN.
    """
    means, spreads = _expected(block, model, True)
    if block.ndim == 3:
        return spreads
    doubts = np.full(block.shape[::-1], np.nan)
    for j, column, span in model.schema.used:
        doubts[j] = column.doubt(means.T[span], spreads.T[span])
    for j, own in enumerate(doubts):
        own[~gaps_of(cells_of(block, j))] = 0
    if isinstance(block, pd.DataFrame):
        return pd.DataFrame(doubts.T, block.index, block.columns)
    return doubts.T


def _expected(block: Any, model: Model, with_spread: bool) -> tuple[np.ndarray, np.ndarray]:
    means = np.empty((len(model.scaling.columns), len(block))).T
    spreads = np.empty_like(means[: len(block) * with_spread])
    for span, rows in model.chunks(block):
        means[span], spreads[span] = model.expect(rows, with_spread)
    return means, spreads


def _fill(cells: pd.Series, gaps: np.ndarray, values: np.ndarray) -> pd.Series:
    """Put numbers or level names into the gaps, in the column's own type."""
    if values.dtype.kind != "f":
        values = _spelt_like(cells, values)
    elif not is_numeric(cells) and pd.api.types.infer_dtype(cells) in ("string", "empty"):
        values = np.char.mod("%.10g", values).astype(object)
    elif cells.dtype.kind in "iub":
        values = np.rint(values).clip(0, 1) > 0 if cells.dtype.kind == "b" else np.rint(values)
    elif cells.dtype.kind == "f":
        values = values.astype(getattr(cells.dtype, "numpy_dtype", cells.dtype))
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.cat.add_categories(pd.Index(values).unique().difference(cells.cat.categories))
    cells = cells.copy()
    cells.array[gaps] = pd.array(values, cells.dtype)
    return cells


def _spelt_like(cells: pd.Series, names: np.ndarray) -> np.ndarray:
    """Turn level names back into the values, of whatever type, that stand for them."""
    if cells.dtype.kind == "b" or pd.api.types.infer_dtype(cells) == "boolean":
        return names == "True"
    if is_numeric(cells):
        return names.astype(float)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = cells.cat.categories
        own = dict(zip(as_text(levels.to_series())[1].str.casefold(), levels, strict=True))
        return np.array([own.get(name.casefold(), name) for name in names], object)
    return names
