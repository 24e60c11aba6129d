"""A sample that has outgrown the client. Workers hold its rows, and only counts come back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from flatdist.execution.scheduler import compute, compute_watched, n_threads
from flatdist.execution.table import FAN_IN, Table, constant, persist, task
from flatdist.hierarchy.cells import NARROW, Labelled, Sharing
from flatdist.mixture.mixture import BOX, Mixture
from flatdist.mixture.sample import Sample
from flatdist.model.pool import Pool

#: The fewest rows in a block. There are at most `FAN_IN` blocks, since a cell draws on them all.
BLOCK_ROWS = 8192
#: Tasks for each thread among which the cells are divided. More even out the load, and each sorts
#: through all the labels.
TASKS_PER_THREAD = 8


def _block_rows(n_rows: int) -> int:
    return max(BLOCK_ROWS, -(-n_rows // FAN_IN))


@dataclass(frozen=True)
class Spread:
    #: Samples, which are the same however the table is blocked.
    blocks: Sequence[Delayed]
    n_rows: int

    @classmethod
    def of(cls, sample: Sample) -> Spread:
        starts = range(0, len(sample), step := _block_rows(len(sample)))
        return cls(persist(constant(sample[at : at + step]) for at in starts), len(sample))

    @classmethod
    def drawn(cls, pool: Pool, table: Table, weights: Table | None, size: int) -> Spread:
        """Draw rows of a table, and encode them as a pool of it is."""
        choices = size, pool.settings.seed, _block_rows(size)
        blocks, like = table.draw_blocks(*choices), constant(pool[:0])
        own = [None] * len(blocks) if weights is None else weights.draw_blocks(*choices)
        return cls._counted(
            task("encode", Pool.encode, like, *pair, pool.least_values)
            for pair in zip(blocks, own, strict=True)
        )

    @classmethod
    def _counted(cls, blocks: Any) -> Spread:
        blocks = persist(blocks)
        return cls(blocks, sum(compute(task("count", len, block) for block in blocks)))

    def without(self, mixture: Mixture, cluster: int) -> Spread:
        """Keep the rows of the other clusters."""
        shared = constant(mixture)
        return self._counted(task("peel", _without, b, shared, cluster) for b in self.blocks)

    def nearest(self, mixture: Mixture, indexed: bool = False) -> Nearest:
        """Give each row to a component."""
        shared = constant((mixture, mixture.index(NARROW) if indexed else None))
        return Nearest.of(task("nearest", Labelled.of, block, shared) for block in self.blocks)

    def where_fitting(self, mixture: Mixture) -> Nearest:
        """See `Labelled.where_fitting`."""
        shared = constant((mixture, mixture.index(NARROW), mixture.index(BOX)))
        return Nearest.of(task("nearest", Labelled.where_fitting, b, shared) for b in self.blocks)


def _without(sample: Sample, mixture: Mixture, cluster: int) -> Sample:
    return sample[mixture.of_other_clusters(sample.rows, cluster)]


class Nearest(NamedTuple):
    """A spread sample's labelled blocks, and the (K,) rows of each component."""

    blocks: Sequence[Delayed]
    counts: np.ndarray

    @classmethod
    def of(cls, labelled: Iterable[Delayed]) -> Nearest:
        blocks = persist(labelled)
        counts = compute(task("count", attrgetter("counts"), block) for block in blocks)
        return cls(blocks, np.sum(counts, axis=0))

    def with_strays_by(self, pivots: Mixture) -> Nearest:
        shared = constant(pivots)
        return self.of(task("nearest", Labelled.with_strays_by, b, shared) for b in self.blocks)

    def in_cells(
        self,
        name: str,
        function: Callable[..., Any],
        sharing: Sharing,
        *arguments: Any,
        report: Callable[[int, int], None] = lambda done, total: None,
    ) -> list[Any]:
        """Return `function(rows, number, *arguments)` for each cell, in tasks of a few cells."""
        n_tasks, given = TASKS_PER_THREAD * n_threads(), constant((function, sharing, arguments))
        if not sharing.n_cells:
            return []
        groups = np.array_split(np.arange(sharing.n_cells), min(sharing.n_cells, n_tasks))
        parts = [task(name, _in_turn, given, range(g[0], g[-1] + 1), *self.blocks) for g in groups]
        return compute_watched(task("join", _chained, *parts), parts, report)


def _in_turn(given: tuple[Any, Sharing, Any], numbers: range, *blocks: Labelled) -> list[Any]:
    function, sharing, arguments = given
    samples = sharing.gather(numbers, blocks)
    return [function(own, c, *arguments) for own, c in zip(samples, numbers, strict=True)]


def _chained(*lists: list[Any]) -> list[Any]:
    return [item for own in lists for item in own]
