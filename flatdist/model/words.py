"""Numbers and sentences as people read them."""

from __future__ import annotations

from collections.abc import Iterable
from math import floor, inf, log10
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flatdist.columns.cells import as_text
from flatdist.columns.schema import cells_of


class Phrase(NamedTuple):
    """Our words, with a {} for each of the user's, which a page must escape and set apart."""

    template: str
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.template.format(*self.names)

    @classmethod
    def of(cls, template: str, *parts: Phrase) -> Phrase:
        """Put a phrase in the place of each {}."""
        names = tuple(name for part in parts for name in part.names)
        return cls(template.format(*(part.template for part in parts)), names)

    @classmethod
    def joined(cls, phrases: Iterable[Phrase], between: str = ", ") -> Phrase:
        parts = list(phrases)
        return cls.of(between.join(["{}"] * len(parts)), *parts)


def counted(number: int, noun: str) -> str:
    """Put a number before a noun with a regular plural.

    >>> counted(1, "cluster"), counted(1200, "line")
    ('1 cluster', '1,200 lines')
    """
    return f"{number:,} {noun}{'s' * int(number != 1)}"


def unplaced(n_outliers: int, n_undecided: int) -> str:
    """Count the rows that are in no cluster."""
    rows = counted(n_undecided, "row")
    return f"{counted(n_outliers, 'outlier')}; {rows} with too few values to tell."


def cell_texts(block: Any, j: int, rows: Any, exact: bool = True) -> np.ndarray:
    """Write some cells of a block's column as the user knows them, and a gap as "". Unless they
    must be `exact`, fractions keep seven digits."""
    cells = cells_of(block, j).iloc[rows]
    if not exact and cells.dtype.kind == "f":
        values = cells.to_numpy(float, na_value=np.nan)
        cells = pd.Series(
            [x if abs(x) >= 1e7 else float(f"{x:.7g}") for x in values.tolist()], dtype=float
        )
    codes, texts = as_text(cells.astype(str).where(cells.notna()) if cells.dtype == "f4" else cells)
    return np.append(texts.replace("-0", "0").to_numpy(object), "")[codes]


def percent(share: float) -> str:
    """Write a share, and never round it to none or to all.

    >>> [percent(share) for share in (0, 0.0002, 0.617, 0.998, 1)]
    ['0%', '0.02%', '62%', '>99%', '100%']
    """
    share = round(share, 12)
    if 0 < share < 1e-6:
        return "<0.0001%"
    if 0 < share < 0.01:
        return f"{100 * share:.1g}%"
    return ">99%" if 0.99 < share < 1 else f"{abs(share):.0%}"


def short(value: float, spread: float) -> str:
    """Write a number to a tenth of the spread of its kind, and at least to whole units.

    >>> short(51.50736, 3), short(51.50736, 0.002), short(1234567.8, 1e6), short(3e-9, 1e-9)
    ('51.5', '51.5074', '1,234,568', '3e-09')
    """
    if not 0 < spread < inf:
        return f"{value + 0:,.{7 if abs(value) < 1e6 else 15}g}"
    rounded = round(float(value), max(0, 1 - floor(log10(spread))))
    return f"{rounded + 0:,.{15 if abs(value) < 1e15 else 6}g}"
