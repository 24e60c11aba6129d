"""DeLi's neighbour test: a line's neighbours are those that reach into its tube."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flatdist.density import tree
from flatdist.density.bundles import SLENDER, Cylinders, bundle_order, clears, cylinders
from flatdist.density.headings import Turn, has_heading, turns_away
from flatdist.density.neighbourhood import Boxes
from flatdist.density.partition import WIDE
from flatdist.density.tree import bound
from flatdist.density.union_find import MIXED, common_set, find, union
from flatdist.geometry.jit import exact_kernel
from flatdist.geometry.profiles import HUGE, Profiles
from flatdist.geometry.tubes import (
    ALPHA,
    HIGH,
    LOW,
    ORIGIN,
    REACH,
    ROUNDING,
    TABLE,
    distance,
    enters,
)

LEAF_SIZE = 8
#: A subtree is checked for being linked already if a tube is long, or spans this share of it.
CROWDED = 0.5
_COUNT, _LINK, _CLAIM = range(3)


@dataclass(frozen=True)
class Polylines:
    """Items that are each a run of lines, as `geometry.tubes` writes them."""

    lines: np.ndarray
    #: Item i has the lines from `starts[i]` to `starts[i + 1]`.
    starts: np.ndarray
    #: If direction counts, each item is one line, and these are their (n, d) headings.
    headings: np.ndarray | None = None
    #: If the items are parts of tracks, the number of each one's track.
    tracks: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, items: np.ndarray) -> Polylines:
        if len(self.lines) == len(self):
            headings, tracks = (v if v is None else v[items] for v in (self.headings, self.tracks))
            lines = self.lines.take(items, axis=0)
            return Polylines(lines, np.arange(len(items) + 1), headings, tracks)
        counts = np.diff(self.starts)[items]
        starts = np.append(0, counts.cumsum())
        rows = np.arange(starts[-1]) + (self.starts[items] - starts[:-1]).repeat(counts)
        return Polylines(self.lines.take(rows, axis=0), starts)


class Index(NamedTuple):
    """Lines in the order of a tree. The last axis of each box is its tubes' reach."""

    lines: np.ndarray
    owners: np.ndarray
    #: Item i has the lines `members[starts[i] : starts[i + 1]]`.
    starts: np.ndarray
    members: np.ndarray
    low: np.ndarray
    high: np.ndarray
    tree: tree.Tree
    leaves: np.ndarray
    cylinders: Cylinders
    #: Each line's heading and the bounds of each node's. They have no columns if any will do.
    headings: np.ndarray
    heading_bounds: tuple[np.ndarray, np.ndarray]
    #: Lines with the same number here count as one neighbour: their track, or else their item.
    groups: np.ndarray


@dataclass(frozen=True)
class Tubes:
    """Items are `Polylines`. A border item joins the nearest core item that reaches it."""

    profiles: Profiles
    symmetric: bool
    #: None if direction does not count, for which Numba compiles a search without that test.
    turn: Turn | None = None

    def boxes(self, items: Polylines) -> Boxes:
        low, high = _boxes(items.lines)
        if len(items) < len(low):
            low, high = bound(low, high, items.starts, 0)
        return Boxes(*map(np.ascontiguousarray, (low[:, :-1], high[:, :-1], high[:, -1])))

    def join(self, blocks: Sequence[Polylines]) -> Polylines:
        counts = np.concatenate([[0], *(np.diff(block.starts) for block in blocks)])
        fields = zip(
            *((block.lines, block.headings, block.tracks) for block in blocks), strict=True
        )
        lines, *others = fields
        headings, tracks = (None if v[0] is None else np.concatenate(v) for v in others)
        return Polylines(np.concatenate(lines), counts.cumsum(), headings, tracks)

    def index(self, items: Polylines) -> tuple[Index, np.ndarray]:
        low, high = _boxes(items.lines)
        spans, leaves = _spans(low, high), tree.halve(len(low), LEAF_SIZE)
        long = (spans > WIDE * np.median(spans[:: 1 + len(spans) // 1024])) | (spans > HUGE)
        headings = np.empty((len(low), 0)) if items.headings is None else items.headings
        if headings.size and (spans < SLENDER * high[:, -1]).mean() > 0.5 and not long.any():
            # The two ways along a road go to different subtrees, which can then be passed over.
            keys = np.hstack([low[:, :-1] / 2 + high[:, :-1] / 2, headings * high[:, -1:]])
            order = tree.spatial_order(keys, leaves)
        else:
            order = bundle_order(items.lines, long, leaves)
        headings = headings.take(order, axis=0)
        lines, low, high = (values.take(order, axis=0) for values in (items.lines, low, high))
        built = tree.build(low, high, leaves)
        own_leaves = np.arange(len(leaves) - 1).repeat(np.diff(leaves))
        turns = bound(headings, headings, leaves, len(leaves) - 1)
        boxes = (low, high, built, own_leaves, cylinders(lines, built), headings, turns)
        if len(items) == len(lines):
            places = np.arange(len(lines))
            groups = places if items.tracks is None else items.tracks[order]
            return Index(lines, places, items.starts, places, *boxes, groups), order
        owners = np.arange(len(items)).repeat(np.diff(items.starts))[order]
        index = Index(lines, owners, items.starts, np.argsort(order), *boxes, owners)
        return index, np.arange(len(items))

    def _search(self, mode: int, a: Index, b: Index, *state: np.ndarray) -> None:
        _search(mode, a, b, a is b, self.symmetric, self.profiles, self.turn, *state)

    def count(self, a: Index, b: Index, need: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sums, none = np.zeros((len(need), 1)), np.empty(0, np.int64)
        self._search(_COUNT, a, b, np.where(need > 0, 0, -1), none, none, sums, need)
        return sums[:, 0]

    def groups(self, a: Index, b: Index, need: np.ndarray) -> np.ndarray:
        counts = self.count(a, b, need, need).astype(np.int64)
        found, sums = np.empty(counts.sum(), np.int64), np.zeros((len(need), 1))
        starts = np.where(counts > 0, counts.cumsum() - counts, -1)
        self._search(_COUNT, a, b, starts, np.empty(0, np.int64), found, sums, need)
        return np.column_stack([np.arange(len(need)).repeat(counts), found])

    def link(
        self, a: Index, b: Index, nodes_a: np.ndarray, nodes_b: np.ndarray, parent: np.ndarray
    ) -> None:
        self._search(_LINK, a, b, nodes_a, nodes_b, parent, np.empty((0, 0)), np.empty(0))

    def claim(
        self, a: Index, b: Index, wanted: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        claims, costs = np.full(len(wanted), -1), np.full((len(wanted), 2), np.inf)
        self._search(_CLAIM, a, b, np.where(wanted, 0, -1), labels, claims, costs, np.empty(0))
        return claims, costs


@exact_kernel
def _boxes(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    d = (lines.shape[1] - ORIGIN) // 2
    low, high = np.empty((len(lines), d + 1)), np.empty((len(lines), d + 1))
    for i in range(len(lines)):
        size = 0.0
        for k in range(d):
            origin, step = lines[i, ORIGIN + k], lines[i, ORIGIN + d + k]
            one, other = origin + lines[i, LOW] * step, origin + lines[i, HIGH] * step
            low[i, k], high[i, k] = min(one, other), max(one, other)
            size = max(size, abs(origin))
        low[i, d] = high[i, d] = lines[i, REACH] * (1 + 1e-9) + 1e-14 * size
    return low, high


@exact_kernel
def _spans(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the longest side of each line's box, plus its reach."""
    spans, d = np.zeros(len(low)), low.shape[1] - 1
    for i in range(len(low)):
        for k in range(d):
            spans[i] = max(spans[i], high[i, k] - low[i, k] + high[i, d])
    return spans


@exact_kernel
def _apart(
    low: np.ndarray,
    high: np.ndarray,
    i: int,
    lows: np.ndarray,
    highs: np.ndarray,
    j: int,
    reach: float,
) -> bool:
    apart = False
    for k in range(low.shape[1] - 1):
        apart |= max(low[i, k] - highs[j, k], lows[j, k] - high[i, k]) > reach
    return apart


@exact_kernel
def _misses(
    lines: np.ndarray, i: int, lows: np.ndarray, highs: np.ndarray, j: int, reach: float
) -> bool:
    """Tell whether a line passes a box by, which its own box cannot say if it is long."""
    d, first, last = lows.shape[1] - 1, lines[i, LOW], lines[i, HIGH]
    for k in range(d):
        origin, step = lines[i, ORIGIN + k], lines[i, ORIGIN + d + k]
        if step:
            one, other = (lows[j, k] - reach - origin) / step, (highs[j, k] + reach - origin) / step
            first, last = max(first, min(one, other)), min(last, max(one, other))
    return first > last + 1e-9 * abs(last)


@exact_kernel
def _fingerprint(lines: np.ndarray, j: int) -> float:
    """Break ties between cores by where they lie, so that the order of the input cannot."""
    total = 0.0
    for k in range(ORIGIN, lines.shape[1]):
        total += lines[j, k] * np.sqrt(k + 0.1)
    return total


@exact_kernel
def _one_set(
    sets: np.ndarray,
    node: int,
    leaves: np.ndarray,
    owners: np.ndarray,
    nodes: np.ndarray,
    parent: np.ndarray,
) -> int:
    """Return the root of the one set known to hold a subtree's cores, −1 for none, or `MIXED`.

    Skipping such subtrees keeps a crowd of lines that all touch from costing their square.
    """
    leaf = node - (len(leaves) - 1)
    if sets[node] == MIXED:
        root = -1 if leaf >= 0 else common_set(parent, sets[2 * node], sets[2 * node + 1])
        for j in range(leaves[leaf], leaves[leaf + 1]) if leaf >= 0 else range(0):
            root = common_set(parent, root, nodes[owners[j]])
        sets[node] = root
    return find(parent, sets[node]) if sets[node] >= 0 else sets[node]


@exact_kernel
def _search(
    mode: int,
    a: Index,
    b: Index,
    same: bool,
    symmetric: bool,
    profiles: Profiles,
    turn: Turn | None,
    mine: np.ndarray,
    theirs: np.ndarray,
    result: np.ndarray,
    totals: np.ndarray,
    need: np.ndarray,
) -> None:
    """Walk b's tree for each item of a with `mine[i]` ≥ 0, and count, link or claim its neighbours.

    Counting adds to `totals`, and if `result` has room, lists the groups there from `mine[i]` on.
    Linking joins the nodes `mine` and `theirs` in the forest `result`.
    Claiming puts the best label of `theirs` in `result`, and its cost in `totals`.
    """
    lines, low, high, starts, members = a.lines, a.low, a.high, a.starts, a.members
    others, owners, other_low, other_high = b.lines, b.owners, b.low, b.high
    leaves, lows, highs = b.tree
    axes, radii = b.cylinders
    n_leaves, d, spans = len(leaves) - 1, low.shape[1] - 1, _spans(low, high)
    headings, other_headings, (least, most) = a.headings, b.headings, b.heading_bounds
    groups, listing = b.groups, len(result) > 0
    counted, own_leaves = np.full(groups.max() + 1, -1), a.leaves
    sets = np.full(2 * n_leaves * (mode == _LINK), MIXED)
    # Backwards, so that the subtrees that each line links to are mostly single sets already.
    for item in range(len(mine) - 1, -1, -1):
        if mine[item] < 0:
            continue
        if mode == _COUNT and same:
            group = groups[members[starts[item]]]
            totals[item, 0], counted[group] = 1, item
            if listing:
                result[mine[item]] = group
        if turn is not None and not has_heading(headings, item):
            continue
        for i in members[starts[item] : starts[item + 1]]:
            long = spans[i] > WIDE * high[i, d]
            # Start at the line's own leaf and climb: nearby lines settle a count soonest.
            done = top = node = n_leaves + own_leaves[i] if same else 1
            while node and not (mode == _COUNT and totals[item, 0] >= need[item]):
                reach = highs[node, d] if mode == _CLAIM else high[i, d]
                passed = _apart(low, high, i, lows, highs, node, reach) or (
                    long and _misses(lines, i, lows, highs, node, reach)
                )
                if turn is not None and not passed:
                    passed = turns_away(headings, i, least, most, node, turn)
                if (
                    not passed
                    and mode == _LINK
                    and (long or spans[i] > CROWDED * (highs[node, 0] - lows[node, 0]))
                ):
                    root = _one_set(sets, node, leaves, owners, theirs, result)
                    passed = root == -1 or root == find(result, mine[item])
                if not passed and radii[node] < np.inf:
                    passed = clears(lines, i, others, axes[node], radii[node] + reach)
                if not passed:
                    if node < n_leaves:
                        node *= 2
                        continue
                    for j in range(leaves[node - n_leaves], leaves[node - n_leaves + 1]):
                        other = owners[j]
                        if _apart(low, high, i, other_low, other_high, j, reach):
                            continue
                        if turn is not None and (
                            turns_away(headings, i, other_headings, other_headings, j, turn)
                            or not has_heading(other_headings, j)
                        ):
                            continue
                        if mode == _COUNT:
                            group = groups[j]
                            if counted[group] != item and _reaches(lines, i, others, j, profiles):
                                if listing:
                                    result[mine[item] + int(totals[item, 0])] = group
                                totals[item, 0] += 1
                                counted[group] = item
                        elif theirs[other] < 0:
                            continue
                        elif mode == _LINK:
                            apart = find(result, mine[item]) != find(result, theirs[other])
                            if apart and _reaches(lines, i, others, j, profiles):
                                union(result, mine[item], theirs[other])
                        elif _reaches(others, j, lines, i, profiles):
                            cost = (distance(others, j, lines, i), _fingerprint(others, j))
                            held = (totals[item, 0], totals[item, 1])
                            if cost < held or (cost == held and theirs[other] < result[item]):
                                totals[item, 0], totals[item, 1] = cost
                                result[item] = theirs[other]
                while node != top and node & 1:
                    node >>= 1
                if node != top:
                    node += 1
                    continue
                # A symmetric link to an earlier line was made from that line's side.
                while done > 1 and done & 1 and mode == _LINK and symmetric:
                    done >>= 1
                top = node = done ^ 1 if done > 1 else 0
                done >>= 1


@exact_kernel
def _reaches(a: np.ndarray, i: int, b: np.ndarray, j: int, profiles: Profiles) -> bool:
    if a[i, TABLE] < 0:
        return distance(a, i, b, j) < a[i, ALPHA] * (1 - ROUNDING)
    return enters(a, i, b, j, profiles)
