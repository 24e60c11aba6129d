"""What the user may choose, checked once."""

from dataclasses import dataclass
from math import ceil, inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from flatdist.columns.bounds import Bounds, checked
from flatdist.columns.schema import Schema
from flatdist.errors import FlatdistError
from flatdist.pairs.partners import MAX_PARTNERS

STAGES = ("dbscan", "deli")
#: Midpoints in a round with a radius, unless the user chooses.
DEFAULT_TAU = 30_000
#: The most midpoints in a round: those of two million flats.
MAX_TAU = 30_000_000
#: Without a choice, a cluster has a twentieth of the rows, within these limits.
MIN_CLUSTER_ROWS = (2, 15)


def require_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise FlatdistError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_positive(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < inf:
        raise FlatdistError(f"{name} must be a positive number, not {value!r}.")


@dataclass(frozen=True)
class Settings:
    """The arguments of `FlatClustering` that decide its answer."""

    n_clusters: int | None = None
    radius: float | None = None
    tau: int | None = None
    min_cluster_size: float | None = None
    stage: str = "dbscan"
    seed: int = 0
    #: By name, how many times a column counts.
    column_weights: dict[str, float] | None = None
    bounds: Bounds | None = None

    def __post_init__(self) -> None:
        for name, check in (
            ("n_clusters", require_count),
            ("radius", require_positive),
            ("tau", require_count),
            ("min_cluster_size", require_positive),
        ):
            if (value := getattr(self, name)) is not None:
                check(name, value)
                plain = int(value) if isinstance(value, Integral) else float(value)
                object.__setattr__(self, name, plain)
        require_count("The seed", self.seed, least=0)
        object.__setattr__(self, "seed", int(self.seed))
        for name, weight in (self.column_weights or {}).items():
            require_positive(f"The weight of column {name!r}", weight)
        weights = {str(name): float(own) for name, own in (self.column_weights or {}).items()}
        object.__setattr__(self, "column_weights", weights or None)
        object.__setattr__(self, "bounds", checked(self.bounds))
        if self.bounds and self.radius is not None:
            raise FlatdistError("A radius pairs whole flats, and cannot use bounds. Drop one.")
        if self.stage not in STAGES:
            raise FlatdistError(f"stage must be 'dbscan' or 'deli', not {self.stage!r}.")

    def check(self, n_rows: int) -> None:
        """Refuse a table that is too small for these settings, or too large."""
        if n_rows < 2:
            raise FlatdistError(
                f"Clustering needs at least two rows, and the table has {n_rows} sample(s)."
            )
        if n_rows < (self.n_clusters or 0):
            raise FlatdistError(
                f"{n_rows} rows cannot make {self.n_clusters} clusters. Lower n_clusters."
            )
        if min(self.tau or 0, n_rows * MAX_PARTNERS) > MAX_TAU:
            raise FlatdistError(f"tau is above the limit of {MAX_TAU:,} for one round. Lower it.")

    def feature_weights(self, schema: Schema) -> np.ndarray:
        """Return the weight of each used column."""
        weights, used = self.column_weights or {}, [column.name for column in schema.features]
        if unused := [name for name in weights if name not in used]:
            shown = ", ".join(map(repr, used[:30]))
            raise FlatdistError(
                f"Column {unused[0]!r} has a weight but is not clustered. Weigh one of {shown}."
            )
        return np.array([weights.get(name, 1.0) for name in used])

    def min_rows(self, n_rows: int) -> int:
        """Return the size below which a group is no cluster, in a table of `n_rows`."""
        if (size := self.min_cluster_size) is not None:
            return ceil(size * n_rows if size < 1 else size)
        least, most = MIN_CLUSTER_ROWS
        return max(least, min(n_rows // 20, most))
