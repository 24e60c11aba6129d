"""From a partition to a mixture: as many components for each cluster as its shape needs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flatdist.columns.encoding import MIN_VARIANCE
from flatdist.density.graph import membership
from flatdist.geometry.kmeans import kmeans
from flatdist.mixture import em
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.reduction import is_wide, lifted
from flatdist.mixture.sample import Family, Sample
from flatdist.selection.space import Space

#: With this many rows for each column, a component has a shape of its own.
ROWS_PER_COLUMN = 10
#: Each try gives a cluster this many times the components of the last, up to `MAX_PIECES`.
GROWTH, MAX_PIECES = 3, 81
#: A try must label this share of the rows more like the partition than the one before it.
PRICE = 0.004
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
    """Return the most flexible family that the rows afford, or None if they are too wide for any."""
    plenty = len(sample) >= ROWS_PER_COLUMN * n_components * sample.rows.n_columns
    return None if is_wide(sample) else sample.allowed(Family.FREE if plenty else Family.POOLED)


def fitted(space: Space, points: np.ndarray, labels: np.ndarray, strays: Sample) -> Fit:
    """Return a mixture over all columns that gives the rows these labels, or nearly."""
    sample, points = space.whole, points - space.jitter
    if wide := is_wide(sample):
        sample = sample.with_numbers(points, np.full(points.shape[1], MIN_VARIANCE, np.float32))
    mixture, family = _most_faithful(sample, points, labels)
    if wide:
        mixture = lifted(mixture, points, space.whole, space.counted)
    convex = len(mixture) == mixture.n_clusters and not wide
    return Fit(mixture, family if convex else None, _ceiling(mixture, space.whole, strays))


def _most_faithful(sample: Sample, points: np.ndarray, labels: np.ndarray) -> tuple[Mixture, Family]:
    """Try each family, and then ever more components for the clusters whose rows are confused."""
    sizes, rows = np.bincount(labels), membership(labels)
    first = family_for(sample, len(sizes)) or Family.POOLED
    families = dict.fromkeys(map(sample.allowed, [first, *Family]))
    tries = [(1, family) for family in families]
    tries += [(GROWTH**n, sample.allowed(Family.FREE)) for n in range(1, 5)]
    least, counts, confused, price = np.inf, np.ones_like(sizes), np.zeros_like(sizes, bool), 0.0
    for pieces, family in tries:
        if pieces > 1:
            room = (sizes // (ROWS_PER_COLUMN + points.shape[1])).clip(1)
            before, counts = counts, np.where(confused, np.minimum(pieces, room), counts)
            price += PRICE
            if (counts == before).all():
                break
        names, firsts = labels.astype(np.int64), counts.cumsum() - counts
        names = firsts[labels]
        for c in np.flatnonzero(counts > 1):
            own = rows.indices[rows.indptr[c] : rows.indptr[c + 1]]
            names[own] += kmeans(points[own], counts[c], np.random.default_rng(0))
        mixture = em.of_labels(sample, names, family, STEPS)
        mixture = replace(mixture, clusters=labels[np.unique(names, return_index=True)[1]].astype(int))
        given = mixture.clusters[mixture.near(sample.rows).likeliest]
        wrong = given != labels
        if (cost := wrong.mean() + price + PRICE * (family is not first)) < least:
            least, best = cost, (mixture, family)
            errors = np.bincount(np.r_[labels[wrong], given[wrong]], minlength=len(sizes))
            confused = errors > 2 * PRICE * sizes
        if least <= price + 2 * PRICE:
            break
    return best


def _ceiling(mixture: Mixture, members: Sample, strays: Sample) -> float:
    if len(strays) < LEAST_BACKGROUND * len(members) + ROWS_PER_COLUMN:
        return np.inf
    inside, outside = (np.sort(mixture.near(own.rows).outlier_scores) for own in (members, strays))
    kept = LOSS * np.searchsorted(inside, outside) - np.arange(len(outside))
    return max(float(outside[kept.argmax()]), 1.0)
