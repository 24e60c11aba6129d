"""How far a run's answer can be trusted. It is computed on demand, from the run's pool."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from flatdist.execution.rounds import FLATS_PER_CLUSTER, Found, Rounds
from flatdist.execution.scheduler import compute, computing, locally
from flatdist.execution.search import at_every_scale
from flatdist.execution.segments import best_fit, segmentations
from flatdist.execution.table import constant, task
from flatdist.execution.workspace import quiet
from flatdist.hierarchy import evidence
from flatdist.hierarchy.agglomerate import Hierarchy
from flatdist.hierarchy.cell import Cell
from flatdist.hierarchy.cells import MAX_CELL_ROWS
from flatdist.model.model import Model
from flatdist.model.pool import Pool
from flatdist.model.tally import Kept
from flatdist.storage.records import Scratch

MEASURES = ["stability", "separation", "held_out_log_likelihood", "bic", "smallest_share"]
#: Clusters past the largest this many are not judged by resamples, nor compared with other counts.
MAX_JUDGED = 50


@dataclass(frozen=True)
class Evidence:
    model: Model
    pool: Pool
    #: Rows of each cluster, of which the pool has too few if there are many.
    kept: Kept
    #: The run's own search, unless it was resumed.
    found: Found | None

    @cached_property
    def _searched(self) -> tuple[Pool, Cell, Hierarchy]:
        """One cell, with enough rows for each cluster in it."""
        pool, k = self.pool, self.model.n_clusters
        if k > MAX_JUDGED:
            judged = self.kept.take(
                np.flatnonzero(np.isin(self.kept.labels, self.model.classes[:MAX_JUDGED]))
            )
            pool = pool.refilled(judged.block, judged.weights, len(judged.labels))
        size = (
            MAX_JUDGED * FLATS_PER_CLUSTER * 3 // 2
            if k > MAX_JUDGED
            else max(min(pool.first_size, MAX_CELL_ROWS), k * FLATS_PER_CLUSTER)
        )
        pool = pool.holding(pool.draw(size))
        if (
            (found := self.found)
            and found.cell
            and found.hierarchy
            and found.n_flats == size
            and k <= MAX_JUDGED
        ):
            return pool, found.cell, found.hierarchy
        return pool, *at_every_scale(pool.sample, pool.settings.stage, Scratch())

    @cached_property
    def stability(self) -> np.ndarray:
        """The mean Jaccard index of each of `model.classes` with its best match in resamples."""
        model = self.model
        with locally(), computing():
            pool, cell, hierarchy = self._searched
            labels = model.decide(pool.sample.rows)[0]
            places = np.where(labels < 0, labels, np.searchsorted(model.classes, labels))
            draws = [
                evidence.resampled_rows(len(pool), model.n_clusters, n)
                for n in range(evidence.RESAMPLES)
            ]
            if len(draws[0]) < 5 or not model.n_clusters:
                return np.full(model.n_clusters, np.nan)
            if pool.settings.radius is not None:
                again = [_at_radius(pool[rows]) for rows in draws]
            else:
                chosen = model.structure in ("given", "overlapping")
                fit = (
                    best_fit(cell, hierarchy, min(model.n_clusters, MAX_JUDGED)) if chosen else None
                )
                shared = constant(cell)
                again = compute(
                    task("resample", evidence.labels_again, shared, rows, fit) for rows in draws
                )
        overlaps = [
            evidence.best_overlaps(places[rows], own, model.n_clusters)
            for rows, own in zip(draws, again, strict=True)
        ]
        return np.ma.masked_invalid(overlaps).mean(axis=0).filled(np.nan)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each number of clusters. See `FlatClustering.evidence`."""
        model, k = self.model, self.model.n_clusters
        counts = sorted({1, *evidence.COUNTS, *([k - 1, k, k + 1] if 1 < k < 40 else [])})
        with locally(), computing():
            _, cell, hierarchy = self._searched
            fits = segmentations(cell, hierarchy, counts) if k <= MAX_JUDGED else {}
            rows = {count: evidence.measures(cell, own) for count, own in fits.items()}
        if model.structure in ("separated", "overlapping"):
            suggested = k
        elif model.structure == "given" and hierarchy.mixture.n_clusters > 1:
            suggested = hierarchy.mixture.n_clusters
        else:
            suggested = evidence.most_reproducible(fits)
        table = pd.DataFrame.from_dict(rows, "index", float, MEASURES).reindex(
            sorted({*rows, suggested, max(k, 1)})
        )
        if k > 1 and k not in rows:
            sizes = np.bincount(model.places + 1, model.mixture.sizes)[1:]
            table.loc[k, ["stability", "smallest_share"]] = (
                pd.Series(self.stability).mean(),
                sizes.min() / sizes.sum(),
            )
        return table.assign(suggested=table.index == suggested).rename_axis("n_clusters")


def _at_radius(pool: Pool) -> np.ndarray:
    mixture = Rounds(Scratch(), quiet).find(pool).mixture
    return np.full(len(pool), -1) if mixture is None else pool.labels(mixture)
