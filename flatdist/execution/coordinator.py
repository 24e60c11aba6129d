"""The paper's Algorithm 2: find clusters in a sample, peel them off, and recurse on the rest."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from flatdist.columns.audit import audit
from flatdist.columns.schema import Schema
from flatdist.execution.answers import Answers
from flatdist.execution.assign import Pass, assign
from flatdist.execution.evidence import Evidence
from flatdist.execution.previous import Previous
from flatdist.execution.resume import from_format_1
from flatdist.execution.rounds import Enlarge, Found, Rounds
from flatdist.execution.scheduler import computing
from flatdist.execution.search import Search
from flatdist.execution.source import Source
from flatdist.execution.survey import described
from flatdist.execution.table import Table, task
from flatdist.execution.workspace import Progress, holding, open_records, quiet
from flatdist.mixture.mixture import Mixture
from flatdist.model import naming
from flatdist.model.model import Model
from flatdist.model.pool import Pool, pool_size
from flatdist.model.settings import Settings
from flatdist.model.tally import Tally
from flatdist.storage import migrations
from flatdist.storage.model_file import pack_model, unpack_model
from flatdist.storage.records import Form, Records

#: A cluster with more than this share of the rows crowds the others out of a sample.
MAJOR = 2 / 3
#: Most rounds on the rows that a full pass leaves unexplained.
MAX_RARE_ROUNDS = 8


@dataclass(frozen=True)
class Run:
    model: Model
    #: By `model.classes`, with a sample of each label's rows.
    tally: Tally
    #: (n, 2) blocks of each row's label and confidence, read from the store.
    predictions: Table
    #: A random sample of the table's rows, as they were read, and their weights.
    sample: Any
    weights: np.ndarray | None
    evidence: Evidence
    #: With a previous model, the rows by its label and by this one's.
    moves: pd.DataFrame | None


def cluster(
    table: Table,
    row_shape: tuple[int, ...],
    settings: Settings,
    store: Any = None,
    describe: Callable[[Any], Schema] = audit,
    progress: Progress = quiet,
    weights: Table | None = None,
    previous: Previous | None = None,
    saved: Model | None = None,
) -> Run:
    """Cluster a table. It is read to sample it, again if τ outgrows that, and twice at most to
    label it, and once more for a `previous` model. `weights` has a block of numbers for each of its
    blocks. `saved` is the model that lies beside a store of format 1."""
    settings.check(table.n_rows)
    with computing():
        records, source = open_records(store), Source(table, weights, settings.seed)
        rows = source.placed()
        progress("survey", 0, 1)
        size = pool_size(row_shape, settings)
        sample, own_weights, checksums = rows.sample(size, checked=store is not None)
        schema = described(rows.table, sample, describe)
        pool = Pool.of(sample, own_weights, table.n_rows, schema, settings)
        later = ("column_weights", "bounds")  # than the first stores, whose jobs must still match
        chosen = {name: own for name, own in asdict(settings).items() if own or name not in later}
        job = {**checksums, "settings": chosen, "columns": pool.schema.signature}

        with holding(
            records,
            None if store is None else migrations.job_for(records, job, bool(saved)),
            progress,
        ) as progress:
            fitting = _Fitting(rows, pool, records, Rounds(records, progress))
            if (migrated := from_format_1(records, rows.table, pool, saved)) is not None:
                model, labelled = migrated[0], _assign(rows, pool, *migrated, progress)
            else:
                model, labelled = fitting.run(previous, sample, own_weights)
            model, tally, predictions = _named(model, labelled, table, settings, previous)
            moves = previous and previous.moves(rows.table, predictions, model)
            progress("clusters", model.n_clusters, model.n_clusters)
        chosen_model = fitting.chosen if settings.n_clusters and fitting.chosen else model
        answers = Answers(pool, source, chosen_model, fitting.search).detached()
    evidence = Evidence(model, answers, tally.kept)
    return Run(model, tally, predictions, sample, own_weights, evidence, moves)


def cut(run: Run, settings: Settings, previous: Previous | None) -> Run:
    """Give a run's table the number of clusters in these settings, from the same search."""
    answers = run.evidence.answers
    assert settings.n_clusters is not None
    assert answers.source is not None
    settings.check(answers.source.table.n_rows)
    with computing():
        asked = replace(answers, pool=replace(answers.pool, settings=settings))
        model = previous and previous.refit(run.sample, run.weights, asked)
        model = model or answers.model(settings.n_clusters)
        labelled = _assign(answers.source, answers.pool, model, open_records(None), quiet)
        model, tally, predictions = _named(
            model, labelled, answers.source.table, settings, previous
        )
        moves = previous and previous.moves(answers.source.table, predictions, model)
    evidence = Evidence(model, answers, tally.kept)
    return Run(model, tally, predictions, run.sample, run.weights, evidence, moves)


def _assign(rows: Source, pool: Pool, model: Model, records: Records, progress: Progress) -> Pass:
    most = pool_size((len(model.schema.columns),), pool.settings)
    return assign(rows.table, rows.weights, model, most, records, progress)


def _named(
    model: Model, labelled: Pass, table: Table, settings: Settings, previous: Previous | None
) -> tuple[Model, Tally, Table]:
    """Give the clusters their final labels, in the model, the tally and the predictions."""
    model = naming.named(model, labelled.tally, settings, settings.min_rows(table.n_rows))
    if previous is not None:
        before = previous.predict(labelled.tally.kept.block)
        model = naming.carried_over(model, labelled.tally, before, previous.model.next_label)
    tally = naming.relabelled(labelled.tally, model)
    return model, tally, labelled.predictions(table, model.label_map)


@dataclass
class _Fitting:
    """The steps of a run. Each pass's model is stored first, so that a run resumes from there."""

    rows: Source
    pool: Pool
    records: Records
    rounds: Rounds
    #: The last round on the whole table, and the model that it gave, as far as the run got to them.
    search: Search | None = None
    chosen: Model | None = None

    def run(
        self, previous: Previous | None, sample: Any, weights: np.ndarray | None
    ) -> tuple[Model, Pass]:
        first = self.records / "pass-1"
        model = first.checkpoint_as(Form(pack_model, unpack_model), "model", self._search)
        self.chosen = model
        if previous is not None and not migrations.only_renumbers(first):
            own = first / f"after-{previous.checksum}"
            if (packed := own.checkpoint("model", self._refit, previous, sample, weights)).size:
                self.records, first, model = own, own / "pass-1", unpack_model(packed)
                if self.pool.settings.n_clusters is not None:
                    return model, self._assign(model, first)
        labelled, second = self._assign(model, first), self.records / "pass-2"
        if (packed := second.checkpoint("model", self._complete, model, labelled.tally)).size:
            labelled = self._assign(model := unpack_model(packed), second)
        return model, labelled

    def _assign(self, model: Model, records: Records) -> Pass:
        return _assign(self.rows, self.pool, model, records, self.rounds.progress)

    def _search(self) -> Model:
        pool, enlarge = self.pool, partial(self.rows.enlarged, self.pool)
        if (found := self.rounds.find(pool, enlarge)) is None:
            return pool.model_of_nothing()
        self.search, mixture = found.search, pool.large_enough(self._peel(found, pool, enlarge))
        return pool.model(mixture, found.structure, found.fit.ceiling)

    def _refit(self, previous: Previous, sample: Any, weights: np.ndarray | None) -> np.ndarray:
        """Return the packed model with the previous one's clusters, if those stand."""
        assert self.chosen is not None
        answers = Answers(self.pool, self.rows, self.chosen, self.search)
        model = previous.refit(sample, weights, answers)
        return np.empty(0, np.uint8) if model is None else pack_model(model)

    def _peel(self, found: Found, pool: Pool, enlarge: Enlarge) -> Mixture:
        """Take out a cluster that crowded the others out of the sample, and search the rest."""
        mixture, major = found.mixture, int(found.mixture.cluster_sizes.argmax())
        crowding = mixture.cluster_sizes[major] > MAJOR * pool.population
        if (
            found.structure != "separated"
            or not crowding
            or found.n_flats > MAJOR * pool.population
        ):
            return mixture
        rest = pool.without(mixture, major)

        def more(size: int) -> Delayed:
            return task(
                "peel", Pool.without, enlarge(size * len(pool) // len(rest)), mixture, major
            )

        others = self.rounds.find(rest, more) if len(rest) > 1 else None
        if others is None or others.structure == "overlapping":
            return mixture
        return Mixture.join(mixture.of_cluster(major), self._peel(others, rest, more))

    def _complete(self, model: Model, tally: Tally) -> np.ndarray:
        """Add rare clusters, and meet a given number. Return the packed model, if it changed."""
        settings, rare = self.pool.settings, self._find_rare(model, tally)
        if rare:
            structure = model.structure if model.n_clusters > 1 else "separated"
            self.chosen = model = model.with_mixture(Mixture.join(model.mixture, *rare), structure)
        if settings.n_clusters is not None and settings.radius is None:
            model = Answers(self.pool, self.rows, model, self.search).model(settings.n_clusters)
        elif not rare:
            return np.empty(0, np.uint8)
        return pack_model(model)

    def _find_rare(self, model: Model, tally: Tally) -> list[Mixture]:
        """Search the rows that no cluster explains until no dense group is left in them."""
        min_rows, rare = self.pool.settings.min_rows(self.rows.table.n_rows), []
        if tally.n_outliers < max(2, min_rows) or not model.n_clusters:
            return []
        unexplained = tally.unexplained
        pool = self.pool.refilled(unexplained.block, unexplained.weights, tally.n_outliers)
        pool = replace(pool, settings=replace(pool.settings, min_cluster_size=min_rows))
        rounds = Rounds(self.records / "search-rare", self.rounds.progress)
        for _ in range(MAX_RARE_ROUNDS):
            if pool.population < min_rows or len(pool) < 2 or (found := rounds.find(pool)) is None:
                break
            apart, pool = pool.take_apart(found.mixture, model, min_rows)
            if not len(apart):
                break
            rare.append(apart)
        return rare
