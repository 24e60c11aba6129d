"""Match a new table's columns to a model's by name."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flatdist.columns.blocks import distinct_names
from flatdist.columns.schema import cells_of
from flatdist.errors import FlatdistError
from flatdist.model.model import Model


@dataclass(frozen=True)
class Aligned:
    """Applies `function(block, model)` to blocks whose columns may stand in another order."""

    model: Model
    #: The block's place of each of the model's columns, −1 if it is absent; None if all agree.
    places: list[int] | None
    function: Callable[[Any, Model], Any]
    #: Whether the function returns a cell for each cell, to be put back in the block's order. If
    #: it returns two tables, the second holds their uncertainty.
    cellwise: bool

    @classmethod
    def to(
        cls,
        model: Model,
        columns: Iterable[Any] | None,
        function: Callable[[Any, Model], Any],
        cellwise: bool = False,
    ) -> Aligned:
        """Match `columns` by name, or else by name without case. An absent one counts as gaps."""
        wanted = model.schema.names
        if columns is None or (names := [str(name) for name in columns]) == wanted:
            return cls(model, None, function, cellwise)
        places = _places(model, names)
        absent = [column.name for j, column in model.schema.used if places[j] < 0]
        listed = ", ".join(map(repr, absent[:10]))
        if len(absent) == len(model.schema.used):
            raise FlatdistError(f"The table has none of the model's columns, such as {listed}.")
        if absent:
            warnings.warn(f"The table lacks {listed}, which count as missing.", stacklevel=4)
        return cls(model, places, function, cellwise)

    def __call__(self, block: Any) -> Any:
        if self.places is None:
            return self.function(block, self.model)
        columns = [block.iloc[:, j].array if j >= 0 else np.nan for j in self.places]
        ordered = pd.DataFrame(dict(enumerate(columns)), block.index)
        result = self.function(ordered.set_axis(self.model.schema.names, axis=1), self.model)
        if not self.cellwise:
            return result
        if not isinstance(result, tuple):
            return self._restored(result, block.copy())
        unknown = pd.DataFrame(np.where(block.isna(), np.nan, 0), block.index, block.columns)
        return self._restored(result[0], block.copy()), self._restored(result[1], unknown)

    @property
    def present(self) -> list[int]:
        """The places, in the model, of the columns that the blocks have."""
        places = self.places or range(len(self.model.schema.columns))
        return [own for own, j in enumerate(places) if j >= 0]

    def _restored(self, result: pd.DataFrame, into: pd.DataFrame) -> pd.DataFrame:
        for own, j in enumerate(self.places or ()):
            if j >= 0:
                into.isetitem(j, result.iloc[:, own].array)
        return into


def _places(model: Model, names: list[str]) -> list[int]:
    """Columns that share a name are matched in their order, so there must be as many of them."""
    wanted, names = distinct_names(model.schema.names), distinct_names(names)
    expected, given = Counter(_shared(wanted)), Counter(_shared(names))
    shared = _shared(wanted)
    for name in (shared[j] for j, _ in model.schema.used):
        if given[name] not in (0, expected[name]):
            raise FlatdistError(
                f"The table has {given[name]} columns named {name!r}, and the model has "
                f"{expected[name]}, so they cannot be matched. Give each a name of its own."
            )
    exact, taken = {name: j for j, name in enumerate(names)}, set(wanted)
    loose = {name.strip().casefold(): j for name, j in exact.items() if name not in taken}
    return [exact[n] if n in exact else loose.pop(n.strip().casefold(), -1) for n in wanted]


def _shared(names: list[str]) -> list[str]:
    """Undo `distinct_names`."""
    present, stems = set(names), (re.sub(r" \([2-9]\d*\)$", "", name) for name in names)
    return [stem if stem in present else name for stem, name in zip(stems, names, strict=True)]


def unseen_levels(block: Any, model: Model) -> dict[str, list[str]]:
    """Return, by column, the levels in a block that the model does not know."""
    found = {}
    for j, column in model.schema.used:
        if column.levels:
            cells = cells_of(block, j)
            unseen = cells[column.places(cells) == len(column.levels)]
            if len(unseen):
                found[column.name] = sorted(set(map(str, unseen)))
    return found
