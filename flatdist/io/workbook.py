"""Excel and OpenDocument workbooks, which go through the same steps as text."""

import re
from contextlib import closing
from dataclasses import replace
from typing import Any

import pandas as pd
from fsspec.core import OpenFile

from flatdist.errors import FlatdistError
from flatdist.io.source import Reading, Source
from flatdist.io.text import DECIMAL, Text, read_text

_FRACTION = re.compile(r"\d[.,]|[.,]\d")


def read_excel(file: OpenFile, reading: Reading, scratch: str | None) -> Source:
    """Open a workbook's one table. A cell that holds a number keeps its value."""
    cells, reading = _sheet(file, reading.sheet), replace(reading, delimiter=",")
    marks = _decimal_marks(cells, reading, scratch)
    for j in (j for j, mark in enumerate(marks) if mark == ","):
        spelt = [str(c).replace(".", ",") if isinstance(c, float) else c for c in cells[j]]
        cells[j] = pd.Series(spelt, dtype=object)
    return read_text([_as_text(cells)], reading, scratch, marks)


def _sheet(file: OpenFile, name: str | None) -> pd.DataFrame:
    """Return the named sheet, or else the only table among those that the workbook shows."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with file as stream:
        described = CalamineWorkbook.from_filelike(stream).sheets_metadata
        stream.seek(0)
        with pd.ExcelFile(stream, engine="calamine") as book:
            hidden = {own.name for own in described if own.visible != SheetVisibleEnum.Visible}
            shown = [own for own in book.sheet_names if own not in hidden]
            wanted = [own for own in book.sheet_names if own == name] if name else shown
            sheets = {n: book.parse(n, header=None, dtype=object, na_filter=False) for n in wanted}
    tables = [cells for cells in sheets.values() if len(cells) > 2 and cells.shape[1] > 1]
    if not sheets or len(tables) > 1:
        listed = ", ".join(map(repr, shown))
        raise FlatdistError(f"The workbook has the sheets {listed}. Choose one with --sheet.")
    return (tables or list(sheets.values()))[0]


def _decimal_marks(cells: pd.DataFrame, reading: Reading, scratch: str | None) -> list[str]:
    """Let the numbers that are stored as text decide each column's mark, and no others."""
    marked = [any(map(_has_mark, column)) for _, column in cells.items()]
    if not any(marked):
        return ["."] * len(marked)
    # A fraction that reads the same with either mark stands in for the stored ones.
    neutral = cells.map(lambda cell: "1e-1" if isinstance(cell, float) else str(cell))
    with closing(read_text([_as_text(neutral)], reading, scratch)) as source:
        found = [(field.metadata or {}).get(DECIMAL, b".").decode() for field in source.schema]
    return [mark if own else "." for mark, own in zip(found, marked, strict=True)]


def _has_mark(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_FRACTION.search(cell))


def _as_text(cells: pd.DataFrame) -> Text:
    return Text(cells.to_csv(header=False, index=False).encode())
