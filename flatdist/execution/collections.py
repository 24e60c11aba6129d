"""What Dask, Zarr and xarray say about their rows besides the cells."""

import base64
import struct
from typing import Any

import numpy as np

from flatdist.errors import FlatdistError

#: The steps of Dask that move rows between partitions in the order in which they arrive.
_SHUFFLES = ("diskshuffle", "p2pshuffle", "hashjoinp2p")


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


def require_fixed_order(rows: Any) -> None:
    """Refuse a Dask collection whose rows may come in another order each time it is computed."""
    if hasattr(rows, "optimize") and hasattr(rows, "columns"):
        names = [type(step).__name__.lower() for step in rows.optimize(fuse=False).expr.walk()]
    else:
        names = [str(key[0] if isinstance(key, tuple) else key) for key in rows.__dask_graph__()]
    if any(name.startswith(_SHUFFLES) for name in names):
        raise FlatdistError(
            "These rows come from a shuffle, such as merge, sort_values or set_index, which gives "
            "them in another order each time, so labels could not be matched to them. Fix the "
            "order first, with frame = frame.persist(), or write them to Parquet and read that."
        )
