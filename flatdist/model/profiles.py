"""Describe clusters in the data's own terms, from a sample of the rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flatdist.columns.schema import Column, Kind, cells_of
from flatdist.mixture.rows import Rows
from flatdist.model.model import Model, standardised

#: A cluster's sentence names at most this many columns, which differ from the other rows by at
#: least this many standard deviations.
MAX_TRAITS, MIN_CONTRAST = 3, 0.4
#: Clusters track a column's gaps if Cramér's V exceeds this, after allowing for chance.
MIN_ASSOCIATION = 0.3
#: Rows with a lower confidence than this are doubtful.
DOUBTFUL = 0.8


class ColumnProfile(NamedTuple):
    """One column within one cluster: its median or commonest level, and that in words."""

    typical: float | str | None
    text: str
    #: Standard deviations above the other rows.
    contrast: float
    missing: float


@dataclass(frozen=True)
class Profiles:
    model: Model
    sample: Any

    @cached_property
    def predictions(self) -> np.ndarray:
        return self.model.assign(self.sample)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.predictions[0].astype(int)

    @cached_property
    def points(self) -> np.ndarray:
        """The sample's (n, features), with gaps filled."""
        expected = self.model.expect(self._rows, with_spread=False)[0]
        return np.where(np.isnan(self._features), expected, self._features)

    @cached_property
    def _rows(self) -> Rows:
        return standardised(self.sample, self.model.schema, self.model.scaling)

    @cached_property
    def _features(self) -> np.ndarray:
        if self.sample.ndim == 3:
            return np.full(self.sample.shape[::2], np.nan)
        return self.model.schema.encode(self.sample).astype(np.float64)

    @cached_property
    def traits(self) -> dict[str, list[ColumnProfile]]:
        """By column name, each cluster's trait."""
        features = self.points if self.sample.ndim == 3 else self._features
        members = [self.labels == label for label in range(self.model.n_clusters)]
        centres = self.model.centres
        return {
            column.name: [
                _trait(column, features[:, span], own, centre[span])
                for own, centre in zip(members, centres, strict=True)
            ]
            for _, column, span in self.model.schema.used
        }

    def sentence(self, label: int) -> str:
        """Say what sets a cluster apart."""
        if self.model.n_clusters == 1:
            return "all rows alike: no cluster structure"
        columns = {column.name: column for _, column, _ in self.model.schema.used}
        ranked = sorted(columns, key=lambda name: -abs(self.traits[name][label].contrast))
        phrases = []
        for name in ranked[:MAX_TRAITS]:
            trait = self.traits[name][label]
            if abs(trait.contrast) < MIN_CONTRAST:
                break
            if columns[name].kind == Kind.CATEGORY:
                phrases.append(f"{name} is {trait.text}")
            else:
                level = "high" if trait.contrast > 0 else "low"
                phrases.append(f"{level} {name} (about {_short(trait.typical)})")
        return ", ".join(phrases) or "no single column sets it apart"

    def tracked_gaps(self) -> dict[str, float]:
        """Return the columns whose gaps depend on the cluster, with Cramér's V, strongest first."""
        counts = np.bincount(self.labels[self.labels >= 0], minlength=self.model.n_clusters)
        found = {}
        for name, traits in self.traits.items():
            rates = np.nan_to_num([trait.missing for trait in traits])
            overall = counts @ rates / max(1, counts.sum())
            if 0 < overall < 1:
                squared = counts @ (rates - overall) ** 2 / (overall * (1 - overall))
                excess = max(0, squared - 3 * (len(counts) - 1)) / counts.sum()
                found[name] = float(excess**0.5)
        strong = sorted(found.items(), key=lambda item: -item[1])
        return {name: value for name, value in strong if value > MIN_ASSOCIATION}

    def plane(self) -> np.ndarray:
        """Project the rows, (n, 2), on the plane that best shows the clusters."""
        scale = self.model.scaling.undo(np.ones((1, self.points.shape[1])), shift=False)
        points = (self.points - np.median(self.points, axis=0)) / scale
        stressed = points[self.labels >= 0] if (self.labels >= 0).any() else points.copy()
        for label in range(self.model.n_clusters):
            own = self.labels[self.labels >= 0] == label
            stressed[own] += 2 * stressed[own].sum(axis=0) / max(1, own.sum())
        some = stressed[:: 1 + len(stressed) // 1000]
        axes = np.linalg.svd(some - some.mean(axis=0), full_matrices=False)[2][:2]
        return np.pad(points @ axes.T, [(0, 0), (0, 2 - len(axes))])

    def oddest_cells(self, rows: np.ndarray) -> list[str]:
        """Name, for each of some rows, the value that lies furthest from its nearest cluster."""
        model = self.model
        seen = self._rows[rows]
        parts = [model.mixture.components[c] for c in model.mixture.weigh(seen).likeliest]
        found = []
        for row, values, part in zip(rows, seen.flats, parts, strict=True):
            distances = np.nan_to_num(np.square(values - part.centre) / part.variance)
            feature = model.scaling.columns[distances.argmax()]
            j, column = model.schema.column_of(feature)
            found.append(f"{column.name} = {_short(cells_of(self.sample, j).iloc[row])}")
        return found

    def table(self, sizes: np.ndarray, n_rows: int, stability: np.ndarray) -> pd.DataFrame:
        """Return a row for each cluster: its size, stability, sentence and typical values."""
        labels = range(self.model.n_clusters)
        head = {
            "rows": sizes,
            "share": sizes / n_rows,
            "stability": stability,
            "description": [self.sentence(label) for label in labels],
        }
        typical = {name: [t.typical for t in traits] for name, traits in self.traits.items()}
        frames = [pd.DataFrame(part, index=labels) for part in (head, typical)]
        return pd.concat(frames, axis=1).rename_axis("cluster")


def _short(value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return str(value)
    return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e15 else f"{value:.4g}"


def _trait(
    column: Column, features: np.ndarray, own: np.ndarray, centre: np.ndarray
) -> ColumnProfile:
    known = ~np.isnan(features[:, 0])
    inside, outside = features[known & own], features[known & ~own]
    missing = 1 - len(inside) / own.sum() if own.any() else np.nan
    if not len(inside):
        if own.any():
            return ColumnProfile(None, "no values", 0.0, missing)
        inside = centre[None]  # a cluster too rare to be in the sample
    contrasts = np.zeros(column.width)
    if len(outside):
        spread = np.sqrt(features[known].var(axis=0)) + 1e-300
        evidence = len(inside) / (len(inside) + 2) if own.any() else 1
        contrasts = (inside.mean(axis=0) - outside.mean(axis=0)) / spread * evidence
    if column.kind == Kind.CATEGORY:
        shares = inside.mean(axis=0)
        if column.width == 1:
            shares, contrasts = np.r_[1 - shares, shares], np.r_[-contrasts, contrasts]
        best = int(shares.argmax())
        text = f"{column.levels[best]} ({shares[best]:.0%})"
        return ColumnProfile(column.levels[best], text, max(0, contrasts[best]), missing)
    places = np.rint(np.multiply([0.25, 0.5, 0.75], len(inside) - 1)).astype(int)
    low, middle, high = column.decode(np.sort(inside[:, 0])[None, places]).tolist()
    return ColumnProfile(
        middle, f"{_short(middle)} ({_short(low)} to {_short(high)})", contrasts[0], missing
    )
