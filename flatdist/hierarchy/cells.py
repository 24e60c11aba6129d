"""Share a large sample out into cells, so that the search for pairs costs a fixed amount a row.

The first cells lie around k-means centres, and cut through clusters. Clusters that lie far apart
are then peeled off. Later cells each hold the rows of some of the other components, so that every
cluster is searched whole.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flatdist.density.stages import MIN_LEAF
from flatdist.geometry.jit import kernel
from flatdist.mixture import em
from flatdist.mixture.kmeans import kmeans
from flatdist.mixture.levels import code_deviates
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.outliers import MIN_THRESHOLD
from flatdist.mixture.posterior import normal_deviates
from flatdist.mixture.sample import Family, Sample
from flatdist.mixture.shortlist import Index

#: Rows in a cell of a large sample, and in the first round. All their pairs are compared.
CELL_ROWS = 2000
#: The first cells are smaller, since they only have to hold a piece of each cluster.
FIRST_CELL_ROWS = 1000
#: A sample of up to this many rows is one cell.
MAX_CELL_ROWS = 8192
#: Nearly all rows lie within this many standard deviations of their centre in every column.
NARROW = 3.5
#: A component fits a row within this many normal deviates.
FITTING = 2.0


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
        mixture, narrow, wide = by
        labels = _largest_fitting(sample, mixture, narrow)
        missed = np.flatnonzero(labels < 0)
        labels[missed] = _largest_fitting(sample[missed], mixture, wide)
        labels[labels < 0] = len(mixture)
        return cls(sample, labels, np.bincount(labels, minlength=len(mixture) + 1))

    def with_strays_by(self, pivots: Mixture) -> Labelled:
        """Add to the last label, that of the strays, the number of their nearest pivot."""
        labels, k = self.labels.copy(), len(self.counts) - 1
        labels[labels == k] += pivots.shortlist(self.sample.rows[labels == k], 1)[0]
        return Labelled(self.sample, labels, np.bincount(labels, minlength=k + len(pivots)))


def _largest_fitting(sample: Sample, mixture: Mixture, index: Index) -> np.ndarray:
    """Of several components that fit a row the largest takes it, so that copies starve."""
    rows = sample.rows
    found = mixture.holding(rows, index, 3, 2 * NARROW**2)
    by_codes = code_deviates(rows.codes, found, mixture.levels, sample.levels)
    labels, shared = found[0], np.flatnonzero((found[1:] >= 0).any(axis=0))
    found, rows = np.ascontiguousarray(found[:, shared]), rows[shared]
    distances = mixture.independent.mahalanobis(rows, found)[0]
    fits = (found >= 0) & (normal_deviates(distances, rows.n_known) < FITTING)
    fits &= by_codes[:, shared] < FITTING
    labels[shared] = found[(fits * mixture.sizes[found]).argmax(axis=0), np.arange(len(shared))]
    return np.where(by_codes[0] < MIN_THRESHOLD, labels, -1)


class Sharing(NamedTuple):
    """By component: the cell that its rows go to, or −1, and the share of them that does."""

    cells: np.ndarray
    shares: np.ndarray

    @classmethod
    def by_pivots(cls, pivots: Mixture, counts: np.ndarray) -> Sharing:
        """Give each pivot a cell. Rows beyond a cell's worth wait for a later sweep.

        Full and wide cells come first, since they hold the most clusters.
        """
        full = counts >= max(MIN_LEAF, np.median(counts) / 2)
        order = np.lexsort((-pivots.variances.sum(axis=1), ~full, counts < MIN_LEAF))
        cells = np.where(counts < MIN_LEAF, -1, np.argsort(order))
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


def shared_out(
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
