"""Turn a table's columns into numeric features, and features back into cells."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from flatdist.columns.cells import as_numbers, as_text, is_numeric


class Kind(StrEnum):
    MEASUREMENT = "measurement"
    SKEWED = "skewed"
    ORDINAL = "ordinal"
    CATEGORY = "category"
    IDENTIFIER = "identifier"
    DATE = "date"
    CONSTANT = "constant"
    NEARLY_EMPTY = "nearly-empty"
    IGNORED = "ignored"


NUMERIC = (Kind.MEASUREMENT, Kind.SKEWED, Kind.ORDINAL)


@dataclass(frozen=True)
class Column:
    """What a column is, why, and what it takes to encode it."""

    name: str
    kind: Kind
    reason: str
    #: A category's common levels, or the ordered levels of an ordinal that is not numeric.
    levels: tuple[str, ...] = ()
    #: A skewed column's feature is asinh((value − origin) / knee): a logarithm with a safe start.
    origin: float = 0.0
    knee: float = 1.0
    #: What fills the gaps of a constant or nearly empty column.
    usual: float | str | None = None
    #: Values that look like codes for a missing value.
    suspects: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        """The number of features. Two levels need one, and more need one each."""
        if self.kind == Kind.CATEGORY:
            return len(self.levels) if len(self.levels) > 2 else 1
        return int(self.kind in NUMERIC)

    def places(self, cells: pd.Series) -> np.ndarray:
        """Return each cell's place in `levels`. A rare or unseen level is NaN, like a gap."""
        codes, texts = as_text(cells)
        known = {level.casefold(): place for place, level in enumerate(self.levels)}
        return np.append(texts.str.casefold().map(known).astype("float64"), np.nan)[codes]

    def encode(self, cells: pd.Series) -> np.ndarray:
        """Return the (width, n) features."""
        if not self.levels:
            return self.warp(as_numbers(cells))[None]
        places = self.places(cells)
        if self.width == 1:
            return places[None]
        return np.where(np.isnan(places), np.nan, places == np.arange(self.width)[:, None])

    def warp(self, values: np.ndarray) -> np.ndarray:
        if self.kind != Kind.SKEWED:
            return values
        return np.arcsinh((np.asarray(values, np.float64) - self.origin) / self.knee)

    def unwarp(self, features: np.ndarray) -> np.ndarray:
        if self.kind != Kind.SKEWED:
            return features
        return self.origin + self.knee * np.sinh(features.clip(-300, 300))

    def decode(self, features: np.ndarray) -> np.ndarray:
        """Turn (width, n) features into numbers, or into the likeliest levels."""
        if not self.levels:
            return self.unwarp(features[0])
        places = features.argmax(axis=0) if self.width > 1 else np.rint(features[0]).astype(int)
        return np.array(self.levels, object).take(places, mode="clip")

    def doubt(self, features: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """Return a number's standard deviation, or the chance that a level is the wrong one."""
        if self.kind == Kind.CATEGORY:
            best = features.max(axis=0) if self.width > 1 else 0.5 + abs(features[0] - 0.5)
            return (1 - best).clip(0, 1)
        return (self.unwarp(features + spreads) - self.unwarp(features - spreads))[0] / 2


@dataclass(frozen=True)
class Schema:
    """All columns of a table. A block is an array or a DataFrame with them in this order."""

    columns: tuple[Column, ...]

    @classmethod
    def plain(cls, n_columns: int) -> Schema:
        """Take every column as a measurement, as the coordinates of flats are."""
        return cls(tuple(Column(str(j), Kind.MEASUREMENT, "coordinate") for j in range(n_columns)))

    @classmethod
    def from_json(cls, entries: list[dict[str, Any]]) -> Schema:
        """Read the `dataclasses.asdict` of each column."""
        parse = {"kind": Kind, "levels": tuple, "suspects": tuple}
        return cls(
            tuple(
                Column(**entry | {key: kind(entry[key]) for key, kind in parse.items()})
                for entry in entries
            )
        )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def signature(self) -> int:
        """A checksum of the columns' kinds."""
        return zlib.crc32(" ".join(column.kind for column in self.columns).encode())

    @cached_property
    def used(self) -> list[tuple[int, Column, slice]]:
        """The place, the description and the features of each column that shapes the clusters."""
        ends = np.cumsum([column.width for column in self.columns]).tolist()
        return [
            (j, column, slice(end - column.width, end))
            for j, (column, end) in enumerate(zip(self.columns, ends, strict=True))
            if column.width
        ]

    @property
    def n_features(self) -> int:
        return self.used[-1][2].stop

    def column_of(self, feature: int) -> tuple[int, Column]:
        """Return the place and the description of the column that a feature comes from."""
        return next((j, column) for j, column, span in self.used if feature < span.stop)

    @cached_property
    def _numeric(self) -> tuple[list[int], list[int]]:
        """The places of the columns that are numbers, and of their features."""
        plain = [(j, span.start) for j, column, span in self.used if not column.levels]
        return [j for j, _ in plain], [feature for _, feature in plain]

    @cached_property
    def _special(self) -> list[tuple[int, Column, slice]]:
        return [entry for entry in self.used if entry[1].levels or entry[1].kind == Kind.SKEWED]

    def encode(self, block: Any) -> np.ndarray:
        """Return a block's (n, features) floats, without a copy if it is that already."""
        places, targets = self._numeric
        if len(places) == len(self.columns):
            numbers = block
        else:
            numbers = block.iloc[:, places] if isinstance(block, pd.DataFrame) else block[:, places]
        types = set(numbers.dtypes) if isinstance(numbers, pd.DataFrame) else {numbers.dtype}
        shape, rest = (len(block), self.n_features), self._special
        if not all(isinstance(own, np.dtype) and own.kind in "fiub" for own in types):
            features, rest = np.empty(shape, order="F"), self.used
        elif len(places) == shape[1]:
            exact = np.float32 if types == {np.dtype("f4")} else np.float64
            features = np.array(numbers, exact, copy=True if rest else None)
        else:
            features = np.empty(shape, order="F")
            features[:, targets] = numbers
        for j, column, span in rest:
            if rest is self._special and not column.levels:
                features[:, span] = column.warp(features[:, span])
            else:
                features[:, span] = column.encode(cells_of(block, j)).T
        return features

    def numbers(self, features: np.ndarray) -> np.ndarray:
        """Turn (n, features) points into (n, columns) numbers, NaN for a column that has none."""
        usual = [c.usual if isinstance(c.usual, float) else np.nan for c in self.columns]
        numbers = np.tile(usual, (len(features), 1))
        for j, column, span in self.used:
            if not column.levels:
                numbers[:, j] = column.decode(features.T[span])
        return numbers


def cells_of(block: Any, j: int) -> pd.Series:
    """Return a block's column j."""
    return block.iloc[:, j] if isinstance(block, pd.DataFrame) else pd.Series(block[:, j], name=j)


def gaps_of(cells: pd.Series) -> np.ndarray:
    """Tell which cells are missing, however that is written."""
    return cells.isna().to_numpy() if is_numeric(cells) else as_text(cells)[0] < 0
