"""The full pass: workers label every block, store the labels, and report only a tally."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from flatdist.errors import BadCell
from flatdist.execution.scheduler import compute_watched
from flatdist.execution.table import Table, constant, reduce, task
from flatdist.execution.workspace import Progress
from flatdist.model.model import UNDECIDED, Model
from flatdist.model.tally import Tally, merge_tallies
from flatdist.storage.records import Records


@dataclass(frozen=True)
class Pass:
    tally: Tally
    records: Records

    def predictions(self, table: Table, names: np.ndarray) -> Table:
        """Read back (n, 2) blocks of label and confidence, with the clusters renamed."""
        labels = np.array([UNDECIDED, -1, *names], np.float32)
        blocks = (
            task("read-labels", _renamed, self.records, f"block-{b}", labels)
            for b in range(len(table.blocks))
        )
        return replace(table, blocks=tuple(blocks))


def assign(table: Table, model: Model, most: int, records: Records, progress: Progress) -> Pass:
    """Label all rows, and set aside a sample of at `most` so many that no cluster explains."""
    shared = constant(model)
    tallies = [
        task("assign", _assign_block, block, int(start), shared, most, records, f"block-{b}")
        for b, (block, start) in enumerate(zip(table.blocks, table.starts, strict=False))
    ]
    merge = partial(_merge, most)
    tallies = table.batched("assign", merge, tallies)
    total = reduce("tally", merge, tallies)
    tally = compute_watched(total, tallies, partial(progress, "labels"))
    if isinstance(tally, BadCell):
        raise tally
    return Pass(tally, records)


def _merge(most: int, *tallies: Any) -> Tally | BadCell:
    return next((t for t in tallies if isinstance(t, BadCell)), None) or merge_tallies(
        most, *tallies
    )


def _assign_block(
    block: Any, first_row: int, model: Model, most: int, records: Records, name: str
) -> Tally | BadCell:
    """A bad cell is returned, so that the first is reported, and only once no task still writes."""
    try:
        predictions = records.checkpoint(name, model.assign, block, first_row)
    except BadCell as error:
        return error
    return Tally.of(block, first_row, predictions, model, most)


def _renamed(records: Records, name: str, labels: np.ndarray) -> np.ndarray:
    old, confidence = records.require(name)
    new = labels.take(old.astype(np.intp) - UNDECIDED)
    return np.array([new, confidence * (new >= 0)]).T
