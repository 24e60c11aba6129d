"""What the estimators take and give. Only type checkers import this."""

from typing import TypeAlias

import dask.array as da
import dask.dataframe as dd
import pandas as pd
import zarr
from numpy.typing import ArrayLike, NDArray

from flatdist.geometry.flats import Flats

#: Polars frames and xarray objects are array-like.
TableLike: TypeAlias = ArrayLike | pd.DataFrame | da.Array | dd.DataFrame | zarr.Array | Flats
ByRow: TypeAlias = NDArray | da.Array
