"""A fitted model, and what it says of any block of rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from flatdist.columns.blocks import take_rows
from flatdist.columns.encoding import Encoding
from flatdist.columns.schema import Schema
from flatdist.errors import BadCell
from flatdist.geometry.flats import generalised
from flatdist.geometry.jit import kernel
from flatdist.geometry.pairs import across
from flatdist.mixture.bounded import BoundedRows
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.rows import Rows

OUTLIER, UNDECIDED = -1, -2
STRUCTURES = ("separated", "overlapping", "none", "given")
#: A row is undecided if it has at most this share of its values, or one, and no cluster is this
#: probable.
SPARSE_SHARE, MIN_CONFIDENCE = 0.25, 0.6
#: Cells that are solved at once: few enough to stay in cache.
CHUNK_CELLS = 2**19
#: More are, until each component has this many rows to repay its preparation.
COMPONENT_ROWS = 1024
#: Cells of a frame that are read at once, since each column costs calls to pandas.
READ_CELLS = 2**23


def encoded(
    features: np.ndarray, schema: Schema, encoding: Encoding, limits: np.ndarray | None = None
) -> Rows | None:
    """Turn features, or general flats, into a mixture's rows. Or return None for an infinity."""
    if features.ndim == 3:
        origins = across(features[:, :1] - encoding.offset, features[:, 1:]) / encoding.scale
        return Rows.of(np.concatenate([origins, features[:, 1:]], axis=1))
    if (values := encoding.numbers(features, schema)) is None:
        return None
    if limits is None:
        return Rows(values, encoding.codes(features))
    return BoundedRows(values, encoding.codes(features), encoding.limits(limits, schema))


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    encoding: Encoding
    mixture: Mixture
    #: The outlier score beyond which a row is an outlier.
    threshold: float
    #: The label of each cluster of the mixture, or −1 if it was too small to keep.
    label_map: np.ndarray
    #: (2, d), the range of each standardised number in the rows that were fitted
    limits: np.ndarray
    #: Whether it was fitted to flats in general position.
    general: bool
    #: One of `STRUCTURES`.
    structure: str
    #: One more than the highest label that this model, or any before it, has used.
    next_label: int

    def with_mixture(self, mixture: Mixture, structure: str) -> Model:
        """Take a mixture with other clusters, some of which may lie beyond the limits."""
        added = slice(len(self.mixture), None)
        ends = (
            mixture.factors.centres[added] + side * np.sqrt(mixture.variances[added])
            for side in (-3, 3)
        )
        limits = (
            np.sort(np.vstack([self.limits, *ends]), axis=0)[[0, -1]]
            if structure != "given"
            else self.limits
        )
        k = mixture.n_clusters
        return replace(
            self,
            mixture=mixture,
            label_map=np.arange(k),
            limits=limits,
            structure=structure,
            next_label=k,
        )

    @cached_property
    def classes(self) -> np.ndarray:
        """The labels, ascending. They count from 0 unless a previous model's were carried over."""
        return np.sort(self.label_map[self.label_map >= 0])

    @property
    def n_clusters(self) -> int:
        return len(self.classes)

    @cached_property
    def places(self) -> np.ndarray:
        """Each component's place in `classes`, or −1."""
        labels = self.label_map[self.mixture.clusters]
        return np.where(labels >= 0, np.searchsorted(self.classes, labels), -1)

    @property
    def centres(self) -> np.ndarray:
        """The (n_clusters, columns) centres in the data's units, NaN for what is not a number."""
        schema, encoding, mixture = self.schema, self.encoding, self.mixture
        own = np.flatnonzero(self.places >= 0)
        sizes = np.bincount(self.places[own], mixture.sizes[own])
        means = np.zeros((self.n_clusters, len(encoding.columns) + len(encoding.levels)))
        parts = np.hstack(
            [mixture.factors.centres, np.exp(mixture.levels[:, :-1]) * encoding.levels]
        )
        np.add.at(means, self.places[own], parts[own] * mixture.sizes[own, None])
        numbers, levels = np.split(means / sizes[:, None], [len(encoding.columns)], axis=1)
        usual = [c.usual if isinstance(c.usual, float) else np.nan for c in schema.columns]
        centres = np.tile(usual, (self.n_clusters, 1))
        by_feature = {
            f: encoding.restore(numbers[:, j], j, schema) for j, f in enumerate(encoding.columns)
        }
        by_feature |= {
            f: levels[:, span].sum(axis=1)
            for f, span in zip(encoding.coded, encoding.spans, strict=True)
        }
        for f, (j, column) in enumerate(schema.used):
            centres[:, j] = np.nan if column.levels else by_feature[f]
        return centres

    def rows(self, block: Any, first_row: int = 0) -> Rows:
        """Encode a block, or name the first infinity in it."""
        return self._encoded(self.schema.read(block), block, 0, first_row)

    def _encoded(self, features: np.ndarray, block: Any, start: int, first_row: int) -> Rows:
        flats = generalised(features) if self.general and not np.isinf(features).any() else features
        limits = None
        if features.ndim == 2 and not self.general:
            some = take_rows(block, slice(start, start + len(features)))
            limits = self.schema.limits(some, features)
        if (rows := encoded(flats, self.schema, self.encoding, limits)) is None:
            row, feature = np.argwhere(np.isinf(features))[0]
            name = block.index[start + row] if hasattr(block, "iloc") else first_row + start + row
            raise BadCell(
                f"Row {name} has an infinity in column {self.schema.features[feature].name!r}. "
                "Give a finite value, or leave it missing (NaN)."
            )
        return rows

    def chunks(self, block: Any, first_row: int = 0) -> Iterator[tuple[slice, Rows]]:
        """Encode a block a few rows at a time, so that no copy of it is ever made."""
        width = int(np.prod(block.shape[1:]))
        plenty = min(COMPONENT_ROWS * len(self.mixture), READ_CELLS // 2 // width)
        step = max(256, CHUNK_CELLS // max(width, 16), plenty)
        stride = step * max(1, READ_CELLS // (step * width))
        for outer in range(0, len(block), stride):
            features = self.schema.read(take_rows(block, slice(outer, outer + stride)))
            for inner in range(0, len(features), step):
                rows = self._encoded(
                    features[inner : inner + step], block, outer + inner, first_row
                )
                yield slice(outer + inner, outer + inner + len(rows)), rows

    def assign(self, block: Any, first_row: int = 0) -> np.ndarray:
        """Return (2, n) float32: each row's label, and the probability that it is right."""
        predictions = np.empty((2, len(block)), np.float32)
        for span, rows in self.chunks(block, first_row):
            predictions[0, span], predictions[1, span] = self.decide(rows)
        return predictions

    def decide(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels of encoded rows, and their confidence."""
        mixture, n_values = self.mixture, rows.n_told
        posterior = mixture.near(rows, self.threshold, rough=True)
        components, confidence = posterior.likeliest, posterior.certainty
        if len(mixture) > len(self.label_map):
            components, confidence = _likeliest_cluster(
                posterior.candidates, posterior.responsibilities, mixture.clusters
            )
        if rows.codes.size:
            n_values = n_values + np.float32((rows.codes < len(self.encoding.levels)).sum(axis=1))
        width = rows.n_columns + rows.codes.shape[1]
        few = min(max(1.0, SPARSE_SHARE * width), width - 1.0)
        outlying = posterior.beyond(self.threshold)
        _decide(self._labels, components, confidence, outlying, n_values, few)
        return components, confidence

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.label_map[self.mixture.clusters].astype(np.int32)

    def probabilities(self, block: Any) -> np.ndarray:
        """Return the (n, n_clusters) probabilities, given that each row is in some cluster."""
        out = np.empty((len(block), self.n_clusters))
        for span, rows in self.chunks(block):
            shares = (
                self.mixture.near(rows, self.threshold).by(self.places, self.n_clusters) + 1e-300
            )
            out[span] = shares / shares.sum(axis=1, keepdims=True)
        return out

    def log_density(self, block: Any) -> np.ndarray:
        """Return the log-density of each row's observed values, in the data's own units."""
        out, encoding = np.empty(len(block)), self.encoding
        for span, rows in self.chunks(block):
            out[span] = self.mixture.near(rows).log_density
            if self.general:
                out[span] -= rows.n_known * np.log(encoding.scale[0])
                continue
            slopes = np.tile(np.log(abs(encoding.scale)), (len(rows), 1))
            for j in np.flatnonzero(self.schema.skewed[encoding.columns]):
                warped = abs(rows.values[:, j] * encoding.scale[j] + encoding.offset[j])
                knee = self.schema.features[encoding.columns[j]].knee
                slopes[:, j] += np.log(abs(knee) / 2) + warped + np.log1p(np.exp(-2 * warped))
            out[span] -= (
                np.where(rows.values == rows.values, slopes, 0) @ self.mixture.number_weights
            )
        return out


@kernel
def renamed(predictions: np.ndarray, label_map: np.ndarray) -> np.ndarray:
    """Turn (2, n) predictions of clusters into those of their labels."""
    out = np.empty(predictions.shape, np.float32)
    for i in range(len(out[0])):
        old = np.int32(predictions[0, i])
        new = label_map[np.uint32(old)] if old >= 0 else old
        out[0, i], out[1, i] = new, predictions[1, i] if new >= 0 else 0
    return out


@kernel
def _decide(
    labels: np.ndarray,
    components: np.ndarray,
    confidence: np.ndarray,
    outlying: np.ndarray,
    n_values: np.ndarray,
    few: float,
) -> None:
    """Overwrite each row's component with its label, and its confidence with 0 if it has none."""
    for i in range(len(components)):
        components[i] = labels[np.uint32(components[i])]
    for i in range(len(components)):
        unsure = (n_values[i] <= np.float32(few)) & (confidence[i] < np.float32(MIN_CONFIDENCE))
        label = OUTLIER if outlying[i] else UNDECIDED if unsure else components[i]
        components[i] = label if n_values[i] else UNDECIDED
        confidence[i] = min(confidence[i], np.float32(1)) * np.float32(components[i] >= 0)


@kernel
def _likeliest_cluster(
    candidates: np.ndarray, responsibilities: np.ndarray, clusters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a component of the cluster with the most responsibility for each row, and that."""
    n_slots, n = candidates.shape
    best, most = np.empty(n, np.int32), np.zeros(n, np.float32)
    for i in range(n):
        best[i] = candidates[0, i]
        for slot in range(n_slots):
            if responsibilities[slot, i] > 0.01:
                cluster, total = clusters[candidates[slot, i]], np.float32(0)
                for other in range(n_slots):
                    if candidates[other, i] >= 0 and clusters[candidates[other, i]] == cluster:
                        total += responsibilities[other, i]
                if total > most[i]:
                    best[i], most[i] = candidates[slot, i], total
    return best, most
