"""Fill a block's gaps, and leave every other cell as it is."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flatdist.columns.blocks import take_rows
from flatdist.columns.schema import Kind, Schema, cells_of, gaps_of
from flatdist.errors import FlatdistError
from flatdist.model.mending.containers import with_values
from flatdist.model.mending.limits import within_limits
from flatdist.model.mending.member import NEGLIGIBLE
from flatdist.model.mending.mender import Mender, generator
from flatdist.model.model import CHUNK_CELLS, Model


@dataclass(frozen=True, eq=False)
class Mend:
    """Called with a block and the model, returns a filled copy. General flats give best points."""

    mender: Mender
    #: (columns,), whether to fill each
    wanted: np.ndarray
    #: Whether to replace cells such as "<0.5" too.
    replacing: bool = False
    #: Whether to fill even the gaps that do not apply.
    everywhere: bool = False
    #: Whether to return each cell's uncertainty too: 0 if it is observed, NaN if it is left.
    return_std: bool = False
    #: The seed and the number of a drawn table, or None for the expected values.
    draw: tuple[int, int] | None = None

    @classmethod
    def of(cls, mender: Mender, columns: Iterable[Hashable] | Hashable | None = None) -> Mend:
        """Fill the named columns, or all that can be."""
        schema, fillable = mender.members[0].schema, mender.scope.fillable
        if columns is None:
            return cls(mender, np.ones(len(fillable), bool))
        several = isinstance(columns, Iterable) and not isinstance(columns, str)
        names = [str(name) for name in (columns if several else [columns])]  # type: ignore[union-attr]
        if unknown := [name for name in names if name not in schema.names]:
            shown = ", ".join(map(repr, schema.names[:30]))
            raise FlatdistError(f"There is no column {unknown[0]!r}. The columns are {shown}.")
        wanted = np.isin(schema.names, names)
        for j in np.flatnonzero(wanted & ~fillable).tolist():
            reason = mender.scope.reasons(schema).get(j, "it was left out of the fit")
            raise FlatdistError(
                f"Column {schema.names[j]!r} cannot be filled, as {reason}. To model it, fit again "
                "with a kind for it (kinds, or --kind)."
            )
        return cls(mender, wanted, replacing=True)

    def __call__(self, block: Any, model: Model) -> Any:
        if block.ndim == 3:
            points = _best_points(block, model)
            return tuple(points) if self.return_std else points[0]
        schema, features = model.schema, model.schema.read(block)
        filled, errors = self._filled(features, block, model)
        allowed = self.wanted & (self.mender.scope.fillable | self.everywhere)
        left = {} if self.everywhere else self.mender.scope.inapplicable(features)
        left |= {f: slice(None) for f, (j, _) in enumerate(schema.used) if not allowed[j]}  # type: ignore[misc]
        for f, rows in left.items():
            filled[rows, f] = features[rows, f]
        usual = {
            j: 0.0 if column.usual is None else column.usual
            for j, column in enumerate(schema.columns)
            if allowed[j]
            and (
                column.kind == Kind.CONSTANT
                or (self.everywhere and column.kind == Kind.NEARLY_EMPTY)
            )
        }
        mended = with_values(block, schema, filled, usual, self.replacing)
        if errors is None:
            return mended
        errors[np.isnan(filled)] = np.nan
        return mended, _by_cell(block, mended, schema, errors)

    def _filled(
        self, features: np.ndarray, block: Any, model: Model
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Fill every gap of the features, a few rows at a time."""
        mender, filled = self.mender, np.array(features, order="C")
        errors = np.zeros(features.shape) if self.return_std else None
        width = features.shape[1] + sum(span.stop - span.start for span in mender.spans.values())
        step = max(
            256,
            CHUNK_CELLS // 4 // max(width, 16),
            min(16 * len(model.mixture), 16 * CHUNK_CELLS // width),
        )
        for start in range(0, len(filled), step):
            chunk = filled[start : start + step]
            if np.isinf(chunk).any():
                model.rows(block)  # which names the cell
            limits = model.schema.limits(take_rows(block, slice(start, start + step)), chunk)
            if limits is not None:
                rng = self.draw and generator(chunk, *self.draw, start).spawn(1)[0]
                chunk[:], spreads = within_limits(chunk, limits, model, mender.support, rng)
                if errors is not None:
                    errors[start : start + step] = spreads
            gaps = np.isnan(chunk)
            rows = np.flatnonzero(gaps.any(axis=1) & (self.everywhere | ~gaps.all(axis=1)))
            if not len(own := chunk[rows]):
                continue
            if self.draw is not None:
                chunk[rows] = mender.drawn(own, *self.draw, start)
                continue
            expected = mender.expected(own, self.return_std)
            chunk[rows] = settled = mender.settled(expected, own)
            if errors is not None:
                errors[start + rows] += np.where(
                    own == own, 0, mender.uncertainty(expected, settled)
                )
        return filled, errors

    def reasons(self) -> dict[int, str]:
        """Say, by place, why some gaps of the wanted columns may be left."""
        reasons = self.mender.scope.reasons(self.mender.members[0].schema)
        return {j: reason for j, reason in reasons.items() if self.wanted[j]}

    def count_left(self, block: Any, model: Model) -> np.ndarray:
        """Return (1, columns): how many gaps are left for one of the `reasons`."""
        scope, schema = self.mender.scope, model.schema
        found = scope.inapplicable(schema.read(block)) if len(scope.pairs) else {}
        rows = {schema.used[f][0]: own for f, own in found.items()}
        counts = np.zeros((1, len(schema.columns)), np.int64)
        for j in self.reasons():
            gaps = gaps_of(cells_of(block, j))
            counts[0, j] = (gaps & rows[j] if scope.fillable[j] else gaps).sum()
        return counts

    def note(self, counts: Mapping[int, int]) -> str:
        """Say how many gaps were left in each column, and why. Or return "" for none."""
        reasons, names = self.reasons(), self.mender.members[0].schema.names
        left = sorted((j for j in counts if counts[j]), key=lambda j: -counts[j])
        parts = [f"{counts[j]:,} in {names[j]!r}, as {reasons[j]}" for j in left]
        return f"Gaps left empty ({sum(counts.values()):,}): {_first_few(parts)}." * bool(left)

    def forecast(self, places: Iterable[int]) -> str:
        """Say which of these columns may keep gaps, for rows that have not been read yet."""
        schema, reasons = self.mender.members[0].schema, self.reasons()
        keys = (Kind.IDENTIFIER, Kind.DATE)  # which the fit has named already
        left = [j for j in places if j in reasons and schema.columns[j].kind not in keys]
        parts = [f"in {schema.names[j]!r}, as {reasons[j]}" for j in left]
        return f"Gaps may be left empty: {_first_few(parts)}." * bool(left)


def _first_few(parts: list[str]) -> str:
    more = [f"and in {len(parts) - 8} more columns"] * (len(parts) > 8)
    return "; ".join(parts[:8] + more)


def _by_cell(block: Any, mended: Any, schema: Schema, errors: np.ndarray) -> Any:
    """Lay the features' errors out like the block."""
    if len(schema.used) < len(schema.columns):
        errors, own = np.zeros(block.shape), errors
        errors[:, [j for j, _ in schema.used]] = own
    plain = isinstance(block, np.ndarray) and block.dtype.kind == "f"
    for j, column in enumerate(schema.columns):
        if not column.used:
            errors[gaps_of(cells_of(mended, j)), j] = np.nan
        elif not plain or column.blanks:  # "don't know" is no gap, though it gives no number
            errors[~gaps_of(cells_of(block, j)), j] = 0
    if isinstance(block, pd.DataFrame):
        return pd.DataFrame(errors, block.index, block.columns)
    return errors


def _best_points(flats: np.ndarray, model: Model) -> np.ndarray:
    """Return (2, n, d): the expected point of each general flat, and its standard deviations."""
    factors, out = model.mixture.factors, np.zeros((2, len(flats), flats.shape[-1]))
    for span, rows in model.chunks(flats):
        posterior, (means, squares) = model.mixture.near(rows), out[:, span]
        shares = posterior.responsibilities.astype(float)
        shares *= shares > NEGLIGIBLE
        shares /= shares.sum(axis=0)
        for c in np.unique(posterior.candidates[shares > 0]):
            slots, own = np.nonzero((posterior.candidates == c) & (shares > 0))
            points = factors.centres[c] + rows[own].offsets(np.full(len(own), c), factors)
            share, free = shares[slots, own, None], np.square(rows.values[own, 1:]).sum(axis=1)
            means[own] += share * points
            squares[own] += share * (points**2 + free * factors.noise[c])
    out[1] = np.sqrt(np.maximum(out[1] - out[0] ** 2, 0)) * model.encoding.scale
    out[0] = out[0] * model.encoding.scale + model.encoding.offset
    return out
