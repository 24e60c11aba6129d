"""What is reported of a candidate beside its score. None of it decides the clusters."""

from itertools import combinations

import numpy as np

from flatdist.mixture import em
from flatdist.mixture.sample import Family, Sample
from flatdist.selection.components import STEPS

#: A cluster with fewer rows in a half of the sample gets no stability from it.
LEAST_ROWS = 5


def as_normals(sample: Sample, labels: np.ndarray) -> dict[str, float]:
    """Measure a mixture with one component for each cluster."""
    sample, labels, family = sample[: em.ROWS], labels[: em.ROWS], sample.allowed(Family.POOLED)
    n = len(sample)
    even, odd = np.arange(0, n, 2), np.arange(1, n, 2)
    mixture = em.of_labels(sample, labels, family, STEPS)
    half, others = em.of_labels(sample[even], labels[even], family, STEPS), sample[odd]
    pairs = np.array([*combinations(range(len(mixture)), 2)])
    cost = em.half_bic(mixture, mixture.near(sample.rows), sample, family)
    held_out = np.average(half.near(others.rows).log_density, weights=others.weights)
    return {
        "separation": float(mixture.gaps(*pairs.T).min() ** 0.5) if len(pairs) else np.nan,
        "held_out_log_likelihood": float(held_out),
        "bic": 2 * n * cost,
    }


def best_overlaps(ours: np.ndarray, theirs: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return each of our clusters' Jaccard index with its best match, or NaN if it has too few
    rows. Negative labels are in no cluster."""
    both = np.zeros((n_clusters + 1, theirs.max(initial=0) + 2))
    np.add.at(both, (np.maximum(ours, -1) + 1, np.maximum(theirs, -1) + 1), 1)
    sizes = both.sum(axis=1, keepdims=True)
    overlaps = (both / np.maximum(sizes + both.sum(axis=0) - both, 1))[1:, 1:].max(axis=1)
    return np.where(sizes[1:, 0] >= LEAST_ROWS, overlaps, np.nan)
