"""Fill a block's gaps, and leave every other cell as it is."""

from typing import Any

import numpy as np
import pandas as pd

from flatdist.columns.cells import as_text, is_numeric
from flatdist.columns.schema import cells_of, gaps_of
from flatdist.model.model import Model


def mend(block: Any, model: Model) -> Any:
    """Return a copy of an array or DataFrame, filled in. General flats give their best points."""
    means = _expected(block, model)[0]
    if block.ndim == 3:
        return means
    usual = enumerate(column.usual for column in model.schema.columns)
    fills: dict[int, Any] = {j: value for j, value in usual if value is not None}
    fills |= {j: column.spell(means[:, f]) for f, (j, column) in enumerate(model.schema.used)}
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
    spreads = _expected(block, model)[1]
    if block.ndim == 3:
        return spreads
    doubts = np.full(block.shape[::-1], np.nan)
    doubts[[j for j, _ in model.schema.used]] = spreads.T
    for j, own in enumerate(doubts):
        own[~gaps_of(cells_of(block, j))] = 0
    if isinstance(block, pd.DataFrame):
        return pd.DataFrame(doubts.T, block.index, block.columns)
    return doubts.T


def _expected(block: Any, model: Model) -> np.ndarray:
    """Return the (2, n, features) conditional means, or likeliest levels, and their uncertainty."""
    mixture, encoding, schema = model.mixture, model.encoding, model.schema
    out = np.zeros((2, len(block), len(schema.features)))
    for span, rows in model.chunks(block):
        shares = mixture.near(rows).by(np.arange(len(mixture)), len(mixture))
        means, squares = np.zeros((2, len(rows), rows.n_columns))
        for c in np.flatnonzero(shares.max(axis=0) > 1e-3):
            members, rank = np.flatnonzero(shares[:, c] > 1e-3), mixture.factors.ranks[c]
            variances = mixture.factors.noise[c]
            for unit in np.eye(rank, max(1, rank), dtype=np.float32).T:
                normals = unit[:, None].repeat(len(members), axis=1)
                offsets, steps, _ = rows.conditional(members, mixture.factors, c, normals)
                variances = variances + steps**2
            points = offsets + mixture.factors.centres[c]
            means[members] += shares[members, c, None] * points
            squares[members] += shares[members, c, None] * (points**2 + variances)
        spreads = np.sqrt(np.maximum(squares - means**2, 0))
        means = means if model.general else means.clip(*model.limits)
        for j in np.flatnonzero(encoding.indicates < 0):
            low, mean, high = (
                encoding.restore(means[:, j] + s * spreads[:, j], j, schema) for s in (-1, 0, 1)
            )
            out[:, span, encoding.columns[j]] = mean, abs(high - low) / 2
        for f in np.unique(encoding.columns[encoding.indicates >= 0]):
            own = np.flatnonzero(encoding.columns == f)
            chances, levels = (
                means[:, own] * encoding.scale[own] + encoding.offset[own],
                encoding.indicates[own],
            )
            if len(own) == 1:
                chances, levels = np.c_[1 - chances, chances], np.arange(2)
            out[:, span, f] = levels[chances.argmax(axis=1)], (1 - chances.max(axis=1)).clip(0, 1)
        for f, levels in zip(encoding.coded, encoding.spans, strict=True):
            chances = shares @ np.exp(mixture.levels[:, levels])
            out[:, span, f] = (
                encoding.levels[levels][chances.argmax(axis=1)],
                1 - chances.max(axis=1),
            )
    return out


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
