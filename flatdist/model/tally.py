"""What a full pass learns: how many rows each label has, and a random sample of them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from flatdist.columns.blocks import join_rows, take_rows
from flatdist.geometry.jit import kernel
from flatdist.model.model import OUTLIER, UNDECIDED, Model

#: Rows that are kept of each cluster, to describe it: all, up to this many.
CLUSTER_ROWS = 2000
#: Fewer are kept where they would make more than so many rows or cells in all, but never under 20.
KEPT_ROWS, KEPT_CELLS = 2**16, 2**22
#: Blocks offer this many times the rows that a cluster's expected size calls for.
SPARE = 1.5
#: A row is a sure member of its cluster from this confidence on.
SURE = 0.8


class Quotas(NamedTuple):
    """By label, from −2 up. A label keeps its row of least key, and more within both limits."""

    rows: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, model: Model, n_outliers: int, weighted: bool) -> Quotas:
        """With weights, the model does not tell how many rows a cluster has."""
        k = len(model.label_map)
        most = min(KEPT_ROWS, KEPT_CELLS // len(model.schema.columns))
        rows = np.array([20, n_outliers, *[np.clip(most // k, 20, CLUSTER_ROWS)] * k])
        keys = np.ones(len(rows))
        if not weighted:
            keys[2:] = (SPARE * rows[2:] + 20) / model.mixture.cluster_sizes
        return cls(rows, keys)


class Kept(NamedTuple):
    """Rows as they were read. Each label keeps those with the least keys, for any blocking."""

    numbers: np.ndarray  #: (m,), their places in the table
    labels: np.ndarray
    confidence: np.ndarray
    weights: np.ndarray
    block: Any

    def take(self, rows: np.ndarray) -> Kept:
        return Kept._make(take_rows(field, rows) for field in self)


class Tally(NamedTuple):
    #: (3, labels from −2 up): the rows, their total weight, and the rows that are `SURE`
    counts: np.ndarray
    kept: Kept

    @property
    def n_undecided(self) -> int:
        return int(self.counts[0, 0])

    @property
    def n_outliers(self) -> int:
        return int(self.counts[0, 1])

    @property
    def sizes(self) -> np.ndarray:
        return self.counts[0, 2:].astype(np.int64)

    @property
    def sure(self) -> np.ndarray:
        return self.counts[2, 2:].astype(np.int64)

    @property
    def shares(self) -> np.ndarray:
        """Each cluster's share of the total weight."""
        return self.counts[1, 2:] / self.counts[1].sum()

    @property
    def unexplained(self) -> Kept:
        return self.kept.take(np.flatnonzero(self.kept.labels == OUTLIER))

    @classmethod
    def of(
        cls,
        block: Any,
        weights: np.ndarray | None,
        first_row: int,
        predictions: np.ndarray,
        quotas: Quotas,
    ) -> Tally:
        counts, unsure, rows = _offered(predictions[0], predictions[1], first_row, quotas)
        labels = predictions[0, rows].astype(np.int32)
        chosen = _least(rows + first_row, labels - UNDECIDED, quotas)
        rows, labels, totals = rows[chosen], labels[chosen], counts
        if weights is not None:
            totals = np.bincount(predictions[0].astype(int) - UNDECIDED, weights, len(counts))
        own = np.ones(len(rows)) if weights is None else weights[rows]
        kept = Kept(
            rows + first_row,
            labels,
            predictions[1, rows],
            own,
            take_rows(block, rows),
        )
        return cls(np.array([counts, totals, counts - unsure], float), kept)


def merge_tallies(quotas: Quotas, *tallies: Tally) -> Tally:
    *fields, blocks = zip(*(tally.kept for tally in tallies), strict=True)
    numbers, labels, confidence, weights = map(np.concatenate, fields)
    kept = Kept(numbers, labels, confidence, weights, join_rows(*blocks))
    counts = np.sum([tally.counts for tally in tallies], axis=0)
    return Tally(counts, kept.take(_least(numbers, labels - UNDECIDED, quotas)))


def _least(numbers: np.ndarray, places: np.ndarray, quotas: Quotas) -> np.ndarray:
    """Return, in their order, the rows that their labels keep."""
    keys = _keys(numbers)
    order = np.argsort(places + keys)
    places, kept = places[order], np.zeros(len(order), bool)
    ranks = np.arange(len(order)) - np.searchsorted(places, np.arange(len(quotas.rows)))[places]
    kept[order] = (ranks == 0) | (ranks < quotas.rows[places]) & (keys[order] < quotas.keys[places])
    return np.flatnonzero(kept)


@kernel
def _key(number: int) -> float:
    """Mix a row's number into a sample key from 0 to 1."""
    bits = np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(bits >> np.uint64(28)) / 2.0**36


@kernel
def _keys(numbers: np.ndarray) -> np.ndarray:
    keys = np.empty(len(numbers))
    for i in range(len(numbers)):
        keys[i] = _key(numbers[i])
    return keys


@kernel
def _offered(
    labels: np.ndarray, confidence: np.ndarray, first_row: int, quotas: Quotas
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count a block's rows by label, and those that are not sure. Also return a few more of them
    than `_least` will keep."""
    both, bounds = np.zeros((2, len(quotas.rows)), np.int64), np.empty(len(quotas.rows))
    for i, label in enumerate(labels):
        unsure = confidence[i] < SURE - 5e-5  # as files round it to four places
        both[np.uint32(unsure), np.uint32(np.int32(label) - UNDECIDED)] += 1
    counts = np.empty(len(bounds), np.int64)
    for p in range(len(bounds)):
        counts[p] = both[0, p] + both[1, p]
    for p, most in enumerate(quotas.rows):  # keys are uniform, so these all but surely suffice
        enough = (most + 8 * np.sqrt(most) + 20) / counts[p]
        bounds[p] = max(min(enough, quotas.keys[p]), 20 / counts[p])
    rows, n_found = np.empty(len(labels) + 1, np.int64), np.uint64(0)
    for i in range(len(labels)):
        rows[n_found] = i
        bound = bounds[np.uint32(np.int32(labels[i]) - UNDECIDED)]
        n_found += np.uint64(_key(first_row + i) < bound)
    return counts, both[1], rows[:n_found].copy()
