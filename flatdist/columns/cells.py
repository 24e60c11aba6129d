"""The cells of one column, as numbers or as text."""

from typing import Any

import numpy as np
import pandas as pd

from flatdist.errors import BadCell

#: How people write that a value is missing. Letter case and surrounding blanks do not matter.
MISSING = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "?", ".")
#: In a column of numbers, these answers to a survey are missing too.
NO_ANSWER = r"don.?t know|refused"
#: Text is a column of numbers with stray words in it when this share of it reads as numbers.
NUMERIC_SHARE = 0.8


def is_numeric(cells: pd.Series) -> bool:
    """Tell whether a column's type is a number, or a truth value."""
    return pd.api.types.is_numeric_dtype(cells.dtype)


def as_text(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return each cell's place among the distinct texts, or −1 if it is missing, and those texts.

    Whole numbers read the same whatever their type, and blanks around a text do not count.
    """
    codes, distinct = pd.factorize(cells)
    if pd.api.types.infer_dtype(distinct) != "string":
        distinct = [f"{value:.15g}" if isinstance(value, float) else value for value in distinct]
    texts = pd.Series(np.asarray(distinct, object), dtype=object).astype(str).str.strip()
    missing = np.append(texts.str.lower().isin(MISSING), True)
    return np.where(missing[codes], -1, codes), texts


def read_numbers(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells as floats, NaN if missing or no number, and which ones are no number."""
    if is_numeric(cells):
        return cells.to_numpy("float64", na_value=np.nan), np.zeros(len(cells), bool)
    codes, texts = as_text(cells)
    values = np.append(pd.to_numeric(texts, errors="coerce").astype("float64"), np.nan)[codes]
    declined = np.append(texts.str.fullmatch(NO_ANSWER, case=False), True)[codes]
    return values, np.isnan(values) & ~declined.astype(bool)


def as_numbers(cells: pd.Series) -> np.ndarray:
    """Return the cells as floats, or name the first that is neither a number nor missing."""
    values, stray = read_numbers(cells)
    if stray.any():
        raise stray_word(cells.name, cells.index[stray.argmax()], cells.iloc[stray.argmax()])
    return values


def stray_word(column: Any, row: Any, word: Any) -> BadCell:
    return BadCell(
        f"Column {column!r} holds numbers, but row {row} has {str(word)[:40]!r}. Correct the cell, "
        "name it as a code for missing (--missing), or make the column a category (--kind)."
    )
