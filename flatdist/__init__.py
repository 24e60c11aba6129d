"""Cluster data with missing values, and lines in space, on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flatdist.dashboard.dashboard import Dashboard as Dashboard
    from flatdist.errors import FlatdistError
    from flatdist.estimators.dbscan import DBSCAN
    from flatdist.estimators.deli import DeLi
    from flatdist.estimators.flat_clustering import FlatClustering
    from flatdist.estimators.flat_imputer import FlatImputer
    from flatdist.estimators.pooling import pool
    from flatdist.execution.collect import find_midpoints
    from flatdist.geometry.flats import Flats, midpoints
    from flatdist.geometry.lines import Lines

__version__ = "0.4.0"
__all__ = [
    "DBSCAN",
    "DeLi",
    "FlatClustering",
    "FlatImputer",
    "FlatdistError",
    "Flats",
    "Lines",
    "find_midpoints",
    "midpoints",
    "pool",
]

# Each name loads on first use: importing everything costs more than clustering a small table.
_HOMES = {
    "DBSCAN": "estimators.dbscan",
    "Dashboard": "dashboard.dashboard",
    "DeLi": "estimators.deli",
    "FlatClustering": "estimators.flat_clustering",
    "FlatImputer": "estimators.flat_imputer",
    "FlatdistError": "errors",
    "Flats": "geometry.flats",
    "Lines": "geometry.lines",
    "find_midpoints": "execution.collect",
    "midpoints": "geometry.flats",
    "pool": "estimators.pooling",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flatdist' has no attribute {name!r}")
    return getattr(import_module(f"flatdist.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
