"""A cell: as many rows as one task searches, with a point on each and the graph of close pairs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flatdist.mixture import em
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.reduction import Reduction, is_wide, reduce
from flatdist.mixture.sample import Family, Sample
from flatdist.pairs.partners import nearest_points

#: Rows are thin if three directions hold this share of their variance. In more, links between
#: components leak from one cluster to the next.
THIN = 0.85


@dataclass(frozen=True, eq=False)
class Cell:
    #: In principal components if the table is wide.
    sample: Sample
    reduction: Reduction | None
    #: The rows in the search space.
    flats: np.ndarray
    #: (n, p), each flat completed from its midpoints. They only seed the search.
    points: np.ndarray
    #: (n, k), the points' neighbours, nearest first
    graph: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> Cell:
        """Lay rows out in the search space. They have no points and no graph yet."""
        sample, reduction = reduce(sample) if is_wide(sample) else (sample, None)
        nothing = np.empty((len(sample), 0))
        return cls(sample, reduction, sample.flats(), nothing, nothing)

    def __len__(self) -> int:
        return len(self.sample)

    def __getitem__(self, rows: np.ndarray | slice) -> Cell:
        """Select rows, which leaves them without a graph."""
        some = (self.flats[rows], self.points[rows], self.graph[rows, :0])
        return Cell(self.sample[rows], self.reduction, *some)

    def linked(self) -> Cell:
        """Find the graph."""
        return replace(self, graph=nearest_points(self.points, 0, len(self)))

    @cached_property
    def numbers(self) -> np.ndarray:
        """(n, d), the points' numbers."""
        stretch = np.maximum(self.sample.stretch, 1e-6)
        return np.ascontiguousarray(self.points[:, : len(stretch)] / stretch, np.float32)

    @cached_property
    def known(self) -> np.ndarray:
        return self.sample.known

    @cached_property
    def principal(self) -> tuple[np.ndarray, np.ndarray]:
        """The points' scores on their principal axes, and the falling sums of their squares."""
        centred = self.points - self.points.mean(axis=0)
        tall = centred.shape[1] <= len(self)
        products = centred.T @ centred if tall else centred @ centred.T
        squares, vectors = (own[..., ::-1] for own in np.linalg.eigh(products.astype(float)))
        squares = squares.clip(0)
        return centred @ vectors if tall else vectors * np.sqrt(squares), squares

    @property
    def thin(self) -> bool:
        """Whether the rows have few enough directions for bent clusters to be traced."""
        squares = self.principal[1]
        return bool(squares[:3].sum() >= THIN * squares.sum())

    def start(self, labels: np.ndarray, family: Family) -> Mixture:
        """Give each distinct label a component."""
        return em.start(self.sample, self.numbers, labels, family)

    def lift(self, mixture: Mixture) -> Mixture:
        """Write a mixture of this cell in the table's own columns."""
        return mixture if self.reduction is None else self.reduction.lift(mixture)
