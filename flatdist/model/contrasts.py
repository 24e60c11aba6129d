"""Compare each cluster with the other clusters, column by column, from a sample of each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from flatdist.columns.audit import MAX_LEVELS

#: Cells that are ranked at once: few enough to stay in cache.
CHUNK_CELLS = 2**16


class Strata(NamedTuple):
    """A sample of m rows, drawn from each of k clusters on its own."""

    places: np.ndarray  #: (m,), each row's cluster, from 0
    weights: np.ndarray  #: (m,), which add up to 1 in each cluster
    shares: np.ndarray  #: (k,), each cluster's weight, which add up to 1
    sizes: np.ndarray  #: (k,), each cluster's rows in the table

    @classmethod
    def of(
        cls, places: np.ndarray, weights: np.ndarray, totals: np.ndarray, sizes: np.ndarray
    ) -> Strata:
        """Rows that all weigh nothing still describe their cluster, with equal weights."""
        weights = np.where(np.bincount(places, weights)[places] > 0, weights, 1)
        totals = totals + 1e-9 * (totals.max() or 1) * (totals == 0)
        weights = weights / np.bincount(places, weights)[places]
        return cls(
            places.astype(np.min_scalar_type(len(sizes))), weights, totals / totals.sum(), sizes
        )

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.places)

    def elsewhere(self, values: np.ndarray) -> np.ndarray:
        """Add up (…, k) values over all other clusters, by their shares."""
        weighted = values * self.shares
        return np.maximum(weighted.sum(axis=-1, keepdims=True) - weighted, 0)


class Contrasts(NamedTuple):
    """Each field is (columns, k), weighted, about known values only, and NaN if there are none."""

    lower: np.ndarray  #: the quartiles
    median: np.ndarray
    upper: np.ndarray
    #: The share of the cluster that has a value.
    present: np.ndarray
    #: Cliff's δ: P(a value here > one elsewhere) − P(it is less).
    shift: np.ndarray
    #: The same for nearness to the column's median, by Ansari and Bradley's folded ranks.
    centrality: np.ndarray
    #: For coded columns, the commonest value and its share,
    mode: np.ndarray
    mode_share: np.ndarray
    #: the value whose share most exceeds its share elsewhere, and those two shares,
    marker: np.ndarray
    marker_share: np.ndarray
    marker_elsewhere: np.ndarray
    #: the share of the cluster whose value is commoner in it than in any other cluster,
    recall: np.ndarray
    #: and the number of values that the whole column has.
    n_values: np.ndarray


def contrasts(features: np.ndarray, coded: np.ndarray, strata: Strata) -> Contrasts:
    """Compare the clusters in (m, columns) features, of which some are `coded`."""
    step = max(1, CHUNK_CELLS // len(features))
    spans = [slice(start, start + step) for start in range(0, len(coded), step)]
    with np.errstate(invalid="ignore", divide="ignore"):
        parts = [_compare(features[:, span].T.copy(), coded[span], strata) for span in spans]
    return Contrasts(*map(np.concatenate, zip(*parts, strict=True)))


def _compare(columns: np.ndarray, coded: np.ndarray, strata: Strata) -> Contrasts:
    f, k = len(columns), len(strata.shares)
    # Gaps sort last either way, and NumPy's fast sort takes no NaN.
    order = np.argsort(np.where(columns == columns, columns, np.inf), axis=1)
    values, places = np.take_along_axis(columns, order, 1), strata.places[order]
    known = values == values
    weights, cells = strata.weights[order] * known, places + k * np.arange(f)[:, None]
    fresh = np.ones(values.shape, bool)
    fresh[:, 1:] = values[:, 1:] != values[:, :-1]

    def sums(terms: np.ndarray) -> np.ndarray:
        return np.bincount(cells.ravel(), terms.ravel(), f * k).reshape(f, k)

    def excess(scores: np.ndarray) -> np.ndarray:
        own = sums(weights * scores)
        return own / present - strata.elsewhere(own) / others

    present = sums(weights)
    others = strata.elsewhere(present)
    others[others < 1e-12] = np.nan
    ranks = _midranks(weights * strata.shares[places], fresh)
    codes = np.cumsum(fresh & known, axis=1, dtype=np.int32) - 1
    n_values = codes[:, -1:] + 1
    coded = coded[:, None] & (n_values <= MAX_LEVELS + 1)
    codes = codes.clip(0) * coded
    width = int(codes.max()) + 1
    levels = np.full((f, width), np.nan)
    firsts = np.nonzero(fresh & known & coded)
    levels[firsts[0], codes[firsts]] = values[firsts]
    slots = (np.arange(f)[:, None] * width + codes) * k + places
    table = np.bincount(slots.ravel(), weights.ravel(), f * width * k).reshape(f, width, k)

    def at(choice: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.take_along_axis(own, choice[:, None], 1)[:, 0]

    here, there = table / present[:, None], strata.elsewhere(table) / others[:, None]
    mode, marker = table.argmax(axis=1), np.nan_to_num(here - there).argmax(axis=1)
    claimed = (table * strata.shares).argmax(axis=2)[..., None] == np.arange(k)
    lower, median, upper = _quartiles(values, places, weights, present, strata.counts)
    return Contrasts(
        lower,
        median,
        upper,
        present,
        2 * excess(ranks),
        -4 * excess(abs(ranks - 0.5)),
        np.where(present > 0, np.take_along_axis(levels, mode, 1), np.nan),
        at(mode, here),
        np.take_along_axis(levels, marker, 1),
        at(marker, here),
        at(marker, there),
        (here * claimed).sum(axis=1) * coded,
        n_values.repeat(k, axis=1),
    )


def _midranks(weights: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """Return the share of the weight below each sorted value, with half of that of its ties."""
    upto = np.cumsum(weights, axis=1)
    below = np.maximum.accumulate((upto - weights) * fresh, axis=1)
    ends = np.where(np.roll(fresh, -1, axis=1), upto, np.inf)
    return (below + np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]) / (2 * upto[:, -1:])


def _quartiles(
    values: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    present: np.ndarray,
    counts: np.ndarray,
) -> list[np.ndarray]:
    """Return each cluster's least sorted value that reaches ¼, ½ and ¾ of its known weight."""
    order, starts = np.argsort(places, axis=1, kind="stable"), np.cumsum(counts) - counts
    values = np.take_along_axis(values, order, 1)
    upto, found = np.cumsum(np.take_along_axis(weights, order, 1), axis=1), []
    for share in (0.25, 0.5, 0.75):
        goals = np.cumsum(present, axis=1) - (1 - share + 1e-7) * present
        n_below = np.add.reduceat(upto < goals.repeat(counts, axis=1), starts, 1, np.int32)
        chosen = np.take_along_axis(values, starts + np.minimum(n_below, counts - 1), 1)
        found.append(np.where(present > 0, chosen.astype(float), np.nan))
    return found
