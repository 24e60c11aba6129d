"""The full pass: workers label every block, store the labels, and report only a tally."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from flatdist.errors import BadCell
from flatdist.execution.scheduler import compute, compute_watched, locally
from flatdist.execution.table import Table, constant, reduce, task
from flatdist.execution.workspace import Progress
from flatdist.model.model import Model, renamed
from flatdist.model.tally import Quotas, Tally, merge_tallies
from flatdist.storage.records import Records


@dataclass(frozen=True)
class Pass:
    tally: Tally
    records: Records

    def predictions(self, table: Table, label_map: np.ndarray) -> Table:
        """Read back (n, 2) blocks of label and confidence, with the clusters renamed."""
        labels = constant(label_map)
        blocks = (
            task("read-labels", _renamed, self.records, f"block-{b}", labels)
            for b in range(len(table.blocks))
        )
        return replace(table, blocks=tuple(blocks))


def labels_and_confidence(predictions: Table) -> tuple[Any, Any]:
    """Return the two columns as int64 and float32, in Dask arrays if the rows are lazy."""
    if predictions.lazy:
        both = predictions.to_array(np.float32, (2,))
        return both[:, 0].astype(np.int64), both[:, 1]
    labels, confidence = (np.empty(predictions.n_rows, own) for own in (np.int64, np.float32))
    spans = (slice(*ends) for ends in pairwise(predictions.starts))
    with locally():
        compute(
            task("copy-labels", _copy, block, labels[span], confidence[span])
            for block, span in zip(predictions.blocks, spans, strict=True)
        )
    return labels, confidence


def _copy(block: np.ndarray, labels: np.ndarray, confidence: np.ndarray) -> None:
    labels[:], confidence[:] = block.T


def assign(
    table: Table,
    weights: Table | None,
    model: Model,
    most: int,
    records: Records,
    progress: Progress,
) -> Pass:
    """Label all rows, and keep a sample of each cluster and of up to `most` outliers."""
    table, weights = table.unchanged(), weights and weights.unchanged()
    quotas = Quotas.of(model, most, weights is not None)
    shared = constant((replace(model, label_map=np.arange(len(model.label_map))), quotas))
    own = [None] * len(table.blocks) if weights is None else weights.blocks
    tallies = [
        task("assign", _assign_block, block, own[b], int(start), shared, records, f"block-{b}")
        for b, (block, start) in enumerate(zip(table.blocks, table.starts, strict=False))
    ]
    merge = partial(_merge, quotas)
    tallies = table.batched("assign", merge, tallies)
    total = reduce("tally", merge, tallies)
    tally = compute_watched(total, tallies, partial(progress, "labels"))
    if isinstance(tally, BadCell):
        raise tally
    return Pass(tally, records)


def _merge(quotas: Quotas, *tallies: Any) -> Tally | BadCell:
    bad = next((tally for tally in tallies if isinstance(tally, BadCell)), None)
    return bad or merge_tallies(quotas, *tallies)


def _assign_block(
    block: Any,
    weights: np.ndarray | None,
    first_row: int,
    shared: tuple[Model, Quotas],
    records: Records,
    name: str,
) -> Tally | BadCell:
    """A bad cell is returned, so that the first is reported, and only once no task still writes."""
    model, quotas = shared
    try:
        predictions = records.checkpoint(name, model.assign, block, first_row)
    except BadCell as error:
        return error
    return Tally.of(block, weights, first_row, predictions, quotas)


def _renamed(records: Records, name: str, labels: np.ndarray) -> np.ndarray:
    return renamed(records.require(name), labels).T
