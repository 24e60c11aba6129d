"""Share a large sample out into cells, so that the search for pairs costs a fixed amount a row.

The first cells lie around k-means centres, and cut through clusters. Clusters that lie far apart
are then peeled off. Later cells each hold the rows of some of the other components, so that every
cluster is searched whole.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flatdist.columns.encoding import UNITS
from flatdist.density.stages import MIN_LEAF
from flatdist.density.union_find import flatten, union_all
from flatdist.geometry.jit import kernel
from flatdist.geometry.pairs import meet
from flatdist.hierarchy.tree import Tree
from flatdist.mixture import em
from flatdist.mixture.kmeans import kmeans
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.posterior import normal_deviates
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Family, Sample
from flatdist.mixture.shortlist import Index

#: Rows in a cell of a large sample, and in the first round. All their pairs are compared.
CELL_ROWS = 2000

#: The first cells are smaller, since they only have to hold a piece of each cluster.
FIRST_CELL_ROWS = 1000
#: A sample of up to this many rows is one cell.
MAX_CELL_ROWS = 8192
#: Components closer than this many standard deviations are pieces of one cluster, and a cluster
#: with no other within `FAR` needs no separation test.
SAME, FAR = 3.5, 6.5
#: Neighbours are sought within this many in each column. A wider box holds many that are far.
NEAR_BOX = 5.0
#: A component is wide with this many times the variance of the tightest tenth, and this share
#: of the whole mixture's.
WIDE, WIDE_SHARE = 4.0, 0.1
#: The variance of a standardised number of which nothing is known.
PRIOR_VARIANCE = UNITS**2 / 12
#: Nearly all rows lie within this many standard deviations of their centre in every column.
NARROW = 3.5
#: A component fits a row within this many normal deviates.
FITTING = 2.0
#: A component with fewer rows is dropped.
LEAST_ROWS = 3


class Labelled(NamedTuple):
    """A block of a sample, a label for each row, and the rows of each label."""

    sample: Sample
    labels: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, sample: Sample, by: tuple[Mixture, Index | None]) -> Labelled:
        """Label rows by their nearest components."""
        labels = by[0].shortlist(sample.rows, 1, index=by[1])[0]
        return cls(sample, labels, np.bincount(labels, minlength=len(by[0])))

    @classmethod
    def where_fitting(cls, sample: Sample, by: tuple[Mixture, Index, Index]) -> Labelled:
        """Label rows by a mixture's K components, through a narrow index and then a wide one.

        A stray, which fits no component, gets the label K.
        """
        (mixture, narrow, wide), rows = by, sample.rows
        labels = _largest_fitting(rows, mixture, narrow)
        missed = np.flatnonzero(labels < 0)
        labels[missed] = _largest_fitting(rows[missed], mixture, wide)
        labels[labels < 0] = len(mixture)
        return cls(sample, labels, np.bincount(labels, minlength=len(mixture) + 1))

    def with_strays_by(self, pivots: Mixture) -> Labelled:
        """Add to the last label, that of the strays, the number of their nearest pivot."""
        labels, k = self.labels.copy(), len(self.counts) - 1
        labels[labels == k] += pivots.shortlist(self.sample.rows[labels == k], 1)[0]
        return Labelled(self.sample, labels, np.bincount(labels, minlength=k + len(pivots)))


def _largest_fitting(rows: Rows, mixture: Mixture, index: Index) -> np.ndarray:
    """Of several components that fit a row the largest takes it, so that copies starve."""
    found = mixture.holding(rows, index, 3, 2 * NARROW**2)
    labels, shared = found[0], np.flatnonzero((found[1:] >= 0).any(axis=0))
    found, rows = np.ascontiguousarray(found[:, shared]), rows[shared]
    distances = mixture.independent.mahalanobis(rows, found)[0]
    fits = (found >= 0) & (normal_deviates(distances, rows.n_known) < FITTING)
    labels[shared] = found[(fits * mixture.sizes[found]).argmax(axis=0), np.arange(len(shared))]
    return labels


class Sharing(NamedTuple):
    """By component: the cell that its rows go to, or −1, and the share of them that does."""

    cells: np.ndarray
    shares: np.ndarray

    @classmethod
    def by_pivots(cls, counts: np.ndarray) -> Sharing:
        """Give each pivot a cell, those of the most usual size first. Rows beyond a cell's worth
        wait for a later sweep."""
        odd = np.where(counts < MIN_LEAF, np.inf, abs(counts - np.median(counts)))
        cells = np.where(counts < MIN_LEAF, -1, np.argsort(np.argsort(odd, kind="stable")))
        return cls(cells, np.minimum(1, 1.5 * FIRST_CELL_ROWS / np.maximum(counts, 1)))

    @property
    def n_cells(self) -> int:
        return int(self.cells.max(initial=-1)) + 1

    def n_rows(self, counts: np.ndarray) -> int:
        """Count the rows in all cells, given each component's."""
        return round(counts @ (self.shares * (self.cells >= 0)))

    def first(self, n_cells: int) -> Sharing:
        return self._replace(cells=np.where(self.cells < n_cells, self.cells, -1))

    def gather(self, numbers: range, blocks: Sequence[Labelled]) -> list[Sample]:
        """Return the rows of some cells."""
        shares = self.shares * ((numbers.start <= self.cells) & (self.cells < numbers.stop))
        chosen = [(block, _thinned(block.labels, shares)) for block in blocks]
        cells = np.concatenate([self.cells[block.labels[rows]] for block, rows in chosen])
        joined = Sample.join(*(block.sample[rows] for block, rows in chosen))
        return [joined[np.flatnonzero(cells == number)] for number in numbers]


@kernel
def _thinned(labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return each label's share of its rows, evenly spaced."""
    rows, owed, n_rows = np.empty(len(labels), np.int64), np.full(len(shares), 0.5), 0
    for i, label in enumerate(labels):
        if shares[label]:
            owed[label] += shares[label]
            if owed[label] >= 1:
                rows[n_rows], n_rows = i, n_rows + 1
                owed[label] -= 1
    return rows[:n_rows]


def pivots(some: Sample, n_rows: int) -> Mixture:
    """Return a component for each of the first cells of `n_rows` rows, given some of them."""
    k = -(-n_rows // FIRST_CELL_ROWS)
    some = some[: max(CELL_ROWS, 12 * k)]
    labels = kmeans(np.nan_to_num(some.flats()), k, np.random.default_rng(0), n_tries=2)
    return em.start_unsearched(some, labels, Family.INDEPENDENT)


def pivots_for(n_strays: int, pivots: Mixture) -> Mixture:
    """Take fewer pivots for fewer rows, so that their clusters fall into fewer pieces."""
    return pivots[np.arange(min(len(pivots), 1 + n_strays // CELL_ROWS))]


def candid(mixture: Mixture, rows: Rows, labels: np.ndarray) -> Mixture:
    """Widen components by what their rows leave open about their centres.

    A piece of a cluster whose rows all lack one column has only a guess there, by which it would
    seem to be a cluster of its own.
    """
    n_known = _count_known(labels, rows.values, len(mixture))
    doubts = 1 / (n_known / mixture.variances + 1 / PRIOR_VARIANCE)
    return replace(mixture, factors=mixture.factors._replace(noise=mixture.factors.noise + doubts))


@kernel
def _count_known(labels: np.ndarray, values: np.ndarray, k: int) -> np.ndarray:
    counts = np.zeros((k, values.shape[1]), np.float32)
    for i, label in enumerate(labels):
        for j in range(values.shape[1]):
            counts[label, j] += values[i, j] == values[i, j]
    return counts


def without_wide(mixture: Mixture) -> Mixture:
    return mixture[np.flatnonzero(_tight(mixture))]


def with_close_partners(flats: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Leave out the rows whose clusters lie in other cells, given each one's run of distances."""
    n = len(flats)
    others = meet(flats, flats, np.column_stack([np.arange(n // 2), n - 1 - np.arange(n // 2)]))[1]
    third = np.sort(distances.reshape(n, -1), axis=1)[:, :3][:, -1]
    kept = np.flatnonzero(_small(third**2, np.mean(others**2)))
    return kept if len(kept) > 1 else np.arange(n)


def _tight(mixture: Mixture) -> np.ndarray:
    widths = mixture.variances.sum(axis=1)
    return _small(widths, widths.mean() + mixture.factors.centres.var(axis=0).sum())


def _small(squares: np.ndarray, whole: float) -> np.ndarray:
    return squares <= max(WIDE * np.sort(squares)[len(squares) // 10], WIDE_SHARE * whole)


def _groups(mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Name the components that are pieces of one cluster, and those that are near each other.

    Stray rows of many clusters make wide components. Those are near nothing, and are named −1.
    """
    (k, d), widths = mixture.variances.shape, mixture.variances.sum(axis=1)
    tight, found = _tight(mixture), []
    for own in filter(len, map(np.flatnonzero, (tight, ~tight))):
        some = mixture[own]
        near = some.holding(Rows.of(some.factors.centres), some.index(NEAR_BOX), 8)
        slots, firsts = np.nonzero((near >= 0) & (near != np.arange(len(own))))
        found.append(own[np.column_stack([firsts, near[slots, firsts]])])
    pairs = np.vstack(found)
    pairs = pairs[widths[pairs].max(axis=1) <= WIDE * widths[pairs].min(axis=1)]
    # A centre from n rows is off by about d / n.
    gaps = mixture.gaps(*pairs.T) - 2 * d * (1 / (mixture.sizes[pairs] + 1)).sum(axis=1)
    pieces, neighbours = np.arange(k), np.arange(k)
    for parent, distance in ((pieces, SAME), (neighbours, FAR)):
        union_all(parent, np.vstack([pairs[gaps < distance**2], Tree.over(mixture).merges]))
        flatten(parent)
    return pieces, np.where(tight, neighbours, -1)


def _isolated(mixture: Mixture) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `_groups`, and which components are pieces of a convex cluster far from all others."""
    parent, neighbours = _groups(mixture)
    bent = np.bincount(mixture.clusters)[mixture.clusters] > 1
    mixed = np.bincount(neighbours + 1, (parent != neighbours) | bent) > 0
    return parent, neighbours, ~mixed[neighbours + 1]


def census(mixture: Mixture) -> tuple[int, float, float]:
    """Return the clusters among a cell's components, the rows of the isolated ones, and all."""
    parent, _, isolated = _isolated(mixture)
    return len(np.unique(parent)), mixture.sizes[isolated].sum(), mixture.sizes.sum()


def settle(
    mixture: Mixture, pivots: Mixture, counts: np.ndarray, rough: bool
) -> tuple[Mixture, Sharing]:
    """Peel off the clusters that lie far from all others, and share the other rows out into cells.

    Cells cut clusters into pieces. Those of a settled cluster become one component, and those of
    any other come together in one cell. `counts` has each component's rows, and then the strays
    near each pivot. Returns the settled clusters, sized by their rows, and the next cells.
    """
    own = counts[: len(mixture)]
    live = np.flatnonzero(own >= min(LEAST_ROWS, own.max()))
    mixture, own = mixture[live], own[live]
    parent, neighbours, isolated = _isolated(mixture)
    if rough:  # which has tested nothing, so that a wider one may be two
        widths = np.median(mixture.variances, axis=1) if mixture.variances.size else own * 0
        isolated &= ~np.isin(parent, parent[widths > WIDE / 2 * np.median(widths)])
    settled, rest = np.flatnonzero(isolated), np.flatnonzero(~isolated)
    peeled = _merged(mixture[settled], parent[settled], own[settled])
    # Neighbours stay together too, as long as one cell holds them.
    together = (neighbours >= 0) & (np.bincount(neighbours + 1, own)[neighbours + 1] < CELL_ROWS)
    groups = np.r_[np.where(together, neighbours, parent)[rest], len(own) + np.arange(len(pivots))]
    names = np.r_[live[rest], len(counts) - len(pivots) : len(counts)]
    places = np.vstack([np.c_[m.factors.centres, np.exp(m.levels)] for m in (mixture, pivots)])
    least = max(MIN_LEAF, np.median(peeled.sizes) / 2 if len(peeled) else 0)
    sharing = Sharing(np.full(len(counts), -1), np.zeros(len(counts)))
    sharing.cells[names], sharing.shares[names] = _shared_out(
        groups, counts[names], places, len(pivots), least
    )
    return peeled, sharing


def _merged(pieces: Mixture, names: np.ndarray, counts: np.ndarray) -> Mixture:
    """Give the pieces that have the same name one component, with their columns' moments."""
    order = np.lexsort((-pieces.sizes, names))
    pieces, firsts = pieces[order], np.unique(names[order], return_index=True)[1]
    if len(firsts) < len(pieces):
        centres, noise, loadings, ranks = pieces.factors
        lengths, weights = np.diff([*firsts, len(pieces)]), pieces.sizes[:, None] / pieces.variances
        weights /= np.add.reduceat(weights, firsts).repeat(lengths, axis=0)
        means = np.add.reduceat(weights * centres, firsts)
        squares = pieces.variances + np.square(centres - means.repeat(lengths, axis=0))
        several = firsts[lengths > 1]
        noise[several] = np.add.reduceat(weights * squares, firsts)[lengths > 1]
        centres[firsts], loadings[several], ranks[several] = means, 0, 0
    sizes = np.add.reduceat(counts[order], firsts) if len(firsts) else counts
    return replace(pieces[firsts], sizes=sizes.astype(float))


def _shared_out(
    groups: np.ndarray, counts: np.ndarray, places: np.ndarray, n_pivots: int, least: float
) -> Sharing:
    """Pack components, in groups that lie at `places`, into cells with at least so many rows.

    The last few are pivots.
    """
    totals, cells = np.bincount(groups, counts), np.full(groups.max() + 1, -1)
    # A large cluster needs no more rows than a small one to be found again.
    most = np.minimum(np.bincount(groups) * CELL_ROWS // 2, MAX_CELL_ROWS)
    most[groups[-n_pivots:]] = 2 * CELL_ROWS
    sizes = np.minimum(totals, most)
    packed = _pack(np.flatnonzero(sizes), sizes, places)
    for number, own in enumerate(own for own in packed if sizes[own].sum() >= least):
        cells[own] = number
    return Sharing(cells[groups], (sizes / totals.clip(1))[groups])


def _pack(groups: np.ndarray, sizes: np.ndarray, places: np.ndarray) -> list[np.ndarray]:
    """Halve the groups along their widest direction until each half fits in a cell."""
    if len(groups) < 2 or sizes[groups].sum() < 1.4 * CELL_ROWS:
        return [groups]
    groups = groups[np.argsort(places[groups, places[groups].var(axis=0).argmax()], kind="stable")]
    totals = sizes[groups].cumsum()
    cut = np.clip(np.searchsorted(totals, totals[-1] / 2), 1, len(groups) - 1)
    return _pack(groups[:cut], sizes, places) + _pack(groups[cut:], sizes, places)


def pruned(mixture: Mixture) -> Mixture:
    """Drop the components with few rows that are stray rows, or the fringe of a neighbour.

    A rare cluster among them is found again from the outliers. Neighbours end up side by side.
    """
    counts = mixture.sizes
    neighbours, largest = _groups(mixture)[1], np.zeros(len(mixture) + 1)
    np.maximum.at(largest, neighbours, counts)
    doubtful = (counts < np.median(counts) / 2) & (
        (neighbours < 0) | (3 * counts < largest[neighbours])
    )
    kept = (counts >= min(max(3, np.median(counts) / 8), counts.max())) & ~doubtful
    return mixture[np.flatnonzero(kept)[np.argsort(neighbours[kept], kind="stable")]]
