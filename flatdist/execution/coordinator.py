"""The paper's Algorithm 2: find clusters in a sample, peel them off, and recurse on the rest."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from flatdist.columns.audit import audit
from flatdist.columns.schema import Schema
from flatdist.execution.assign import assign
from flatdist.execution.rounds import Rounds
from flatdist.execution.scheduler import computing
from flatdist.execution.table import Table
from flatdist.execution.workspace import Progress, holding, open_records, quiet
from flatdist.mixture.mixture import Mixture
from flatdist.model.model import Model
from flatdist.model.naming import completed, named
from flatdist.model.pool import Pool, pool_size, thinned
from flatdist.model.settings import Settings

#: Most rounds on the rows that a full pass leaves unexplained.
MAX_RARE_ROUNDS = 8


@dataclass(frozen=True)
class Run:
    model: Model
    #: Rows in each cluster, by label.
    sizes: np.ndarray
    n_outliers: int
    n_undecided: int
    #: A random sample of the table's rows, as they were read, and their numbers.
    sample: Any
    sample_rows: np.ndarray
    #: (n, 2) blocks of each row's label and confidence, read from the store.
    predictions: Table

    @property
    def n_rows(self) -> int:
        return self.predictions.n_rows


def cluster(
    table: Table,
    row_shape: tuple[int, ...],
    settings: Settings,
    store: Any = None,
    describe: Callable[[Any], Schema] = audit,
    progress: Progress = quiet,
) -> Run:
    """Cluster a table, which is read at most three times: to sample it, and twice to label it."""
    settings.check(table.n_rows)
    min_rows, size = settings.min_rows(table.n_rows), pool_size(row_shape, settings)
    with computing():
        records, table = open_records(store), table.placed()
        progress("survey", 0, 1)
        numbers, sample, checksum = table.sample(size, settings.seed, checked=store is not None)
        schema = describe(thinned(sample))
        size = min(size, pool_size((schema.n_features,), settings))  # categories widen a table
        numbers, sample = thinned(numbers, size), thinned(sample, size)
        pool = Pool.of(sample, table.n_rows, schema, settings)
        job = {"data": checksum, "settings": asdict(settings), "columns": schema.signature}

        with holding(records, None if store is None else job, progress) as progress:
            rounds = Rounds(settings, records, progress)
            model = pool.model(_peel(pool, rounds), settings)
            labelled = assign(table, model, size, records / "labels-1", progress)

            unexplained = pool.refilled(labelled.tally.unexplained, labelled.tally.n_outliers)
            rare = _find_rare(unexplained, model, rounds, min_rows)
            if (final := completed(model, rare, pool, settings)) is not model:
                model = final
                labelled = assign(table, model, 0, records / "labels-2", progress)

            model, tally = named(model, labelled.tally, settings, min_rows)
            progress("clusters", model.n_clusters, model.n_clusters)
    predictions = labelled.predictions(table, model.names)
    counts = (tally.sizes, tally.n_outliers, tally.n_undecided)
    return Run(model, *counts, sample, numbers, predictions)


def _peel(pool: Pool, rounds: Rounds) -> Mixture:
    """A cluster with more than half of the rows crowds the others out of a sample: take it out."""
    settings, peeled = rounds.settings, Mixture.of([], [])
    while True:
        found = rounds.find(pool)
        rounds.progress("clusters", peeled.n_clusters + found.n_clusters, 0)
        major = found.sizes > pool.population / 2
        if found.n_clusters < 2 or not major.any() or len(pool) <= pool.round_size(settings):
            return peeled + found
        rest = pool.within(found, ~major)
        if len(rest) < 2:
            return peeled + found
        peeled, pool = peeled + found.only(major), rest


def _find_rare(pool: Pool, model: Model, rounds: Rounds, min_rows: int) -> Mixture:
    """Search the rows that no cluster explains until no dense group is left in them."""
    rare = Mixture.of([], [])
    for _ in range(MAX_RARE_ROUNDS):
        if pool.population < min_rows or len(pool) < 2 or not model.n_clusters:
            break
        found, pool = pool.take_apart(rounds.find(pool), model, min_rows)
        if not found.n_clusters:
            break
        rare += found
    return rare
