"""The paper's Algorithm 2: find clusters in a sample, peel them off, and recurse on the rest."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from flatdist.columns.audit import audit
from flatdist.columns.schema import Schema
from flatdist.execution import segments
from flatdist.execution.assign import Pass, assign
from flatdist.execution.evidence import Evidence
from flatdist.execution.polishing import GROUP, polished, polished_in_groups
from flatdist.execution.rounds import Enlarge, Found, Rounds
from flatdist.execution.scheduler import computing
from flatdist.execution.spread import Spread
from flatdist.execution.table import Table
from flatdist.execution.workspace import Progress, holding, open_records, quiet
from flatdist.hierarchy import count, pieces
from flatdist.hierarchy.agglomerate import without_scattered
from flatdist.hierarchy.segments import Fit
from flatdist.mixture.mixture import Mixture
from flatdist.model import naming
from flatdist.model.model import Model
from flatdist.model.pool import Pool, pool_size, surveyed
from flatdist.model.settings import Settings
from flatdist.model.tally import Tally
from flatdist.storage import migrations
from flatdist.storage.model_file import pack_model, unpack_model
from flatdist.storage.records import Form, Records

#: A cluster with more than this share of the rows crowds the others out of a sample.
MAJOR = 2 / 3
#: Most rounds on the rows that a full pass leaves unexplained.
MAX_RARE_ROUNDS = 8


class Previous(NamedTuple):
    """An earlier model, whose labels carry over."""

    model: Model
    #: Labels a block of the new table.
    predict: Callable[[Any], np.ndarray]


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
    label it. `weights` has a block of numbers for each of its blocks. `saved` is the model that
    lies beside a store of format 1."""
    settings.check(table.n_rows)
    with computing():
        records, rows = open_records(store), _Source(table.placed(), weights, settings.seed)
        progress("survey", 0, 1)
        size = pool_size(row_shape, settings)
        sample, own_weights, checksums = rows.sample(size, checked=store is not None)
        schema = describe(surveyed(sample))
        schema = schema if settings.radius is None else schema.unwarped()
        pool = Pool.of(sample, own_weights, table.n_rows, schema, settings)
        chosen = {
            name: own for name, own in asdict(settings).items() if own or name != "column_weights"
        }
        job = {**checksums, "settings": chosen, "columns": schema.signature}

        with holding(
            records,
            None if store is None else migrations.job_for(records, job, bool(saved)),
            progress,
        ) as progress:
            fitting = _Fitting(rows, pool, records, Rounds(records, progress), saved)
            model, labelled = fitting.run()
            model = naming.named(model, labelled.tally, settings, settings.min_rows(table.n_rows))
            if previous is not None:
                before = previous.predict(labelled.tally.kept.block)
                model = naming.carried_over(
                    model, labelled.tally, before, previous.model.next_label
                )
            progress("clusters", model.n_clusters, model.n_clusters)
    tally, predictions = (
        naming.relabelled(labelled.tally, model),
        labelled.predictions(table, model.label_map),
    )
    evidence = Evidence(model, pool, tally.kept, fitting.searched)
    return Run(model, tally, predictions, sample, own_weights, evidence)


class _Source(NamedTuple):
    table: Table
    weights: Table | None
    seed: int

    def sample(
        self, size: int, checked: bool = False
    ) -> tuple[Any, np.ndarray | None, dict[str, int | None]]:
        """Return random rows, their weights, and checksums of all rows and all weights."""
        _, block, checksum = self.table.sample(size, self.seed, checked)
        _, weights, weighed = (
            self.weights.sample(size, self.seed, checked) if self.weights else (None,) * 3
        )
        return block, weights, {"data": checksum, "weights": weighed}


@dataclass
class _Fitting:
    """The steps of a run. Each pass's model is stored first, so that a run resumes from there."""

    rows: _Source
    pool: Pool
    records: Records
    rounds: Rounds
    saved: Model | None
    #: The largest sample so far, if the search outgrew the pool.
    grown: Spread | None = None
    #: The search of the whole table, once a step has needed it.
    searched: Found | None = None

    def run(self) -> tuple[Model, Pass]:
        if (stored := migrations.finished_pass(self.records)) is not None:
            return self._from_format_1(stored)
        first, second = self.records / "pass-1", self.records / "pass-2"
        model = first.checkpoint_as(Form(pack_model, unpack_model), "model", self._search)
        labelled = self._assign(model, first)
        if (packed := second.checkpoint("model", self._complete, model, labelled.tally)).size:
            labelled = self._assign(model := unpack_model(packed), second)
        return model, labelled

    def _assign(self, model: Model, records: Records) -> Pass:
        most = pool_size((len(model.schema.columns),), self.pool.settings)
        return assign(
            self.rows.table, self.rows.weights, model, most, records, self.rounds.progress
        )

    def _from_format_1(self, stored: Records) -> tuple[Model, Pass]:
        """Keep the labels that the store holds, in today's blocks, and fit a model to them."""
        table, records = self.rows.table, self.records / "labels-migrated"
        predictions = migrations.stored_predictions(stored, table.n_rows)
        numbers, block, _ = table.sample(len(self.pool), self.rows.seed)
        labels = predictions[0].astype(int)
        if self.saved is not None and not naming.agree(self.saved, labels[numbers], block):
            raise migrations.other_data(self.records)
        for b, (start, stop) in enumerate(pairwise(table.starts)):
            records.write(f"block-{b}", predictions[:, start:stop])
        model = self.pool.model_of_labels(block, labels[numbers], max(1, labels.max() + 1))
        return model, self._assign(model, records)

    def _enlarge(self, size: int) -> Spread:
        most = max(self.pool.max_size, len(self.pool))
        spread = Spread.drawn(self.pool, self.rows.table, self.rows.weights, min(size, most))
        if self.grown is None or spread.n_rows > self.grown.n_rows:
            self.grown = spread
        return spread

    @property
    def _found(self) -> Found:
        self.searched = self.searched or self.rounds.find(self.pool, self._enlarge)
        return self.searched

    def _search(self) -> Model:
        """Find separated clusters, or else overlapping ones, and fit them to all of the pool."""
        found, pool = self._found, self.pool
        if found.mixture is None:
            return pool.model_of_nothing()
        if pool.settings.n_clusters is None and (fit := segments.overlapping(found)) is not None:
            mixture = self._fitted(fit)
            if len(mixture) > mixture.n_clusters:  # some other cluster bends, or only seems to
                mixture = segments.as_normals(mixture, pool, merging=False) or mixture
            return pool.model(without_scattered(mixture), "overlapping")
        mixture = self._polished(pool.large_enough(self._peel(found.mixture, pool, self._enlarge)))
        if found.cell is None and pool.settings.radius is None:  # EM starves what cells found twice
            return pool.model(pieces.pruned(mixture), "separated")
        close = found.hierarchy and (found.hierarchy.touching or len(mixture) > mixture.n_clusters)
        if close and (normal := segments.as_normals(mixture, pool, merging=True)):
            more = normal.n_clusters > mixture.n_clusters
            return pool.model(normal, "overlapping" if more else "separated")
        return pool.model(without_scattered(mixture), "separated")

    def _polished(self, mixture: Mixture) -> Mixture:
        pool, found, k = self.pool, self._found, len(mixture)
        n_peeled = k - len(found.mixture or ())
        in_cells = found.cell is None or n_peeled > GROUP
        if not in_cells or (self.grown is None and k <= GROUP):
            return polished(mixture, pool, found.family(pool, k))
        spread = self.grown or Spread.of(pool.sample)
        return polished_in_groups(mixture, spread, pool.family(k, spread.n_rows))

    def _fitted(self, fit: Fit) -> Mixture:
        assert self._found.cell is not None
        mixture = self.pool.large_enough(self._found.cell.lift(fit.mixture))
        return polished(mixture, self.pool, fit.family)

    def _peel(self, found: Mixture, pool: Pool, enlarge: Enlarge) -> Mixture:
        """Take out a cluster that holds most of the rows, and search the rest afresh."""
        major = int(found.cluster_sizes.argmax())
        if found.n_clusters < 2 or found.cluster_sizes[major] < MAJOR * pool.population:
            return found
        rest = pool.without(found, major) if len(pool) > pool.first_size else pool[:0]

        def more(size: int) -> Spread:
            return enlarge(size * len(pool) // len(rest)).without(found, major)

        if len(rest) < 2 or (others := self.rounds.find(rest, more).mixture) is None:
            return found
        return Mixture.join(found.of_cluster(major), self._peel(others, rest, more))

    def _complete(self, model: Model, tally: Tally) -> np.ndarray:
        """Add the rare clusters, and meet a given number. Return the packed model, if it changed.

        With a radius nothing is split or joined, and `naming.named` drops any surplus.
        """
        settings, rare = self.pool.settings, self._find_rare(model, tally)
        k = settings.n_clusters if settings.radius is None else None
        if k is None and not rare:
            return np.empty(0, np.uint8)
        n_rare = sum(part.n_clusters for part in rare)
        if (
            k is not None
            and k != model.n_clusters + n_rare
            and (fit := self._fit_of(k, n_rare, model))
        ):
            model = self.pool.model(self._fitted(fit), "given")
        mixture = Mixture.join(model.mixture, *rare)
        mixture = mixture if k is None else count.with_clusters(mixture, k)
        structure = "given" if k else model.structure if model.n_clusters > 1 else "separated"
        return pack_model(model.with_mixture(mixture, structure))

    def _fit_of(self, k: int, n_rare: int, model: Model) -> Fit | None:
        """Fit k clusters, less the rare ones, unless the first cell did not show all the others."""
        *_, cell, hierarchy = self._found
        if cell is None or hierarchy is None:
            return None
        if k < model.n_clusters + n_rare and (
            n_rare or model.n_clusters > hierarchy.mixture.n_clusters
        ):
            return None
        return segments.best_fit(cell, hierarchy, min(k - n_rare, len(cell)))

    def _find_rare(self, model: Model, tally: Tally) -> list[Mixture]:
        """Search the rows that no cluster explains until no dense group is left in them."""
        min_rows, rare = self.pool.settings.min_rows(self.rows.table.n_rows), []
        if tally.n_outliers < max(2, min_rows) or not model.n_clusters:
            return []
        unexplained = tally.unexplained
        pool = self.pool.refilled(unexplained.block, unexplained.weights, tally.n_outliers)
        rounds = Rounds(self.records / "search-rare", self.rounds.progress)
        for _ in range(MAX_RARE_ROUNDS):
            if (
                pool.population < min_rows
                or len(pool) < 2
                or (found := rounds.find(pool).mixture) is None
            ):
                break
            apart, pool = pool.take_apart(found, model, min_rows)
            if not len(apart):
                break
            rare.append(apart)
        return rare
