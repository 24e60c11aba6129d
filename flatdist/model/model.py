"""A fitted model, and what it says of any block of rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from flatdist.columns.blocks import take_rows
from flatdist.columns.schema import Schema
from flatdist.errors import BadCell
from flatdist.geometry.flats import generalised
from flatdist.geometry.lanes import least_of
from flatdist.mixture.mixture import Mixture, distance_at
from flatdist.mixture.rows import Conditional, General, Rows
from flatdist.mixture.survey import Scaling

OUTLIER, UNDECIDED = -1, -2
#: A row is undecided if it has at most this share of its values, or one, and no cluster is this
#: probable.
SPARSE_SHARE, MIN_CONFIDENCE = 0.25, 0.6
#: Cells, and rows times components, that are worked on at once: small enough to stay in cache.
CHUNK_CELLS = 2**18
#: With categories a chunk is larger, up to these limits, since each column costs calls to pandas.
TEXT_CHUNK_ROWS, TEXT_CHUNK_CELLS = 2**16, 2**23
#: A component with a lower probability than this adds nothing to a mended value.
MIN_SHARE = 1e-3


def standardised(block: Any, schema: Schema, scaling: Scaling, first_row: int = 0) -> Rows:
    """Encode and scale rows, or name the first infinity in them."""
    features = block if block.ndim == 3 else schema.encode(block)
    rows = scaling.apply(features)
    if rows is None:
        row, feature = np.argwhere(np.isinf(features))[0]
        _, column = schema.column_of(feature)
        name = block.index[row] if hasattr(block, "iloc") else first_row + row
        raise BadCell(
            f"Row {name} has an infinity in column {column.name!r}. Give a finite value, or leave "
            "it missing (NaN)."
        )
    return rows


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    scaling: Scaling
    mixture: Mixture
    #: The surprise beyond which a row is an outlier.
    fence: float
    #: The label of each cluster of the mixture, or −1 if it was too small to keep.
    names: np.ndarray
    #: (2, d), the range within which standardised values are mended.
    limits: np.ndarray
    #: Whether it was fitted to flats in general position.
    general: bool

    @property
    def n_clusters(self) -> int:
        return int((self.names >= 0).sum())

    @cached_property
    def _by_label(self) -> np.ndarray:
        """(n_clusters, K): whether each component belongs to each label."""
        return np.asarray(
            self.names[self.mixture.clusters] == np.arange(self.n_clusters)[:, None], np.float32
        )

    @property
    def centres(self) -> np.ndarray:
        """The (n_clusters, features) centres, before scaling."""
        weights = self._by_label * [part.size for part in self.mixture.components]
        return self.scaling.undo(weights @ self.mixture.centres / weights.sum(axis=1)[:, None])

    def chunks(self, block: Any, first_row: int = 0) -> Iterator[tuple[slice, Rows]]:
        """Standardise a block a few rows at a time, so that no copy of it is ever made."""
        width = max(len(self.scaling.columns), len(self.mixture.components))
        step = max(256, CHUNK_CELLS // width)
        if any(column.levels for column in self.schema.columns):
            step = max(step, min(TEXT_CHUNK_ROWS, TEXT_CHUNK_CELLS // width))
        for start in range(0, len(block), step):
            span = slice(start, start + step)
            part = take_rows(block, span)
            if self.general and part.ndim == 2:
                part = generalised(self.schema.encode(part))
            yield span, standardised(part, self.schema, self.scaling, first_row + start)

    def assign(self, block: Any, first_row: int = 0) -> np.ndarray:
        """Return (2, n) float32: each row's label, and the probability that it is right."""
        predictions = np.empty((2, len(block)), np.float32)
        labels = np.asarray(self.names[self.mixture.clusters], np.float32)
        reach = distance_at(self.fence, np.arange(len(self.scaling.columns) + 1)).astype(np.float32)
        for span, rows in self.chunks(block, first_row):
            screened, chunk = self.mixture.screen(rows), predictions[:, span]
            chunk[0], chunk[1] = labels.take(screened.nearest), 1
            hard = screened.contested | (screened.least >= reach.take(rows.n_known))
            if (doubtful := np.flatnonzero(hard)).size:
                chunk[:, doubtful] = self._decide(rows[doubtful])
        predictions[1] *= predictions[0] >= 0
        return predictions

    def _decide(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        weighed = self.mixture.weigh(rows)
        shares = self.mixture.by_cluster(weighed.shares)
        best, doubt = least_of(1 - shares)
        labels, confidence = self.names[best], np.minimum(1 - doubt, 1)
        sparse = rows.n_known <= min(max(1, SPARSE_SHARE * rows.n_columns), rows.n_columns - 1)
        labels[sparse & (confidence < MIN_CONFIDENCE)] = UNDECIDED
        labels[weighed.surprise(rows.n_known) > self.fence] = OUTLIER
        labels[rows.n_known == 0] = UNDECIDED
        return labels, confidence

    def probabilities(self, block: Any) -> np.ndarray:
        """Return the (n, n_clusters) probabilities, given that each row is in some cluster."""
        out = np.empty((len(block), self.n_clusters))
        for span, rows in self.chunks(block):
            shares = (
                np.asarray(self._by_label @ self.mixture.weigh(rows).shares, np.float64) + 1e-300
            )
            out[span] = (shares / shares.sum(axis=0)).T
        return out

    def expect(self, rows: Rows, with_spread: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's (n, features) expected values, and if asked their standard deviations.

        Only the entries for a row's gaps have a meaning.
        """
        shares = self.mixture.weigh(rows).shares
        shares *= shares > MIN_SHARE
        shares /= shares.sum(axis=0)
        means = shares.T @ self.mixture.centres
        parts = []
        for part, own in zip(self.mixture.components, shares, strict=True):
            moves = part.loadings.size or isinstance(rows, General)
            if (moves or with_spread) and (members := np.flatnonzero(own)).size:
                seen = Conditional(rows[members], part)
                offsets = seen.expected_offsets()
                means[members] += (offsets * own[members]).T
                parts.append((seen, members, own[members], offsets))
        variances = np.zeros_like(means, shape=means.shape if with_spread else (0, rows.n_columns))
        for seen, members, own, offsets in parts if with_spread else ():
            squares = np.square(offsets + seen.component.centre[:, None] - means[members].T)
            squares += seen.component.noise[:, None] + sum(map(np.square, seen.wobbles()))
            variances[members] += (squares * own).T
        if not isinstance(rows, General):
            means.clip(*self.limits, out=means)
        return self.scaling.undo(means), self.scaling.undo(np.sqrt(variances), shift=False)
