"""Exact density clustering over parts of space, for any neighbour test.

Items stay on the workers. The caller sees a sample of boxes, the bounds of each part, and the
components that are to be merged. No task holds more than one part and another's halo.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from operator import attrgetter, getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from flatdist.density import partition, steps
from flatdist.density.neighbourhood import Boxes, Neighbourhood
from flatdist.errors import FlatdistError
from flatdist.execution.scheduler import compute, computing, n_threads
from flatdist.execution.table import Table, constant, persist, task

#: Most items in a part: large against the cost of its halo, small against a worker's memory.
PART_ITEMS = 2**20
#: Fewest items in a part that is cut only to keep another thread busy.
MIN_PART_ITEMS = 2**14
#: Sampled items for each part, which balances the parts to within a few percent.
SAMPLE_ITEMS = 1024


@dataclass(frozen=True)
class Clusters:
    """Each item's label (int64, -1 for noise) and whether it is core, blocked like the items."""

    labels: Table
    core: Table
    n_clusters: int

    def core_rows(self) -> Table:
        """Return the numbers of the core items."""
        blocks = _each("core-rows", _rows_where, self.core.blocks, self.core.starts[:-1])
        return replace(Table.of_blocks(persist(blocks)), lazy=self.core.lazy)


def _rows_where(mask: np.ndarray, first_row: int) -> np.ndarray:
    return np.flatnonzero(mask) + first_row


@dataclass(frozen=True)
class _Parts:
    parts: list[Delayed]
    #: For each part, the other parts that it meets.
    neighbours: list[list[int]]
    #: For each block, the parts that took some of its items.
    takers: list[list[int]]


def cluster_by_density(
    table: Table,
    test: Neighbourhood,
    min_weight: float,
    weights: Any = None,
    n_parts: int | None = None,
    grouped: bool = False,
) -> Clusters:
    """Cluster the items of a table as DBSCAN does, with `test` as the neighbour relation.

    An item is core if the `weights` in its neighbourhood, an array or a table blocked like the
    items, reach `min_weight`. Clusters are numbered by their first core row. The result depends
    neither on the blocks nor on `n_parts`. If `grouped`, the test is a `Grouped` one, and
    `min_weight` counts groups.
    """
    with computing():
        weights, signed = _weigh(table, weights)
        search = steps.Search(test, min_weight, grouped or weights[0] is not None, signed)
        space = _partition(table, test, weights, n_parts or _count_parts(table.n_rows))
        components = _find_components(search, space, grouped)
        labels, n_clusters = _merge_components(search, space, components)
        coded = _claim_borders(search, space, components, labels)
        codes = _restore_blocks(table, space, coded)
    return Clusters(codes.map("label", np.right_shift, 1), codes.map("core", _is_odd), n_clusters)


def _is_odd(codes: np.ndarray) -> np.ndarray:
    return (codes & 1).astype(bool)


def _count_parts(n_items: int, most: int = PART_ITEMS, fewest: int = MIN_PART_ITEMS) -> int:
    threads = max(1, min(n_threads(), n_items // fewest))
    return threads * max(1, ceil(n_items / most / threads))


def _each(name: str, function: Callable[..., Any], *columns: Iterable[Any]) -> list[Delayed]:
    return [task(name, function, *arguments) for arguments in zip(*columns, strict=True)]


def _weigh(table: Table, weights: Any) -> tuple[Sequence[Any], bool]:
    """Return each block's weights, or None, and whether any weight is negative."""
    if weights is None:
        return [None] * len(table.blocks), False
    if not isinstance(weights, Table):
        blocks = map(constant, np.split(np.asarray(weights), table.starts[1:-1]))
        weights = Table(tuple(blocks), table.lengths)
    checked = persist(_each("weights", _check_weights, weights.blocks, table.lengths))
    return checked, any(compute(task("sign", _any_negative, block) for block in checked))


def _check_weights(weights: Any, length: int) -> np.ndarray:
    weights = np.asarray(weights, np.float64)
    if weights.shape != (length,):
        raise FlatdistError("The weights do not match the rows. Give one number for each row.")
    if not np.isfinite(weights).all():
        raise FlatdistError("The weights hold NaN or infinity. Give each row a finite weight.")
    return weights


def _any_negative(weights: np.ndarray) -> bool:
    return bool((weights < 0).any())


def _partition(table: Table, test: Neighbourhood, weights: Sequence[Any], n_parts: int) -> _Parts:
    """Move the items from blocks of rows to parts of space, and index each part."""
    starts = table.starts.tolist()
    filled = {b: (table.blocks[b], starts[b], weights[b]) for b, n in enumerate(table.lengths) if n}
    if n_parts == 1 or not filled:
        pieces = [task("piece", steps.whole, *block) for block in filled.values()]
        parts = [task("index", steps.assemble, test, None, *pieces)] if filled else []
        return _Parts(persist(parts), [[] for _ in parts], [[0] * bool(n) for n in table.lengths])

    share = min(1.0, SAMPLE_ITEMS * n_parts / table.n_rows)
    samples = compute(
        task("sample", steps.sample_boxes, test, items, start, ceil(share * table.lengths[b]))
        for b, (items, start, _) in filled.items()
    )
    cuts = constant(partition.plan_cuts(samples, n_parts))
    routed = persist(task("scatter", steps.scatter, test, *b, cuts) for b in filled.values())
    bounds, sizes = zip(*compute(task("bounds", getitem, r, 1) for r in routed), strict=True)

    used = np.flatnonzero(np.sum(sizes, axis=0)).tolist()
    extents = partition.select(partition.enclose(bounds), used)
    neighbours = partition.neighbours(extents)
    takers: list[list[int]] = [[] for _ in table.blocks]
    parts = []
    for p, (name, near) in enumerate(zip(used, neighbours, strict=True)):
        pieces = []
        for b, block, block_sizes in zip(filled, routed, sizes, strict=True):
            if block_sizes[name]:
                takers[b].append(p)
                pieces.append(task("piece", _piece, block, name))
        others: Boxes | None = partition.select(extents, near) if near else None
        parts.append(task("index", steps.assemble, test, others, *pieces))
    return _Parts(persist(parts), neighbours, takers)


def _piece(routed: tuple[dict[int, steps.Piece], Any], part: int) -> steps.Piece:
    return routed[0][part]


def _find_components(search: steps.Search, space: _Parts, grouped: bool) -> list[Delayed]:
    """Find each part's core items, with its neighbours' halos, and link them within the part."""
    halos = _each("halo", steps.halo_of, space.parts)
    components = []
    for part, near in zip(space.parts, space.neighbours, strict=True):
        if grouped:
            need, others = float(search.min_weight), (halos[other] for other in near)
            lack = task("count", steps.count_groups, search.test, need, part, *others)
        else:
            lack = task("count", search.count_within, part)
            for other in near:
                lack = task("count-halo", search.count_across, part, lack, halos[other])
        components.append(task("link", search.link_within, part, lack))
    return persist(components)


def _merge_components(
    search: steps.Search, space: _Parts, components: list[Delayed]
) -> tuple[list[Delayed], int]:
    """Join the components that touch across parts: (each part's core labels, how many clusters)."""
    if not components:
        return [], 0
    first_rows = compute(task("components", attrgetter("first_rows"), c) for c in components)
    offsets = np.cumsum([0, *map(len, first_rows[:-1])])
    halos = _each("halo", steps.halo_nodes, space.parts, components, offsets)
    links = compute(
        task("link-halos", search.link_across, halos[p], halos[q])
        for p, near in enumerate(space.neighbours)
        for q in near
        if p < q
    )
    labels = steps.merge(first_rows, links)
    n_clusters = 1 + max(int(part.max(initial=-1)) for part in labels)
    return _each("label", steps.label_cores, components, labels), n_clusters


def _claim_borders(
    search: steps.Search, space: _Parts, components: list[Delayed], labels: list[Delayed]
) -> list[Delayed]:
    """Give each item that is not core to a cluster that reaches it, if any does."""
    halos = _each("halo", steps.halo_of, space.parts, labels)
    claims = _each("claim", search.claim_within, space.parts, components, labels)
    for p, near in enumerate(space.neighbours):
        for q in near:
            held = (space.parts[p], components[p], claims[p])
            claims[p] = task("claim-halo", search.claim_across, *held, halos[q])
    return persist(_each("conclude", steps.conclude, space.parts, labels, claims))


def _restore_blocks(table: Table, space: _Parts, coded: list[Delayed]) -> Table:
    """Move the results back from parts of space to blocks of rows."""
    blocks = []
    for (start, stop), takers in zip(pairwise(table.starts.tolist()), space.takers, strict=True):
        pieces = (task("piece", steps.between, coded[p], start, stop) for p in takers)
        blocks.append(task("restore", steps.restore, stop - start, *pieces))
    return Table(tuple(persist(blocks)), table.lengths, table.lazy)
