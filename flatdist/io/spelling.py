"""How text files spell numbers and missing values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flatdist.columns.cells import BOUND, UNIT

#: How people write that a value is missing. Letter case and surrounding blanks do not matter.
MISSING = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "?", ".")
#: How text starts that a spreadsheet would run as a formula, unless it is a number.
FORMULA = r"\s*[=@]|\s*[-+].|[\t\r]"

#: Rewrites that leave a number bare: without its currency or percent sign, and with a plain minus.
_DRESS = (
    (r"^[\s']+|[$€£][\s\xa0]*|[\s\xa0$€£%]+$", ""),
    (r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2"),
    ("−", "-"),
)
#: By decimal mark: what may separate groups of three digits.
_SEPARATORS = {".": "[, '’\u00a0\u202f]", ",": "[. '’\u00a0\u202f]"}  # noqa: RUF001
#: By decimal mark: a bare number.
NUMBER = {
    mark: rf"[-+]?(?:[1-9]\d{{0,2}}(?:{separator}\d{{3}})+(?:[{mark}]\d*)?"
    rf"|(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))"
    for mark, separator in _SEPARATORS.items()
}
#: By decimal mark: a number that may have a bound before it and a unit after it.
QUANTITY = {
    mark: rf"(?P<bound>(?:{BOUND})?\s*)(?P<number>{number})(?P<unit>\s*(?:{UNIT})?)"
    for mark, number in NUMBER.items()
}


def matches(cells: Any, pattern: str) -> np.ndarray:
    """Tell which Arrow strings match a pattern from end to end."""
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$")
    return np.asarray(found.fill_null(False))


def is_missing(cells: Any, codes: Sequence[str] = ()) -> Any:
    """Tell which Arrow strings are a usual spelling of missing, or one of the `codes`."""
    bare = pc.utf8_trim_whitespace(cells)
    usual = pc.is_in(pc.ascii_lower(bare), pa.array(MISSING))
    return pc.or_(usual, pc.is_in(bare, pa.array(codes, pa.string()))) if codes else usual


def undressed(cells: Any) -> Any:
    """Strip Arrow strings of what accountants and typographers put around a number."""
    for pattern, replacement in _DRESS:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def plain(cells: Any, decimal: str) -> Any:
    """Spell the numbers among Arrow strings as Python does, and leave the words as they are.

    >>> plain(pa.array(["1.234,5 €", "<0,5 mm", "a,b"]), ",").to_pylist()
    ['1234.5', '<0.5 mm', 'a,b']
    """
    parts = pc.extract_regex(undressed(cells), f"^{QUANTITY[decimal]}$")
    bound, number, unit = parts.flatten()
    number = pc.replace_substring_regex(number, rf"^\+|{_SEPARATORS[decimal]}", "")
    number = pc.replace_substring(number, decimal, ".")
    return pc.coalesce(pc.binary_join_element_wise(bound, number, unit, ""), cells)


def inert(texts: Any) -> Any:
    """Put an apostrophe before Arrow strings that a spreadsheet would run."""
    risky = matches(texts, f"(?s:(?:{FORMULA}).*)").copy()
    if not risky.any():
        return texts
    suspects = texts.filter(risky)
    number = "|".join(rf"{number}\s*(?:{UNIT})?" for number in NUMBER.values())
    risky[risky] = ~matches(undressed(suspects), number) | matches(suspects, "(?s:[\t\r].*)")
    return pc.if_else(risky, pc.binary_replace_slice(texts, 0, 0, "'"), texts)


def without_guard(texts: Any) -> Any:
    """Undo `inert`, so that a file that flatdist wrote has the levels of the one that it read."""
    if not pc.any(pc.starts_with(texts, "'")).as_py():
        return texts
    return pc.replace_substring_regex(texts, f"^'({FORMULA})", r"\1")
