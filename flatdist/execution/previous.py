"""An earlier model in a run: the refit from it, and the count of who moved where."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flatdist.execution.answers import Answers
from flatdist.execution.scheduler import compute
from flatdist.execution.table import Table, constant, reduce, task
from flatdist.model.model import Model
from flatdist.model.naming import crossed, moves_table
from flatdist.model.refit import Labelled, refitted


class Previous(NamedTuple):
    """An earlier model, whose clusters and labels carry over."""

    model: Model
    #: Labels a block of the new table.
    predict: Callable[[Any], np.ndarray]

    @property
    def checksum(self) -> int:
        mixture = self.model.mixture
        parts = mixture.sizes, mixture.factors.centres, mixture.levels, self.model.label_map
        return zlib.crc32(np.concatenate(parts, axis=None, dtype=float).data)

    def refit(self, sample: Any, weights: np.ndarray | None, answers: Answers) -> Model | None:
        """Return its clusters fitted to a sample of the table, or None if the search's answer
        replaces them. With a radius, it always does."""
        if answers.pool.settings.radius is not None:
            return None
        rows = Labelled(sample, weights, self.predict(sample))
        arguments = rows, self.model, answers.chosen, answers.verdict, answers.pool
        return compute([task("refit", refitted, *arguments)])[0]

    def moves(self, table: Table, predictions: Table, model: Model) -> pd.DataFrame:
        """Read the table once more, and count its rows by their earlier and their new label."""
        shared = constant(self), constant(model.classes)
        blocks = zip(table.unchanged().blocks, predictions.blocks, strict=True)
        parts = [task("moves", _crossed, *shared, *pair) for pair in blocks]
        (counts,) = compute([reduce("add", _added, table.batched("moves", _added, parts))])
        return moves_table(counts, self.model.classes, model.classes)


def _crossed(previous: Previous, classes: np.ndarray, block: Any, labels: np.ndarray) -> np.ndarray:
    return crossed(previous.predict(block), labels[:, 0], previous.model.classes, classes)


def _added(*counts: np.ndarray) -> np.ndarray:
    return np.sum(counts, axis=0)
