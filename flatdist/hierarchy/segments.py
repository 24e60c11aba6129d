"""The best fit with a given number of clusters, and how well that number reproduces."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from flatdist.density.stages import dense_leaves
from flatdist.hierarchy.agglomerate import Hierarchy, agglomerate
from flatdist.hierarchy.cell import Cell
from flatdist.mixture import em
from flatdist.mixture.kmeans import kmeans
from flatdist.mixture.mixture import SHORTLIST, Mixture
from flatdist.mixture.outliers import outlier_threshold
from flatdist.mixture.posterior import Posterior
from flatdist.mixture.sample import Family

#: Rows from which fits are compared. The winner is then fitted to more.
ROWS = 2000
#: Most steps of EM from one start.
STEPS = 25
#: Above this many clusters, only the tree's cut is tried.
MAX_SEGMENTS = 12
#: What a nat a row of likelihood is worth against full agreement with the other fits.
AIC_WEIGHT = 2.0
#: Halves of the rows to which each number of clusters is fitted again, in pairs.
HALVES = 4


class Fit(NamedTuple):
    """A mixture of a cell, and where it came from."""

    mixture: Mixture
    family: Family
    #: "tree" for a cut as it is. Otherwise EM's start: "cut", "k-means", "whitened", "spread".
    start: str


class Segmentation(NamedTuple):
    """The best fit with some number of clusters, and the evidence for it."""

    fit: Fit
    #: The mean adjusted Rand index between the fit and those from the other starts.
    consensus: float
    #: The mean adjusted Rand index between fits to two halves of the rows.
    stability: float
    #: The mean log-density of one half under the fit to the other.
    held_out: float


def adjusted_rand(first: np.ndarray, second: np.ndarray) -> float:
    """Return the adjusted Rand index of two labellings from 0 up."""
    tables = [np.bincount(own) for own in (first * (second.max() + 1) + second, first, second)]
    return adjusted_rand_of_counts(*tables)


def adjusted_rand_of_counts(cells: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return it for a contingency table's cells and margins, and 1 for two trivial partitions."""
    both, a, b = (counts @ (counts - 1.0) for counts in (cells, first, second))
    every = cells.sum() * (cells.sum() - 1.0)
    chance = a * (b / max(every, 1))
    return float((both - chance) / spread) if (spread := (a + b) / 2 - chance) else 1.0


def _labels(cell: Cell, found: Hierarchy, k: int, start: str, tries: int) -> np.ndarray:
    if start == "cut":
        names = found.tree.cut(k)
        if k > len(found.mixture):
            return names[found.leaves]
        return names[found.tree.components][found.mixture.near(cell.sample.rows).likeliest]
    points = cell.points
    if start == "spread":
        distances = np.square(points - np.median(points, axis=0)).sum(axis=1)
        return distances.argsort().argsort() * k // len(cell)
    if start == "whitened":  # thin, tilted clusters hide behind the direction of most variance
        scores, squares = cell.principal
        points = scores[:, : k + 1] / np.sqrt(squares[: k + 1] + 1e-3 * squares[0] + 1e-30)
    return kmeans(np.ascontiguousarray(points, np.float32), k, np.random.default_rng(0), tries)


def fit_from(
    cell: Cell,
    found: Hierarchy,
    k: int,
    start: str,
    family: Family,
    steps: int = STEPS,
    labels: np.ndarray | None = None,
) -> tuple[Fit, Posterior]:
    """Fit k clusters from one start. `found` is the cell's rooted hierarchy."""
    rows = cell.sample.rows
    if start == "tree" and k <= len(found.mixture):
        mixture = found.mixture.grouped(found.tree.cut(k)[found.tree.components])
        return Fit(mixture, found.family, start), mixture.near(rows)
    start = "cut" if start == "tree" else start
    labels = _labels(cell, found, k, start, 3) if labels is None else labels
    first = cell.start(labels, family)
    candidates = first.shortlist(rows, MAX_SEGMENTS if k <= MAX_SEGMENTS else SHORTLIST)
    mixture, posterior = em.fit(cell.sample, first, family, steps, candidates)
    return Fit(mixture, family, start), posterior


def inliers(cell: Cell, found: Hierarchy, most: int, least: int) -> tuple[Cell, Hierarchy]:
    """Keep up to `most` rows. Outliers go, if that leaves `least`, lest they draw a cluster."""
    scores = found.mixture.near(cell.sample.rows[:most]).outlier_scores
    rows = np.flatnonzero(scores <= outlier_threshold(scores))
    rows = rows if len(rows) >= least else np.arange(len(scores))
    return cell[rows], found._replace(leaves=found.leaves[rows])


def best_fit(cell: Cell, found: Hierarchy, k: int) -> tuple[Fit, float]:
    """Return the best fit with k clusters, and its mean agreement with the other fits.

    Separated and bent clusters are a cut of the tree. Otherwise each family is fitted from
    each start, and the winner has the best sum of that agreement and of the penalised likelihood
    of a row: likelihood alone follows whichever two columns are tied most closely.
    """
    mixture = found.mixture
    if k == 1:
        return fit_from(cell, found, 1, "k-means", found.family)[0], 1.0
    if k <= len(mixture) and (found.bends or k > MAX_SEGMENTS or k == mixture.n_clusters):
        return fit_from(cell, found, k, "tree", found.family)[0], 1.0
    cell, found = inliers(cell, found, max(ROWS, 100 * k), k)
    usable = {
        "cut": k <= found.tree.n_leaves,
        "k-means": True,
        "whitened": k <= MAX_SEGMENTS,
        "spread": k == 2,
    }
    tries = []
    for start in filter(usable.get, usable):
        labels = _labels(cell, found, k, start, 5)
        tries += [
            fit_from(cell, found, k, start, family, labels=labels)
            for family in cell.sample.families(found.family)
        ]
    labellings = [fit.mixture.clusters[posterior.likeliest] for fit, posterior in tries]
    agreement = np.array([[adjusted_rand(a, b) for a in labellings] for b in labellings])
    consensus = (agreement.sum(axis=1) - 1) / max(1, len(tries) - 1)
    aic = np.array(
        [em.penalised(fit.mixture, own, cell.sample, fit.family, 1) for fit, own in tries]
    )
    n_empty = np.array([k - len(np.unique(own)) for own in labellings])
    best = np.lexsort((AIC_WEIGHT * aic - consensus, n_empty))[0]
    return tries[best][0], float(consensus[best])


class Resample(NamedTuple):
    """Some of a cell's rows, with a rooted hierarchy of their own."""

    cell: Cell
    found: Hierarchy

    @classmethod
    def of(cls, cell: Cell, rows: np.ndarray) -> Resample:
        some = cell[rows].linked()
        leaves = dense_leaves(some.flats, some.points, some.graph, "dbscan")
        return cls(some, agglomerate(some, leaves).rooted())

    @classmethod
    def half(cls, cell: Cell, number: int) -> Resample:
        """Take the even or the odd rows of shuffle `number` // 2."""
        rows = np.random.default_rng(number // 2).permutation(len(cell))[number % 2 :: 2]
        return cls.of(cell, rows[: max(ROWS // 2, len(cell) // 4)])


def segmentation(cell: Cell, found: Hierarchy, k: int, *halves: Resample) -> Segmentation:
    """Fit k clusters, and fit them again in the same way to each of some pairs of halves."""
    fit, consensus = best_fit(cell, found, k)
    again = []
    for half in halves:
        some, own = inliers(*half, len(half.cell), k)
        again.append(fit_from(some, own, k, fit.start, fit.family, STEPS // 2)[0].mixture)
    rows, stabilities, densities = cell.sample.rows[:ROWS], [], []
    for a in range(0, len(halves), 2):
        stabilities.append(
            adjusted_rand(*(m.clusters[m.near(rows).likeliest] for m in again[a : a + 2]))
        )
        for mixture, other in ((again[a], halves[a + 1]), (again[a + 1], halves[a])):
            sample = other.cell.sample
            densities.append(
                np.average(mixture.near(sample.rows).log_density, weights=sample.weights)
            )
    return Segmentation(fit, consensus, float(np.mean(stabilities)), float(np.mean(densities)))
