"""The rows that the coordinator holds: a sample whose size does not grow with the table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from flatdist.columns.blocks import take_rows
from flatdist.columns.schema import Schema
from flatdist.errors import FlatdistError
from flatdist.hierarchy.apart import stands_apart
from flatdist.mixture import em
from flatdist.mixture.em import Sample
from flatdist.mixture.mixture import Mixture, fence_of
from flatdist.mixture.rows import General
from flatdist.mixture.survey import Scaling, survey, unround, without_copies
from flatdist.model.model import Model, standardised
from flatdist.model.settings import DEFAULT_TAU, Settings
from flatdist.pairs.partners import MAX_PARTNERS

#: Rows in the pool. Shapes are as good as they get by then, and time grows with it.
POOL_ROWS = 16_384
#: Rows of the pool from which columns are audited and scaled.
SURVEY_ROWS = 4096
#: Wide tables get fewer rows: this many cells in the pool, and this many in a round.
POOL_CELLS, ROUND_CELLS, MIN_ROWS = 2**22, 2**20, 500
#: Fewest flats in a round, whatever τ is.
MIN_ROUND_ROWS = 30


def pool_size(row_shape: tuple[int, ...], settings: Settings) -> int:
    """Return how many rows to fetch for a table whose rows have this shape."""
    usual = np.clip(POOL_CELLS // max(1, prod(row_shape)), MIN_ROWS, POOL_ROWS)
    return max(int(usual), (settings.tau or 0) // MAX_PARTNERS)


def thinned(block: Any, size: int = SURVEY_ROWS) -> Any:
    """Keep at most `size` random rows, in their order. Blocks of one length keep the same rows."""
    if len(block) <= size:
        return block
    rows = np.random.default_rng(0).choice(len(block), size, replace=False)
    return take_rows(block, np.sort(rows))


@dataclass(frozen=True)
class Pool:
    """Standardised rows that stand for `population` rows of the table."""

    sample: Sample
    population: float
    schema: Schema
    scaling: Scaling

    @classmethod
    def of(cls, block: Any, population: int, schema: Schema, settings: Settings) -> Pool:
        """Survey and standardise a random sample of the table."""
        features = block if block.ndim == 3 else schema.encode(block)
        if np.isinf(features).any():  # the full pass refuses these, and knows their row numbers
            features = np.where(np.isinf(features), np.nan, features)
        useful = np.flatnonzero(~np.isnan(features).reshape(len(features), -1).all(axis=1))
        if len(useful) < 2:
            raise FlatdistError("Fewer than two rows have any value. Give rows to compare.")
        features = features if len(useful) == len(block) else features[useful]
        scaling, floor = survey(thinned(features), common_units=settings.radius is not None)
        rows = scaling.apply(np.ascontiguousarray(features))
        assert rows is not None
        return cls(Sample(rows, floor), population * len(useful) / len(block), schema, scaling)

    def refilled(self, block: Any, population: int) -> Pool:
        """Return a pool of other rows of the same table."""
        sample = Sample(standardised(block, self.schema, self.scaling), self.sample.floor)
        return replace(self, sample=sample, population=population)

    def __len__(self) -> int:
        return len(self.sample)

    def __getitem__(self, rows: np.ndarray) -> Pool:
        share = len(rows) / max(1, len(self))
        return replace(self, sample=self.sample[rows], population=self.population * share)

    def round_size(self, settings: Settings) -> int:
        """Return how many flats a round compares, so that it finds about τ midpoints."""
        if settings.tau is not None and settings.radius is None:
            return max(MIN_ROUND_ROWS, settings.tau // MAX_PARTNERS)
        if self.sample.rows.round and settings.radius is None:
            return MIN_ROWS
        usual = DEFAULT_TAU // MAX_PARTNERS
        return max(MIN_ROWS, min(usual, ROUND_CELLS // self.sample.rows.n_columns))

    def draw(self, size: int, settings: Settings, number: int) -> Sample:
        """Draw the flats of round `number`."""
        rng = np.random.default_rng([settings.seed, number])
        n_known = self.sample.rows.n_known
        # Rows with a single value lie close to too many others, and would form groups by column.
        telling = np.flatnonzero(n_known >= min(2, np.sort(n_known)[(len(self) - 1) // 2]))
        drawn = self.sample[rng.permutation(telling)[:size]]
        if settings.radius is not None:
            return drawn
        return unround(drawn[without_copies(drawn.rows)], rng)

    def labels(self, mixture: Mixture) -> np.ndarray:
        """Return each row's likeliest cluster, or −1 if that does not explain it."""
        weighed = mixture.weigh(self.sample.rows)
        surprise = weighed.surprise(self.sample.rows.n_known)
        likeliest = mixture.by_cluster(weighed.shares).argmax(axis=0)
        return np.where(surprise <= fence_of(surprise), likeliest, -1)

    def within(self, mixture: Mixture, clusters: np.ndarray) -> Pool:
        """Return the rows of the clusters that a mask marks."""
        return self[np.flatnonzero(np.append(clusters, False)[self.labels(mixture)])]

    def model(self, found: Mixture, settings: Settings) -> Model:
        """Fit the shapes to all of the pool, and set the fence around them.

        If nothing was found, one nameless component still describes the rows, to mend them.
        """
        rows, weight = self.sample.rows, self.population / len(self)
        if found.n_clusters:
            large = found.sizes >= min(settings.min_rows(round(self.population)), found.sizes.max())
            mixture = found if settings.n_clusters else found.only(large)
        else:
            points = rows.offsets(np.zeros(rows.n_columns, np.float32)).T
            mixture = em.start(self.sample, points, np.zeros(len(self), int)).scaled(weight)
        mixture, weighed = em.refine(self.sample, mixture.scaled(1 / weight), em.STEPS)
        mixture = mixture.scaled(weight)
        names = np.arange(mixture.n_clusters) if found.n_clusters else np.array([-1])
        values = mixture.centres.T if isinstance(rows, General) else rows.values
        limits = np.array([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)])
        fence = fence_of(weighed.surprise(rows.n_known))
        return Model(self.schema, self.scaling, mixture, fence, names, limits, rows.round)

    def take_apart(self, found: Mixture, model: Model, min_rows: int) -> tuple[Mixture, Pool]:
        """Among rows that a model does not explain, keep the clusters that stand apart from it.

        Also returns the rows that are still unexplained.
        """
        if not found.n_clusters:
            return found, self
        labels, real = self.labels(found), np.zeros(found.n_clusters, bool)
        for k in range(found.n_clusters):
            own = labels == k
            centre = np.mean([part.centre for part in found.of_cluster(k)], axis=0)
            if own.mean() * self.population >= min_rows:
                real[k] = stands_apart(self.sample.rows, own, centre, model.mixture, model.fence)
        return found.only(real), self[np.flatnonzero(~np.append(real, False)[labels])]
