"""Choose a point on each flat, from its midpoints with its partners."""

import numpy as np

from flatdist.density.graph import membership
from flatdist.mixture import em
from flatdist.mixture.levels import Levels
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Family, Sample
from flatdist.pairs.nearest import TINY, RowIndex
from flatdist.pairs.partners import complete, mean_midpoints
from flatdist.pairs.slots import Slot

#: Times that each flat is paired again, with the points of the others. Two flats with many gaps
#: share few columns, but a flat shares all that it has with a point.
PASSES = 2
#: A partner's fill counts as this share of a known value. More lets guesses confirm each other.
TRUST = 0.1
#: Gaps are related to values from this z on, which chance hardly gives among thousands of pairs.
RELATED = 5.0


def has_gaps(flats: np.ndarray) -> bool:
    return flats.ndim == 2 and bool(np.isnan(flats).any())


def explained_gaps(flats: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the adjusted R² with which each of (m, n) labellings predicts where the gaps are.

    It is 0 if rows with different gaps differ in their known values too, as real groups would.
    """
    if not has_gaps(flats) or _gaps_follow_values(flats):
        return np.zeros(len(candidates))
    gaps, found = np.isnan(flats) - np.isnan(flats).mean(axis=0), []
    for labels in map(em.in_order, candidates):
        between = np.square(membership(labels) @ gaps).sum(axis=1) @ (1 / np.bincount(labels))
        found.append(between / (np.square(gaps).sum() + TINY) - labels.max() / len(labels))
    return np.clip(found, 0, 1)


def _gaps_follow_values(flats: np.ndarray) -> bool:
    """Test each column's gaps for a correlation with each other column's known values."""
    known = 1.0 * (flats == flats)
    counts = known.sum(axis=0) + TINY
    values = np.nan_to_num(flats - np.nansum(flats, axis=0) / counts)
    shares = known.T @ known / counts  # [a, b] is of column a, in the rows that have b
    variances = shares * (1 - shares) * np.square(values).sum(axis=0)
    return bool((np.square(known.T @ values) > RELATED**2 * variances + 1e-6).any())


def partners_mean(slot: Slot, flats: np.ndarray, index: RowIndex | None, some: range) -> np.ndarray:
    """Return where the partners of some flats lie, from their midpoints."""
    midpoints = np.ascontiguousarray(slot.points, np.float32)
    means = mean_midpoints(slot.pairs - some.start, midpoints, len(some))
    if index is None:
        return means
    own = flats[some.start : some.stop]
    means = np.where(own == own, 2 * means - own, means)
    # Where all of a flat's partners share a gap with it, as on one form of a survey, it also takes
    # those that are close in fewer columns.
    rows, k = np.flatnonzero(np.isnan(means).any(axis=1)), len(slot.pairs) // len(some)
    others = index._replace(prior=TINY).nearest(own[rows], some.start + rows, k).partners
    pairs = np.column_stack([np.arange(len(rows)).repeat(k), others.ravel()])
    theirs = mean_midpoints(pairs, flats[others.ravel()], len(rows))
    means[rows] = np.where(np.isnan(means[rows]), theirs, means[rows])
    return means


def mean_of(partners: np.ndarray, flats: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return where (m, k) partners lie, from their points."""
    weights = np.where(np.isnan(flats[partners]), np.float32(TRUST), np.float32(1))
    return (points[partners] * weights).sum(axis=1) / weights.sum(axis=1)


def points_near(flats: np.ndarray, *parts: np.ndarray) -> np.ndarray:
    """Return each flat's expected point, if points are normal about (n, p) positions, in parts.

    All share one covariance, so a row that lies above its partners in one column is expected to in
    the columns that vary with it.
    """
    positions = np.nan_to_num(np.concatenate(parts))
    if not has_gaps(flats) or flats.shape[1] < 2:
        return complete(flats, positions).astype(np.float32)
    (n, p), residuals = flats.shape, Rows.of(flats - positions)
    levels = Levels.of(residuals.codes, np.zeros(1, int), np.zeros(0, bool))
    ones, alike = np.ones(max(n, p + 1), np.float32), np.zeros(n, int)
    some = Sample(residuals, ones[:n], 1e-4 * ones[:p], levels, ones[: p + 1])[: em.ROWS]
    factors = em.of_labels(some, alike[: em.ROWS], Family.FREE, em.STEPS).factors
    return complete(flats, positions + factors.centres + residuals.offsets(alike, factors))
