"""From the leaves of the density tree to clusters: neighbours merge unless a valley parts them.

Each sweep takes a step of EM, and merges each component at most once, cheapest first. Neighbours
that one component would not fit keep their own, and are linked into a bent cluster at the end.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flatdist.density.hierarchy import CORE_NEIGHBOURS
from flatdist.density.stages import edge_lengths
from flatdist.density.union_find import find, flatten, union
from flatdist.hierarchy.cell import Cell
from flatdist.hierarchy.separation import DEPTH, OBVIOUS, SEPARATED, separation
from flatdist.hierarchy.tree import Tree
from flatdist.mixture import em
from flatdist.mixture.covariance import SCATTERED, Moments
from flatdist.mixture.mixture import SHORTLIST, Mixture
from flatdist.mixture.posterior import Posterior
from flatdist.mixture.sample import Family

#: In thin data, a valley with this margin stands until its sides have grown fourfold. Otherwise one
#: wrong merge would spread, since the test holds only for convex groups.
LASTING = 2.0
#: Two components are bent if a common shape costs this many nats a row, in their three leading
#: directions.
BEND = 0.3
#: Bent neighbours are linked if their rows lie at most this many times as far apart at the border
#: as within them, unless the valley between them is deep.
BORDER = 1.5
#: Groups closer than this many standard deviations of the usual component are details of one
#: cluster, unless the density between them falls below `CHASM` of the chord.
DETAIL, CHASM = 3.0, 0.1


class Hierarchy(NamedTuple):
    """The separated clusters of a cell, and how they came about."""

    mixture: Mixture
    tree: Tree
    #: (n,), each row's leaf
    leaves: np.ndarray
    family: Family
    #: Whether any clusters lie so close that it took the test to part them.
    touching: bool

    def rooted(self) -> Hierarchy:
        """Add the joins of the clusters to the tree."""
        return self._replace(tree=self.tree.rooted(self.mixture))

    @property
    def bends(self) -> bool:
        """Whether bent clusters are much of the answer."""
        return len(self.mixture) >= self.mixture.n_clusters * 4 / 3


def agglomerate(cell: Cell, leaves: np.ndarray, rough: bool = False) -> Hierarchy:
    """Merge leaves, numbered from 0, until a valley or a bend parts all neighbours.

    Only free shapes can trace a bend. They also break lumpy clusters up, so where nothing bends,
    and there are more than three numbers, the shapes are pooled. A `rough` search, which only has
    to find where clusters lie, fits the leaves and merges nothing.
    """
    sample = cell.sample
    if rough:
        state = _State.of(cell, Family.INDEPENDENT, leaves)
        state.step()
        return Hierarchy(state.mixture, Tree.over(state.mixture), state.labels, state.family, False)
    if sample.allowed(Family.FREE) is Family.FREE and cell.thin:
        free = _agglomerate(cell, Family.FREE, leaves)
        if np.bincount(free.mixture.clusters).max() > 2 or cell.points.shape[1] <= 3:
            return free
    return _agglomerate(cell, sample.allowed(Family.POOLED), leaves)


def _agglomerate(cell: Cell, family: Family, leaves: np.ndarray) -> Hierarchy:
    state = _State.of(cell, family, leaves)
    state.step()
    for steps in (1, 3):  # the last word is with components that EM has had time to fit
        while state.sweep(steps):
            pass
    state.link()
    return state.finish(leaves)


@dataclass
class _State:
    cell: Cell
    family: Family
    mixture: Mixture
    #: (n,), each row's component
    labels: np.ndarray
    #: (K,), a leaf of each component
    names: np.ndarray
    #: (K, K), the size up to which a lasting valley parts two components
    parted: np.ndarray
    #: The two leaves and the margin of each merge so far.
    record: list[tuple[int, int, float]]
    #: The bent neighbours of the last sweep.
    bent: list[tuple[int, int]]
    #: Whether its valleys needed the test.
    touching: bool = False

    @classmethod
    def of(cls, cell: Cell, family: Family, leaves: np.ndarray) -> _State:
        mixture = cell.start(leaves, family)
        k = len(mixture)
        return cls(cell, family, mixture, leaves, np.arange(k), np.zeros((k, k)), [], [])

    @property
    def may_bend(self) -> bool:
        return self.family is Family.FREE

    def e_step(self) -> Posterior:
        rows, own = self.cell.sample.rows, self.labels.astype(np.int32)
        candidates = self.mixture.shortlist(rows, SHORTLIST)
        candidates[-1] = np.where((candidates == own).any(axis=0), candidates[-1], own)
        posterior = self.mixture.e_step(rows, candidates)
        self.labels = posterior.likeliest
        return posterior

    def moments(self, posterior: Posterior) -> Moments:
        totals = em.statistics(self.cell.sample, self.mixture, posterior, self.family)
        return em.moments(totals, self.mixture)

    def step(self) -> None:
        """Take a step of EM. A component that is left with under three rows joins its nearest."""
        groups = self.moments(self.e_step())
        held = np.bincount(self.labels, minlength=len(self.mixture))
        kept, targets = np.flatnonzero(held >= min(3, held.max())), np.arange(len(held))
        for c in np.setdiff1d(targets, kept):
            targets[c] = kept[np.square(groups.means[kept] - groups.means[c]).sum(axis=1).argmin()]
            self.record.append((self.names[targets[c]], self.names[c], np.nan))
        self.parted = self.parted[kept][:, kept]
        self.labels, self.names = np.searchsorted(kept, targets)[self.labels], self.names[kept]
        self.mixture = em.m_step(groups.only(kept), self.cell.sample, self.family)

    def neighbours(self, posterior: Posterior, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (m, 2) components that touch, and their Δ².

        They share close pairs or doubtful rows. Rows that have other columns do neither, so their
        components touch if they are near in the columns that both have.
        """
        k, labels = len(self.mixture), self.labels
        pairs = np.bincount((labels[:, None] * k + labels[self.cell.graph]).ravel(), None, k * k)
        shared = np.bincount(
            (labels * k + posterior.candidates).ravel(), posterior.responsibilities.ravel(), k * k
        )
        touching = (pairs + self.cell.graph.shape[1] * shared).reshape(k, k)
        touching = touching + touching.T
        totals = touching.sum(axis=1)
        close = touching > 0.002 * np.minimum(totals[:, None], totals)
        forms = np.unique(np.packbits(seen, axis=1), axis=0, return_inverse=True)[1].ravel()
        pairs = np.argwhere(np.triu(close | (forms[:, None] != forms), 1))
        gaps = self.mixture.gaps(
            pairs[:, 0], pairs[:, 1], seen[:, : self.cell.sample.rows.n_columns]
        )
        kept = close[tuple(pairs.T)] | (gaps < OBVIOUS)
        return pairs[kept], gaps[kept]

    def sweep(self, steps: int) -> bool:
        """Merge what can be merged, and tell whether anything was."""
        for _ in range(steps - 1):
            self.step()
        posterior, k = self.e_step(), len(self.mixture)
        mixture, shares = self.mixture, posterior.by(np.arange(k), k).T.astype(np.float32)
        # A column tells two components apart only if rows of both have it.
        seen = shares @ self.cell.known > 0.02 * shares.sum(axis=1, keepdims=True)
        pairs, gaps = self.neighbours(posterior, seen)
        live = ~_surrounds(mixture, *pairs.T) & ~_surrounds(mixture, *pairs.T[::-1])
        live &= self.may_bend | (gaps < OBVIOUS**2)
        pairs, gaps = pairs[live], gaps[live]
        order = np.argsort(gaps / np.sqrt((1 / mixture.sizes[pairs]).sum(axis=1)), kind="stable")
        targets, busy, self.bent, self.touching = np.arange(k), np.zeros(k, bool), [], False
        for (a, b), gap in zip(pairs[order].tolist(), gaps[order], strict=True):
            if busy[a] or busy[b]:
                continue
            pair = mixture[np.array([a, b])]
            if self.may_bend and _is_bent(pair):
                self.bent.append((a, b))
                continue
            found = (
                SEPARATED
                if gap > OBVIOUS**2
                else separation(self.cell.sample.within(seen[a] & seen[b]), shares[[a, b]], pair)
            )
            n_rows = pair.sizes.sum()
            detail = not self.may_bend and found.floor > CHASM and _is_detail(pair, mixture)
            if (found.margin > 0 and not detail) or n_rows < self.parted[a, b]:
                if found.margin > LASTING and self.may_bend:
                    self.parted[a, b] = self.parted[b, a] = 4 * n_rows
                self.touching |= found is not SEPARATED
            else:
                targets[b], busy[[a, b]] = a, True
                self.record.append((self.names[a], self.names[b], found.margin))
        if busy.any():
            groups, unseen = self.moments(posterior), ~seen[:, : self.cell.sample.rows.n_columns]
            for b in np.flatnonzero(targets != np.arange(k)):  # a mean without values is a guess
                for guess, other in ((b, targets[b]), (targets[b], b)):
                    np.copyto(groups.means[guess], groups.means[other], where=unseen[guess])
            self.merge(groups, targets)
        return bool(busy.any())

    def merge(self, groups: Moments, targets: np.ndarray) -> None:
        kept, names = np.unique(targets, return_inverse=True)
        ends, parted = np.nonzero(self.parted), np.zeros((len(kept), len(kept)))
        np.maximum.at(parted, (names[ends[0]], names[ends[1]]), self.parted[ends])
        self.parted = parted
        self.labels, self.names = names[self.labels], self.names[kept]
        self.mixture = em.m_step(groups.merged(names), self.cell.sample, self.family)
        self.step()

    def link(self) -> None:
        """Link bent neighbours, densest border first. No line runs between them, so the border is
        judged where they touch: by mutual reachability, against their own rows' spacing."""
        if not self.bent:
            return
        graph, labels = self.cell.graph, self.labels
        lengths = edge_lengths(self.cell.points, graph)
        radii = lengths[:, 2 * graph.shape[1] // 3 - 1]
        reach, others = np.maximum(lengths, np.maximum(radii[:, None], radii[graph])), labels[graph]
        k, links = len(self.mixture), []
        shares = self.e_step().by(np.arange(k), k).T
        for a, b in self.bent:
            first, second = labels == a, labels == b
            across = np.sort(
                np.r_[reach[first][others[first] == b], reach[second][others[second] == a]]
            )
            if len(across):
                spacing = np.sqrt(np.median(radii[first]) * np.median(radii[second]))
                links.append((across[:3].max() / (spacing + 1e-30), a, b))
        parent = np.arange(k)
        for border, a, b in sorted(links):
            if border > 2 * BORDER or find(parent, a) == find(parent, b):
                continue
            found = separation(self.cell.sample, shares[[a, b]], self.mixture[np.array([a, b])])
            near = others[:, :CORE_NEIGHBOURS]
            touch = (near[labels == a] == b).any() or (near[labels == b] == a).any()
            if border < BORDER:
                linked = found.floor > (DEPTH / 6 if touch else DEPTH / 2)
            else:  # a long chain has thin places by chance
                linked = found.floor > DEPTH / 4 and found.margin < LASTING / 2
            if linked:
                union(parent, a, b)
                self.record.append((self.names[a], self.names[b], found.margin))
        flatten(parent)
        self.mixture = self.mixture.grouped(parent)

    def finish(self, leaves: np.ndarray) -> Hierarchy:
        """Dissolve scattered components, whose rows become outliers, and close the record."""
        mixture, inside = self.mixture, surrounded(self.mixture)
        kept = inside < 0
        self.record += [
            (self.names[inside[c]], self.names[c], np.nan) for c in np.flatnonzero(~kept)
        ]
        record = np.array(self.record).reshape(-1, 3)
        tree = Tree(
            record[:, :2].astype(np.int64), record[:, 2], self.names[kept], int(leaves.max()) + 1
        )
        return Hierarchy(mixture[np.flatnonzero(kept)], tree, leaves, self.family, self.touching)


def surrounded(mixture: Mixture) -> np.ndarray:
    """Return, for each component that is only scattered rows, one that it lies around; else −1."""
    inside, widths = np.full(len(mixture), -1), mixture.variances.sum(axis=1)
    alone = np.bincount(mixture.clusters)[mixture.clusters] == 1
    suspects = (
        alone & (mixture.sizes < mixture.sizes.sum() / 4) & (widths > SCATTERED * widths.min())
    )
    for wide in sorted(np.flatnonzero(suspects), key=lambda c: widths[c]):
        if (
            tight := (inside < 0) & _surrounds(mixture, np.array([wide]), np.arange(len(mixture)))
        ).any():
            inside[wide] = tight.argmax()
    return inside


def without_scattered(mixture: Mixture) -> Mixture:
    return mixture[np.flatnonzero(surrounded(mixture) < 0)]


def _surrounds(mixture: Mixture, wide: np.ndarray, tight: np.ndarray) -> np.ndarray:
    """Tell whether components are scattered around others, which they must not swallow."""
    variances, centres, sizes = mixture.variances, mixture.factors.centres, mixture.sizes
    within = (np.square(centres[wide] - centres[tight]) / variances[wide]).sum(
        axis=-1
    ) < 3 * centres.shape[1]
    widths = variances.sum(axis=1)
    return within & (widths[wide] > SCATTERED * widths[tight]) & (sizes[wide] < 3 * sizes[tight])


def _is_detail(pair: Mixture, mixture: Mixture) -> bool:
    """Tell whether two components are close by the standard of the usual one."""
    step = np.subtract(*pair.factors.centres)
    gap = step @ np.linalg.solve(mixture.usual_matrix, step)
    codes = pair.gaps(np.array([0]), np.array([1]), np.zeros(pair.variances.shape, bool))[0]
    return bool(gap + codes < DETAIL**2)


def _is_bent(pair: Mixture) -> bool:
    return bool(pair.factors.ranks.any() and cost_of_one_shape(pair, 3) > BEND)


def cost_of_one_shape(mixture: Mixture, n_directions: int) -> float:
    """Return the nats a row that a common shape would cost, in the leading directions."""
    matrices, shares = mixture.scale_matrices(), mixture.sizes / mixture.sizes.sum()
    common = np.tensordot(shares, matrices, 1)
    steps = mixture.factors.centres - shares @ mixture.factors.centres
    axes = np.linalg.eigh(common + (shares * steps.T) @ steps)[1][:, -n_directions:]
    volumes = np.linalg.slogdet(axes.T @ np.stack([common, *matrices]) @ axes)[1]
    return float(volumes[0] - shares @ volumes[1:]) / 2
