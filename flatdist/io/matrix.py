"""A two-dimensional Zarr array, which is read lazily."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import zarr

from flatdist.errors import FlatdistError
from flatdist.execution.collections import decoder, fill_values, is_packed
from flatdist.execution.table import Table
from flatdist.io.source import Form, Reading, Source, prepared
from flatdist.storage.records import open_store


def read_zarr(url: str, reading: Reading) -> Source:
    """Open a two-dimensional array, or a group that holds one. Columns are named 0, 1, …"""
    node = zarr.open(open_store(url), mode="r")
    arrays = [node] if isinstance(node, zarr.Array) else [a for _, a in node.arrays()]
    arrays = [array for array in arrays if array.ndim == 2]
    if len(arrays) != 1:
        raise FlatdistError(
            f"{url} holds {len(arrays)} two-dimensional arrays. Give the path of one of them."
        )
    array, gaps, dtype = arrays[0], fill_values(arrays[0]), arrays[0].dtype
    table, names = Table.of(array), [str(j) for j in range(array.shape[1])]
    if is_packed(array) and (unpack := decoder(array)):
        table, gaps, dtype = table.map("unpack", unpack), [], np.dtype(np.float64)
    schema = pa.schema(pa.field(name, pa.from_numpy_dtype(dtype)) for name in names)
    codes = replace(reading, remembered=[*reading.remembered, *map(repr, gaps)]).codes(names)

    def stored(wanted: list[str]) -> Table:
        return table.map("columns", _columns, wanted)

    attributes: dict[str, Any] = {"missing_value": gaps[0]} if gaps else {}
    attributes |= {key: array.attrs[key] for key in ("units", "long_name") if key in array.attrs}
    return Source("zarr", schema, prepared(table, codes), stored, Form(matrix=attributes))


def _columns(block: np.ndarray, names: list[str]) -> pa.Table:
    columns = np.ascontiguousarray(block.T[list(map(int, names))], block.dtype.newbyteorder("="))
    return pa.table(list(columns), names)
