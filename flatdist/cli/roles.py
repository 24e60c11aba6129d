"""The columns that a job names: to cluster, to leave out, to weigh rows by, and to compare."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from flatdist.columns.audit import audit
from flatdist.columns.blocks import resolve
from flatdist.columns.cells import read_numbers
from flatdist.columns.schema import NUMERIC, Kind, Schema, cells_of
from flatdist.errors import BadCell, FlatdistError
from flatdist.execution.coordinator import Run
from flatdist.execution.scheduler import compute, computing
from flatdist.execution.table import Table, constant, reduce, task
from flatdist.io.source import Source
from flatdist.model.outcomes import Estimate, Outcomes

if TYPE_CHECKING:
    from flatdist.cli.job import Job


@dataclass(frozen=True)
class Roles:
    """Every name is spelt as the table spells it."""

    source: Source
    ids: list[str]
    columns: list[str]
    weight: str | None
    outcomes: list[str]
    #: Every kind that the job sets, directly or by giving a column a role.
    kinds: dict[str, str]

    @classmethod
    def of(cls, job: Job, source: Source) -> Roles:
        def named(option: str, names: Iterable[str]) -> list[str]:
            found = list(dict.fromkeys(resolve(names, source.names)))
            if absent := sorted(set(found) - set(source.names)):
                raise FlatdistError(
                    f"There is no column {absent[0]!r}, which --{option} names. The columns are "
                    f"{', '.join(map(repr, source.names[:30]))}."
                )
            return found

        apart = {
            "ignore": named("ignore", job.ignore),
            "weight": named("weight", [] if job.weight is None else [job.weight]),
            "outcome": named("outcome", job.outcomes),
            "id": named("id", job.ids),
        }
        columns = named("columns", job.columns)
        for option, names in apart.items():
            if both := [name for name in names if name in columns]:
                raise FlatdistError(
                    f"--columns puts {both[0]!r} into the clustering, and --{option} keeps it out. "
                    "Drop one of the two."
                )
        kinds: dict[str, str] = dict.fromkeys(source.index, Kind.IDENTIFIER)
        kinds |= dict(zip(resolve(job.kinds, source.names), job.kinds.values(), strict=True))
        chosen = set(columns or source.names)
        for name in source.names:
            if name not in chosen and kinds.get(name) in (None, *NUMERIC, Kind.CATEGORY):
                kinds[name] = Kind.IGNORED
        for option, names in apart.items():
            kinds |= dict.fromkeys(names, Kind.IDENTIFIER if option == "id" else Kind.IGNORED)
        weight = next(iter(apart["weight"]), None)
        return cls(source, apart["id"], columns, weight, apart["outcome"], kinds)

    def describe(self, sample: Any) -> Schema:
        """Audit a sample, and refuse weights and outcomes that would fail after the fit."""
        schema, chosen = audit(sample, self.kinds), set(self.columns)
        if self.weight is not None and not _weights(sample, *self._placed(self.weight)).any():
            raise FlatdistError(
                f"The weights in {self.weight!r} are zero in all of {len(sample):,} random rows. "
                "Give another --weight, or keep only the rows that have a positive one."
            )
        Outcomes.of(_frame(sample, self._outcomes), np.arange(0))
        if unused := [c for c in schema.columns if c.name in chosen and not c.used]:
            listed = ", ".join(f"{c.name!r} ({c.kind})" for c in unused[:10])
            warnings.warn(
                f"The audit leaves out {listed} despite --columns. --kind overrules it.",
                stacklevel=1,
            )
        roles = dict.fromkeys(self.outcomes, "an outcome") | {self.weight: "the rows' weights"}
        return Schema(
            tuple(
                replace(c, reason=roles[c.name]) if c.name in roles else c for c in schema.columns
            )
        )

    def _placed(self, name: str) -> tuple[str, int]:
        return name, self.source.names.index(name)

    @property
    def _outcomes(self) -> dict[str, int]:
        return dict(map(self._placed, self.outcomes))

    def weights(self) -> Table | None:
        if self.weight is None:
            return None
        return self.source.table.map("weights", _weights, *self._placed(self.weight))

    def compare(self, run: Run) -> list[Estimate]:
        """Read the table once more, and compare the clusters on all rows of the outcomes."""
        if not self.outcomes:
            return []
        outcomes = Outcomes.of(_frame(run.sample, self._outcomes), run.model.classes)
        table, weights = self.source.table.unchanged(), self.weights()
        own = weights.blocks if weights else [None] * len(table.blocks)
        shared = constant(outcomes), self._outcomes
        blocks = zip(table.blocks, run.predictions.blocks, own, strict=True)
        parts = [task("outcomes", _sums, *shared, *block) for block in blocks]
        with computing():
            total = reduce("add", _added, table.batched("outcomes", _added, parts))
            return outcomes.estimates(compute([total])[0])


def _frame(block: Any, places: dict[str, int]) -> pd.DataFrame:
    return pd.DataFrame({name: cells_of(block, j) for name, j in places.items()})


def _weights(block: Any, name: str, j: int) -> np.ndarray:
    values = read_numbers(cells := cells_of(block, j))[0]
    if not (fine := np.isfinite(values) & (values >= 0)).all():
        cell = cells.iloc[fine.argmin()]
        row = f"Row {cells.index[fine.argmin()]}" if isinstance(block, pd.DataFrame) else "A row"
        what = "no weight" if pd.isna(cell) else f"the weight {str(cell)[:40]!r}"
        raise BadCell(
            f"{row} has {what} in {name!r}. Give every row a finite number, zero or more."
        )
    return values


def _sums(
    outcomes: Outcomes, places: dict[str, int], block: Any, predictions: np.ndarray, weights: Any
) -> np.ndarray:
    return outcomes.sums(_frame(block, places), predictions[:, 0], weights, predictions[:, 1])


def _added(*sums: np.ndarray) -> np.ndarray:
    return np.sum(sums, axis=0)
