"""Count how each column of a text table spells its cells, and decide once how to read them.

The counts of blocks add up, so the decisions do not depend on where a file is cut.
"""

import re
from collections.abc import Sequence
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flatdist.columns.blocks import resolve
from flatdist.columns.cells import NO_ANSWER, NUMERIC_SHARE
from flatdist.errors import FlatdistError
from flatdist.io.source import Codes, Reading
from flatdist.io.spelling import MISSING, NUMBER, QUANTITY, is_missing, matches, undressed

#: Cells that are looked at first, since they mostly settle a question about a whole block.
FIRST_CELLS = 16

_CASES = sorted({f(word) for word in MISSING for f in (str.lower, str.upper, str.title)} | {"NaN"})
#: A number that reads with either decimal mark.
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
#: A whole number that a float would not give back: with leading zeros, or too long.
_SERIAL = r"0\d+|[-+]?\d{16,}"
#: Such as EU, APAC and Cl, among which NA is one more.
_CODE = r"[A-Z][A-Z0-9]{0,4}|[A-Z][a-z]"


class Count(IntEnum):
    """The rows of a census, which has a column for each of the table's.

    Only NUMBERS and WORDS are exact. Of the others it matters whether they are zero.
    """

    NUMBERS = 0
    WORDS = auto()
    #: Cells among numbers that no float can stand for: "<0.5", "39 mm", "refused".
    WORDY = auto()
    SERIALS = auto()
    #: Numbers with a dot or a comma, and those that read only with it as the decimal mark.
    DOTS = auto()
    COMMAS = auto()
    SURE_DOTS = auto()
    SURE_COMMAS = auto()
    EMPTY = auto()
    NA = auto()
    #: Codes of two or more letters, and cells that are no codes.
    CODES = auto()
    NO_CODES = auto()


class Rule(NamedTuple):
    """How to read a column."""

    #: The decimal mark, or None for text.
    decimal: str | None
    #: Whether every cell is a float or missing.
    floats: bool
    #: Spellings of missing that are values here.
    values: tuple[str, ...]
    #: The user's codes for missing.
    codes: Sequence[str]


def census(
    columns: list[pa.Array], codes: list[Sequence[str]]
) -> tuple[np.ndarray, dict[str, Any]]:
    """Count a block's cells. Also return the columns of plain floats, by place and decimal mark."""
    counts, floats, others = np.zeros((len(Count), len(columns)), np.int64), {}, []
    for j, cells in enumerate(columns):
        if (found := _plain_floats(cells, codes[j], counts[:, j])) is None:
            others.append(j)
        else:
            floats[f"{j}{found[0]}"] = found[1]
    if others:
        counts[:, others] = _count([columns[j] for j in others], [codes[j] for j in others])
    return counts, floats


def _cast(cells: pa.Array) -> pa.Array | None:
    try:
        if len(cells) > 100 * FIRST_CELLS:  # a cast that fails is slow
            cells[: 10 * FIRST_CELLS].cast(pa.float64())
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _plain_floats(
    cells: pa.Array, codes: Sequence[str], counts: np.ndarray
) -> tuple[str, pa.Array] | None:
    """Read and count a column without patterns, if it can be. Return its mark and its values."""
    counts[Count.EMPTY] = cells.null_count
    if (values := _cast(cells)) is None:
        cells = pc.ascii_trim_whitespace(cells)
        counts[Count.NA] = pc.any(pc.equal(cells, "NA"), min_count=0).as_py()
        cells = pc.if_else(pc.is_in(cells, pa.array([*_CASES, *codes])), None, cells)
        values = _cast(cells)
    first = list(filter(None, cells[:FIRST_CELLS].to_pylist()))
    mark = next((m for m in ",." if any(m in cell for cell in first)), "")
    mark = mark or next((m for m in ",." if pc.any(pc.match_substring(cells, m)).as_py()), "")
    if values is None and mark == "," and not pc.any(pc.match_substring(cells, ".")).as_py():
        values = _cast(pc.replace_substring(cells, ",", "."))
    if values is None:
        return None
    counts[Count.NUMBERS] = counts[Count.NO_CODES] = len(values) - values.null_count
    if mark:
        sure = any(mark in cell and not re.fullmatch(_EITHER, cell) for cell in first)
        sure = sure or not matches(cells.filter(pc.match_substring(cells, mark)), _EITHER).all()
        counts[Count.DOTS if mark == "." else Count.COMMAS] = 1
        counts[Count.SURE_DOTS if mark == "." else Count.SURE_COMMAS] = sure
    else:
        lengths = np.asarray(pc.binary_length(cells).fill_null(0))
        zeros = np.asarray(pc.starts_with(cells, "0").fill_null(False))
        if (suspects := (lengths > 15) | (zeros & (lengths > 1))).any():
            counts[Count.SERIALS] = matches(cells.filter(suspects), _SERIAL).any()
    return mark, values


def _count(columns: list[pa.Array], codes: list[Sequence[str]]) -> np.ndarray:
    """Match the distinct cells of all the columns at once, since each pattern must be compiled."""
    tallies = [pc.value_counts(cells).flatten() for cells in columns]
    cells = pc.utf8_trim_whitespace(pa.concat_arrays([t[0] for t in tallies]).fill_null(""))
    weights = np.concatenate([t[1] for t in tallies])
    places = np.repeat(np.arange(len(columns)), [len(t[0]) for t in tallies])
    gaps = [is_missing(t[0].fill_null(""), own) for t, own in zip(tallies, codes, strict=True)]
    known, bare = ~np.concatenate(gaps), undressed(cells)
    dot, comma = (known & matches(bare, QUANTITY[mark]) for mark in ".,")
    number, silent = dot | comma, matches(cells, f"(?i:{NO_ANSWER})") & known
    code = known & matches(cells, _CODE)
    found = {
        Count.NUMBERS: number,
        Count.WORDS: known & ~number & ~silent,
        Count.WORDY: silent | (number & ~matches(bare, "|".join(NUMBER.values()))),
        Count.SERIALS: number & matches(cells, _SERIAL),
        Count.DOTS: number & np.asarray(pc.match_substring(bare, ".")),
        Count.COMMAS: number & np.asarray(pc.match_substring(bare, ",")),
        Count.SURE_DOTS: dot & ~comma,
        Count.SURE_COMMAS: comma & ~dot,
        Count.EMPTY: np.asarray(pc.equal(cells, "")),
        Count.NA: np.asarray(pc.equal(cells, "NA")),
        Count.CODES: code & (np.asarray(pc.binary_length(cells)) > 1),
        Count.NO_CODES: known & ~code,
    }
    return np.array([np.bincount(places, weights * found[row], len(columns)) for row in Count])


def decide(
    counts: np.ndarray,
    names: list[str],
    delimiter: str,
    reading: Reading,
    codes: Codes,
    marks: Sequence[str] = (),
) -> list[Rule]:
    """Turn the census of a whole table into a rule for each column.

    `marks` gives each column's decimal mark, if those are known.
    """
    has = counts > 0
    known = dict(zip(resolve(reading.text, names), reading.text.values(), strict=True))
    numbers, words = counts[Count.NUMBERS], counts[Count.WORDS]
    numeric = (numbers >= NUMERIC_SHARE * (numbers + words)) & [n not in known for n in names]
    numeric &= ~has[Count.SERIALS] | has[Count.DOTS] | has[Count.COMMAS]
    if not marks:
        decimal = reading.decimal or _decimal_mark(has & numeric, names, delimiter)
        marks = ["." if sure and not reading.decimal else decimal for sure in has[Count.SURE_DOTS]]
    na_is_gap = (has[Count.NA] & has[Count.NUMBERS] & numeric).any() & ~has[Count.EMPTY]
    na_is_code = has[Count.CODES] & ~has[Count.NO_CODES] & ~na_is_gap
    rules = []
    for j, (name, mark) in enumerate(zip(names, marks, strict=True)):
        own = codes.get(name, ())
        if numeric[j]:
            odd = [Count.WORDS, Count.WORDY, Count.SURE_COMMAS if mark == "." else Count.SURE_DOTS]
            rules.append(Rule(mark, not has[odd, j].any(), (), own))
        else:
            values = {*known.get(name, ()), *(["NA", "Na"] if na_is_code[j] else [])}
            rules.append(Rule(None, False, tuple(sorted(values - {"", *own})), own))
    return rules


def _decimal_mark(has: np.ndarray, names: list[str], delimiter: str) -> str:
    dots, commas = has[Count.SURE_DOTS], has[Count.SURE_COMMAS]
    if (both := dots & commas).any():
        raise FlatdistError(
            f"Column {names[both.argmax()]!r} has decimal points and decimal commas. Correct its "
            "cells, or name the decimal mark with --decimal."
        )
    if dots.any() or commas.any():
        return "," if (commas.sum(), delimiter == ";") > (dots.sum(), False) else "."
    # Commas between cells go with decimal points, and semicolons with decimal commas.
    if delimiter == ";" and has[Count.COMMAS].any():
        return ","
    unsure = has[Count.DOTS] if delimiter == ";" else has[Count.COMMAS] & (delimiter != ",")
    if unsure.any():
        number = "1.234" if delimiter == ";" else "1,234"
        raise FlatdistError(
            f"Column {names[unsure.argmax()]!r} has numbers such as {number}, and nothing tells "
            "whether they are thousands. Name the decimal mark with --decimal . or --decimal ,"
        )
    return "."
