"""Which gaps are left empty, because nothing in the table says what belongs there."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from flatdist.columns.schema import ASKED, Column, Kind, Schema, cells_of, gaps_of

#: A group of rows shows that a column does not apply to it if it has this many rows and no value,
#: and if gaps at random would do that with less than this probability, over all the groups tried.
MIN_GROUP_ROWS, CHANCE = 20, 1e-3
#: The most columns that are tried for defining such groups.
MAX_CONDITIONS = 128
#: Groups are assigned at random, like survey forms, unless a column's mean in one of them lies this
#: many standard errors from that in the others.
RELATED = 4.5
#: A constant column is filled if it is this full, relative to the median modelled column.
CONSTANT_SHARE = 0.8

_ADDRESS = re.compile(
    r"post(al)?[ _.-]?code|(^|[ _.-])zip([ _.-]?code)?$|phone[ _.-]?(no|num)", re.I
)
_MARK = re.compile(r"miss|imput|observed|flag|indicator|(^|[ _.-])(is_?)?(nan?|null)$", re.I)
_REASONS = {
    Kind.IDENTIFIER: "it identifies rows",
    Kind.DATE: "it holds dates",
    Kind.NEARLY_EMPTY: "it is nearly empty",
    Kind.CONSTANT: "it has one value, in only some rows",
    Kind.IGNORED: "it is ignored",
}


@dataclass(frozen=True, eq=False)
class Scope:
    #: (columns,), whether any of a column's gaps are filled
    fillable: np.ndarray
    #: (R, 2), a feature, and the feature that tells where it does not apply
    pairs: np.ndarray
    #: (R, 2), the closed range of the second in which the first never has a value
    ranges: np.ndarray

    @classmethod
    def without_rows(cls, schema: Schema) -> Scope:
        fillable = [
            (c.used or c.kind == Kind.CONSTANT) and not _is_address(c) for c in schema.columns
        ]
        return cls(np.array(fillable), np.empty((0, 2), np.int64), np.empty((0, 2)))

    @classmethod
    def of(cls, block: Any, features: np.ndarray, schema: Schema) -> Scope:
        """Find in a sample the groups of rows, told by one column, that lack another throughout."""
        fillable, known = cls.without_rows(schema).fillable, features == features
        for j, column in enumerate(schema.columns):
            if column.kind == Kind.CONSTANT:
                share = 1 - gaps_of(cells_of(block, j)).mean()
                fillable[j] &= share >= CONSTANT_SHARE * np.median(known.mean(axis=0))
        conditions = np.argsort(-known.sum(axis=0), kind="stable")[:MAX_CONDITIONS]
        surprise = np.log(len(conditions) * known.shape[1] / CHANCE)
        together = known[:, conditions].T.astype(np.float32) @ known.astype(np.float32)
        found = [
            rule
            for by, counts in zip(conditions, together, strict=True)
            for rule in _rules(features, known, by, counts, schema, surprise)
        ]
        # The rule that covers the most rows comes first, and is the one that a message gives.
        rules = np.reshape(sorted(found, reverse=True), (-1, 5))
        return cls(fillable, rules[:, 1:3].astype(np.int64), rules[:, 3:].copy())

    def inapplicable(self, features: np.ndarray) -> dict[int, np.ndarray]:
        """Return, by feature, the rows that no fitted row with a value is comparable to."""
        found: dict[int, np.ndarray] = {}
        for (f, by), (low, high) in zip(self.pairs, self.ranges, strict=True):
            found[f] = found.get(f, False) | (low <= features[:, by]) & (features[:, by] <= high)
        return found

    def reasons(self, schema: Schema) -> dict[int, str]:
        """Say, by place, why a column's gaps may be left. An ignored one needs no reason."""
        found = {
            j: _REASONS.get(column.kind, "it is part of an address")
            for j, column in enumerate(schema.columns)
            if not self.fillable[j] and column.kind != Kind.IGNORED
        }
        for (f, by), (low, high) in zip(self.pairs, self.ranges, strict=True):
            where = _described(schema.features[by], low, high)
            found.setdefault(
                schema.used[f][0], f"it has no value in rows such as those where {where}"
            )
        return found


def _is_address(column: Column) -> bool:
    return column.used and column.reason != ASKED and bool(_ADDRESS.search(column.name))


def _marks(column: Column, schema: Schema, f: int) -> bool:
    """Tell a mark of feature f's gaps from a question that skips it, which only its name can."""
    own = re.search(rf"(^|[\W_]){re.escape(schema.features[f].name)}([\W_]|$)", column.name)
    return bool(own or _MARK.search(column.name))


def _described(column: Column, low: float, high: float) -> str:
    value = column.spell(np.array([high if low == -np.inf else low]))[0]
    relation = "is" if low == high else "is at most" if low == -np.inf else "is at least"
    return f"{column.name!r} {relation} {repr(value) if column.levels else f'{value:g}'}"


def _rules(
    features: np.ndarray,
    known: np.ndarray,
    by: int,
    together: np.ndarray,
    schema: Schema,
    surprise: float,
) -> list[tuple[Any, ...]]:
    """Return (rows, feature, `by`, low, high) for the levels or the tails of one column.

    `together` counts the rows that have both it and each feature.
    """
    column, rows = schema.features[by], np.flatnonzero(known[:, by])
    values = features[rows, by]
    if len(rows) < 2 * MIN_GROUP_ROWS:
        return []
    # The rows that a group needs, for each feature. One that is never seen has nothing to compare.
    shares = np.minimum(together.astype(float) / len(rows), 0.999)
    needed = np.maximum(surprise / np.maximum(-np.log1p(-shares), 1e-9), MIN_GROUP_ROWS)
    found: list[tuple[Any, ...]] = []
    if column.kind in (Kind.CATEGORY, Kind.ORDINAL):
        levels, counts = np.unique(values, return_counts=True)
        common = levels[counts >= MIN_GROUP_ROWS]
        for level in common[common != (len(column.levels) or np.nan)]:
            group = known[rows[values == level]]
            lacking = [*np.flatnonzero(~group.any(axis=0) & (len(group) >= needed))]
            if len(levels) == 2:
                marked = known[rows[values != level]].all(axis=0)
                lacking = [f for f in lacking if not (marked[f] and _marks(column, schema, f))]
            found += [(len(group), f, by, level, level) for f in lacking]
        if found and len({rule[3] for rule in found}) == len(common):
            others = np.delete(features[rows], by, axis=1)
            if not any(_differ(others, values == level) for level in common):
                return []  # every form lacks something, and chance chose each row's form
        if column.kind == Kind.CATEGORY or len(levels) == 2:
            return found
    for sign in (1, -1):
        own = sign * values
        outermost = np.argpartition(own, MIN_GROUP_ROWS)[:MIN_GROUP_ROWS]
        for f in np.flatnonzero(~known[rows[outermost]].any(axis=0) & (shares > 0)):
            tail = own[own < own[known[rows, f]].min()]
            if len(tail) >= needed[f]:
                found.append((len(tail), f, by, *np.sort([-sign * np.inf, sign * tail.max()])))
    return found


def _differ(features: np.ndarray, group: np.ndarray) -> bool:
    """Tell whether a group of rows differs from the others in the mean of any feature."""
    values = np.ma.masked_invalid(features)
    inside, outside = values[group], values[~group]
    errors = values.std(axis=0) * np.ma.sqrt(
        1 / np.ma.array(inside.count(0)) + 1 / np.ma.array(outside.count(0))
    )
    return bool(
        (abs(inside.mean(axis=0) - outside.mean(axis=0)) > RELATED * errors).filled(False).any()
    )
