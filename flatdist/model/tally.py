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
    #: The unexplained rows with the lowest lots, which are the same for any blocking.
    lots: np.ndarray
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
    def of(cls, block: Any, first_row: int, verdicts: np.ndarray, model: Model, most: int) -> Tally:
        counts = np.bincount(verdicts[0].astype(np.intp) - UNDECIDED, None, 2 + len(model.names))
        rows = np.flatnonzero(verdicts[0] == OUTLIER)
        lots = pd.util.hash_array(rows + first_row)
        order = np.argsort(lots)[:most]
        return cls(counts, lots[order], take_rows(block, rows[order]))


def merge_tallies(most: int, *tallies: Tally) -> Tally:
    counts, lots, blocks = zip(*tallies, strict=True)
    joined = np.concatenate(lots)
    order = np.argsort(joined)[:most]
    return Tally(np.sum(counts, axis=0), joined[order], take_rows(join_rows(*blocks), order))
