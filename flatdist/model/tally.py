"""What a full pass learns: how many rows each label has, and a sample of the unexplained ones."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flatdist.columns.blocks import join_rows, take_rows
from flatdist.model.model import OUTLIER, UNDECIDED, Model


class Tally(NamedTuple):
    #: Rows by label, from −2 up.
    counts: np.ndarray
    #: The unexplained rows with the lowest keys, which are the same for any blocking.
    keys: np.ndarray
    unexplained: Any

    @property
    def n_undecided(self) -> int:
        return int(self.counts[0])

    @property
    def n_outliers(self) -> int:
        return int(self.counts[1])

    @property
    def sizes(self) -> np.ndarray:
        return self.counts[2:]

    @classmethod
    def of(
        cls, block: Any, first_row: int, predictions: np.ndarray, model: Model, most: int
    ) -> Tally:
        counts = np.bincount(predictions[0].astype(np.intp) - UNDECIDED, None, 2 + len(model.names))
        rows = np.flatnonzero(predictions[0] == OUTLIER)
        keys = pd.util.hash_array(rows + first_row)
        order = np.argsort(keys)[:most]
        return cls(counts, keys[order], take_rows(block, rows[order]))


def merge_tallies(most: int, *tallies: Tally) -> Tally:
    counts, keys, blocks = zip(*tallies, strict=True)
    joined = np.concatenate(keys)
    order = np.argsort(joined)[:most]
    return Tally(np.sum(counts, axis=0), joined[order], take_rows(join_rows(*blocks), order))
