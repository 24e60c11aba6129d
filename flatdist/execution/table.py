"""Rows in blocks that tasks read, whatever holds them."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from operator import getitem
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from flatdist.columns.blocks import join_rows, take_rows
from flatdist.errors import FlatdistError
from flatdist.execution.scheduler import client, compute, locally, n_threads
from flatdist.storage.remote import patiently

#: Cells in a block cut from an array: large against a task's overhead, small against its memory.
BLOCK_CELLS = 2**23
#: Rows in such a block, so that a narrow table is shared out too.
BLOCK_ROWS = 2**19
#: Results that one task combines.
FAN_IN = 32
#: Batches of stored blocks for each thread of a cluster. More even out the load, and cost more.
BATCHES_PER_THREAD = 16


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


@dataclass(frozen=True)
class Table:
    """Consecutive blocks of rows, each a delayed NumPy array or pandas DataFrame."""

    blocks: tuple[Delayed, ...]
    lengths: tuple[int, ...]
    #: Whether the rows came from outside memory, so that results by row should stay lazy too.
    lazy: bool = True
    #: Whether each block's tasks read it from storage, and need no result that a worker holds.
    stored: bool = False
    #: Whether a block may differ between two reads, and only its cells can tell.
    volatile: bool = False
    #: Each block's checksum, once `sample` has checked them. `unchanged` holds later reads to them.
    checksums: list[int] = field(default_factory=list, init=False, compare=False)

    @classmethod
    def of(cls, data: Any, balanced: bool = False) -> Table:
        """Wrap a NumPy, Zarr or Dask array or a pandas or Dask frame, without copying it.

        Blocks of unknown length are counted, which reads them. `balanced` blocks in memory keep
        this machine's threads equally busy, and so cannot be matched with a store.
        """
        if is_instance(data, "dask.array", "Array"):
            whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
            table = cls.of_blocks(whole_rows.to_delayed().ravel(), data.chunks[0])
            return replace(table, volatile=True)
        if is_instance(data, "dask.dataframe", "DataFrame"):
            return replace(cls.of_blocks(data.to_delayed()), volatile=True)
        n_rows = data.shape[0]
        step = max(1, min(BLOCK_ROWS, BLOCK_CELLS // max(1, int(np.prod(data.shape[1:])))))
        stored = is_instance(data, "zarr", "Array")
        if balanced and not stored and n_rows > step // 8:
            n_blocks = -(-n_rows // (step * n_threads())) * n_threads()
            step = max(step // 16, -(-n_rows // max(n_blocks, 2 * n_threads())))
        if stored:
            step = data.chunks[0] * max(1, step // data.chunks[0])
        spans = [slice(*ends) for ends in pairwise([*range(0, max(n_rows, 1), step), n_rows])]
        if stored:
            blocks = [task("read", patiently, "the table", getitem, data, span) for span in spans]
        else:
            blocks = [constant(take_rows(data, span)) for span in spans]
        lengths = tuple(span.stop - span.start for span in spans)
        return cls(tuple(blocks), lengths, lazy=stored, stored=stored, volatile=stored)

    @classmethod
    def whole(cls, items: Any) -> Table:
        """Wrap anything with a length as one block."""
        return cls((constant(items),), (len(items),), lazy=False)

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

    def batched(
        self, name: str, combine: Callable[..., Any], parts: list[Delayed], times: int = 1
    ) -> list[Delayed]:
        """Fold the tasks of many stored blocks into one, which works through them in turn.

        A scheduler spends about a millisecond on a task, which would bound a large cluster. So
        many `times` as many parts run together.
        """
        size = times * len(parts) // (BATCHES_PER_THREAD * n_threads())
        if size < 2 or not self.stored or client() is None:
            return parts
        groups = (parts[start : start + size] for start in range(0, len(parts), size))
        return [task(name, _in_turn, [reduce(name, combine, group)]) for group in groups]

    def draw(self, size: int, seed: int, checked: bool = False) -> tuple[np.ndarray, Delayed]:
        """Choose up to `size` random rows, the same for any blocking.

        Returns their ascending numbers, and a delayed (the rows, a checksum of every cell). Unless
        `checked`, the checksum is 0, and only blocks with a chosen row are read.
        """
        rows = self._choose(size, seed)
        return rows, task("join", _summed, self._fetch(rows, checked), self.starts)

    def draw_blocks(self, size: int, seed: int, step: int) -> list[Delayed]:
        """Return such rows in blocks of `step`."""
        rows = self._choose(size, seed)
        groups = np.split(rows, range(step, len(rows), step))
        return [task("join", getitem, self._fetch(own, False, len(groups)), 0) for own in groups]

    def _choose(self, size: int, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        return np.sort(rng.choice(self.n_rows, min(size, self.n_rows), replace=False))

    def _fetch(self, rows: np.ndarray, checked: bool, times: int = 1) -> Delayed:
        starts = self.starts
        shares = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        parts = [
            task("sample", _sample, block, n_rows, own - start, checked)
            for block, n_rows, start, own in zip(
                self.unchanged().blocks, self.lengths, starts, shares, strict=False
            )
            if checked or own.size or not rows.size
        ]
        return reduce("join", _join_samples, self.batched("sample", _join_samples, parts, times))

    def sample(self, size: int, seed: int, checked: bool = False) -> tuple[np.ndarray, Any, int]:
        """Fetch what `draw` chooses: (the numbers, the rows, the checksum)."""
        rows = self._choose(size, seed)
        drawn = compute([self._fetch(rows, checked)])[0]
        if checked:
            self.checksums[:] = drawn[1]
        return rows, *_summed(drawn, self.starts)

    def unchanged(self) -> Table:
        """Return blocks that refuse to be read if they differ from those that `sample` checked."""
        if not (self.volatile and self.checksums):
            return self
        pairs = zip(self.blocks, self.checksums, strict=True)
        return replace(self, blocks=tuple(task("verify", _verified, *pair) for pair in pairs))

    def placed(self) -> Table:
        """Send rows in this process's memory to a cluster's workers once, for many passes."""
        if self.lazy or client() is None:
            return self
        return replace(self, blocks=tuple(persist(self.blocks)))

    def collect(self) -> Any:
        """Compute every block and join them in memory."""
        return join_rows(*compute(self.blocks))

    def to_array(self, dtype: Any, row_shape: tuple[int, ...] = ()) -> Any:
        """Join blocks that are arrays: into a Dask array if the rows are lazy, else in memory."""
        if not self.lazy:
            return self.collect()
        import dask.array as da

        pairs = zip(self.blocks, self.lengths, strict=True)
        return da.concatenate([da.from_delayed(b, (n, *row_shape), dtype) for b, n in pairs])


def _sample(block: Any, n_rows: int, rows: np.ndarray, checked: bool) -> tuple[Any, list[int]]:
    if len(block) != n_rows:
        raise _changed()
    return take_rows(block, rows), [_checksum(block)] if checked else []


def _verified(block: Any, checksum: int) -> Any:
    if _checksum(block) != checksum:
        raise _changed()
    return block


def _changed() -> FlatdistError:
    return FlatdistError(
        "The rows changed, or came in another order, between two reads, so labels could not be "
        "matched to them. Wait until nothing writes to the table. Fix a Dask collection's rows "
        "first, with frame = frame.persist(), or write them to Parquet and read that."
    )


def _checksum(block: Any) -> int:
    if not isinstance(block, np.ndarray) or block.dtype == object:
        block = _row_hashes(pd.DataFrame(block))
    return zlib.crc32(block.ravel().view(np.uint8).data)


def _row_hashes(frame: pd.DataFrame) -> np.ndarray:
    """Cells that hold lists or records, which no model reads, count only by their type."""
    n, d = frame.shape
    if d > n and set(frame.dtypes) == {np.dtype(float)}:  # the same, without a Series a column
        hashes = pd.util.hash_array(frame.to_numpy().ravel("F"), categorize=False)
        return _combined(hashes.reshape(d, n))
    frame = frame.copy(deep=False)
    for j in np.flatnonzero(frame.dtypes == "object"):
        cells = frame.iloc[:, j]
        if pd.api.types.infer_dtype(cells).startswith(("mixed", "bytes")):
            plain = [repr(c if pd.api.types.is_scalar(c) else type(c)) for c in cells]
            frame.isetitem(j, np.array(plain, object))
    return pd.util.hash_pandas_object(frame, index=False, categorize=False).to_numpy()


def _combined(hashes: np.ndarray) -> np.ndarray:
    """Fold (d, n) hashes into one for each row, to the values that pandas gives and stores hold."""
    rows, factor = np.full(hashes.shape[1], 0x345678, np.uint64), 1_000_003
    for n_left, column in zip(range(len(hashes), 0, -1), hashes, strict=True):
        rows = (rows ^ column) * np.uint64(factor)
        factor += 82_520 + 2 * n_left
    return rows + np.uint64(97_531)


def _join_samples(*samples: tuple[Any, list[int]]) -> tuple[Any, list[int]]:
    blocks, checksums = zip(*samples, strict=True)
    return join_rows(*blocks), [checksum for some in checksums for checksum in some]


def _summed(drawn: tuple[Any, list[int]], starts: np.ndarray) -> tuple[Any, int]:
    placed = zip(drawn[1], starts.tolist(), strict=False)
    return drawn[0], sum(checksum * (2 * start + 1) for checksum, start in placed) % 2**52


def _in_turn(held: list[Delayed]) -> Any:
    with locally(threads=False):
        return compute(held)[0]


def reduce(name: str, function: Callable[..., Any], parts: Sequence[Delayed]) -> Delayed:
    """Combine results in a tree of tasks, so that none has more than a few to wait for."""
    while len(parts) > FAN_IN:
        parts = [task(name, function, *parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
    return task(name, function, *parts)


def constant(value: Any) -> Delayed:
    """Put a value in the graph once, however many tasks use it."""
    key = f"constant-{uuid4().hex}"
    return Delayed(key, {key: DataNode(key, value)})


def persist(tasks: Iterable[Delayed]) -> list[Delayed]:
    """Run tasks once for later ones to use. On a cluster the results stay with the workers."""
    if (cluster := client()) is not None:
        return cluster.persist(list(tasks))
    return [constant(result) for result in compute(tasks)]
