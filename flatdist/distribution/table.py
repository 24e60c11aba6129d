"""Rows in blocks that tasks read, whatever holds them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import getitem
from typing import Any
from uuid import uuid4

import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from flatdist.distribution.scheduler import client, compute

#: Cells in a block cut from an array: large against a task's overhead, small against its memory.
BLOCK_CELLS = 2**23


def task(name: str, function: Callable[..., Any], *arguments: Any) -> Delayed:
    """Delay a call under a readable name, neither hashing nor searching its arguments.

    An argument that is itself delayed is replaced by its result.
    """
    key = f"{name}-{uuid4().hex}"
    needs = [argument for argument in arguments if isinstance(argument, Delayed)]
    nodes = (TaskRef(a.key) if isinstance(a, Delayed) else DataNode(None, a) for a in arguments)
    layer = {key: Task(key, function, *nodes)}
    return Delayed(key, HighLevelGraph.from_collections(key, layer, dependencies=needs))


def is_instance(value: Any, module: str, name: str) -> bool:
    """Test for a class without importing its module: if that is not loaded, no instance exists."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _select(block: Any, rows: np.ndarray) -> Any:
    return block.iloc[rows] if hasattr(block, "iloc") else block[rows]


def _join(blocks: Sequence[Any]) -> Any:
    if not hasattr(blocks[0], "iloc"):
        return np.concatenate(blocks)
    import pandas as pd

    return pd.concat(blocks)


@dataclass(frozen=True)
class Table:
    """Consecutive blocks of rows, each a delayed NumPy array or pandas DataFrame."""

    blocks: tuple[Delayed, ...]
    lengths: tuple[int, ...]
    #: Whether the rows came from outside memory, so that results by row should stay lazy too.
    lazy: bool = True

    @classmethod
    def of(cls, data: Any) -> Table:
        """Wrap a NumPy, Zarr or Dask array or a pandas or Dask frame, without copying it.

        Blocks of unknown length are counted, which reads them.
        """
        if is_instance(data, "dask.array", "Array"):
            whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
            return cls.of_blocks(whole_rows.to_delayed().ravel(), data.chunks[0])
        if is_instance(data, "dask.dataframe", "DataFrame"):
            return cls.of_blocks(data.to_delayed())
        n_rows = data.shape[0]
        step = max(1, BLOCK_CELLS // max(1, int(np.prod(data.shape[1:]))))
        stored = is_instance(data, "zarr", "Array")
        if stored:
            step = data.chunks[0] * max(1, step // data.chunks[0])
        spans = [slice(*ends) for ends in pairwise([*range(0, max(n_rows, 1), step), n_rows])]
        if stored:
            blocks = [task("read", getitem, data, span) for span in spans]
        else:
            blocks = [constant(_select(data, span)) for span in spans]
        return cls(tuple(blocks), tuple(span.stop - span.start for span in spans), lazy=stored)

    @classmethod
    def of_blocks(cls, blocks: Any, lengths: Sequence[float] | None = None) -> Table:
        """Wrap delayed blocks, counting their rows unless `lengths` gives them all."""
        if lengths is None or np.isnan(lengths).any():
            lengths = compute(task("count", len, block) for block in blocks)
        return cls(tuple(blocks), tuple(int(length) for length in lengths))

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def starts(self) -> np.ndarray:
        """The number of each block's first row, then the number of rows."""
        return np.cumsum([0, *self.lengths])

    def map(self, name: str, function: Callable[..., Any], *arguments: Any) -> Table:
        """Apply `function(block, *arguments)`, which keeps the rows, to each block lazily."""
        shared = [constant(argument) for argument in arguments]
        return replace(self, blocks=tuple(task(name, function, b, *shared) for b in self.blocks))

    def gather(self, rows: np.ndarray) -> Delayed:
        """Delay fetching the rows with these numbers, which must ascend."""
        starts = self.starts
        cuts = np.searchsorted(rows, starts)
        parts = [
            task("sample", _select, block, rows[low:high] - start)
            for block, start, (low, high) in zip(self.blocks, starts, pairwise(cuts), strict=False)
            if high > low
        ]
        return task("join", _join_all, *parts or [task("sample", _select, self.blocks[0], rows)])

    def sample(self, size: int, seed: int) -> tuple[np.ndarray, Any]:
        """Fetch up to `size` random rows, the same for any blocking: (ascending numbers, rows)."""
        rng = np.random.default_rng(seed)
        rows = np.sort(rng.choice(self.n_rows, min(size, self.n_rows), replace=False))
        return rows, compute([self.gather(rows)])[0]

    def collect(self) -> Any:
        """Compute every block and join them in memory."""
        return _join(compute(self.blocks))

    def to_dask_array(self, dtype: Any, row_shape: tuple[int, ...] = ()) -> Any:
        """Return the blocks, which must be arrays, as one lazy Dask array."""
        import dask.array as da

        pairs = zip(self.blocks, self.lengths, strict=True)
        return da.concatenate([da.from_delayed(b, (n, *row_shape), dtype) for b, n in pairs])


def _join_all(*blocks: Any) -> Any:
    return _join(blocks)


def constant(value: Any) -> Delayed:
    """Put a value in the graph once, however many tasks use it."""
    key = f"constant-{uuid4().hex}"
    return Delayed(key, {key: DataNode(key, value)})


def persist(tasks: Iterable[Delayed]) -> list[Delayed]:
    """Run tasks once for later ones to use. On a cluster the results stay with the workers."""
    if (cluster := client()) is not None:
        return cluster.persist(list(tasks))
    return [constant(result) for result in compute(tasks)]
