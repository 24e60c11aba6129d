"""The cells of one column, as numbers or as text. Only a null is missing."""

from typing import Any

import numpy as np
import pandas as pd

from flatdist.errors import BadCell

#: Among numbers, these answers to a survey give no number, and are no mistake.
NO_ANSWER = r"don.?t know|refused"
#: Text is a column of numbers with stray words in it when this share of it reads as numbers.
NUMERIC_SHARE = 0.8
#: What may stand before a number, as in "<0.5", and after it, as in "39.1 mm" or "5 mg/dL".
BOUND, UNIT = r"[<>≤≥]=?", r"[A-Za-zµμ°Ω%‰][A-Za-zµμ°Ω²³]*(?:/[A-Za-zµμ]+[23²³]?)*"

_SIDES = {"<": -1, "≤": -1, ">": 1, "≥": 1}
_QUANTITY = rf"^({BOUND})?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*({UNIT})?$"


def is_numeric(cells: pd.Series) -> bool:
    """Tell whether a column's type is a number, or a truth value."""
    return pd.api.types.is_numeric_dtype(cells.dtype)


def as_text(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return each cell's place among the distinct texts, or −1 if it is null, and those texts.

    Whole numbers read the same whatever their type, blanks around a text do not count, and the
    Unicode form is NFC. Two places may therefore have the same text.
    """
    codes, distinct = pd.factorize(cells)
    if pd.api.types.infer_dtype(distinct) != "string":
        distinct = [_spelt(value) for value in distinct]
    texts = pd.Series(np.asarray(distinct, object), dtype=object)
    return codes, texts.str.strip().str.normalize("NFC")


def _spelt(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def read_numbers(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells as floats, NaN if null or no number, and which ones are no number.

    A unit counts if most of the numbers bear it. A bound reads as its limit where it stands among
    numbers, and so not in a column of bands such as "<30" and ">=30".

    >>> read_numbers(pd.Series(["<0.5 mm", "39.1 mm", "2 mm", "4 cm", None]))
    (array([ 0.5, 39.1,  2. ,  nan,  nan]), array([False, False, False,  True, False]))
    """
    return _read(cells, bands=True)[:2]


def as_numbers(cells: pd.Series) -> np.ndarray:
    """Return the cells as floats, or name the first that is neither a number nor null."""
    values, stray, _ = _read(cells, bands=False)
    if stray.any():
        raise stray_word(cells.name, cells.index[stray.argmax()], cells.iloc[stray.argmax()])
    return values


def sides_of(cells: pd.Series) -> np.ndarray:
    """Return −1 for a cell such as "<0.5", 1 for one such as ">100", and 0 for any other."""
    if is_numeric(cells):
        return np.zeros(len(cells))
    codes, texts = as_text(cells)
    return np.append(texts.str[:1].map(_SIDES).astype(float).fillna(0), 0)[codes]


def unit_of(cells: pd.Series) -> str:
    """Return the unit that a column's numbers bear, with the blank before it, or ""."""
    return _read(cells, bands=False)[2]


def _read(cells: pd.Series, bands: bool) -> tuple[np.ndarray, np.ndarray, str]:
    if is_numeric(cells):
        return cells.to_numpy("float64", na_value=np.nan), np.zeros(len(cells), bool), ""
    codes, texts = as_text(cells)
    values = np.array(pd.to_numeric(texts, errors="coerce"), np.float64)
    words = np.flatnonzero(np.isnan(values))
    stray, unit = np.zeros(len(texts) + 1, bool), ""
    if words.size:
        counts = np.bincount(codes[codes >= 0], minlength=len(texts))
        unit = _read_quantities(texts, counts, values, bands)
        silent = texts.iloc[words].str.fullmatch(f"|{NO_ANSWER}", case=False).to_numpy(bool)
        stray[words] = np.isnan(values[words]) & ~silent
    return np.append(values, np.nan)[codes], stray[codes], unit


def _read_quantities(texts: pd.Series, counts: np.ndarray, values: np.ndarray, bands: bool) -> str:
    """Put the numbers that have a bound or a unit into `values`, and return the unit."""
    bare = ~np.isnan(values)
    parts = texts[~bare].str.extract(_QUANTITY).set_axis(["bound", "number", "unit"], axis=1)
    parts = parts[parts["number"].notna()]
    if parts.empty:
        return ""
    parts = parts.assign(count=counts[parts.index])
    units = parts.groupby("unit")["count"].sum()
    borne = units.index[units > (counts[bare].sum() + parts["count"].sum()) / 2]
    parts = parts[parts["unit"].isna() | parts["unit"].isin(borne)]
    bounded = parts["bound"].notna()
    if bands and bounded.sum() >= bare.sum() + (~bounded).sum():
        parts = parts[~bounded]
    values[parts.index] = parts["number"].astype(float)
    spelt = texts[parts.index[parts["unit"].notna()]]
    return " " * spelt.iloc[0].removesuffix(borne[0])[-1].isspace() + borne[0] if len(spelt) else ""


def stray_word(column: Any, row: Any, word: Any) -> BadCell:
    return BadCell(
        f"Column {column!r} holds numbers, but row {row} has {str(word)[:40]!r}. Correct the cell, "
        "name it as a code for missing (--missing), or make the column a category (--kind)."
    )
