"""Compare clusters on columns that did not shape them: sums by block, then means with intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from flatdist.columns.cells import NUMERIC_SHARE, as_numbers, as_text, read_numbers
from flatdist.columns.schema import Column, Kind, cells_of, gaps_of
from flatdist.errors import BadCell, FlatdistError
from flatdist.model.model import Model
from flatdist.model.tally import Tally

#: Levels of an outcome that get a share of their own: the commonest. The others share one.
MAX_LEVELS, OTHER = 40, "(any other)"
COVERAGE = 0.95


class Estimate(NamedTuple):
    """A mean or a share for each cluster, with its interval and the rows that have a value."""

    column: str
    #: The level whose share this is, or None for numbers.
    level: str | None
    measure: str  #: "mean" or "share"
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    rows: np.ndarray

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column}={self.level}"


@dataclass(frozen=True)
class Outcomes:
    #: Numbers are summed about their column's `origin`, lest their squares lose the spread.
    columns: tuple[Column, ...]
    classes: np.ndarray

    @classmethod
    def of(cls, sample: pd.DataFrame, classes: np.ndarray) -> Outcomes:
        """Tell numbers from levels, and choose the levels, in some rows of the outcomes."""
        return cls(tuple(_column(cells_of(sample, j)) for j in range(sample.shape[1])), classes)

    def sums(
        self, block: pd.DataFrame, labels: np.ndarray, weights: Any = None, confidence: Any = 1.0
    ) -> np.ndarray:
        """Return (estimates, 7, k) sums of 1, w, w², wx, w²x, w²x² and [x is neither 0 nor 1].

        w is a row's weight times the probability of its cluster, so that a guess counts for less.
        """
        weights = (np.ones(len(labels)) if weights is None else weights) * confidence
        places, k, found = np.searchsorted(self.classes, labels), len(self.classes), []
        for j, column in enumerate(self.columns):
            values = column.read(cells := cells_of(block, j))
            if np.isinf(values).any():
                raise BadCell(
                    f"Row {cells.index[np.isinf(values).argmax()]} has an infinity in the outcome "
                    f"{column.name!r}. Give a finite value, or leave it missing."
                )
            known = (values == values) & (labels >= 0) & (weights > 0)
            values, w, own = values[known], weights[known], places[known]
            base = [np.bincount(own, terms, k) for terms in (None, w, w * w)]
            for level in range(len(column.levels) + 1):
                x = values == level if column.levels else values
                wx = w * (x - column.origin)
                terms = wx, w * wx, wx * wx, (x != 0) & (x != 1)
                found.append(base + [np.bincount(own, term, k) for term in terms])
        return np.array(found, float).reshape(len(found), 7, k)

    def estimates(self, sums: np.ndarray) -> list[Estimate]:
        """Finish the total of all blocks' sums."""
        parts = [
            (column, level)
            for column in self.columns
            for level in ((*column.levels, OTHER) if column.levels else [None])
        ]
        with np.errstate(invalid="ignore", divide="ignore"):
            found = [_estimate(*part, own) for part, own in zip(parts, sums, strict=True)]
        return [own for own in found if own.level != OTHER or (own.value > 0).any()]


def _column(cells: pd.Series) -> Column:
    name = str(cells.name)
    if cells.dtype.kind in "mMc" or not cells[:100].map(pd.api.types.is_hashable).all():
        raise FlatdistError(
            f"The outcome {name!r} holds neither numbers nor levels. Turn it into one, such as a "
            "number of days."
        )
    values, stray = read_numbers(cells := cells[~gaps_of(cells)])
    if not isinstance(cells.dtype, pd.CategoricalDtype) and (
        stray.sum() <= (1 - NUMERIC_SHARE) * len(cells)
    ):
        finite = (values := as_numbers(cells))[np.isfinite(values)]
        return Column(name, Kind.MEASUREMENT, "", origin=np.median(finite) if finite.size else 0)
    codes, texts = as_text(cells)
    spelt = (
        texts.iloc[codes].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    )
    levels = spelt.index[~spelt.index.str.casefold().duplicated()] if len(spelt) else []
    if len(levels) > MAX_LEVELS:  # then a value that only one row has may well identify it
        levels = levels[spelt[levels].to_numpy() > 1]
        if not len(levels):
            raise FlatdistError(
                f"The outcome {name!r} has another text in every row. Group its values first."
            )
    return Column(name, Kind.CATEGORY, "", tuple(sorted(levels[:MAX_LEVELS])))


def _estimate(column: Column, level: str | None, sums: np.ndarray) -> Estimate:
    """A mean gets Student's interval from the linearised variance Σ w²(x − x̄)² / (Σ w)², and a
    share gets Wilson's, at Kish's effective number of rows (Σ w)² / Σ w²."""
    n, w, ww, wx, wwx, wwxx, n_other = sums
    offset, effective, tail = wx / w, w * w / ww, (1 + COVERAGE) / 2
    value, rows = offset + column.origin, n.astype(np.int64)
    if n_other.any():
        variance = (wwxx - 2 * offset * wwx + offset**2 * ww).clip(0) / w**2
        freedom = np.where(n > 1, effective - 1, np.nan)
        half = stdtrit(freedom, tail) * np.sqrt(variance * effective / freedom)
        return Estimate(column.name, level, "mean", value, value - half, value + half, rows)
    value, prior = value.clip(0, 1), ndtri(tail) ** 2 / effective
    centre = (value + prior / 2) / (1 + prior)
    half = np.sqrt(prior * value * (1 - value) + prior**2 / 4) / (1 + prior)
    low, high = (centre - half).clip(0, value), (centre + half).clip(value, 1)
    return Estimate(column.name, level, "share", value, low, high, rows)


def compare(
    outcomes: Any, model: Model, tally: Tally, labels: Any = None, confidence: Any = None
) -> list[Estimate]:
    """Compare clusters on named columns of the kept rows, or on values for all fitted rows.

    Without the `labels` and the `confidence` of all rows, only the kept rows of those values count.
    """
    kept, n_rows = tally.kept, int(tally.counts[0].sum())
    if isinstance(outcomes, str | int | list | tuple | pd.Index):
        names = [outcomes] if isinstance(outcomes, str | int) else outcomes
        frame, labels = (
            pd.DataFrame({str(n): _left_out(str(n), model, kept.block) for n in names}),
            None,
        )
    else:
        values = outcomes.compute() if hasattr(outcomes, "compute") else outcomes
        values = values.to_pandas() if hasattr(values, "to_pandas") else values
        frame = pd.DataFrame(values)
        if np.ndim(values) == 1 and getattr(values, "name", None) is None:
            frame.columns = ["outcome"]
        if len(frame) != n_rows:
            raise FlatdistError(
                f"outcomes has {len(frame):,} rows, and {n_rows:,} were fitted. Give a value for "
                "each fitted row, in their order."
            )
        if isinstance(values, pd.Series | pd.DataFrame) and isinstance(kept.block, pd.DataFrame):
            _check_order(frame.index, kept.numbers, kept.block.index)
        frame = frame if labels is not None else frame.iloc[kept.numbers]
    found = Outcomes.of(frame, model.classes)
    if labels is None:
        return found.estimates(found.sums(frame, kept.labels, kept.weights, kept.confidence))
    return found.estimates(found.sums(frame, np.asarray(labels), None, np.asarray(confidence)))


def _left_out(name: str, model: Model, block: Any) -> pd.Series:
    columns = model.schema.columns
    if name not in model.schema.names:
        shown = ", ".join(repr(column.name) for column in columns if not column.used) or "none"
        raise FlatdistError(
            f"X had no column {name[:40]!r}. Name one that was kept out of the fit ({shown[:500]}),"
            " or give the values as a Series."
        )
    if columns[j := model.schema.names.index(name)].used:
        raise FlatdistError(
            f"{name!r} shaped the clusters, so they differ in it by design. To compare them on it, "
            f'fit with kinds={{{name!r}: "ignored"}}.'
        )
    return cells_of(block, j)


def _check_order(given: pd.Index, rows: np.ndarray, fitted: pd.Index) -> None:
    """Values are matched by position, so an index that has the rows elsewhere is a mistake."""
    if not given[rows].equals(fitted) and fitted.isin(given).all():
        raise FlatdistError(
            "The outcomes' index has the fitted rows in another order. Give outcomes.loc[X.index]."
        )


def with_outcomes(table: pd.DataFrame, estimates: Sequence[Estimate]) -> pd.DataFrame:
    """Put four columns for each estimate after a summary's description."""
    parts = [
        pd.DataFrame(
            {f"{own.name} {own.measure}": own.value}
            | {f"{own.name} {field}": getattr(own, field) for field in ("low", "high", "rows")},
            table.index,
        )
        for own in estimates
    ]
    return pd.concat([table.iloc[:, :4], *parts, table.iloc[:, 4:]], axis=1)
