"""Compare the numbers of clusters, and judge each cluster by resamples."""

from itertools import combinations

import numpy as np

from flatdist.hierarchy.cell import Cell
from flatdist.hierarchy.segments import ROWS, Fit, Resample, Segmentation, fit_from
from flatdist.mixture import em

#: The numbers of clusters among which overlapping groups are chosen.
COUNTS = range(2, 8)
#: Segments that two halves of the rows agree on less than this are never suggested.
MIN_STABILITY = 0.4
#: The most stability that the best held-out likelihood is worth, since that keeps rising with k.
HELD_OUT_WEIGHT = 0.3
#: A cluster's stability comes from this many resamples, each of this share of the rows.
RESAMPLES, RESAMPLE_SHARE = 5, 0.8


def most_reproducible(fits: dict[int, Segmentation]) -> int:
    """Return the number whose segments best come back from other rows and other starts, and best
    predict rows that they were not fitted to. Or return 1 if none comes back."""
    able = {
        k: own
        for k, own in fits.items()
        if k in COUNTS
        and own.stability >= MIN_STABILITY
        and own.fit.mixture.cluster_sizes.min() > 1
    }
    likelihoods = [own.held_out for own in able.values()]
    weight = HELD_OUT_WEIGHT / max(np.ptp(likelihoods or 0), HELD_OUT_WEIGHT)
    scores = {k: own.stability + own.consensus + weight * own.held_out for k, own in able.items()}
    return max(scores, key=scores.__getitem__, default=1)


def measures(cell: Cell, found: Segmentation) -> dict[str, float]:
    """Return one row of the table of evidence."""
    sample, mixture = cell.sample[:ROWS], found.fit.mixture
    n = len(sample)
    pairs = np.array(list(combinations(range(len(mixture)), 2)), int).reshape(-1, 2)
    pairs = pairs[mixture.clusters[pairs[:, 0]] != mixture.clusters[pairs[:, 1]]]
    return {
        "stability": found.stability if mixture.n_clusters > 1 else np.nan,
        "separation": float(mixture.gaps(*pairs.T).min() ** 0.5) if len(pairs) else np.nan,
        "held_out_log_likelihood": found.held_out,
        "bic": 2
        * n
        * em.penalised(mixture, mixture.near(sample.rows), sample, found.fit.family, np.log(n) / 2),
        "smallest_share": float(mixture.cluster_sizes.min() / mixture.sizes.sum()),
    }


def resampled_rows(n_rows: int, n_clusters: int, number: int) -> np.ndarray:
    size = min(max(ROWS, 60 * n_clusters), int(RESAMPLE_SHARE * n_rows))
    return np.sort(np.random.default_rng(number).choice(n_rows, size, replace=False))


def labels_again(cell: Cell, rows: np.ndarray, fit: Fit | None) -> np.ndarray:
    """Cluster some rows afresh: as a fit with a given number was made, or by valleys alone."""
    again = Resample.of(cell, rows)
    mixture = again.found.mixture
    if fit is not None:
        mixture = fit_from(*again, fit.mixture.n_clusters, fit.start, fit.family)[0].mixture
    return mixture.clusters[mixture.near(again.cell.sample.rows).likeliest]


def best_overlaps(ours: np.ndarray, theirs: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return each of our clusters' Jaccard index with its best match, or NaN if it has under five
    rows. Negative labels are in no cluster."""
    both = np.zeros((n_clusters + 1, theirs.max(initial=0) + 2))
    np.add.at(both, (np.maximum(ours, -1) + 1, np.maximum(theirs, -1) + 1), 1)
    sizes = both.sum(axis=1, keepdims=True)
    overlaps = (both / np.maximum(sizes + both.sum(axis=0) - both, 1))[1:, 1:].max(axis=1)
    return np.where(sizes[1:, 0] >= 5, overlaps, np.nan)
