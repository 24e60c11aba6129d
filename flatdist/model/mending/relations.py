"""Linear equations that every row obeys, such as shares that add up to 100. Fills obey them too."""

import numpy as np

from flatdist.columns.schema import Schema
from flatdist.model.mending.support import Support

#: An equation may miss by this share of its columns' spread, as rounded values do.
TOLERANCE = 3e-3
#: It needs this many complete rows more than twice its columns. At most so many columns are tried.
SPARE_ROWS, MAX_COLUMNS = 20, 64
#: Times that fills move onto the equations and back into their ranges, before they are fixed.
ALTERNATIONS = 8


def relations_of(features: np.ndarray, schema: Schema, support: Support) -> np.ndarray:
    """Return (R, F + 1) rows (a, b), for which a · `Support.relative` values = b."""
    known = np.isfinite(features)
    numbers = np.flatnonzero([not column.levels for column in schema.features])
    numbers = numbers[np.argsort(-known.sum(axis=0)[numbers], kind="stable")][:MAX_COLUMNS]
    complete = np.logical_and.accumulate(known[:, numbers], axis=1).sum(axis=0)
    numbers = numbers[complete >= SPARE_ROWS + 2 * np.arange(1, len(numbers) + 1)]
    found = np.empty((0, features.shape[1] + 1))
    for _ in range(2):  # the second time, in all rows that have the columns concerned
        if len(numbers) < 2:
            return found[:0]
        values = support.relative(features[known[:, numbers].all(axis=1)][:, numbers], numbers)
        # A column that is nearly always the same in these rows would obey too many equations.
        varying = (values != np.median(values, axis=0)).sum(axis=0) >= SPARE_ROWS / 2
        if varying.sum() < 2:
            return found[:0]
        numbers, values = numbers[varying], values[:, varying]
        variances, axes = np.linalg.eigh(np.corrcoef(values.T))
        axes = axes[:, variances < TOLERANCE**2].T
        found = np.zeros((len(axes), features.shape[1] + 1))
        found[:, numbers] = axes / values.std(axis=0)
        found[:, -1] = found[:, numbers] @ values.mean(axis=0)
        numbers = numbers[np.linalg.norm(axes, axis=0) > TOLERANCE]
    return found


def obeying(
    filled: np.ndarray, gaps: np.ndarray, relations: np.ndarray, support: Support
) -> np.ndarray:
    """Move the fills in the (n, F) `gaps` onto the equations, by the least steps."""
    own = np.flatnonzero(relations[:, :-1].any(axis=0))
    for order in (own, own[::-1]):  # since the last may have had no room
        _move(filled, gaps, relations, order, support)
    return filled


def _move(
    filled: np.ndarray, gaps: np.ndarray, relations: np.ndarray, own: np.ndarray, support: Support
) -> None:
    """Fix the features `own` one at a time, so that the last takes up the others' rounding."""
    rows, slopes = np.flatnonzero(gaps[:, own].any(axis=1)), relations[:, own]
    free = gaps[np.ix_(rows, own)]
    values = support.relative(filled[np.ix_(rows, own)].astype(float), own)
    for place, f in enumerate(own):
        i = np.flatnonzero(free[:, place])
        patterns, which = np.unique(free[i], axis=0, return_inverse=True)
        inverses = np.linalg.pinv(slopes * patterns[:, None], TOLERANCE)[which]
        for turn in range(ALTERNATIONS):
            values[i] = np.where(free[i] & (turn > 0), values[i].clip(0, 2), values[i])
            misses = relations[:, -1] - values[i] @ slopes.T
            values[i] += np.einsum("ijr,ir->ij", inverses, misses) * free[i]
        exact = support.limits[0, f] + values[i, place] * support.unit[f]
        exact = exact.clip(0) if support.limits[0, f] >= 0 else exact
        settled = support.settle(
            np.broadcast_to(values[i, place, None], (len(i), gaps.shape[1])),
            np.where(np.arange(gaps.shape[1]) == f, np.nan, filled[rows[i]]),
        )[:, f]
        determined = inverses[:, place] @ slopes[:, place] > 1 - TOLERANCE
        fills = np.where(determined, np.rint(exact) if support.whole[f] else exact, settled)
        filled[rows[i], f], values[i, place] = fills, support.relative(fills, f)
        free[i, place] = False
