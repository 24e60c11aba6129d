"""Between Arrow's types, in which cells are stored, and the few that the model computes with."""

import json
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from flatdist.geometry.jit import exact_kernel

#: Significant digits of a fraction that is written into a column of text.
DIGITS = 10

# pandas tells Arrow of its periods at the first conversion. Until then they would read as integers.
pa.array(pd.array([], "period[D]"))

_POWERS = 10.0 ** np.arange(301)


def _is_bytes(kind: pa.DataType) -> bool:
    return "binary" in str(kind) and not types.is_nested(kind)


def is_text(kind: pa.DataType) -> bool:
    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def is_nested(kind: pa.DataType) -> bool:
    return types.is_nested(getattr(kind, "storage_type", kind))


def is_period(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "pandas.period"


def _periods(cells: Any) -> Any:
    return cells.type.to_pandas_dtype().__from_arrow__(cells)


def whole(cells: Any) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def decoded(cells: Any) -> Any:
    """Return the plain values behind a dictionary or an extension type."""
    if isinstance(cells.type, pa.BaseExtensionType):
        return decoded(whole(cells).storage)
    return cells.cast(cells.type.value_type) if types.is_dictionary(cells.type) else cells


def as_strings(cells: Any) -> Any:
    """Spell cells of any type: bytes in hexadecimal, and lists and records as JSON."""
    if is_period(cells.type):
        return pa.array([None if c is pd.NaT else str(c) for c in _periods(cells)], pa.string())
    cells = decoded(cells)
    if _is_bytes(cells.type):
        return pa.array([None if c is None else c.hex() for c in cells.to_pylist()], pa.string())
    if types.is_nested(cells.type):
        texts = [None if c is None else json.dumps(c, default=str) for c in cells.to_pylist()]
        return pa.array(texts, pa.string())
    return (cells.cast(pa.float32()) if types.is_float16(cells.type) else cells).cast(pa.string())


def as_frame(block: pa.Table) -> pd.DataFrame:
    """Convert a block to numbers, truth values, times, text and categories."""
    columns = [_computable(cells) for cells in block.columns]
    special = {j: own for j, own in enumerate(columns) if not hasattr(own, "type")}
    columns = [pa.nulls(len(block)) if j in special else own for j, own in enumerate(columns)]
    frame = pa.table(columns, block.column_names).to_pandas(date_as_object=False, use_threads=False)
    for j, values in special.items():
        frame.isetitem(j, values)
    return frame


def _computable(cells: Any) -> Any:
    """Return an Arrow array that converts well, or else the converted array."""
    if is_period(cells.type):
        return _periods(cells)
    if not (types.is_dictionary(cells.type) and is_text(cells.type.value_type)):
        cells = decoded(cells)
    kind = cells.type
    if types.is_nested(kind):
        # The audit leaves out a column of lists, so it needs to see none of their contents.
        lists = np.empty(len(cells), object)
        lists.fill([])
        return lists
    if _is_bytes(kind) or types.is_time(kind):
        return as_strings(cells)
    if types.is_decimal(kind):
        return cells.cast(pa.string()).cast(pa.float64())  # a direct cast is not the nearest float
    if types.is_boolean(kind) and cells.null_count:
        return pd.BooleanDtype().__from_arrow__(cells)
    if types.is_integer(kind) and cells.null_count and _beyond_floats(cells):
        dtype = pd.Int64Dtype() if types.is_signed_integer(kind) else pd.UInt64Dtype()
        return dtype.__from_arrow__(cells)
    return cells.cast(pa.float32()) if types.is_float16(kind) else cells


def _beyond_floats(cells: Any) -> bool:
    return any(abs(end or 0) >= 10**15 for end in pc.min_max(cells).as_py().values())


def spelt(numbers: np.ndarray, decimal: str = ".") -> pa.Array:
    """Write floats as text: whole numbers in full, and fractions to `DIGITS` digits.

    >>> spelt(np.array([2e12, 1 / 3, 0.0]), ",").to_pylist()
    ['2000000000000', '0,3333333333', '0']
    """
    rounded, counted = _rounded(numbers := np.ascontiguousarray(numbers, np.float64))
    texts = pa.array(rounded, mask=counted if counted.any() else None).cast(pa.string())
    if counted.any():
        integers = pa.array(numbers[counted].astype(np.int64)).cast(pa.string())
        texts = pc.replace_with_mask(texts, counted, integers)
    return texts if decimal == "." else pc.replace_substring(texts, ".", decimal)


@exact_kernel
def _rounded(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers to `DIGITS` digits, and which are whole and fit an integer."""
    rounded, counted = np.empty(len(numbers)), np.empty(len(numbers), np.bool_)
    for i, number in enumerate(numbers):
        counted[i] = number == np.rint(number) and abs(number) < 2.0**63
        places = min(max(DIGITS - 1 - np.floor(np.log10(abs(number))), 0), len(_POWERS) - 1)
        scale = _POWERS[int(places) if places == places else 0]
        rounded[i] = np.rint(number * scale) / scale
    return rounded, counted


def converted(values: pd.Series, kind: pa.DataType) -> pa.Array:
    """Return the values of a plain type that are nearest to the given ones."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(values.cat.categories.dtype)
    if is_text(kind):
        texts = spelt(values.to_numpy()) if values.dtype.kind == "f" else values.astype(str)
        return pa.array(texts, pa.string()).cast(kind)
    if _is_bytes(kind):
        return pa.array(map(bytes.fromhex, values), kind)
    if types.is_temporal(kind):
        return pa.array(values).cast(kind)
    if values.dtype == object:
        values = pd.to_numeric(values.map(lambda v: {"True": 1, "False": 0}.get(v, v)))
    if types.is_integer(kind) and values.dtype.kind in "iu":
        return pa.array(values).cast(kind)
    numbers = values.to_numpy(np.float64)
    if types.is_boolean(kind):
        return pa.array(numbers > 0.5)
    if types.is_decimal(kind):
        most = np.nextafter(10.0**kind.precision * (1 - 1e-15), 0) // 1
        units = np.rint(numbers * 10.0**kind.scale).clip(-most, most)
        return pa.array([Decimal(f"{unit:.0f}e{-kind.scale}") for unit in units], kind)
    dtype = np.dtype(kind.to_pandas_dtype())
    if dtype.kind == "f":
        return pa.array(numbers.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype))
    most = np.floor(np.nextafter(np.iinfo(dtype).max + 1.0, 0))
    return pa.array(np.rint(numbers).clip(np.iinfo(dtype).min, most).astype(dtype))
