"""What Dask, Zarr and xarray say about their rows besides the cells."""

import base64
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from flatdist.errors import FlatdistError

#: Tasks that only Dask's shuffles have, which join rows in the order in which they arrive.
_SHUFFLES = ("zpartd-", "shuffle-barrier-")
#: The attributes that say how an array's numbers are packed, by the CF conventions.
PACKING = ("scale_factor", "add_offset")


def fill_values(array: Any) -> list[float]:
    """Return the numbers that stand for a gap in a Zarr or xarray array, by the CF conventions.

    Zarr's own fill value is data, unless xarray wrote it: in format 2 it keeps `_FillValue` there.
    """
    values = [array.attrs.get("_FillValue"), *np.ravel(array.attrs.get("missing_value"))]
    if "_ARRAY_DIMENSIONS" in array.attrs and getattr(array, "metadata", None) is not None:
        values += [array.metadata.fill_value] * (array.metadata.zarr_format == 2)
    if array.dtype.kind not in "fiu":
        return []
    numbers = [
        struct.unpack("<d", base64.b64decode(value))[0] if isinstance(value, str) else value
        for value in values
        if value is not None and value != "NaN"
    ]
    return [np.asarray(number).item() for number in numbers if not np.isnan(number)]


def is_packed(array: Any) -> bool:
    """Tell whether a Zarr or xarray array stores numbers that have to be scaled or shifted."""
    return array.dtype.kind in "fiu" and any(key in array.attrs for key in PACKING)


def decoder(array: Any) -> Callable[[np.ndarray], np.ndarray] | None:
    """Return what turns an array's stored numbers into its values and NaN, if they differ."""
    codes = np.array(fill_values(array)).astype(array.dtype)
    if not is_packed(array):
        return partial(_blanked, codes) if codes.size else None
    scale, offset = array.attrs.get("scale_factor", 1), array.attrs.get("add_offset", 0)
    if np.size(scale) != 1 or np.size(offset) != 1:
        raise FlatdistError("scale_factor and add_offset must be one number each. Correct them.")
    return partial(_unpacked, codes, *np.append(scale, offset).astype(float))


def _blanked(codes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return np.where(np.isin(cells, codes), np.nan, cells)


def _unpacked(codes: np.ndarray, scale: float, offset: float, cells: np.ndarray) -> np.ndarray:
    return _blanked(codes, cells).astype(np.float64) * scale + offset


def require_fixed_order(rows: Any) -> None:
    """Refuse a Dask collection that is known to give its rows in another order each time.

    A fit also compares the rows that it reads, but a shuffle can repeat its order by chance, and
    what is lazy reads nothing.
    """
    graph = (rows.optimize(fuse=False) if hasattr(rows, "columns") else rows).__dask_graph__()
    names = (str(key[0] if isinstance(key, tuple) else key) for key in graph)
    if any(name.startswith(_SHUFFLES) for name in names):
        raise FlatdistError(
            "These rows come from a shuffle, such as merge, sort_values or set_index, which gives "
            "them in another order each time, so labels could not be matched to them. Fix the "
            "order first, with frame = frame.persist(), or write them to Parquet and read that."
        )
