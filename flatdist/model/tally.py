"""What a full pass learns: how many rows each label has, and a random sample of them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from flatdist.columns.blocks import join_rows, take_rows
from flatdist.geometry.jit import kernel
from flatdist.model.model import OUTLIER, UNDECIDED, Model

#: Rows that are kept of each cluster, to describe it: all, up to this many.
CLUSTER_ROWS = 2000
#: Fewer are kept where they would hold more than this many cells in all, but never under 20.
KEPT_CELLS = 2**22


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
    #: (2, labels from −2 up): the rows, and their total weight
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
        quotas: np.ndarray,
    ) -> Tally:
        places = predictions[0].astype(np.int32) - UNDECIDED
        counts = np.bincount(places, minlength=len(quotas))
        totals = counts if weights is None else np.bincount(places, weights, len(quotas))
        # Keys are uniform, so the least ones are all but surely below these bounds.
        bounds = (quotas + 8 * np.sqrt(quotas) + 20) / np.maximum(counts, 1)
        rows = _below(places, first_row, bounds)
        rows = rows[_least(rows + first_row, places[rows], quotas)]
        own = np.ones(len(rows)) if weights is None else weights[rows]
        kept = Kept(
            rows + first_row,
            places[rows] + UNDECIDED,
            predictions[1, rows],
            own,
            take_rows(block, rows),
        )
        return cls(np.array([counts, totals], float), kept)


def quotas_for(model: Model, n_outliers: int) -> np.ndarray:
    """Return how many rows to keep of each label, from −2 up."""
    k = len(model.label_map)
    each = np.clip(KEPT_CELLS // (k * len(model.schema.columns)), 20, CLUSTER_ROWS)
    return np.array([20, n_outliers, *[each] * k])


def merge_tallies(quotas: np.ndarray, *tallies: Tally) -> Tally:
    *fields, blocks = zip(*(tally.kept for tally in tallies), strict=True)
    numbers, labels, confidence, weights = map(np.concatenate, fields)
    kept = Kept(numbers, labels, confidence, weights, join_rows(*blocks))
    counts = np.sum([tally.counts for tally in tallies], axis=0)
    return Tally(counts, kept.take(_least(numbers, labels - UNDECIDED, quotas)))


def _least(numbers: np.ndarray, places: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """Return, in their order, the rows whose keys are within their label's quota."""
    order = np.argsort(places + _keys(numbers))
    ranks = (
        np.arange(len(order))
        - np.searchsorted(places[order], np.arange(len(quotas)))[places[order]]
    )
    return np.sort(order[ranks < quotas[places[order]]])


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
def _below(places: np.ndarray, first_row: int, bounds: np.ndarray) -> np.ndarray:
    rows, n_found = np.empty(len(places) + 1, np.int64), 0
    for i in range(len(places)):
        rows[n_found] = i
        n_found += _key(first_row + i) < bounds[places[i]]
    return rows[:n_found].copy()
