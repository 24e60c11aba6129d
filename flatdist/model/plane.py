"""Rows as the mixture sees them: completed, flattened for a picture, and cell by cell."""

from dataclasses import replace

import numpy as np

from flatdist.mixture.rows import Rows
from flatdist.model.model import Model

#: A cluster's centre counts this many times more than its spread in the choice of a plane.
CENTRE_WEIGHT = 3
#: This share of the rows, the farthest, has no more say in that choice than the next ones.
FAR_SHARE = 0.02
#: Values of a row that are tried as the cause of its being an outlier.
MAX_SUSPECTS = 32


def completed(model: Model, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, d) numbers, with gaps at their mean under each row's likeliest component, and
    those components."""
    factors, likeliest = model.mixture.factors, model.mixture.near(rows).likeliest
    return factors.centres[likeliest] + rows.offsets(likeliest, factors), likeliest


def points_of(model: Model, rows: Rows) -> np.ndarray:
    """Return the rows with their gaps filled, and with an indicator for each level of a code."""
    numbers, likeliest = completed(model, rows)
    encoding = model.encoding
    levels = np.exp(model.mixture.levels[likeliest, :-1])
    column_of = np.repeat(np.arange(len(encoding.coded)), np.diff(encoding.starts))
    codes = rows.codes[:, column_of]
    levels = np.where(codes < levels.shape[1], codes == np.arange(levels.shape[1]), levels)
    return np.hstack([numbers, levels]) * np.sqrt(model.mixture.column_weights[:-1])


def plane(points: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Project points, to (n, 2), on the principal plane of their clusters' centres and spreads.

    Each point stands for `weights` rows of the table.
    """
    inside = labels >= 0 if (labels >= 0).any() else labels < 0
    own, weights = points[inside].astype(float), weights[inside]
    places = np.unique(labels[inside], return_inverse=True)[1]
    counts = np.bincount(places)
    sums = np.add.reduceat(own[np.argsort(places)], np.cumsum(counts) - counts)
    own += (CENTRE_WEIGHT - 1) * (sums / counts[:, None])[places]
    own -= np.median(own[:: 1 + len(own) // 200], axis=0)
    lengths = np.linalg.norm(own, axis=1) + 1e-300
    reach = np.quantile(lengths, 1 - FAR_SHARE, weights=weights, method="inverted_cdf")
    own *= np.minimum(1, reach / lengths)[:, None]
    own = (own - weights @ own / weights.sum()) * np.sqrt(weights)[:, None]
    # Subspace iteration, which needs no matrix of columns by columns.
    basis = np.random.default_rng(0).normal(size=(own.shape[1], 10))
    for _ in range(4):
        basis = np.linalg.qr(own.T @ (own @ basis))[0]
    axes = basis @ np.linalg.svd(own @ basis, full_matrices=False)[2][:2].T
    return np.pad(points @ axes, [(0, 0), (0, 2 - axes.shape[1])])


def oddest_features(model: Model, rows: Rows) -> list[int]:
    """Return, for each row, the feature without which it is least of an outlier, or else −1."""
    mixture, found = model.mixture, []
    for i, c in enumerate(mixture.near(rows).likeliest):
        distances = np.square(rows.values[i] - mixture.factors.centres[c]) / mixture.variances[c]
        suspects = np.argsort(-distances)[: min(MAX_SUSPECTS, int(rows.n_known[i]))]
        if not suspects.size:
            found.append(-1)
            continue
        copies = rows[np.full(len(suspects), i)]
        copies = replace(copies, values=copies.values.copy())
        copies.values[np.arange(len(suspects)), suspects] = np.nan
        scores = mixture.near(copies).outlier_scores
        # Of several whose absence explains the row, the farthest from its cluster is named.
        best = np.maximum(scores, model.threshold).argmin()
        found.append(int(model.encoding.columns[suspects[best]]))
    return found
