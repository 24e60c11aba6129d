"""Read the top of a text table: its delimiter, its header, and where its rows begin."""

import csv
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from flatdist.columns.audit import MAX_COLUMNS, too_wide
from flatdist.columns.blocks import distinct_names
from flatdist.columns.cells import NUMERIC_SHARE
from flatdist.errors import FlatdistError
from flatdist.io.source import Reading
from flatdist.io.spelling import QUANTITY, is_missing, matches, undressed

#: Cells below a row that tell whether it is a header.
HEAD_CELLS = 20_000
#: The comma comes last: it loses a tie, since it may be the decimal mark.
DELIMITERS = "\t;|,"
#: This many whole numbers in even steps are names, even above whole numbers.
MIN_NUMBERED = 4


@dataclass(frozen=True)
class Layout:
    delimiter: str
    #: A distinct name for each column, and the header's cells as typed, if there is one.
    names: list[str]
    header: list[str]
    #: Lines above the first row of data.
    n_above: int


class _Row(NamedTuple):
    """The cells on the lines from `start` up to `stop`."""

    start: int
    stop: int
    cells: list[str]


def find_layout(lines: list[str], reading: Reading) -> Layout:
    """Work out the layout from a file's first lines, as far as `reading` does not state it."""
    delimiter = reading.delimiter or _delimiter(lines[reading.skip or 0 :])
    rows = _rows(lines, delimiter, reading.skip or 0)
    widths = Counter(len(row.cells) for row in rows if _n_filled(row))
    if not widths:
        raise FlatdistError("The file is empty. Give a table with a header and rows.")
    width = max(widths, key=lambda n: (widths[n], n))
    if width > MAX_COLUMNS:
        raise too_wide(width)
    top, named = _top(rows, width, reading)
    if not named:
        return Layout(delimiter, [f"column {j + 1}" for j in range(width)], [], rows[top].start)
    header = rows[top].cells
    names = distinct_names(cell.strip() for cell in _padded(rows[top:], width))
    return Layout(delimiter, names, header, rows[top].stop)


def same_layout(lines: list[str], first: Layout, reading: Reading) -> Layout | None:
    """Find a further file's rows by the first file's layout, or None if its columns differ."""
    if not first.header:
        return replace(first, n_above=reading.skip or 0)
    wanted = sorted(cell.strip() for cell in first.header)
    rows = _rows(lines, first.delimiter, reading.skip or 0)
    for top, row in enumerate(rows):
        if sorted(cell.strip() for cell in row.cells) == wanted:
            names = distinct_names(cell.strip() for cell in _padded(rows[top:], len(first.names)))
            same = sorted(names) == sorted(first.names)
            return replace(first, names=names, n_above=row.stop) if same else None
    return None


def _rows(lines: list[str], delimiter: str, skip: int) -> list[_Row]:
    reader, rows, start = csv.reader(lines[skip:], delimiter=delimiter), [], skip
    for cells in reader:
        if len(cells) > 1 or "".join(cells).strip() or '"' in lines[start]:
            rows.append(_Row(start, skip + reader.line_num, cells))
        start = skip + reader.line_num
    return rows


def _n_filled(row: _Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _delimiter(lines: list[str]) -> str:
    """Choose the one that cuts the most lines into the same number of cells, above one."""
    scores = []
    for delimiter in DELIMITERS:
        widths = Counter(len(row.cells) for row in _rows(lines, delimiter, 0))
        most = max((count for width, count in widths.items() if width > 1), default=0)
        scores.append(most * (widths[1] < max(3, widths.total() / 2)))
    return DELIMITERS[scores.index(max(scores))] if any(scores) else ","


def _padded(rows: list[_Row], width: int) -> list[str]:
    """Complete the first row. R leaves out the row names' name, and some end each row with ","."""
    header, lacking = rows[0].cells, [""] * (width - len(rows[0].cells))
    trailing = not any(row.cells[-1].strip() for row in rows[1:])
    return header + lacking if trailing else lacking + header


def _top(rows: list[_Row], width: int, reading: Reading) -> tuple[int, bool]:
    """Return the table's first row below any title, and whether it is a header."""
    if reading.header is False or (reading.header and reading.skip is not None):
        return 0, reading.header
    top = _first_full_row(rows, width) if reading.skip is None else 0
    body = [row.cells for row in rows[top + 1 :] if len(row.cells) == width]
    head = [(row.cells + [""] * width)[:width] for row in rows[:top]]
    head.append(_padded(rows[top:], width)[:width])
    cells = pa.array([cell for row in head + body[: 5 + HEAD_CELLS // width] for cell in row])
    known = ~np.asarray(is_missing(cells, reading.missing)).reshape(-1, width)
    bare = undressed(cells)
    number = known & (matches(bare, QUANTITY["."]) | matches(bare, QUANTITY[","])).reshape(
        -1, width
    )
    below = slice(top + 1, None)
    numeric = number[below].sum(axis=0) >= NUMERIC_SHARE * known[below].sum(axis=0)
    wordy = (known & ~number & numeric).any(axis=1)
    whole = matches(cells, r"\s*\d+\s*").reshape(-1, width)

    if not number[below][:, numeric].any() and not number[top].any():  # nothing but text
        for row in rows[:top]:
            if len(row.cells) == width and "".join(row.cells[1:]).strip():
                raise _undecided(row)
        return top, True
    if wordy[top] or reading.header:
        return top, True
    if not (own := number[top] & numeric).any():
        if (numeric & number[below].any(axis=0)).sum() > 1:
            raise _undecided(rows[top])
        return top, True
    if whole[top, own].all() and _counts_up([int(head[top][j]) for j in np.flatnonzero(own)]):
        if own.sum() >= MIN_NUMBERED or (known & ~whole)[below][:, own].any():
            return top, True
        raise _undecided(rows[top])

    # The first full row is data, and so are the sparser ones above it, up to a header or a title.
    for place in reversed(range(top)):
        row, first_only = rows[place], not known[place, 1:].any()
        if not (known[place] & ~number[place]).any():
            continue
        if len(row.cells) != width:
            return place + 1, False
        if first_only:
            raise _undecided(row)
        if wordy[place]:
            return place, True
    return 0, False


def _first_full_row(rows: list[_Row], width: int) -> int:
    """Pass over lines with fewer cells than the table's, and mostly empty ones."""
    filled = [_n_filled(row) for row in rows]
    for place, (_, _, cells) in enumerate(rows):
        whole = len(cells) == width or width - 1 == len(cells) == filled[place] > 1
        indexed = filled[place] == width - 1 == 1 and not cells[0]
        if whole and (filled[place] > max(filled) / 2 or indexed):
            return place
    return 0


def _counts_up(numbers: list[int]) -> bool:
    """Tell whether numbers look like the names that pandas gives, or like years."""
    steps = {b - a for a, b in pairwise(numbers)}
    return len(steps) == 1 and steps.pop() > 0 and (numbers[0] == 0 or 1000 <= numbers[0] <= 9999)


def _undecided(row: _Row) -> FlatdistError:
    shown = ",".join(row.cells[:20])[:40]
    return FlatdistError(
        f"Line {row.start + 1}, {shown!r}, could be a title, a header or a row. Say where the "
        "table starts with --skip LINES, and add --header or --no-header."
    )
