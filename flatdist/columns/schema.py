"""What each column of a table is, and its cells as one number each."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from flatdist.columns.cells import as_numbers, as_text, is_numeric, sides_of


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
#: The reason for a kind that the user chose.
ASKED = "as you asked"
#: The reasons of columns with bounded gaps, which are numbers however few their values.
BOUNDED = "numbers with bounded gaps", "numbers with bounded gaps, compared on a log scale"


@dataclass(frozen=True)
class Column:
    """What a column is, why, and what it takes to read it."""

    name: str
    kind: Kind
    reason: str
    #: A category's levels, commonest first, or those of an ordinal that is not numeric, in order.
    levels: tuple[str, ...] = ()
    #: A skewed column is modelled as asinh((value − origin) / knee), a logarithm with a safe start.
    #: The knee is negative if the long tail is the lower one.
    origin: float = 0.0
    knee: float = 1.0
    #: The value of a constant column.
    usual: float | str | None = None
    #: Values that look like codes for a missing value.
    suspects: tuple[float, ...] = ()
    #: Those of them that are read as gaps.
    blanks: tuple[float, ...] = ()
    #: The least and the greatest value that a gap may hide, if the user has said so.
    bounds: tuple[float, float] | None = None
    #: "below" or "above" if its gaps look censored, "zeros" if its zeros look like gaps, or "".
    looks: str = ""

    @property
    def used(self) -> bool:
        """Whether the column shapes the clusters."""
        return self.kind in (*NUMERIC, Kind.CATEGORY)

    def places(self, cells: pd.Series) -> np.ndarray:
        """Return each cell's place in `levels`: NaN for a gap, and one past them for other text."""
        codes, texts = as_text(cells)
        known = {
            normalize("NFC", level).casefold(): place for place, level in enumerate(self.levels)
        }
        places = texts.str.casefold().map(known).astype("float64").fillna(len(self.levels))
        return np.append(places, np.nan)[codes]

    def read(self, cells: pd.Series) -> np.ndarray:
        """Return each cell as its number, or as the place of its level. "<0.5" is a gap."""
        if not self.levels:
            values = as_numbers(cells)
            if self.blanks:
                values = np.where(_are_among(values, self.blanks), np.nan, values)
            return values if is_numeric(cells) else np.where(sides_of(cells), np.nan, values)
        places = self.places(cells)
        if self.kind == Kind.ORDINAL:
            places[places == len(self.levels)] = np.nan  # another word has no place in the order
        return places

    def limits(self, cells: pd.Series) -> np.ndarray:
        """Return (n, 2): what each gap, or cell such as "<0.5", lies within. Others have ∓∞."""
        limits = np.tile([-np.inf, np.inf], (len(cells), 1))
        if self.bounds is not None:
            limits[gaps_of(cells)] = self.bounds
        if not self.levels and (sides := sides_of(cells)).any():
            values = as_numbers(cells)
            limits[sides > 0, 0], limits[sides < 0, 1] = values[sides > 0], values[sides < 0]
        return limits

    def advice(self) -> list[str]:
        """Say what may be wrong about the column's gaps, and which option sets it right."""
        name = self.name
        notes = [
            f"{code:g} in {name!r} looks like a code for missing, and is not clustered. If it is "
            f"one, name it with missing (--missing={code:g}), and if not, give the column a kind."
            for code in self.blanks
        ]
        if self.looks == "zeros":
            notes.append(
                f"The zeros in {name!r} lie far below its other values. If they stand for "
                f"missing, say so with missing={{{name!r}: [0]}} (--missing COLUMN=0)."
            )
        elif self.looks and self.bounds is None:
            notes.append(
                f"The values of {name!r} end abruptly, as if its gaps lay {self.looks} a limit of "
                f"detection. If so, give bounds={{{name!r}: {self.looks!r}}} "
                f"(--bounds COLUMN={self.looks})."
            )
        return notes

    def spell(self, numbers: np.ndarray) -> np.ndarray:
        """Invert `read`."""
        if not self.levels:
            return numbers
        places = np.nan_to_num(numbers, nan=len(self.levels)).round().astype(int)
        return np.array([*self.levels, None], object).take(places, mode="clip")

    def warp(self, values: np.ndarray) -> np.ndarray:
        if self.kind != Kind.SKEWED:
            return values
        return np.arcsinh((np.asarray(values, np.float64) - self.origin) / self.knee)

    def unwarp(self, warped: np.ndarray) -> np.ndarray:
        if self.kind != Kind.SKEWED:
            return warped
        return self.origin + self.knee * np.sinh(warped.clip(-300, 300))


@dataclass(frozen=True)
class Schema:
    """All columns of a table. A block is an array or a DataFrame with them in this order.

    The used columns, read as numbers, are the table's features.
    """

    columns: tuple[Column, ...]

    @classmethod
    def plain(cls, n_columns: int) -> Schema:
        """Take every column as a measurement, as the coordinates of flats are."""
        return cls(tuple(Column(str(j), Kind.MEASUREMENT, "coordinate") for j in range(n_columns)))

    @classmethod
    def from_json(cls, entries: list[dict[str, Any]]) -> Schema:
        """Read the `dataclasses.asdict` of each column."""
        columns = []
        for entry in entries:
            lists = {name: tuple(own) for name, own in entry.items() if isinstance(own, list)}
            fields: dict[str, Any] = entry | lists | {"kind": Kind(entry["kind"])}
            columns.append(Column(**fields))
        return cls(tuple(columns))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def signature(self) -> int:
        """A checksum of the columns' kinds."""
        return zlib.crc32(" ".join(column.kind for column in self.columns).encode())

    @cached_property
    def used(self) -> list[tuple[int, Column]]:
        """The place and the description of each feature's column."""
        return [(j, column) for j, column in enumerate(self.columns) if column.used]

    @cached_property
    def features(self) -> list[Column]:
        return [column for _, column in self.used]

    @cached_property
    def skewed(self) -> np.ndarray:
        """Whether each feature is skewed."""
        return np.array([column.kind == Kind.SKEWED for column in self.features], bool)

    def read(self, block: Any) -> np.ndarray:
        """Return a block's (n, features) floats, without a copy if it is that already."""
        if block.ndim == 3:
            return block
        places, frame = [j for j, _ in self.used], isinstance(block, pd.DataFrame)
        if len(places) < len(self.columns):
            block = block.iloc[:, places] if frame else block[:, places]
        types = list(block.dtypes) if frame else [block.dtype] * len(places)
        plain = [
            isinstance(own, np.dtype)
            and own.kind in "fiub"
            and not (column.levels or column.blanks)
            for own, column in zip(types, self.features, strict=True)
        ]
        if all(plain):
            return np.asarray(block, np.float32 if set(types) == {np.dtype("f4")} else np.float64)
        features = np.empty(block.shape, order="F")
        for f, column in enumerate(self.features):
            features[:, f] = column.read(cells_of(block, f).rename(column.name))
        return features

    def limits(self, block: Any, features: np.ndarray) -> np.ndarray | None:
        """Return the (n, 2, F) `Column.limits` of a block that was `read`, or None for none."""
        types = list(getattr(block, "dtypes", [])) or [block.dtype] * block.shape[-1]
        if block.ndim == 3 or (all(own.kind in "fiub" for own in set(types)) and not self._bounded):
            return None
        limits = None
        for f, (j, column) in enumerate(self.used):
            typed = not column.levels and types[j].kind not in "fiub"
            if (column.bounds or typed) and np.isnan(features[:, f]).any():
                own = column.limits(cells_of(block, j))
                if np.isfinite(own).any():
                    if limits is None:
                        limits = np.tile([[-np.inf], [np.inf]], (len(block), 1, len(self.used)))
                    limits[:, :, f] = own
        return limits

    @cached_property
    def _bounded(self) -> bool:
        return any(column.bounds for column in self.features)

    def advice(self) -> list[str]:
        """Return the first few columns' `Column.advice`."""
        notes = [note for column in self.features for note in column.advice()]
        return notes[:5] + [f"There are {len(notes) - 5} more such findings."] * (len(notes) > 5)

    def unwarped(self) -> Schema:
        """Keep every column in the data's own units."""
        reason = "numbers, which a radius keeps in their units"
        plain = (
            replace(c, kind=Kind.MEASUREMENT, reason=reason) if c.kind == Kind.SKEWED else c
            for c in self.columns
        )
        return Schema(tuple(plain))

    def left_out(self) -> str:
        """Name the columns that vary, but that the audit does not use. Or return ""."""
        kinds = (Kind.IDENTIFIER, Kind.DATE, Kind.NEARLY_EMPTY)
        named = [
            f"{c.name!r} ({c.kind})" for c in self.columns if c.kind in kinds and c.reason != ASKED
        ]
        more = f" and {len(named) - 10} more" * (len(named) > 10)
        return f"Left out of the clustering: {', '.join(named[:10])}{more}." * bool(named)

    def table(self) -> pd.DataFrame:
        """Return a row for each column: its kind, the reason, and whether it was used."""
        rows = [(column.kind.value, column.reason, column.used) for column in self.columns]
        return pd.DataFrame(rows, pd.Index(self.names, name="column"), ["kind", "reason", "used"])


def cells_of(block: Any, j: int) -> pd.Series:
    """Return a block's column j."""
    return block.iloc[:, j] if isinstance(block, pd.DataFrame) else pd.Series(block[:, j], name=j)


def gaps_of(cells: pd.Series) -> np.ndarray:
    """Tell which cells are missing."""
    return np.isnan(as_numbers(cells)) if is_numeric(cells) else cells.isna().to_numpy()


def _are_among(values: np.ndarray, codes: tuple[float, ...]) -> np.ndarray:
    """Match to the precision of float32, in which a table may be stored."""
    return np.asarray(np.isclose(values[:, None], codes, rtol=1e-7, atol=0).any(axis=1))
