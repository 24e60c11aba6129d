"""What is known of a column's gaps: that they lie below a limit of detection, or within a range."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from flatdist.columns.schema import ASKED, BOUNDED, NUMERIC, Column, Kind, Schema
from flatdist.errors import FlatdistError

#: By column, a side or [low, high] with None for no limit.
Bounds = dict[str, str | list[float | None]]
#: The key for every column of numbers that is not named.
OTHERS = "*"
SIDES = ("below", "above")
#: Positive values are on a log scale if a normal's mean would lie under this many of its standard
#: deviations above 0.
POSITIVE = 1.5
#: Other columns may have a logarithm that starts so many standard deviations below their values.
DEPTHS = (2.0, 5.0)
#: Gaps look censored if there are this many, and as many values, and if putting them all at one
#: end leaves at most this share of the misfit.
MIN_GAPS, CENSORED_MISFIT = 30, 0.15


def checked(bounds: Any) -> Bounds | None:
    """Take one bound for all columns, a list with one for each place, or a dict by column."""
    if bounds is None:
        return None
    if isinstance(bounds, list | tuple) and any(np.ndim(own) or own in SIDES for own in bounds):
        bounds = dict(enumerate(bounds))
    named = bounds if isinstance(bounds, Mapping) else {OTHERS: bounds}
    return {str(name): _one(name, own) for name, own in named.items() if own is not None} or None


def _one(name: Any, bound: Any) -> str | list[float | None]:
    if isinstance(bound, str) and bound.lower() in SIDES:
        return bound.lower()
    try:
        low, high = [bound] if isinstance(bound, str) else list(bound)
        low, high = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high:
        raise FlatdistError(
            f"The bounds{'' if name == OTHERS else f' of column {name!r}'} are {bound!r}. Give "
            "'below', 'above', or a low and a higher limit, either of which may be left out."
        )
    return [own if np.isfinite(own) else None for own in (low, high)]


def from_spelt(entries: Sequence[str]) -> Bounds | None:
    """Read the command line's spelling.

    >>> from_spelt(["below", "lead=:0.5"])
    {'*': 'below', 'lead': [None, 0.5]}
    """
    parts = (entry.rpartition("=") for entry in entries)
    return checked(
        {
            name or OTHERS: [end or None for end in own.split(":")] if ":" in own else own
            for name, _, own in parts
        }
    )


def spelt(bounds: Bounds | None) -> list[str]:
    """Invert `from_spelt`."""
    return [
        f"{name}=" * (name != OTHERS)
        + (own if isinstance(own, str) else ":".join("" if e is None else repr(e) for e in own))
        for name, own in (bounds or {}).items()
    ]


def with_bounds(schema: Schema, sample: Any, bounds: Bounds | None) -> Schema:
    """Give the columns their bounds, and the scale that suits them with their bounded gaps."""
    bounds, features = bounds or {}, schema.read(sample)
    if features.ndim == 3:
        if bounds:
            raise FlatdistError("Flats in general position have no gaps to bound. Drop bounds.")
        return schema
    kinds = {column.name: column.kind for column in schema.columns}
    for name in bounds.keys() - {OTHERS}:
        if name not in kinds:
            shown = ", ".join(map(repr, schema.names[:30]))
            raise FlatdistError(f"bounds names no column {name!r}. The columns are {shown}.")
    columns = list(schema.columns)
    for f, (j, column) in enumerate(schema.used):
        bound = bounds.get(column.name, bounds.get(OTHERS))
        if bound is not None and column.kind in NUMERIC and not column.levels:
            columns[j] = replace(column, bounds=_interval(bound, features[:, f]))
    for column in columns:
        if column.name in bounds and column.bounds is None:
            raise FlatdistError(
                f"Column {column.name!r} has bounds, but its kind is {column.kind}. Give it the "
                "kind measurement, or drop its bounds."
            )
    if (limits := Schema(tuple(columns)).limits(sample, features)) is None:
        return Schema(tuple(columns))
    for f, (j, _) in enumerate(schema.used):
        low, high = np.isfinite(limits[:, :, f]).T
        if (low | high).any():
            known = np.sort(features[np.isfinite(features[:, f]), f]).astype(float)
            columns[j] = _rescaled(columns[j], known, (high & ~low).sum(), (low & ~high).sum())
    return Schema(tuple(columns))


def _interval(bound: str | list[float | None], values: np.ndarray) -> tuple[float, float]:
    if not isinstance(bound, str):
        return -np.inf if bound[0] is None else bound[0], np.inf if bound[1] is None else bound[1]
    known = values[np.isfinite(values)].astype(float)
    if not len(known):
        return -np.inf, np.inf
    half = 0.0 if (known % 1).any() else 0.5  # a whole number stands for all that round to it
    return (-np.inf, known.min() - half) if bound == "below" else (known.max() + half, np.inf)


def _deviates(ordered: np.ndarray, n_below: int = 0, n_above: int = 0) -> np.ndarray:
    """Return the normal quantiles of sorted values' places among all cells."""
    return ndtri((n_below + 0.5 + np.arange(len(ordered))) / (n_below + len(ordered) + n_above))


def _misfit(ordered: np.ndarray, n_below: int = 0, n_above: int = 0) -> float:
    """Return 1 − R² of their normal probability plot."""
    deviates = _deviates(ordered, n_below, n_above)
    return float(1 - np.corrcoef(ordered / abs(ordered).max(), deviates)[0, 1] ** 2)


def _rescaled(column: Column, known: np.ndarray, n_below: int, n_above: int) -> Column:
    """Choose the scale anew, since a normal column with its low end cut off looks skewed."""
    if column.reason == ASKED and column.kind != Kind.ORDINAL:
        return column
    plain = replace(column, kind=Kind.MEASUREMENT, reason=BOUNDED[0], origin=0.0, knee=1.0)
    if len(known) < 3 or not 0 < known[-1] / 2 - known[0] / 2 < 1e150:
        return plain
    spread, mean = np.polyfit(_deviates(known, n_below, n_above), known, 1)
    origins = [0.0]
    if known[0] <= 0 or mean > POSITIVE * spread:
        origins = [known[0] - depth * spread for depth in DEPTHS]
    logged = replace(plain, kind=Kind.SKEWED, reason=BOUNDED[1])
    scales = [replace(logged, origin=float(at), knee=float(known[0] - at) / 100) for at in origins]
    scales += [plain] * (origins != [0])
    return min(scales, key=lambda own: _misfit(own.warp(known), n_below, n_above))


def censored_side(ordered: np.ndarray, n_gaps: int) -> str:
    """Return the side on which a column's gaps seem to be cut off from its values, or ""."""
    if min(n_gaps, len(ordered)) < MIN_GAPS or ordered[0] == ordered[-1]:
        return ""
    scales = [ordered, np.log(ordered)] if ordered[0] > 0 else [ordered]
    whole = CENSORED_MISFIT * min(map(_misfit, scales))
    natural = 0 <= ordered[0] < ordered[len(ordered) // 2] / 50  # many quantities start at 0
    if not natural and min(_misfit(own, n_gaps, 0) for own in scales) < whole:
        return "below"
    return "above" if min(_misfit(own, 0, n_gaps) for own in scales) < whole else ""
