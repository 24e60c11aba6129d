"""The graph of close pairs, and trees whose cuts partition it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix

from flatdist.density.union_find import flatten, union_all

#: Added to a length, so that copies of a row have a density.
LEAST_LENGTH = 1e-6


@dataclass(frozen=True, eq=False)
class Graph:
    points: np.ndarray  #: (n, p) float32, one on each flat
    partners: np.ndarray  #: (n, k), nearest first
    lengths: np.ndarray  #: (n, k)

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def links(self) -> csr_matrix:
        """The symmetric (n, n) weights: 1 if two flats chose each other, and ½ if one did."""
        (n, k), halves = self.partners.shape, np.full(self.partners.size, 0.5, np.float32)
        chosen = csr_matrix((halves, self.partners.flatten(), k * np.arange(n + 1)), (n, n))
        return (chosen + chosen.T).tocsr()

    def radii(self, n_partners: int) -> np.ndarray:
        """Return how far each flat must reach for so many partners, or for all that it has."""
        return self.lengths[:, :n_partners].max(axis=1).astype(float) + LEAST_LENGTH

    @cached_property
    def dimension(self) -> float:
        """In how many directions the points spread locally, by Levina and Bickel's estimate."""
        logs = np.log(self.lengths + LEAST_LENGTH)
        slope = (logs[:, -1:] - logs).sum() / max(1, logs[:, 1:].size)
        return 1 / float(np.clip(slope, 1 / self.points.shape[1], 1))


class Tree(NamedTuple):
    """Merges of leaves, in order. Parts of the graph that share no pair are never merged."""

    leaves: np.ndarray  #: (n,), each flat's, from 0
    merges: np.ndarray  #: (m, 2), a leaf on either side
    #: (m,), positive and roughly rising: how distinct the two sides are
    heights: np.ndarray

    @property
    def n_leaves(self) -> int:
        return int(self.leaves.max()) + 1

    def cuts(self, counts: Iterable[int]) -> Iterator[np.ndarray]:
        """Label the flats by as near to each number of clusters as the tree allows, once each."""
        for n_merges in np.unique(np.clip(self.n_leaves - np.array(counts), 0, len(self.merges))):
            parent = np.arange(self.n_leaves)
            union_all(parent, self.merges[:n_merges])
            flatten(parent)
            yield parent[self.leaves]

    def natural_counts(self, most: int) -> np.ndarray:
        """Return the number of parts, and those of the cuts after which heights jump the most."""
        jumps = np.argsort(-np.diff(np.log(self.heights)), kind="stable")[:most]
        return self.n_leaves - np.append(jumps + 1, len(self.merges))


def membership(labels: np.ndarray) -> csr_matrix:
    """Return the (k, n) matrix that adds up rows by their labels."""
    n = len(labels)
    ones = np.ones(n, np.float32), labels, np.arange(n + 1)
    return csc_matrix(ones, (labels.max() + 1, n)).tocsr()
