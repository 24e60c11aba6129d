"""The table of a run, with its weights, and the samples that are drawn from it."""

from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from flatdist.execution.table import Table, constant, task
from flatdist.model.pool import Pool


class Source(NamedTuple):
    table: Table
    #: A block of numbers for each of the table's blocks.
    weights: Table | None
    seed: int

    def __reduce__(self) -> tuple[Any, ...]:
        """Become None when pickled, so that a pickled estimator does not carry its whole table."""
        return type(None), ()

    def placed(self) -> "Source":
        return self._replace(table=self.table.placed())

    def sample(
        self, size: int, checked: bool = False
    ) -> tuple[Any, np.ndarray | None, dict[str, int | None]]:
        """Return random rows, their weights, and checksums of all rows and all weights.

        Rows that could change are always checked, so that later passes are held to this one.
        """
        checked = checked or self.table.volatile
        _, block, checksum = self.table.sample(size, self.seed, checked)
        _, weights, weighed = (
            self.weights.sample(size, self.seed, checked) if self.weights else (None,) * 3
        )
        return block, weights, {"data": checksum, "weights": weighed}

    def enlarged(self, pool: Pool, size: int) -> Delayed:
        """Have a worker draw a larger pool, encoded as this one is."""
        size = min(size, self.table.n_rows if pool.settings.tau else pool.max_size)
        if size >= round(pool.population):  # which leaves out the rows with no values
            size = self.table.n_rows
        block, weights = (
            own and task("join", getitem, own.draw(size, self.seed)[1], 0)
            for own in (self.table, self.weights)
        )
        return task("encode", Pool.refilled, constant(pool[:0]), block, weights, self.table.n_rows)
