"""From a partition to a mixture: as many components for each cluster as its shape needs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flatdist.columns.encoding import MIN_VARIANCE
from flatdist.density.graph import membership
from flatdist.geometry.kmeans import kmeans
from flatdist.mixture import em
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.reduction import guessed, is_wide, lifted
from flatdist.mixture.sample import Family, Sample
from flatdist.selection.space import Space

#: With this many rows for each column, a component has a shape of its own.
ROWS_PER_COLUMN = 10
#: Each try gives a cluster this many times the components of the last, up to `MAX_PIECES`.
GROWTH, MAX_PIECES = 3, 81
#: A try must label this share of the rows more like the partition than the one before it.
PRICE = 0.008
#: Steps of EM that fit a component to given rows.
STEPS = 4
#: Background beyond this share of the rows lowers the outlier threshold, to where a cluster's row
#: that is lost weighs as much as this many of its own.
LEAST_BACKGROUND, LOSS = 0.02, 4


class Fit(NamedTuple):
    mixture: Mixture
    #: The family in which EM may go on, or None if the components must keep their rows.
    family: Family | None
    #: The outlier score from which rows are mostly background.
    ceiling: float = np.inf


def family_for(sample: Sample, n_components: int) -> Family | None:
    """Return the most flexible family that the rows afford, or None if they are too wide."""
    plenty = len(sample) >= ROWS_PER_COLUMN * n_components * sample.rows.n_columns
    return None if is_wide(sample) else sample.allowed(Family.FREE if plenty else Family.POOLED)


def fitted(
    space: Space, points: np.ndarray, labels: np.ndarray, separated: bool, strays: Sample
) -> Fit:
    """Return a mixture over all columns that gives the rows these labels, or nearly.

    If the clusters are `separated`, it should be sure of them too.
    """
    sample, points = space.whole, points - space.jitter
    if wide := is_wide(sample):
        sample = sample.with_numbers(points, np.full(points.shape[1], MIN_VARIANCE, np.float32))
    fitting = _Fitting(sample, points, labels, separated)
    best = fitting.in_pieces(fitting.in_one_piece())
    mixture = best.mixture
    if wide:
        mixture = lifted(mixture, points, guessed(space.whole), space.counted)
    convex = len(mixture) == mixture.n_clusters and not wide
    return Fit(mixture, best.family if convex else None, _ceiling(mixture, space.whole, strays))


class _Try(NamedTuple):
    mixture: Mixture
    family: Family
    #: The share of the rows that it gets wrong.
    error: float
    #: (k,), whether each cluster loses rows, or takes those of others
    confused: np.ndarray


class _Fitting(NamedTuple):
    sample: Sample
    points: np.ndarray
    labels: np.ndarray
    separated: bool

    def in_one_piece(self) -> _Try:
        """Take the family that the rows afford, unless another is clearly more faithful."""
        ones = np.ones(self.labels.max() + 1, int)
        best = self.attempt(ones, usual := family_for(self.sample, len(ones)) or Family.POOLED)
        for family in dict.fromkeys(map(self.sample.allowed, Family)):
            if best.error > PRICE and family is not usual:
                other = self.attempt(ones, family)
                best = other if other.error < best.error - PRICE else best
        return best

    def in_pieces(self, best: _Try) -> _Try:
        """Give the confused clusters ever more components, and keep the try that pays best."""
        room = np.bincount(self.labels) // (ROWS_PER_COLUMN + self.points.shape[1])
        room, counts, price = room.clip(1, MAX_PIECES), np.ones_like(room), PRICE
        while best.error > price and (best.confused & (counts < room)).any():
            counts = np.minimum(counts * np.where(best.confused, GROWTH, 1), room)
            other = self.attempt(counts, self.sample.allowed(Family.FREE))
            best, price = (
                (other, PRICE) if other.error < best.error - price else (best, price + PRICE)
            )
        return best

    def attempt(self, counts: np.ndarray, family: Family) -> _Try:
        """Cut each cluster into so many pieces by k-means, and fit a component to each."""
        labels, members = self.labels, membership(self.labels)
        pieces = (counts.cumsum() - counts)[labels]
        for c in np.flatnonzero(counts > 1):
            rows = members.indices[members.indptr[c] : members.indptr[c + 1]]
            pieces[rows] += kmeans(self.points[rows], counts[c], np.random.default_rng(0))
        clusters = labels[np.unique(pieces, return_index=True)[1]].astype(np.int64)
        mixture = replace(em.of_labels(self.sample, pieces, family, STEPS), clusters=clusters)
        posterior = mixture.near(self.sample.rows)
        given = clusters[posterior.likeliest]
        wrong = (given != labels) * 1.0
        if self.separated:
            wrong = (posterior.responsibilities * (clusters[posterior.candidates] != labels)).sum(0)
        errors = members @ wrong + np.bincount(given, wrong, len(counts))
        return _Try(mixture, family, wrong.mean(), errors > 2 * PRICE * np.bincount(labels))


def _ceiling(mixture: Mixture, members: Sample, strays: Sample) -> float:
    if len(strays) < LEAST_BACKGROUND * len(members) + ROWS_PER_COLUMN:
        return np.inf
    inside, outside = (np.sort(mixture.near(own.rows).outlier_scores) for own in (members, strays))
    kept = LOSS * np.searchsorted(inside, outside) - np.arange(len(outside))
    return max(float(outside[kept.argmax()]), 1.0)
