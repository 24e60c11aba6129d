"""The rows that the search draws on: a random sample, in an order that only the seed decides."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from flatdist.columns.blocks import take_rows
from flatdist.columns.bounds import with_bounds
from flatdist.columns.encoding import Encoding, encode, least_variances
from flatdist.columns.schema import Kind, Schema
from flatdist.errors import FlatdistError
from flatdist.geometry.jit import kernel
from flatdist.mixture import em
from flatdist.mixture.levels import Levels
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.outliers import outlier_threshold
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Family, Sample, content_keys, without_copies
from flatdist.model.model import OUTLIER, Model, encoded
from flatdist.model.settings import Settings
from flatdist.pairs.partners import MAX_PARTNERS
from flatdist.selection.apart import stands_apart
from flatdist.selection.components import family_for

#: Rows in the first pool. Shapes are as good as they get by then, and time grows with it.
POOL_ROWS = 16_384
#: Wide tables get fewer rows in it: this many cells, but no fewer than `MIN_POOL_ROWS`.
POOL_CELLS, MIN_POOL_ROWS = 2**22, 500
#: The most cells that a pool grows to.
MAX_POOL_CELLS = 2**25
#: Columns are audited and scaled from all rows up to this many, and from half as many of more.
AUDITED_ROWS = 8192


def pool_size(row_shape: tuple[int, ...], settings: Settings) -> int:
    """Return how many rows to fetch for a table whose rows have this shape."""
    usual = np.clip(POOL_CELLS // max(1, prod(row_shape)), MIN_POOL_ROWS, POOL_ROWS)
    asked = (settings.tau or 0) // MAX_PARTNERS  # rows are cut into cells, but flats are not
    return max(int(usual), asked if len(row_shape) > 1 else min(asked, AUDITED_ROWS))


def surveyed(block: Any) -> Any:
    """Keep the rows from which columns are audited and scaled: all of a small table."""
    if len(block) <= AUDITED_ROWS:
        return block
    rows = np.random.default_rng(0).choice(len(block), AUDITED_ROWS // 2, replace=False)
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
        schema = with_bounds(schema, block, settings.bounds)
        schema = schema if settings.radius is None else schema.unwarped()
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
        pool = cls(sample, population, schema, encoding, settings).refilled(
            block, weights, population
        )
        if len(pool) < 2:
            raise FlatdistError(
                "Fewer than two rows have any value, and a weight. Give rows to compare."
            )
        return pool

    def _rows(self, block: Any) -> Rows:
        features = _finite(self.schema.read(block))
        rows = encoded(features, self.schema, self.encoding, self.schema.limits(block, features))
        assert rows is not None
        return rows

    def refilled(self, block: Any, weights: np.ndarray | None, population: int) -> Pool:
        """Return a pool of other rows of the same table."""
        unit = 1.0 if weights is None else weights.max(initial=0) or 1.0
        rows = self._rows(block)
        weights = (np.ones(len(rows)) if weights is None else weights / unit).astype(np.float32)
        sample = replace(self.sample, rows=rows, weights=weights)
        useful = np.flatnonzero((sample.n_values > 0) & (weights > 0))
        seed = self.settings.seed
        if population <= len(rows):  # then neither the seed nor the order of the rows can matter
            useful, seed = useful[np.argsort(content_keys(rows)[useful], kind="stable")], 0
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

    @property
    def max_size(self) -> int:
        """The most flats that a round may grow to."""
        if self.sample.rows.spherical:  # each pair is a least-squares problem
            return min(len(self), em.ROWS)
        most = MAX_POOL_CELLS // len(self.schema.columns)
        return max(len(self), min(round(self.population), most))

    def draw(self, size: int) -> Sample:
        """Return up to `size` flats to search."""
        sample = self.sample[:size]
        return sample[without_copies(sample.rows)]

    def labels(self, mixture: Mixture) -> np.ndarray:
        """Return each row's likeliest cluster, or −1 if that does not explain it."""
        return mixture.labels(self.sample.rows)

    def without(self, mixture: Mixture, cluster: int) -> Pool:
        """Return the rows of the other clusters."""
        return self[mixture.of_other_clusters(self.sample.rows, cluster)]

    def model(self, mixture: Mixture, structure: str, ceiling: float = np.inf) -> Model:
        """Size a mixture for the population, and set its outlier threshold, up to a `ceiling`."""
        rows = self.sample.rows[: max(2 * em.ROWS, len(mixture))]
        mixture = replace(mixture, reach=np.inf).scaled(self.population / mixture.sizes.sum())
        if self.population > POOL_ROWS and len(rows) >= em.ROWS:
            mixture = mixture.screened(rows)
        threshold = min(outlier_threshold(mixture.near(rows).outlier_scores), ceiling)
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
        rows = self._rows(block)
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
        family = family_for(self.sample, labels.max() + 1) or Family.INDEPENDENT
        return em.of_labels(sample, labels, family, em.STEPS)

    def large_enough(self, mixture: Mixture) -> Mixture:
        """Drop the clusters that are too small to keep."""
        sizes, least = mixture.cluster_sizes, self.settings.min_rows(round(self.population))
        large = sizes >= min(least, sizes.max())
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


def _finite(features: np.ndarray) -> np.ndarray:
    """Blank infinities. The full pass refuses them, and knows their row numbers."""
    infinite = np.isinf(features)
    return np.where(infinite, np.nan, features) if infinite.any() else features
