"""Candidates: partitions of the sample, as (n,) int32 labels from 0."""

from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from flatdist.density.communities import community_tree, settled
from flatdist.density.graph import Graph
from flatdist.density.hierarchy import CORE_NEIGHBOURS, density_tree
from flatdist.density.stages import between_segments
from flatdist.geometry.kmeans import kmeans
from flatdist.mixture import em
from flatdist.mixture.mixture import SHORTLIST
from flatdist.mixture.sample import Family
from flatdist.selection.space import Space

#: The numbers of clusters rise by 1 or by this share, for trees and for the slower mixtures.
TREE_STEP, MIXTURE_STEP = 1 / 7, 1 / 4
#: Each tree is also cut at this many of its largest jumps, which may give any number.
JUMPS = 3
#: The most clusters of a mixture, and the fewest rows for each.
MAX_MIXED, MIN_ROWS = 22, 8
#: Runs of k-means, of which the best starts EM.
STARTS = 3


class Source(IntEnum):
    DENSITY, COMMUNITIES, MIXTURE = range(3)


class Candidates(NamedTuple):
    labels: np.ndarray  #: (m, n) int32, each with at least two clusters
    sources: np.ndarray  #: (m,)
    #: (m,), half the BIC for each row if it is a mixture's, and otherwise ∞
    costs: np.ndarray

    @classmethod
    def of(
        cls, partitions: Iterable[np.ndarray], source: Source, costs: list[float] | float = np.inf
    ) -> "Candidates":
        labels = np.array([em.in_order(own) for own in partitions])
        divided = labels.any(axis=1)
        sources, all_costs = np.full(len(labels), source), np.full(len(labels), costs)
        return cls(labels[divided], sources[divided], all_costs[divided])

    @classmethod
    def join(cls, *parts: "Candidates") -> "Candidates":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def ladder(most: float, step: float) -> list[int]:
    """Return numbers from 2 to `most`, each larger than the last by 1 or by this share."""
    counts = [2]
    while (count := counts[-1] + max(1, int(counts[-1] * step))) <= most:
        counts.append(count)
    return counts


def mixture_counts(n_rows: int) -> list[int]:
    return ladder(min(MAX_MIXED, max(n_rows / MIN_ROWS, min(3, n_rows))), MIXTURE_STEP)


def by_density(graph: Graph, space: Space, stage: str, count: int | None = None) -> Candidates:
    """Cut the density tree, of points or of DeLi's segments: at `count`, or at many."""
    if stage == "deli":
        lengths = between_segments(space.flats, graph.points, graph.partners)
        graph = replace(graph, lengths=np.sort(lengths, axis=1))
    tree = density_tree(graph)
    most = tree.n_leaves - (tree.heights < 2 * CORE_NEIGHBOURS).sum()
    counts = [count] if count else [*ladder(max(most, 3), TREE_STEP), *tree.natural_counts(JUMPS)]
    return Candidates.of(tree.cuts(counts), Source.DENSITY)


def by_communities(graph: Graph, count: int | None = None) -> Candidates:
    """Cut the tree of communities: at `count`, or at many."""
    tree = community_tree(graph)
    counts = [*ladder(tree.n_leaves, TREE_STEP), tree.n_leaves, *tree.natural_counts(JUMPS)]
    cuts = tree.cuts([count] if count else counts)
    return Candidates.of((settled(graph, labels) for labels in cuts), Source.COMMUNITIES)


def by_mixtures(graph: Graph, space: Space, count: int) -> Candidates:
    """Run k-means on the points, and from there EM on the known values, in each family."""
    n = max(em.ROWS, MIN_ROWS * STARTS * count)
    points = graph.points[:n] - space.jitter[:n]
    labels = kmeans(points, count, np.random.default_rng(0), STARTS)
    starts = [(labels, family) for family in dict.fromkeys(map(space.sample.allowed, Family))]
    if count == 2:  # groups may differ in their spread alone
        away = np.square(points - np.median(points, axis=0)).sum(axis=1)
        starts.append((away > np.median(away), Family.INDEPENDENT))
    found, costs, some = [], [], space.sample[:n]
    for start, family in starts:
        first = em.of_labels(some, start, family, 1)
        shortlist = first.shortlist(some.rows, SHORTLIST)
        mixture, posterior = em.fit(some, first, family, em.STEPS, shortlist)
        costs.append(em.half_bic(mixture, posterior, some, family))
        found.append(replace(mixture, n_candidates=SHORTLIST).near(space.sample.rows).likeliest)
    return Candidates.of(found, Source.MIXTURE, costs)
