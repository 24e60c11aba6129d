"""The steps of DBSCAN over parts of space, each on one part or on the halos of two.

A part lends its neighbours a halo: those of its items that lie within reach
of another part. Nothing here grows faster than the number of items.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from flatdist.density.neighbourhood import Boxes, Grouped, Neighbourhood
from flatdist.density.partition import Cuts, group, meets, route
from flatdist.density.union_find import flatten, number_sets, union_all

#: Weights that fall short by this share still make a core, so the order of a sum does not matter.
WEIGHT_SLACK = 1e-10
#: A halo with more than this share of its part is the whole part, which spares a second index.
MAX_HALO_SHARE = 0.5


class Piece(NamedTuple):
    """Items, their ascending row numbers and their weights."""

    items: Any
    rows: np.ndarray
    weights: np.ndarray | None


class Part(NamedTuple):
    """An indexed piece. `weights` and `halo` are by place in the index, `rows` is not."""

    search: Any
    order: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    #: The index of the halo, and the part's place of each item in it.
    halo_search: Any
    halo: np.ndarray


class Halo(NamedTuple):
    """What a neighbouring part sees: the halo's index and one value for each item in it."""

    search: Any
    values: np.ndarray


class Components(NamedTuple):
    """The core items that are linked within one part."""

    #: Each item's component, or -1 if it is not core.
    nodes: np.ndarray
    first_rows: np.ndarray
    #: The items that are not core, but may lie in a core item's neighbourhood.
    wanted: np.ndarray


class Claims(NamedTuple):
    labels: np.ndarray
    costs: np.ndarray


def _take(items: Any, rows: np.ndarray) -> Any:
    return items.take(rows, axis=0) if isinstance(items, np.ndarray) else items[rows]


def sample_boxes(
    test: Neighbourhood, items: Any, first_row: int, size: int
) -> tuple[Boxes, np.ndarray]:
    """Return the boxes and the row numbers of some items of a block."""
    rows = np.random.default_rng(first_row).choice(len(items), size, replace=False)
    rows.sort()
    return test.boxes(_take(items, rows)), first_row + rows


def whole(items: Any, first_row: int, weights: np.ndarray | None) -> Piece:
    return Piece(items, np.arange(first_row, first_row + len(items)), weights)


def scatter(
    test: Neighbourhood, items: Any, first_row: int, weights: np.ndarray | None, cuts: Cuts
) -> tuple[dict[int, Piece], tuple[Boxes, np.ndarray]]:
    """Split a block: (its piece for each part, (the bounds of those pieces, their sizes))."""
    boxes = test.boxes(items)
    shape = (cuts.n_parts, boxes.low.shape[1])
    bounds = Boxes(np.full(shape, np.inf), np.full(shape, -np.inf), np.zeros(cuts.n_parts))
    sizes = np.zeros(cuts.n_parts, np.int64)
    parts = route(boxes, first_row, cuts, bounds, sizes)
    ends = sizes.cumsum()
    pieces = {
        part: Piece(
            _take(items, rows), rows + first_row, None if weights is None else weights[rows]
        )
        for part, rows in enumerate(np.split(group(parts, ends - sizes), ends[:-1]))
        if rows.size
    }
    return pieces, (bounds, sizes)


def assemble(test: Neighbourhood, others: Boxes | None, *pieces: Piece) -> Part:
    """Index the pieces of a part, and its halo towards the bounds of the `others` that it meets."""
    blocks, rows, weights = zip(*pieces, strict=True)
    items = test.join(blocks) if len(blocks) > 1 else blocks[0]
    search, order = test.index(items)
    halo_search, halo = None, np.empty(0, np.int64)
    if others is not None:
        halo = np.flatnonzero(meets(test.boxes(items), others)[order])
        if len(halo) > MAX_HALO_SHARE * len(order):
            halo_search, halo = search, np.arange(len(order))
        elif len(halo):
            halo = halo[np.argsort(order[halo])]
            halo_search, halo_order = test.index(_take(items, order[halo]))
            halo = halo[halo_order]
    ordered = np.ones(len(order)) if weights[0] is None else np.concatenate(weights)[order]
    return Part(search, order, np.concatenate(rows), ordered, halo_search, halo)


def halo_of(part: Part, values: np.ndarray | None = None) -> Halo:
    """Restrict values by item, by default the weights, to the halo."""
    return Halo(part.halo_search, (part.weights if values is None else values)[part.halo])


def count_groups(test: Grouped, need: float, part: Part, *others: Halo) -> np.ndarray:
    """Return how many groups each item lacks to be core, in its own part and the others' halos."""
    lack = need - test.count(part.search, part.search, np.full(len(part.order), need), part.weights)
    unsure = np.zeros(len(lack))
    unsure[part.halo] = np.where(lack[part.halo] > 0, need, 0)
    if not unsure.any():
        return lack
    pairs = test.groups(part.search, part.search, unsure)
    for other in others:
        if other.search is not None:
            items, groups = test.groups(part.halo_search, other.search, unsure[part.halo]).T
            pairs = np.vstack([pairs, np.column_stack([part.halo[items], groups])])
    width = pairs[:, 1].max() + 1
    different = np.unique(pairs[:, 0] * width + pairs[:, 1]) // width
    return np.where(unsure > 0, need - np.bincount(different, minlength=len(lack)), lack)


class Search(NamedTuple):
    """The steps that search for neighbours."""

    test: Neighbourhood
    min_weight: float
    #: Whether neighbours count other than one each: by their weights, or by their groups.
    weighted: bool
    #: With negative weights a sum may fall again, so that counting cannot stop early.
    signed: bool

    def _count(self, a: Any, b: Halo, lack: np.ndarray) -> np.ndarray:
        need = np.full(len(lack), np.inf) if self.signed else lack
        return lack - self.test.count(a, b.search, need, b.values)

    def count_within(self, part: Part) -> np.ndarray:
        """Return the weight that each item lacks to be core, counting its own part only."""
        lack = np.full(len(part.order), self.min_weight * (1 - WEIGHT_SLACK))
        return self._count(part.search, Halo(part.search, part.weights), lack)

    def count_across(self, part: Part, lack: np.ndarray, other: Halo) -> np.ndarray:
        """Lessen what the items lack by their neighbours on another part's halo."""
        if part.halo_search is not None and other.search is not None:
            lack = lack.copy()
            lack[part.halo] = self._count(part.halo_search, other, lack[part.halo])
        return lack

    def link_within(self, part: Part, lack: np.ndarray) -> Components:
        """Join the core items of one part."""
        core, parent = lack <= 0, np.arange(len(lack))
        nodes = np.where(core, parent, -1)
        self.test.link(part.search, part.search, nodes, nodes, parent)
        first_rows = number_sets(parent, nodes, part.rows, part.order)
        if self.test.symmetric and not self.weighted:
            # An item that counted only itself is in no other item's neighbourhood.
            return Components(nodes, first_rows, ~core & (lack < self.min_weight - 1.5))
        return Components(nodes, first_rows, ~core)

    def link_across(self, a: Halo, b: Halo) -> np.ndarray:
        """Return (m, 2) pairs of components, numbered over all parts, that two halos join."""
        if a.search is None or b.search is None:
            return np.empty((0, 2), np.int64)
        names, nodes = np.unique(np.concatenate([[-1], a.values, b.values]), return_inverse=True)
        names, nodes = names[1:], nodes[1:] - 1
        nodes_a, nodes_b = np.split(nodes, [len(a.values)])
        parent = np.arange(len(names))
        self.test.link(a.search, b.search, nodes_a, nodes_b, parent)
        if not self.test.symmetric:
            self.test.link(b.search, a.search, nodes_b, nodes_a, parent)
        flatten(parent)
        return np.column_stack([names, names[parent]])[names != names[parent]]

    def claim_within(self, part: Part, components: Components, labels: np.ndarray) -> Claims:
        """Offer each border item to the clusters of its own part."""
        return Claims(*self.test.claim(part.search, part.search, components.wanted, labels))

    def claim_across(self, part: Part, components: Components, held: Claims, other: Halo) -> Claims:
        """Offer each border item to the clusters on another part's halo."""
        if part.halo_search is None or other.search is None:
            return held
        wanted = components.wanted[part.halo]
        labels, costs = self.test.claim(part.halo_search, other.search, wanted, other.values)
        old_labels, old_costs = held.labels[part.halo], held.costs[part.halo]
        better = labels < old_labels
        for new, old in zip(costs.T[::-1], old_costs.T[::-1], strict=True):
            better = (new < old) | ((new == old) & better)
        better = (labels >= 0) & (better | (old_labels < 0))
        held = Claims(held.labels.copy(), held.costs.copy())
        held.labels[part.halo[better]], held.costs[part.halo[better]] = (
            labels[better],
            costs[better],
        )
        return held


def halo_nodes(part: Part, components: Components, offset: int) -> Halo:
    """Give the halo's core items their components' numbers over all parts."""
    nodes = components.nodes[part.halo]
    return Halo(part.halo_search, np.where(nodes < 0, -1, nodes + offset))


def merge(first_rows: Sequence[np.ndarray], links: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the label of each part's components. Clusters are numbered by their first core row."""
    rows = np.concatenate(first_rows)
    parent, nodes = np.arange(len(rows)), np.arange(len(rows))
    for pairs in links:
        union_all(parent, pairs)
    firsts = number_sets(parent, nodes, rows, np.arange(len(rows)))
    labels = np.argsort(np.argsort(firsts))[nodes]
    return np.split(labels, np.cumsum([len(part) for part in first_rows[:-1]], dtype=np.int64))


def label_cores(components: Components, labels: np.ndarray) -> np.ndarray:
    """Give core items the labels of their components, and the others -1."""
    return np.append(labels, -1)[components.nodes]


def conclude(part: Part, labels: np.ndarray, claims: Claims) -> tuple[np.ndarray, np.ndarray]:
    """Return the part's ascending rows and their codes: twice the label, plus 1 if core."""
    codes = np.empty(len(labels), np.int64)
    codes[part.order] = np.where(labels >= 0, 2 * labels + 1, 2 * claims.labels)
    return part.rows, codes


def between(coded: tuple[np.ndarray, np.ndarray], start: int, stop: int) -> tuple[np.ndarray, ...]:
    """Cut one block's rows, counted from its start, and their codes out of a part's."""
    rows, codes = coded
    span = slice(*np.searchsorted(rows, [start, stop]))
    return rows[span] - start, codes[span]


def restore(length: int, *pieces: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Put the codes of one block back in the order of its rows."""
    restored = np.empty(length, np.int64)
    for rows, codes in pieces:
        restored[rows] = codes
    return restored
