"""Put together what the cells of a large sample have found: pieces of clusters, and stray rows."""

from dataclasses import replace

import numpy as np

from flatdist.columns.encoding import UNITS
from flatdist.density.stages import MIN_LEAF
from flatdist.density.union_find import flatten, union_all
from flatdist.geometry.jit import kernel
from flatdist.geometry.pairs import meet
from flatdist.hierarchy.cells import CELL_ROWS, Sharing, shared_out
from flatdist.hierarchy.tree import Tree
from flatdist.mixture.covariance import SCATTERED
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.rows import Rows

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
#: A component with fewer rows is dropped.
LEAST_ROWS = 3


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


def without_background(mixture: Mixture) -> Mixture:
    """Drop each wide component that lies around tight ones with more rows than it has. It is noise
    or their tails, and would hide the clusters that are yet to be found."""
    tight, centres, variances = _tight(mixture), mixture.factors.centres, mixture.variances
    kept, widths = np.ones(len(mixture), bool), variances.sum(axis=1)
    for c in np.flatnonzero(~tight):
        around = np.square(centres - centres[c]) @ (1 / variances[c]) < 2 * centres.shape[1]
        inside = tight & around & (SCATTERED * widths < widths[c])
        kept[c] = mixture.sizes[inside].sum() < mixture.sizes[c]
    return mixture[np.flatnonzero(kept)]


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
    parts, neighbours = np.arange(k), np.arange(k)
    for parent, distance in ((parts, SAME), (neighbours, FAR)):
        union_all(parent, np.vstack([pairs[gaps < distance**2], Tree.over(mixture).merges]))
        flatten(parent)
    return parts, np.where(tight, neighbours, -1)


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
    if rough and mixture.variances.size:  # nothing was tested, so that a wider one may be two
        widths = np.median(mixture.variances, axis=1)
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
    sharing.cells[names], sharing.shares[names] = shared_out(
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
