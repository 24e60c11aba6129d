"""Check what a user hands to an estimator, without reading or copying it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from flatdist.errors import FlatdistError
from flatdist.execution.collections import PACKING, decoder, is_packed, require_fixed_order
from flatdist.execution.table import is_instance
from flatdist.geometry.flats import Flats


def is_lazy(data: Any) -> bool:
    """Tell whether rows lie outside memory, in a Dask collection or a Zarr array."""
    kinds = [("dask.array", "Array"), ("dask.dataframe", "DataFrame"), ("zarr", "Array")]
    return any(is_instance(data, *kind) for kind in kinds)


def unwrap(X: Any, ordered: bool = True) -> Any:
    """Return the array or frame that holds the rows of anything table-like.

    Results that are matched to the rows by position need them `ordered`, the same each time.
    """
    if isinstance(X, Flats):
        return X.array
    if issparse(X):
        raise FlatdistError("Sparse input is not supported: a zero is no gap. Pass X.toarray().")
    if is_instance(X, "xarray", "Dataset"):
        X = X.assign({name: _decoded(X[name]) for name in X})
        X = X.to_dask_dataframe()[list(X)] if X.chunks else X.to_dataframe()[list(X)]
    elif is_instance(X, "xarray", "DataArray"):
        X = _decoded(X).data
    elif is_instance(X, "zarr", "Array") and (decode := decoder(X)):
        import dask.array as da

        X = da.from_zarr(X).map_blocks(decode)
    elif hasattr(X, "to_pandas"):
        X = X.to_pandas()
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.result_type(X, np.float32)), np.nan)
    if not is_lazy(X) and not isinstance(X, pd.DataFrame):
        X = np.asarray(X)
    if ordered and hasattr(X, "__dask_graph__"):
        require_fixed_order(X)
    if X.ndim != 2:
        raise FlatdistError(
            f"Expected a 2D table of rows and columns, got {X.ndim}D. Reshape your data: "
            "X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )
    if (width := n_columns(X)) == 0:
        raise FlatdistError(
            f"Found 0 feature(s) (shape=({X.shape[0]}, {width})) while a minimum of 1 is required."
        )
    if any(dtype.kind == "c" for dtype in (X.dtypes if hasattr(X, "columns") else [X.dtype])):
        raise FlatdistError(
            "Complex data not supported. Give real and imaginary parts a column each."
        )
    if isinstance(X, np.ndarray) and X.dtype == object:
        X = _floats_if_numbers(X)
    return X


def rewrap(X: Any, cells: Any, before: Any = None) -> Any:
    """Put a result with a cell for each cell of X into the kind of container that X is.

    `before` is `unwrap(X)`, if the result is a mended copy of that.
    """
    if is_instance(X, "xarray", "DataArray"):
        return _holding(X, cells)
    if is_instance(X, "xarray", "Dataset"):
        return X.assign({n: _holding(X[n], np.reshape(cells[n].values, X[n].shape)) for n in X})
    if not is_instance(X, "polars", "DataFrame"):
        return cells
    import polars as pl

    if before is None:
        return pl.from_pandas(cells, nan_to_null=False)
    return pl.DataFrame([_changed(X[name], before[name], cells[name]) for name in X.columns])


def _changed(column: Any, before: pd.Series, after: pd.Series) -> Any:
    """Write the changed cells into a Polars column. The others never pass through pandas."""
    import polars as pl

    if column.dtype.is_nested():
        return column
    differs = before.isna().to_numpy() != after.isna().to_numpy()
    both = np.flatnonzero(before.notna() & after.notna())  # which differ if one was a code
    differs[both] = np.asarray(before)[both] != np.asarray(after)[both]
    if not differs.any():
        return column
    new: Any = pl.from_pandas(pd.Series(np.asarray(after, object)[differs]).convert_dtypes())
    words = new.dtype in (pl.String, pl.Boolean) and column.null_count() == len(column)
    kind = (
        new.dtype
        if column.dtype == pl.Null or (words and column.dtype.is_numeric())
        else column.dtype
    )
    places = np.where(differs, len(column) + differs.cumsum() - 1, np.arange(len(column)))
    return pl.concat([column.cast(kind), new.cast(kind)]).gather(places)


def _decoded(array: Any) -> Any:
    """Blank the fill values of an xarray that was opened without decoding, and unpack the rest."""
    if (decode := decoder(array)) is None:
        return array
    return _holding(array, array.data.map_blocks(decode) if array.chunks else decode(array.data))


def _holding(array: Any, values: Any) -> Any:
    """Copy an xarray with decoded values, which nobody must unpack a second time."""
    stale = (*PACKING, "_FillValue", "missing_value") if is_packed(array) else ()
    copy = array.copy(data=values)
    copy.attrs = {key: own for key, own in array.attrs.items() if key not in stale}
    return copy


def n_columns(data: Any) -> int:
    return len(data.columns) if hasattr(data, "columns") else data.shape[-1]


def _floats_if_numbers(cells: np.ndarray) -> np.ndarray:
    try:
        return np.where(pd.isna(cells), np.nan, cells).astype(float)
    except (TypeError, ValueError):
        if all(map(pd.api.types.is_hashable, cells.flat)):
            return cells  # text or dates, for the audit to tell
        raise
