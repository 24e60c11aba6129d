"""Read the top of a text table: its dialect, its header, and which columns hold numbers."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flatdist.columns.audit import MAX_COLUMNS, too_wide
from flatdist.columns.cells import MISSING, NUMERIC_SHARE
from flatdist.errors import FlatdistError

#: Rows, and cells, that decide the layout.
HEAD_ROWS, HEAD_CELLS = 300, 20_000

#: The comma comes last: it loses a tie, since it may be the decimal mark.
DELIMITERS = "\t;|,"
#: Rewrites that leave a number bare: without its currency or percent sign, and with a plain minus.
_DRESS = (
    (r"^\s+|[$€£]\s*|[\s$€£%]+$", ""),
    (r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2"),
    ("−", "-"),
)
#: By decimal mark: a number with its digits in groups of three.
GROUPED = {
    ".": r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$",
    ",": "^[-+]?[1-9]\\d{0,2}([. \u00a0\u202f]\\d{3})+(,\\d*)?$",
}
_NUMBER = r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal: str
    names: list[str]
    #: The columns that read as numbers.
    numeric: frozenset[str]
    #: Bytes above the first row of data.
    offset: int


def find_layout(head: str) -> Layout:
    """Work out the layout from a file's first whole lines."""
    lines = list(islice(io.StringIO(head, newline=""), 4 * HEAD_ROWS))
    csv.field_size_limit(max(csv.field_size_limit(), len(head)))
    scores = [_agreement(lines[:HEAD_ROWS], delimiter) for delimiter in DELIMITERS]
    delimiter = DELIMITERS[scores.index(max(scores))] if any(scores) else ","
    reader = csv.reader(lines, delimiter=delimiter)
    rows = [(reader.line_num, row) for row in islice(reader, HEAD_ROWS) if "".join(row).strip()]
    if not rows:
        raise FlatdistError("The file is empty. Give a table with a header and rows.")
    width = max(Counter(len(row) for _, row in rows).items(), key=lambda pair: pair[::-1])[0]
    if width > MAX_COLUMNS:
        raise too_wide(width)
    top = _first_row([row for _, row in rows], width)
    grid = [row for _, row in rows[top + 1 :] if len(row) == width][: 5 + HEAD_CELLS // width]
    header = [""] * (width - len(rows[top][1])) + rows[top][1]  # R leaves out the row names' name
    cells = undressed(pa.array([cell for row in (header, *grid) for cell in row]))
    cells = cells.to_pandas().astype("string[pyarrow]")

    def matching(pattern: str) -> pd.DataFrame:
        return pd.DataFrame(cells.str.match(f"(?:{pattern})$").to_numpy(bool).reshape(-1, width))

    number = matching("|".join([_NUMBER, *GROUPED.values()]))
    known = ~pd.DataFrame(cells.str.lower().isin(MISSING).to_numpy(bool).reshape(-1, width))
    numeric = number[1:].sum() >= NUMERIC_SHARE * known[1:].sum()
    headless = _is_data(header, list(numeric & known.iloc[0]), list(number.iloc[0]))
    marks = {mark: matching(rf".*\{mark}\d+([eE].*)?") & numeric for mark in ".,"}
    # "1,5" is sure of its decimal mark. "1,234" is not, and suggests a comma only after semicolons.
    sure = [(marks[m] & ~matching(GROUPED[other]))[1:].sum().sum() for m, other in (",.", ".,")]
    hinted = delimiter == ";" and marks[","][1:].any(axis=None)
    decimal = "," if (sure[0], hinted) > (sure[1], False) else "."
    names = _unique([f"column {j + 1}" for j in range(width)] if headless else header)
    numeric &= ~matching(r"0\d+")[1:].any()
    above = (rows[top - 1][0] if top else 0) if headless else rows[top][0]
    offset = len("".join(lines[:above]).encode())
    return Layout(delimiter, decimal, names, frozenset(pd.Index(names)[numeric]), offset)


def undressed(cells: Any) -> Any:
    """Strip Arrow strings of what accountants and typographers put around a number."""
    for pattern, replacement in _DRESS:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _agreement(lines: list[str], delimiter: str) -> int:
    """Count the rows that a delimiter cuts into its commonest number of cells, above one."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter) if row)
    return max((count for width, count in widths.items() if width > 1), default=0) * (
        widths[1] < max(3, widths.total() / 2)
    )


def _first_row(rows: list[list[str]], width: int) -> int:
    """Skip a title: lines with fewer cells than the table's, or mostly empty ones."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    for place, row in enumerate(rows):
        whole = len(row) == width or (
            len(row) == width - 1 > 1 and row[0] and filled[place] == len(row)
        )
        if whole and (
            filled[place] > max(filled) / 2 or (filled[place] == width - 1 == 1 and not row[0])
        ):
            return place
    return 0


def _is_data(header: list[str], numeric: list[bool], number: list[bool]) -> bool:
    """Tell a first row of data from a header, which may be numbers that count up, such as years."""
    cells = [cell.strip() for cell, own in zip(header, numeric, strict=True) if own]
    if not cells or not all(own for own, wanted in zip(number, numeric, strict=True) if wanted):
        return False
    if len(cells) > 1 and all(cell.isdigit() for cell in cells):
        steps = {int(b) - int(a) for a, b in pairwise(cells)}
        return not (len(steps) == 1 and steps.pop() > 0 and (cells[0] == "0" or len(cells[0]) == 4))
    return True


def _unique(header: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for j, cell in enumerate(header):
        name = cell.strip() or f"Unnamed: {j}"
        names.append(f"{name} ({seen[name] + 1})" if seen[name] else name)
        seen[name] += 1
    return names
