"""The contract of every reader: one schema, one order of rows, and the length of each block."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from flatdist.columns.blocks import resolve
from flatdist.columns.cells import read_numbers
from flatdist.errors import FlatdistError
from flatdist.execution.table import Table, task

#: By column name: the words and numbers that stand for a missing value there.
Codes = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Reading:
    """What the user, or a saved model, says about a file. None leaves it to the file."""

    #: Further codes for missing, each "CODE" or "COL=CODE".
    missing: Sequence[str] = ()
    encoding: str = "utf-8"
    sheet: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    #: Whether the first row names the columns, and the lines above that row.
    header: bool | None = None
    skip: int | None = None
    #: Columns to leave as text, even if they read as numbers, each with its known values.
    text: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: A model's codes for missing. Unlike `missing`, they may name columns that are absent.
    remembered: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.decimal not in (None, ".", ","):
            raise FlatdistError(f"{self.decimal!r} is no decimal mark. Use --decimal . or ,")
        if self.delimiter is not None and len(self.delimiter.encode()) != 1:
            raise FlatdistError(f"{self.delimiter!r} is no delimiter. Give one character, or tab.")

    def codes(self, names: Sequence[str]) -> Codes:
        """Sort the codes for missing by column. "=CODE" spells a code that has "=" in it."""
        everywhere, own = [], dict[str, list[str]]()
        for entry in (*self.remembered, *self.missing):
            cuts = [i for i, letter in enumerate(entry) if i and letter == "="]
            columns = zip(cuts, resolve([entry[:cut] for cut in cuts], names), strict=True)
            if found := [(name, entry[cut + 1 :]) for cut, name in columns if name in names]:
                own.setdefault(found[-1][0], []).append(found[-1][1].strip())
            elif cuts and entry[0] != "=" and entry not in self.remembered:
                raise FlatdistError(
                    f"There is no column {entry[: cuts[0]]!r}. Check the name in --missing {entry}."
                )
            else:
                everywhere.append(entry.removeprefix("=").strip())
        return {name: codes for name in names if (codes := everywhere + own.get(name, []))}


@dataclass(frozen=True)
class Form:
    """What a copy of a table keeps of the file, besides its cells and their types."""

    #: The names as the file has them, blank or repeated; () if it has none; None for the schema's.
    header: Sequence[str] | None = None
    delimiter: str = ","
    #: The attributes of a two-dimensional Zarr array; None for a table of columns.
    matrix: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Source:
    """An opened table. `table` and `stored` cut the same rows into the same blocks."""

    #: "csv", "parquet" or "zarr": the format in which results are written.
    format: str
    #: The stored types, under distinct names. The cells of a text file are all strings.
    schema: pa.Schema
    #: Blocks to compute with, in which only a null is missing. Rows count from 1 in a DataFrame.
    table: Table
    #: Returns Arrow blocks of the named columns, exactly as they are stored.
    stored: Callable[[list[str]], Table]
    form: Form = field(default_factory=Form)
    #: Columns that hold no data, but the row labels of the program that wrote the file.
    index: Sequence[str] = ()
    #: Frees what was put on disk to read the table.
    close: Callable[[], Any] = lambda: None

    @property
    def names(self) -> list[str]:
        return self.schema.names


def prepared(table: Table, codes: Codes) -> Table:
    """Number the rows of a table's blocks, and blank the codes for missing."""
    blocks = zip(table.blocks, table.starts.tolist(), strict=False)
    return replace(table, blocks=tuple(task("prepare", _prepare, *b, codes) for b in blocks))


def _prepare(block: Any, start: int, codes: Codes) -> Any:
    if isinstance(block, np.ndarray):
        if not codes:
            return block
        gaps = np.zeros(block.shape, bool)
        for name, own in codes.items():
            gaps[:, int(name)] = _among(block[:, int(name)], own)
        return np.where(gaps, np.nan, block)
    block = block.copy(deep=False)
    block.index = pd.RangeIndex(start + 1, start + 1 + len(block))
    for name, own in codes.items():
        if (gaps := _coded(block[name], own)).any():
            block[name] = block[name].mask(gaps)
    return block


def _coded(cells: pd.Series, codes: Sequence[str]) -> np.ndarray:
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "fiu":
        return _among(cells.to_numpy(), codes)
    if cells.dtype.kind in "bmM" or isinstance(next(iter(cells.dropna()), None), list):
        return np.zeros(len(cells), bool)
    coded = cells.isin(codes).to_numpy(bool)
    return coded | _among(read_numbers(cells)[0], codes) if _numbers(codes).size else coded


def _numbers(codes: Sequence[str]) -> np.ndarray:
    numbers = pd.to_numeric(np.array(codes, object), errors="coerce")
    return numbers[~np.isnan(numbers)]


def _among(values: np.ndarray, codes: Sequence[str]) -> np.ndarray:
    numbers = _numbers(codes)
    with np.errstate(over="ignore"):
        return np.isin(
            values, numbers.astype(values.dtype) if values.dtype.kind == "f" else numbers
        )
