"""Columns of a frame in types that pandas can hold but hardly compute with."""

from decimal import Context, Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

#: Decimals with more digits overflow Python's default context, and are read as floats.
NARROW_DIGITS = 28


def has_awkward_types(data: Any) -> bool:
    """Tell whether a pandas or Dask frame needs `in_plain_types`."""
    return hasattr(data, "columns") and any(map(_is_awkward, set(data.dtypes)))


def _is_awkward(dtype: Any) -> bool:
    if not isinstance(dtype, pd.ArrowDtype):
        return isinstance(dtype, pd.SparseDtype)
    if types.is_decimal(kind := dtype.pyarrow_dtype):
        return kind.precision > NARROW_DIGITS or not types.is_decimal128(kind)
    view = types.is_string_view(kind) or types.is_binary_view(kind)
    return view or types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)


def in_plain_types(block: pd.DataFrame) -> pd.DataFrame:
    """Return the same cells as dense numbers, text, periods and lists."""
    plain = block.copy(deep=False)
    for j, dtype in enumerate(block.dtypes):
        if _is_awkward(dtype):
            plain.isetitem(j, _plain(block.iloc[:, j].array))
    return plain


def _plain(column: Any) -> Any:
    if isinstance(column.dtype, pd.SparseDtype):
        return np.asarray(column)
    cells, kind = pa.array(column), column.dtype.pyarrow_dtype
    if types.is_decimal(kind):  # a direct cast is not the nearest float
        return np.asarray(cells.cast(pa.string()).cast(pa.float64()))
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return np.asarray(cells.to_pylist(), object)
    if types.is_nested(kind):  # which the audit leaves out, whatever the lists hold
        lists = np.empty(len(cells), object)
        lists.fill([])
        return lists
    return cells.to_pandas().array


def in_types_of(block: pd.DataFrame, plain: pd.DataFrame, mended: pd.DataFrame) -> pd.DataFrame:
    """Give the mended copy of a `plain` block the types of the block. Only fills are converted."""
    mended = mended.copy(deep=False)
    for j, dtype in enumerate(block.dtypes):
        if _is_awkward(dtype):
            columns = (frame.iloc[:, j] for frame in (block, plain, mended))
            mended.isetitem(j, _restored(*columns))
    return mended


def _restored(column: pd.Series, before: pd.Series, after: pd.Series) -> Any:
    if isinstance(column.dtype, pd.SparseDtype):
        return pd.arrays.SparseArray(after.to_numpy(), fill_value=column.dtype.fill_value)
    kind = column.dtype.pyarrow_dtype
    if types.is_nested(kind) or after.equals(before):
        return column.array
    if not types.is_decimal(kind):
        return pd.arrays.ArrowExtensionArray(pa.array(after, kind, from_pandas=True))
    changed = np.flatnonzero(before.to_numpy() != after.to_numpy())
    context, step = Context(kind.precision), Decimal(1).scaleb(-kind.scale)
    most = context.next_minus(Decimal(1).scaleb(kind.precision - kind.scale))
    fills = [
        Decimal(repr(value)).max(most.copy_negate(), context).min(most, context)
        if value == value
        else None
        for value in after.to_numpy(float)[changed].tolist()
    ]
    new = pa.array([fill if fill is None else context.quantize(fill, step) for fill in fills], kind)
    places = np.arange(len(column))
    places[changed] = len(column) + np.arange(len(changed))
    joined = pa.chunked_array([*pa.chunked_array(pa.array(column.array)).chunks, new])
    return pd.arrays.ArrowExtensionArray(joined.take(places))
