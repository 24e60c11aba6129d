"""Decide from a sample what each column is."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from flatdist.columns.bounds import censored_side
from flatdist.columns.cells import (
    NUMERIC_SHARE,
    as_numbers,
    as_text,
    is_numeric,
    read_numbers,
)
from flatdist.columns.schema import ASKED, NUMERIC, Column, Kind, Schema, cells_of, gaps_of
from flatdist.errors import BadCell, FlatdistError

#: The most columns that a table may have.
MAX_COLUMNS = 50_000
#: Whole numbers with at most this many values are an ordinal.
MAX_ORDINAL_LEVELS = 12
#: A category keeps this many of its commonest levels. The others count as one more.
MAX_LEVELS = 250
#: Numbers with at most this many values may be codes, and words among them further codes.
MAX_CODES = 30
#: Text with more distinct values than this share of its rows names the rows.
IDENTIFIER_SHARE = 0.5
#: A column is nearly empty below this share of known cells, relative to the fullest column.
NEARLY_EMPTY_SHARE = 0.1
#: Fewer known values than this say nothing of a column's skew or of its order.
MIN_VALUES = 20
#: The columns whose gaps are examined, which bounds the time on a very wide table.
MAX_ADVISED = 100

_KEY = re.compile(
    r"(.* )?(id|identifier|uuid|seqn)|id .*|.* (number|num|no|nr|key|code)|no|nr|key|code|zip"
    r"|postcode"
)
_ROW = re.compile(r"row ?(names?|number)?|index( level \d)?|unnamed 0|")
#: The range of each part of a date.
_CALENDAR = {
    "year": (0, 2200),
    "month": (1, 12),
    "day": (1, 31),
    "weekday": (0, 7),
    "hour": (0, 24),
    "minute": (0, 59),
}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d:?(\d\d)?)?"
_DAY = (
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d{{4}}-\d\d"
    rf"|([a-z]+,? )?\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|([a-z]+,? )?{_MONTH}[- ](\d\d?(st|nd|rd|th)?,? )?\d{{2,4}}"
)
_DATE = rf"({_DAY})([ t]{_CLOCK})?|{_CLOCK}"
_CODE = re.compile(r"-?([789])\1+(\.\1+)?|-1|-9")


def audit(sample: Any, kinds: Mapping[Any, str] | None = None) -> Schema:
    """Describe each column of an array or DataFrame. `kinds` overrides decisions by name."""
    if sample.shape[1] > MAX_COLUMNS:
        raise too_wide(sample.shape[1])
    names = [str(name) for name in getattr(sample, "columns", range(sample.shape[1]))]
    chosen = _check_kinds(kinds or {}, names)
    # A call to pandas for each of many thousand columns would cost more than the clustering.
    types = list(getattr(sample, "dtypes", [getattr(sample, "dtype", None)] * len(names)))
    floats = [
        j
        for j, own in enumerate(types)
        if isinstance(own, np.dtype) and own.kind == "f" and names[j] not in chosen
    ]
    block = sample.iloc[:, floats] if isinstance(sample, pd.DataFrame) else sample[:, floats]
    plain = dict(zip(floats, np.array(np.asarray(block).T, np.float64, order="C"), strict=True))
    known: list[Any] = [plain[j] if j in plain else cells_of(sample, j) for j in range(len(names))]
    for j in set(range(len(names))) - set(plain):
        if _is_nested(known[j]):
            chosen[names[j]] = Kind.IGNORED
        elif chosen.get(names[j]) != Kind.IGNORED:
            known[j] = known[j][~gaps_of(known[j])]
    counts = [
        np.count_nonzero(own == own) if j in plain else own.count() for j, own in enumerate(known)
    ]
    fullest = max(1, *counts)
    columns, problems = [], []
    for name, column, count in zip(names, known, counts, strict=True):
        try:
            columns.append(_decide(name, column, count / fullest, chosen.get(name)))
        except BadCell as error:
            problems.append(str(error))
    if problems:
        causes = [problem.rsplit(". Correct", 1)[0] + "." for problem in problems[:-1]]
        raise BadCell(" ".join([*causes, problems[-1]]))
    measured = [j for j, c in enumerate(columns) if c.kind in (Kind.MEASUREMENT, Kind.SKEWED)]
    for j in measured[:MAX_ADVISED]:
        if not columns[j].blanks and columns[j].reason != ASKED:
            values = _sorted(plain[j] if j in plain else as_numbers(known[j]))
            columns[j] = replace(columns[j], looks=_looks(values, len(sample) - int(counts[j])))
    schema = Schema(tuple(_with_date_parts(columns, known, chosen)))
    if not schema.used:
        found = ", ".join(f"{c.name!r} is {c.kind}" for c in schema.columns[:5])
        raise FlatdistError(
            f"No column can tell rows apart: {found}. Give at least one measurement or category "
            "that varies."
        )
    return schema


def too_wide(n_columns: int) -> FlatdistError:
    return FlatdistError(
        f"The table has {n_columns:,} columns, and the limit is "
        f"{MAX_COLUMNS:,}. Keep those that matter, or check that rows and columns are not swapped."
    )


def _is_nested(cells: pd.Series) -> bool:
    return cells.dtype == object and not cells.map(pd.api.types.is_hashable).all()


def _check_kinds(kinds: Mapping[Any, str], names: list[str]) -> dict[str, Kind]:
    for name, kind in kinds.items():
        if str(name) not in names:
            shown = ", ".join(map(repr, names[:30]))
            raise FlatdistError(f"There is no column {name!r}. The columns are {shown}.")
        if kind not in list(Kind):
            raise FlatdistError(f"{kind!r} is no kind of column. Use one of {', '.join(Kind)}.")
    return {str(name): Kind(kind) for name, kind in kinds.items()}


def _words(name: str) -> str:
    """Spell 'patientID' and 'Patient_Id' as 'patient id'."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _named_like_key(words: str, n_distinct: int, n: int) -> bool:
    """A name alone drops no column: its values must be too many for a few codes as well."""
    if _ROW.fullmatch(words):
        return n_distinct == n
    return bool(_KEY.fullmatch(words)) and n_distinct > min(MAX_CODES, IDENTIFIER_SHARE * n)


def _with_date_parts(
    columns: list[Column], cells: list[pd.Series], chosen: Mapping[str, Kind]
) -> list[Column]:
    """Whole numbers named like parts of a date, and within their range, are one if several are."""
    parts = []
    for j, column in enumerate(columns):
        if (ends := _CALENDAR.get(column.name.strip().lower())) and column.name not in chosen:
            values = _sorted(read_numbers(pd.Series(cells[j]))[0])
            parts += [j] * bool(
                len(values)
                and ends[0] <= values[0] <= values[-1] <= ends[1]
                and not (values % 1).any()
            )
    for j in parts if len(parts) > 1 else ():
        if columns[j].used:
            columns[j] = Column(columns[j].name, Kind.DATE, "one of several parts of a date")
    return columns


def _decide(name: str, cells: Any, fullness: float, chosen: Kind | None) -> Column:
    if chosen is not None and chosen not in (*NUMERIC, Kind.CATEGORY):
        return Column(name, chosen, ASKED)
    if not fullness:
        return Column(name, Kind.NEARLY_EMPTY, "has no values")
    if chosen == Kind.CATEGORY:
        return _category(name, cells, ASKED)
    if chosen is not None:
        values = _sorted(as_numbers(cells))
        return Column(name, chosen, ASKED, (), *_log_scale(values))
    column = _by_content(name, cells)
    if column.used and fullness < NEARLY_EMPTY_SHARE:
        return Column(name, Kind.NEARLY_EMPTY, f"only {fullness:.0%} filled")
    return column


def _by_content(name: str, cells: Any) -> Column:
    if isinstance(cells, np.ndarray):
        if not _KEY.fullmatch(_words(name)):
            return _numbers(name, cells)
        cells = pd.Series(cells).dropna()
    if cells.dtype.kind in "mM" or isinstance(cells.dtype, pd.PeriodDtype):
        return Column(name, Kind.DATE, "holds dates or times")
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered and cells.nunique() > 1:
        levels = as_text(cells.cat.categories.to_series())[1]
        return Column(name, Kind.ORDINAL, f"{len(levels)} ordered levels", tuple(levels))
    if cells.dtype.kind == "b" or isinstance(cells.dtype, pd.CategoricalDtype):
        return _text(name, cells)
    values, stray = read_numbers(cells)
    # Whole numbers under such a name stand for things, and have no order.
    names_things = (
        _KEY.fullmatch(_words(name)) and cells.nunique() > 2 and not (values % 1 > 0).any()
    )
    if is_numeric(cells):
        return _text(name, cells.dropna()) if names_things else _numbers(name, values)
    if not (n_written := np.count_nonzero(stray | (values == values))):
        return Column(name, Kind.NEARLY_EMPTY, "has only blanks")
    if stray.sum() > max((1 - NUMERIC_SHARE) * n_written, min(1, n_written // 2)):
        return _text(name, cells)
    texts = as_text(cells)[1]
    if stray.any() and len(texts) <= min(MAX_CODES, IDENTIFIER_SHARE * len(cells)):
        return _text(name, cells)
    if texts.str.fullmatch(r"0\d+").any() and texts.str.len().nunique() == 1:
        return Column(name, Kind.IDENTIFIER, "codes with leading zeros")
    column = _text(name, cells) if names_things else _numbers(name, values)
    if column.kind in (*NUMERIC, Kind.CONSTANT):
        as_numbers(cells)
    return column


def _text(name: str, cells: pd.Series) -> Column:
    codes, texts = as_text(cells)
    if texts.str.fullmatch(_DATE, case=False).to_numpy()[codes].mean() > NUMERIC_SHARE:
        return Column(name, Kind.DATE, "reads as dates or times")
    if len(texts) > max(IDENTIFIER_SHARE * len(cells), 2):
        return Column(name, Kind.IDENTIFIER, "text that differs in most rows")
    if _named_like_key(_words(name), len(texts), len(cells)):
        return Column(name, Kind.IDENTIFIER, "named like an identifier, and has many values")
    if np.sort(np.bincount(codes))[-MAX_LEVELS:].sum() < IDENTIFIER_SHARE * len(cells):
        return Column(name, Kind.IDENTIFIER, f"{len(texts):,} different texts, none of them common")
    return _category(name, cells, None)


def _category(name: str, cells: pd.Series, reason: str | None) -> Column:
    codes, texts = as_text(cells)
    spellings = texts.iloc[codes[codes >= 0]].value_counts().sort_index()
    groups = spellings.groupby(spellings.index.str.casefold())
    levels = tuple(groups.idxmax().iloc[np.argsort(-groups.sum().to_numpy(), kind="stable")])
    if len(levels) == 1:
        return Column(name, Kind.CONSTANT, f"always {levels[0][:40]!r}", usual=levels[0])
    kept = f", of which the {MAX_LEVELS} commonest count" if len(levels) > MAX_LEVELS else ""
    return Column(name, Kind.CATEGORY, reason or f"{len(levels)} levels{kept}", levels[:MAX_LEVELS])


def _sorted(values: np.ndarray) -> np.ndarray:
    return np.sort(values[np.isfinite(values)])


def _numbers(name: str, values: np.ndarray) -> Column:
    if np.isinf(values).any():
        return Column(name, Kind.MEASUREMENT, "numbers")  # which the first pass refuses, by row
    ordered = _sorted(values)
    if suspects := _suspects(ordered):
        column = _numbers(name, values[~np.isin(values, suspects)])
        codes = (*suspects, *column.blanks)
        return replace(column, suspects=codes, blanks=codes)
    n_distinct = 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
    if n_distinct == 1:
        return Column(name, Kind.CONSTANT, f"always {ordered[0]:g}", usual=float(ordered[0]))
    span = f"numbers from {_rounded(ordered[0])} to {_rounded(ordered[-1])}"
    if max(-ordered[0], ordered[-1]) > 1e300:  # whose differences would overflow below
        return Column(name, Kind.MEASUREMENT, span)
    whole = bool((ordered == np.rint(ordered)).all())
    if whole and (role := _role(_words(name), values, ordered, n_distinct)):
        return Column(name, *role)
    if whole and n_distinct <= MAX_ORDINAL_LEVELS:
        reason = f"{n_distinct} whole numbers from {ordered[0]:g} to {ordered[-1]:g}"
        return Column(name, Kind.ORDINAL, reason)
    if n_distinct > MIN_VALUES and (_is_skewed(ordered) or _is_skewed(-ordered[::-1])):
        reason = "has a long tail, so it is compared on a log scale"
        return Column(name, Kind.SKEWED, reason, (), *_log_scale(ordered))
    return Column(name, Kind.MEASUREMENT, span)


def _role(
    words: str, values: np.ndarray, ordered: np.ndarray, n_distinct: int
) -> tuple[Kind, str] | None:
    """Tell whether whole numbers name or date their rows, rather than measure them."""
    n, span = len(ordered), ordered[-1] - ordered[0]
    if _ROW.fullmatch(words) and n_distinct == n:
        return Kind.IDENTIFIER, "named like a row number, and differs in every row"
    if "year" in words and 1800 < ordered[0] < ordered[-1] < 2200:
        return Kind.DATE, "named like a year, and holds years"
    if words.endswith(("date", "timestamp")) and ordered[0] > 10_000:
        return Kind.DATE, "named like a date, and holds numbers that could be"
    if n_distinct == n >= MIN_VALUES:
        steps = np.diff(values[~np.isnan(values)])
        even = 0.4 < (ordered[3 * n // 4] - ordered[n // 4]) / span < 0.6
        if span == n - 1 or (even and ((steps > 0).all() or (steps < 0).all())):
            return Kind.IDENTIFIER, "numbers the rows"
    return None


def _quantiles(ordered: np.ndarray, *shares: float) -> list[float]:
    below, above = _places(len(ordered), shares)
    return (ordered[below] / 2 + ordered[above] / 2).tolist()


@lru_cache(1024)
def _places(n: int, shares: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    places = np.multiply(shares, n - 1).round(6)  # so that negation mirrors them
    return np.floor(places).astype(int), np.ceil(places).astype(int)


def _is_skewed(ordered: np.ndarray) -> bool:
    """Ask for a tail that keeps stretching, which a small cluster above the rest does not give."""
    shares = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
    bottom, low, lower, middle, upper, high, top = _quantiles(ordered, *shares)
    return bool(
        high - middle > 2 * (middle - low)
        and upper - middle > 1.2 * (middle - lower)
        and top - high > max(0.2 * (high - middle), 2.5 * (low - bottom))
    )


def _log_scale(ordered: np.ndarray) -> tuple[float, float]:
    """Return the origin and the knee of the logarithm that evens out the two tails."""
    low, middle, high = _quantiles(ordered, 0.05, 0.5, 0.95)
    if middle - low > 1.001 * (high - middle):
        origin, knee = _log_scale(-ordered[::-1])
        return -origin, -knee
    span = high - low or np.ptp(ordered) or 1.0
    start = (middle - low) ** 2 / max(high + low - 2 * middle, 0.1 * span)
    # Values below the origin would be torn in two by the knee.
    start = max(start, 0.02 * span, low - _quantiles(ordered, 0.002)[0])
    return float(low - start), float(start / 2)


def _looks(ordered: np.ndarray, n_gaps: int) -> str:
    """See `Column.looks`."""
    if len(rest := ordered[ordered > 0]) >= max(MIN_VALUES, len(ordered) / 2) and not ordered[0]:
        lower, upper = _quantiles(rest, 0.25, 0.75)
        if rest[0] > upper - lower > 0 and len(ordered) - len(rest) > 1:
            return "zeros"
    return censored_side(ordered, n_gaps)


def _suspects(ordered: np.ndarray) -> tuple[float, ...]:
    """Return the ends of a column that look like codes, such as −999, and stand far off."""
    found = []
    for end in ordered[[0, -1]]:
        if _CODE.fullmatch(f"{end:.7g}"):
            rest = ordered[ordered != end]
            gap = max(rest[0] - end, end - rest[-1])
            if len(rest) >= MIN_VALUES and np.ptp(rest) > 0:
                far = gap > max(np.ptp(rest) / 2, 1.5 * np.diff(rest).max())
                found += [float(end)] * bool(far or end < 0 <= rest[0] - 2)
    return tuple(found)


def _rounded(value: float) -> str:
    """Keep four digits, and write 11860 rather than 1.186e+04."""
    return f"{float(f'{value:.4g}'):.15g}"
