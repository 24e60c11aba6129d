"""Fit the model that mends, with a task for each mixture."""

from collections.abc import Callable
from typing import Any

import numpy as np

from flatdist.columns.schema import Schema
from flatdist.execution.coordinator import cluster
from flatdist.execution.scheduler import compute, computing, locally
from flatdist.execution.table import Table, constant, task
from flatdist.mixture.reduction import MAX_COLUMNS
from flatdist.model.mending.fitting import TRIAL_ROWS, Trial
from flatdist.model.mending.mender import Mender
from flatdist.model.model import Model
from flatdist.model.pool import Pool
from flatdist.model.settings import Settings


def fit_mender(model: Model, sample: Any, weights: np.ndarray | None, seed: int) -> Mender:
    """Fit to a run's sample, which is in this process's memory."""
    if model.general:
        return Mender.without_rows(model)
    with locally(), computing():
        trial = Trial.of(model, sample, weights, seed)
        shared = constant(trial)
        start = task("complete", Trial.completed, shared)
        attempts = [task("try-mixture", Trial.attempt, shared, own, start) for own in trial.recipes]
        stack = task("weigh-mixtures", Trial.weigh, shared, *attempts)
        finished = [
            task("finish-mixture", Trial.finish, shared, place, attempt, stack)
            for place, attempt in enumerate(attempts)
        ]
        return compute([task("mender", Trial.mender, shared, stack, *finished)])[0]


def fit_to_table(
    table: Table,
    n_columns: int,
    weights: Table | None,
    settings: Settings,
    describe: Callable[[Any], Schema],
) -> tuple[Model, Mender]:
    """Fit only in order to mend. A small table is not searched: the finer mixtures resolve it."""
    if table.n_rows > TRIAL_ROWS or n_columns > MAX_COLUMNS or settings.bounds:
        run = cluster(table, (n_columns,), settings, describe=describe, weights=weights)
        return run.model, fit_mender(run.model, run.sample, run.weights, settings.seed)
    settings.check(table.n_rows)
    with computing():
        rows, own = table.collect(), None if weights is None else weights.collect()
        model = Pool.of(rows, own, len(rows), describe(rows), settings).model_of_nothing()
    model.rows(rows)  # which refuses an infinity
    return model, fit_mender(model, rows, own, settings.seed)
