"""The rows that the search draws on: a random sample, in an order that only the seed decides."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from flatdist.columns.blocks import take_rows
from flatdist.columns.encoding import Encoding, encode, least_variances
from flatdist.columns.schema import Kind, Schema
from flatdist.errors import FlatdistError
from flatdist.geometry.jit import kernel
from flatdist.hierarchy.apart import stands_apart
from flatdist.hierarchy.cells import CELL_ROWS, MAX_CELL_ROWS
from flatdist.mixture import em
from flatdist.mixture.levels import Levels
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.outliers import outlier_threshold
from flatdist.mixture.reduction import is_wide
from flatdist.mixture.sample import Family, Sample, content_keys, without_copies
from flatdist.model.model import OUTLIER, Model, encoded
from flatdist.model.settings import Settings
from flatdist.pairs.partners import MAX_PARTNERS

#: Rows in the first pool. Shapes are as good as they get by then, and time grows with it.
POOL_ROWS = 16_384
#: Wide tables get fewer rows in it: this many cells, but no fewer than `MIN_POOL_ROWS`.
POOL_CELLS, MIN_POOL_ROWS = 2**22, 500
#: The most cells that a pool grows to.
MAX_POOL_CELLS = 2**25
#: With this many rows for each column, a component has a shape of its own.
ROWS_PER_COLUMN = 10


def pool_size(row_shape: tuple[int, ...], settings: Settings) -> int:
    """Return how many rows to fetch for a table whose rows have this shape."""
    usual = np.clip(POOL_CELLS // max(1, prod(row_shape)), MIN_POOL_ROWS, POOL_ROWS)
    asked = (settings.tau or 0) // MAX_PARTNERS  # rows are cut into cells, but flats are not
    return max(int(usual), asked if len(row_shape) > 1 else min(asked, MAX_CELL_ROWS))


def surveyed(block: Any) -> Any:
    """Keep the rows from which columns are audited and scaled: all of a small table."""
    if len(block) <= MAX_CELL_ROWS:
        return block
    rows = np.random.default_rng(0).choice(len(block), MAX_CELL_ROWS // 2, replace=False)
    return take_rows(block, np.sort(rows))


@dataclass(frozen=True)
class Pool:
    """Encoded rows that stand for `population` rows of the table. Any first few are a sample."""

    sample: Sample
    population: float
    schema: Schema
    encoding: Encoding
    settings: Settings
    #: The weight in the table of a row that has the weight 1 here.
    mean_weight: float = 1.0

    @classmethod
    def of(
        cls,
        block: Any,
        weights: np.ndarray | None,
        population: int,
        schema: Schema,
        settings: Settings,
    ) -> Pool:
        """Choose an encoding from a random sample of the table, and encode that."""
        features = _finite(schema.read(block))
        survey = surveyed(features[:, 0] if features.ndim == 3 else features)
        encoding = encode(
            survey, schema, common_units=settings.radius is not None or features.ndim == 3
        )
        rows = encoded(survey, schema, encoding)
        assert rows is not None
        ordered = np.array([schema.features[f].kind != Kind.CATEGORY for f in encoding.coded], bool)
        levels = Levels.of(rows.codes, encoding.starts, ordered)
        by_feature = settings.feature_weights(schema)
        by_level = np.repeat(by_feature[encoding.coded], np.diff(encoding.starts))
        column_weights = np.concatenate(
            [by_feature[encoding.columns], by_level, [0]], dtype=np.float32
        )
        sample = Sample(
            rows,
            np.ones(len(rows), np.float32),
            least_variances(rows.values),
            levels,
            column_weights,
        )
        pool = cls(sample, population, schema, encoding, settings)._holding(
            features, weights, population
        )
        if len(pool) < 2:
            raise FlatdistError(
                "Fewer than two rows have any value, and a weight. Give rows to compare."
            )
        return pool

    def refilled(self, block: Any, weights: np.ndarray | None, population: int) -> Pool:
        """Return a pool of other rows of the same table."""
        return self._holding(_finite(self.schema.read(block)), weights, population)

    def _encoded(self, features: np.ndarray, weights: np.ndarray | None, unit: float) -> Sample:
        rows = encoded(features, self.schema, self.encoding)
        assert rows is not None
        weights = np.ones(len(rows)) if weights is None else weights / unit
        return replace(self.sample, rows=rows, weights=weights.astype(np.float32))

    def _holding(self, features: np.ndarray, weights: np.ndarray | None, population: int) -> Pool:
        unit = 1.0 if weights is None else weights.max(initial=0) or 1.0
        sample = self._encoded(features, weights, unit)
        rows, weights = sample.rows, sample.weights
        useful = np.flatnonzero((sample.n_values > 0) & (weights > 0))
        if population <= POOL_ROWS:  # then the order of the table's rows cannot matter
            useful = useful[np.argsort(content_keys(rows)[useful], kind="stable")]
        # The seed only chooses samples, and a table that fits in one cell is not sampled.
        seed = self.settings.seed if population > MAX_CELL_ROWS else 0
        sample = sample[np.random.default_rng(seed).permutation(useful)]
        mean = sample.weights.mean() if len(sample) else 1
        sample = replace(sample, weights=np.asarray(sample.weights / mean, np.float32))
        share = len(useful) / max(1, len(rows))
        return replace(self, sample=sample, population=population * share, mean_weight=unit * mean)

    def __len__(self) -> int:
        return len(self.sample)

    def __getitem__(self, rows: np.ndarray | slice) -> Pool:
        sample = self.sample[rows]
        return replace(
            self, sample=sample, population=self.population * len(sample) / max(1, len(self))
        )

    def holding(self, sample: Sample) -> Pool:
        """Return the pool with other rows in it."""
        return replace(self, sample=sample)

    def family(self, n_components: int, n_rows: int = 0) -> Family | None:
        """Return the most flexible family that its rows or so many afford; None if too wide."""
        plenty = (
            n_rows or len(self)
        ) >= ROWS_PER_COLUMN * n_components * self.sample.rows.n_columns
        return (
            None
            if is_wide(self.sample)
            else self.sample.allowed(Family.FREE if plenty else Family.POOLED)
        )

    @property
    def first_size(self) -> int:
        """How many flats the first round compares."""
        if self.settings.tau is not None and self.settings.radius is None:
            return min(round(self.population), max(30, self.settings.tau // MAX_PARTNERS))
        if self.sample.rows.spherical and self.settings.radius is None:
            return min(len(self), CELL_ROWS // 4)  # each pair is a least-squares problem
        return (
            len(self)
            if len(self) <= MAX_CELL_ROWS and self.settings.radius is None
            else min(len(self), CELL_ROWS)
        )

    @property
    def max_size(self) -> int:
        """The most flats that a round may grow to."""
        if self.settings.tau is not None or self.settings.radius is not None:
            return self.first_size
        if self.sample.rows.spherical:
            return min(len(self), CELL_ROWS)
        return max(
            len(self), min(round(self.population), MAX_POOL_CELLS // len(self.schema.columns))
        )

    def draw(self, size: int) -> Sample:
        """Return up to `size` flats to search."""
        sample = self.sample[: 2 * size]
        sample = sample[np.flatnonzero(sample.n_values >= _least_values(sample))[:size]]
        return sample if self.settings.radius is not None else sample[without_copies(sample.rows)]

    @property
    def least_values(self) -> float:
        return _least_values(self.sample[:CELL_ROWS])

    def encode(self, block: Any, weights: np.ndarray | None, least_values: float) -> Sample:
        """Return those of some other rows of the table that have so many values, and a weight."""
        sample = self._encoded(_finite(self.schema.read(block)), weights, self.mean_weight)
        return sample[np.flatnonzero((sample.n_values >= least_values) & (sample.weights > 0))]

    def labels(self, mixture: Mixture) -> np.ndarray:
        """Return each row's likeliest cluster, or −1 if that does not explain it."""
        return mixture.labels(self.sample.rows)

    def without(self, mixture: Mixture, cluster: int) -> Pool:
        """Return the rows of the other clusters."""
        return self[mixture.of_other_clusters(self.sample.rows, cluster)]

    def model(self, mixture: Mixture, structure: str) -> Model:
        """Set the outlier threshold around a mixture, and size it for the population."""
        rows = self.sample.rows[: max(CELL_ROWS * 2, min(len(mixture), MAX_CELL_ROWS))]
        mixture = replace(mixture, reach=np.inf).scaled(self.population / mixture.sizes.sum())
        if self.population > POOL_ROWS and len(rows) >= CELL_ROWS:
            mixture = mixture.screened(rows)
        threshold = outlier_threshold(mixture.near(rows).outlier_scores)
        limits = _limits(mixture.factors.centres)
        if not rows.spherical:
            limits = _limits(np.vstack([limits, _limits(self.sample.rows.values)]))
        labels = np.arange(mixture.n_clusters)
        return Model(
            self.schema,
            self.encoding,
            mixture,
            threshold,
            labels,
            limits,
            rows.spherical,
            structure,
            len(labels),
        )

    def model_of_labels(self, block: Any, labels: np.ndarray, n_clusters: int) -> Model:
        """Give each cluster a component, from some labelled rows of the table."""
        rows = encoded(_finite(self.schema.read(block)), self.schema, self.encoding)
        assert rows is not None
        # A cluster with none of these rows borrows the first one, so that it keeps its number.
        chosen = np.r_[np.flatnonzero(labels >= 0), np.zeros(n_clusters, int)]
        sample = replace(self.sample, rows=rows, weights=np.ones(len(rows), np.float32))[chosen]
        sample.weights[len(sample) - n_clusters :] = 1e-3
        return self.model(
            self._fitted(sample, np.r_[labels[labels >= 0], :n_clusters]), "separated"
        )

    def model_of_nothing(self) -> Model:
        """Describe the rows by one component that has no label, which still mends them."""
        model = self.model(self._fitted(self.sample, np.zeros(len(self), int)), "none")
        return replace(model, label_map=np.array([OUTLIER]))

    def _fitted(self, sample: Sample, labels: np.ndarray) -> Mixture:
        family = self.family(labels.max() + 1) or Family.INDEPENDENT
        first = em.start_unsearched(sample, labels, family)
        return em.fit(sample, first, family, 10, labels.astype(np.int32)[None])[0]

    def large_enough(self, mixture: Mixture) -> Mixture:
        """Drop the clusters that are too small to keep, unless their number is given."""
        sizes, least = mixture.cluster_sizes, self.settings.min_rows(round(self.population))
        large = (sizes >= min(least, sizes.max())) | bool(self.settings.n_clusters)
        return mixture[np.flatnonzero(large[mixture.clusters])]

    def take_apart(self, found: Mixture, model: Model, min_rows: int) -> tuple[Mixture, Pool]:
        """Among rows that a model does not explain, keep the clusters that stand apart from it.

        Also returns the rows that are still unexplained.
        """
        labels, real = self.labels(found), np.zeros(found.n_clusters, bool)
        for k in np.flatnonzero(
            np.bincount(labels + 1)[1:] * self.population >= min_rows * len(self)
        ):
            centre = found.factors.centres[found.clusters == k].mean(axis=0)
            share = np.mean(labels == k) * self.population / model.mixture.sizes.sum()
            real[k] = stands_apart(
                self.sample.rows, labels == k, centre, model.mixture, model.threshold, share
            )
        return found[np.flatnonzero(real[found.clusters])], self[
            np.flatnonzero(~np.append(real, False)[labels])
        ]


@kernel
def _limits(values: np.ndarray) -> np.ndarray:
    """Return the (2, d) least and greatest known values."""
    limits = np.empty((2, values.shape[1]), np.float32)
    limits[0], limits[1] = np.inf, -np.inf
    for i in range(len(values)):
        for j in range(values.shape[1]):
            limits[0, j] = values[i, j] if values[i, j] < limits[0, j] else limits[0, j]
            limits[1, j] = values[i, j] if values[i, j] > limits[1, j] else limits[1, j]
    for j in range(values.shape[1]):
        limits[0, j] = limits[0, j] if limits[0, j] < np.inf else 0
        limits[1, j] = max(limits[0, j], limits[1, j])
    return limits


def _least_values(sample: Sample) -> float:
    """Rows with a single value lie close to too many others, and would form groups by column."""
    return min(2, np.sort(sample.n_values)[(len(sample) - 1) // 2])


def _finite(features: np.ndarray) -> np.ndarray:
    """Blank infinities. The full pass refuses them, and knows their row numbers."""
    infinite = np.isinf(features)
    return np.where(infinite, np.nan, features) if infinite.any() else features
