"""Fit one mixture for mending.

Unlike the clusters' mixture, it takes ordinals and the indicators of levels as numbers, so that
they are correlated within a component. It is nearly normal, so that it keeps the columns' means.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flatdist.columns.encoding import Encoding, least_variances
from flatdist.columns.schema import Kind, Schema
from flatdist.geometry.kmeans import kmeans
from flatdist.mixture import em
from flatdist.mixture.covariance import diagonals, factorise
from flatdist.mixture.levels import Levels, fit_levels
from flatdist.mixture.sample import Family, Sample
from flatdist.mixture.solver import Factors
from flatdist.model.mending.member import CUTOFF, Member

#: The most numbers, indicators included, and the most levels of a category that gets indicators.
MAX_NUMBERS, MAX_INDICATED = 128, 12
#: There are this many rows for each component, and at most this many cells in all their matrices.
COMPONENT_ROWS, MATRIX_CELLS = 8, 2**17
#: A component with fewer rows is dropped, or a saved model would hold a row as its centre.
LEAST_ROWS = 3.0
#: ν, which discounts only the wildest rows.
DOF = 100.0
#: Components that are solved for each row.
CANDIDATES = 4
#: Each variance gains this, and this share of what ties leave open.
FLOOR, TIES_SHARE = 0.002, 0.05
#: Rows by which the pooled covariance leans on its diagonal. A component's leans on it by d more.
PRIOR_ROWS = 3.0
#: Factors are kept as if there were this many times the rows: a weak one costs less than its loss.
TRUST = 4.0


class Recipe(NamedTuple):
    n_components: int
    family: Family
    #: Whether skewed columns are on their log scale.
    warped: bool


def started(
    base: Member,
    recipe: Recipe,
    features: np.ndarray,
    completed: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> Member:
    """Choose an encoding from `features`, and components by k-means on some `completed` rows."""
    schema = base.schema if recipe.warped else base.schema.unwarped()
    encoding = _encoding(features, schema, recipe.family is Family.FREE)
    member = Member(schema, encoding, base.mixture, base.support, CUTOFF)
    sample, d = _sample(member, completed, weights), len(encoding.columns)
    cells = max(1, d ** (1 + (recipe.family is Family.FREE)))
    k = max(1, min(recipe.n_components, len(sample) // COMPONENT_ROWS, MATRIX_CELLS // cells))
    labels = kmeans(np.nan_to_num(sample.flats()), k, rng)
    mixture = em.start(sample, np.nan_to_num(sample.rows.values), labels, _family(recipe, d))
    return replace(member, mixture=replace(mixture, dof=DOF, n_candidates=CANDIDATES))


def improved(
    member: Member, recipe: Recipe, features: np.ndarray, weights: np.ndarray, steps: int
) -> Member:
    """Take steps of EM, with weaker priors than those that keep clusters apart."""
    sample, mixture = _sample(member, features, weights), member.mixture
    family = _family(recipe, d := len(sample.floor))
    prior_rows = PRIOR_ROWS + d * (family is Family.FREE)
    for _ in range(steps):
        totals = em.statistics(sample, mixture, mixture.near(sample.rows), family)
        groups = em.moments(totals, mixture)
        groups = groups.only(np.flatnonzero(groups.sizes >= min(LEAST_ROWS, groups.sizes.max())))
        sizes, pooled = groups.sizes, groups.scatters.sum(axis=0, keepdims=True)
        common = pooled / (sizes.sum() + PRIOR_ROWS)
        diagonals(common)[:] = diagonals(pooled) / sizes.sum()
        matrices = ((groups.scatters + prior_rows * common).T / (sizes + prior_rows)).T.copy()
        diagonals(matrices)[:] += sample.floor
        shapes = factorise(matrices, TRUST * (sizes + prior_rows))
        mixture = replace(
            mixture,
            sizes=sizes,
            factors=Factors(groups.means.astype(np.float32), *shapes),
            levels=fit_levels(groups.counts, sample.levels),
            clusters=np.arange(len(sizes)),
        )
    return replace(member, mixture=mixture)


def _family(recipe: Recipe, n_numbers: int) -> Family:
    return recipe.family if n_numbers > 1 else Family.INDEPENDENT


def _sample(member: Member, features: np.ndarray, weights: np.ndarray) -> Sample:
    rows, encoding = member.rows(features), member.encoding
    levels = Levels.of(rows.codes, encoding.starts, np.zeros(len(encoding.coded), bool))
    floor = np.float32(FLOOR) + np.float32(TIES_SHARE) * least_variances(rows.values[:2048])
    column_weights = np.ones(len(floor) + len(encoding.levels) + 1, np.float32)
    return Sample(rows, weights, floor, levels, column_weights)


def _encoding(features: np.ndarray, schema: Schema, indicators: bool) -> Encoding:
    """Standardise numbers. With `indicators`, spread out the shortest categories that have room."""
    numbers, coded = list[tuple[int, int, float, float]](), {}
    room = indicators * (MAX_NUMBERS - sum(c.kind != Kind.CATEGORY for c in schema.features))
    for f, column in sorted(enumerate(schema.features), key=lambda own: len(own[1].levels)):
        levels = range(len(column.levels) == 2, len(column.levels))
        if column.kind != Kind.CATEGORY:
            numbers.append((f, -1, *_standard(column.warp(features[:4096, f]))))
        elif len(levels) <= min(MAX_INDICATED, room):
            numbers += [(f, level, 0.0, 0.5) for level in levels]
            room -= len(levels)
        else:
            coded[f] = np.arange(len(column.levels) + 1.0)
    columns, indicates, offset, scale = np.reshape(numbers, (-1, 4)).T.copy()
    starts, joined = (
        np.cumsum([0, *map(len, coded.values())]),
        np.concatenate([[], *coded.values()]),
    )
    places = columns.astype(np.int64), indicates.astype(np.int64)
    return Encoding(*places, offset, scale, np.array(list(coded), np.int64), starts, joined)


def _standard(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and the standard deviation, with the outer 0.5% of each end drawn in."""
    values = np.sort(values[values == values]).astype(float)
    if not len(values) or values[0] == values[-1]:
        return values[:1].sum(), 1.0
    low, high = values[[len(values) // 200, -1 - len(values) // 200]]
    values = values.clip(low, high) if low < high else values
    size = abs(values).max()
    return size * np.mean(values / size), size * np.std(values / size)
