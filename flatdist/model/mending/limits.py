"""Fill the gaps that have limits, from the clusters' own mixture. The other gaps come after."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from flatdist.mixture.bounded import BoundedRows
from flatdist.mixture.solver import Factors
from flatdist.model.mending.member import NEGLIGIBLE, choose
from flatdist.model.mending.support import Support
from flatdist.model.model import Model, encoded

#: A fill's mean and spread are taken over so many quantiles, since a column may be on a log scale.
QUANTILES = 16


def within_limits(
    features: np.ndarray,
    limits: np.ndarray,
    model: Model,
    support: Support,
    rng: np.random.Generator | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, F) features with the mean in each bounded gap, and its standard deviation.

    With `rng`, the gaps of a row are drawn instead, one after the other.
    """
    rows, encoding = encoded(features, model.schema, model.encoding, limits), model.encoding
    assert isinstance(rows, BoundedRows)
    posterior, factors = model.mixture.near(rows), model.mixture.factors
    means, squares = np.zeros((2, *rows.values.shape))

    def restored(numbers: np.ndarray, j: int) -> np.ndarray:
        return support.relative(encoding.restore(numbers, j, model.schema), encoding.columns[j])

    if rng is not None:
        chosen = posterior.candidates[choose(posterior.responsibilities.T, rng), range(len(rows))]
        drawn = _drawn(rows, chosen, factors, rng)
        for j in np.flatnonzero(rows.bounded.any(axis=0)).tolist():
            means[:, j] = restored(drawn[:, j], j)
    shares = posterior.responsibilities * (posterior.responsibilities > NEGLIGIBLE)
    for own, share in zip(posterior.candidates, shares / shares.sum(axis=0), strict=True):
        if rng is None and (cells := rows.bounded & (share > 0)[:, None]).any():
            free = rows.solved(np.where(share > 0, own, -1), factors).free
            for j in np.flatnonzero(cells.any(axis=0)).tolist():
                i, levels = cells[:, j], (np.arange(QUANTILES)[:, None] + 0.5) / QUANTILES
                values = restored(_quantiles(levels, *free[:, i, j], *rows.limits[i, :, j].T), j)
                means[i, j] += share[i] * values.mean(axis=0)
                squares[i, j] += share[i] * np.square(values).mean(axis=0)

    filled, errors, f = features.astype(float), np.zeros(features.shape), encoding.columns
    fills = _possible(support.limits[0, f] + means * support.unit[f], limits[:, :, f], support, f)
    filled[:, f] = np.where(rows.bounded, fills, features[:, f])
    errors[:, f] = rows.bounded * np.sqrt((squares - means**2).clip(0)) * support.unit[f]
    return filled.astype(features.dtype), errors


def _possible(
    values: np.ndarray, limits: np.ndarray, support: Support, f: np.ndarray
) -> np.ndarray:
    """Keep values within their limits, and whole or not negative if their column is."""
    low, high = limits[:, 0], limits[:, 1]
    low = np.where((support.limits[0, f] >= 0) & (high > 0), np.maximum(low, 0), low)
    whole = support.whole[f] & (np.ceil(low) <= np.floor(high))
    return np.where(
        whole, np.rint(values).clip(np.ceil(low), np.floor(high)), values.clip(low, high)
    )


def _quantiles(
    levels: np.ndarray, means: np.ndarray, variances: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return quantiles of normals within limits, or their mirror images."""
    units = np.sqrt(variances.astype(float)) * np.where(low - means > means - high, -1, 1)
    first, last = log_ndtr(np.sort([(low - means) / units, (high - means) / units], axis=0))
    return means + units * ndtri_exp(last + np.log(levels + (1 - levels) * np.exp(first - last)))


def _drawn(
    rows: BoundedRows, components: np.ndarray, factors: Factors, rng: np.random.Generator
) -> np.ndarray:
    """Draw in turns, so that gaps stay correlated. A very wide row draws several in each."""
    turns = np.where(rows.bounded, rows.bounded.cumsum(axis=1) % QUANTILES, -1)
    rows = BoundedRows(rows.values.copy(), rows.codes, rows.limits.copy())
    for turn in np.unique(turns[turns >= 0]):
        i, j = np.nonzero(turns == turn)
        free = rows.solved(np.where((turns == turn).any(axis=1), components, -1), factors).free
        levels = rng.uniform(1e-9, 1 - 1e-9, len(i))
        rows.values[i, j] = _quantiles(levels, *free[:, i, j], *rows.limits[i, :, j].T)
        rows.limits[i, :, j] = -np.inf, np.inf
    return np.nan_to_num(rows.values)
