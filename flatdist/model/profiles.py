"""Describe clusters in the data's own terms, from a sample of each one's rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from flatdist.columns.audit import MAX_LEVELS
from flatdist.columns.schema import Kind
from flatdist.density.graph import membership
from flatdist.model.contrasts import Contrasts, Strata, contrasts
from flatdist.model.model import Model
from flatdist.model.plane import completed
from flatdist.model.tally import Kept, Tally
from flatdist.model.words import Phrase, percent, short

#: A description names at most this many columns, whose Cliff's δ, or difference in a share, is at
#: least this.
MAX_TRAITS, MIN_CONTRAST = 3, 0.2
#: Lying in the middle says less than lying at one end, and counts this much.
MIDDLE_WEIGHT = 0.8
#: A cluster is neither high nor low if over this share of the others lie clearly on each side.
MAX_BEYOND = 0.25
#: A trait needs this many values in the cluster and outside it, or those of half of the rows.
MIN_VALUES = 20
#: A figure in a table says how many values it rests on if fewer than the first share of the rows
#: have one, and a figure in a sentence if fewer than the second.
MOSTLY_KNOWN, HALF_KNOWN = 0.8, 0.5
#: Clusters track a column's gaps if one's share of gaps differs by this from the others' share.
MIN_GAP_CONTRAST = 0.25
#: Clusters restate a column whose value gives the cluster of this share of the rows of each.
RESTATED_SHARE = 0.95
#: A column restates nothing if it has fewer rows than this for each of its values.
ROWS_PER_VALUE = 5
#: What a cluster may be in a column. `RAISED` is high with the same median, as amounts often 0 are.
HIGH, LOW, RAISED, LOWERED, MIDDLE, LEVEL = range(6)


class Restated(NamedTuple):
    """A coded column whose value alone gives the cluster."""

    column: str
    #: Of the clustered rows that have a value, the share for which it does.
    share: float
    #: Whether no other column sets any cluster apart.
    alone: bool


@dataclass(frozen=True)
class Profiles:
    """A cluster is given by its place in `model.classes`, and a column by its feature's number."""

    model: Model
    tally: Tally

    @cached_property
    def _kept(self) -> Kept:
        return self.tally.kept.take(np.flatnonzero(self.tally.kept.labels >= 0))

    @cached_property
    def strata(self) -> Strata:
        places = np.searchsorted(self.model.classes, self._kept.labels)
        return Strata.of(places, self._kept.weights, self.tally.counts[1, 2:], self.tally.sizes)

    @cached_property
    def _kinds(self) -> np.ndarray:
        return np.array([column.kind.value for column in self.model.schema.features])

    @cached_property
    def _features(self) -> np.ndarray:
        model, features = self.model, self.model.schema.read(self._kept.block)
        if features.ndim == 2:
            return features
        points = completed(model, model.rows(features))[0]
        return points * model.encoding.scale + model.encoding.offset

    @cached_property
    def contrasts(self) -> Contrasts:
        if not self.model.n_clusters:
            return Contrasts(*np.empty((len(Contrasts._fields), len(self._kinds), 0)))
        coded = np.isin(self._kinds, [Kind.CATEGORY, Kind.ORDINAL])
        return contrasts(self._features, coded, self.strata)

    @cached_property
    def n_known(self) -> np.ndarray:
        """(columns, k): the values that each cluster's sample has."""
        known = self._features == self._features
        return (membership(self.strata.places.astype(int)) @ known).T.astype(int)

    @cached_property
    def _n_sampled(self) -> np.ndarray:
        return self.strata.counts

    def basis(self, f: int, c: int, enough: float = MOSTLY_KNOWN) -> str:
        """Say how many values a figure rests on, or return "" if enough rows have one."""
        known, rows = self.n_known[f, c], self._n_sampled[c]
        sampled = " sampled" * bool(rows < self.tally.counts[0, 2 + c])
        return f"known for {known:,} of {rows:,}{sampled}" * bool(known < enough * rows)

    def level_shares(self, f: int) -> tuple[list[str], np.ndarray]:
        """Return the levels of a column that `has_levels`, and their (levels, k) shares."""
        known = (values := self._features[:, f]) == values
        levels, codes = np.unique(values[known], return_inverse=True)
        sums = np.zeros((len(levels), self.model.n_clusters))
        np.add.at(sums, (codes, self.strata.places[known]), self.strata.weights[known])
        names = [str(self._spelt(f, 0, level)) for level in levels]
        return names, sums / np.maximum(sums.sum(axis=0), 1e-300)

    @cached_property
    def by_level(self) -> np.ndarray:
        """Whether each column is told by shares: a category, or a yes/no column."""
        two = (self.contrasts.n_values == 2).any(axis=1)
        return (self._kinds == Kind.CATEGORY) | ((self._kinds == Kind.ORDINAL) & two)

    @cached_property
    def has_levels(self) -> np.ndarray:
        """Whether each column is a category or an ordinal, with few enough values to list."""
        few = (self.contrasts.n_values <= MAX_LEVELS + 1).all(axis=1)
        return few & np.isin(self._kinds, [Kind.CATEGORY, Kind.ORDINAL])

    def _errors(self, variances: np.ndarray) -> np.ndarray:
        """Turn the (…, k) variances of clusters' means into standard errors of contrasts."""
        shares = self.strata.shares
        others = self.strata.elsewhere(variances * shares) / np.maximum(1 - shares, 1e-12) ** 2
        return np.sqrt(variances + others)

    @cached_property
    def _effective_rows(self) -> np.ndarray:
        """Kish's number of rows in each cluster's sample."""
        return 1 / np.bincount(self.strata.places, self.strata.weights**2)

    @cached_property
    def _traits(self) -> tuple[np.ndarray, np.ndarray]:
        """What each cluster is in each column, and how strongly: 0 unless the sample shows it."""
        own = self.contrasts
        if self.model.n_clusters < 2:
            return np.full(own.shift.shape, HIGH), np.zeros(own.shift.shape)
        least, most = (end.reduce(own.median, 1, keepdims=True) for end in (np.fmin, np.fmax))
        below = np.array([(own.median < edge[:, None]).sum(1) for edge in own.lower.T]).T
        above = np.array([(own.median > edge[:, None]).sum(1) for edge in own.upper.T]).T
        between = np.minimum(below, above) > MAX_BEYOND * (self.model.n_clusters - 1)
        # δ weighs the other clusters by their size, so beside a large one the middle would be low.
        middle = np.where(between, np.fmax(own.centrality, abs(own.shift)), own.centrality)
        options = np.nan_to_num(
            [
                own.shift * ((own.median > least) & ~between),
                -own.shift * ((own.median < most) & ~between),
                own.shift * ((own.median == least) & (own.upper > own.median)),
                -own.shift * ((own.median == most) & (own.lower < own.median)),
                middle * MIDDLE_WEIGHT * ((least < own.lower) & (own.upper < most)),
                own.marker_share - own.marker_elsewhere,
            ]
        )
        options[:LEVEL, self.by_level] = options[LEVEL, ~self.by_level] = 0
        n_known = own.present * self._effective_rows
        unseen = 1 - self.strata.counts / self.tally.sizes
        # δ varies by at most 1 / 3n, and the best of F columns is about √(2 ln F) errors too high.
        errors = self._errors(unseen / (3 * np.maximum(n_known, 1)))
        margins = np.sqrt(2 * np.log(20 + len(own.shift))) * errors
        strengths = options.max(axis=0) * n_known / (n_known + 1)
        shown = (strengths >= MIN_CONTRAST) & (strengths > margins)
        for known, rows in (
            (self.n_known, self.strata.counts),
            (self.n_known.sum(1)[:, None] - self.n_known, len(self._features) - self.strata.counts),
        ):
            shown &= known >= np.minimum(MIN_VALUES, rows / 2)
        return options.argmax(axis=0), np.where(shown, strengths - margins, 0)

    @property
    def strengths(self) -> np.ndarray:
        """(columns, k): how far each column sets each cluster apart, from 0 to 1."""
        return self._traits[1]

    def _spelt(self, f: int, c: int, value: float) -> Phrase:
        levels = self.model.schema.features[f].levels
        if not levels:
            spread = self.contrasts.upper[f, c] - self.contrasts.lower[f, c]
            return Phrase(short(value, spread))
        if value >= len(levels):
            return Phrase("a rare level")
        return Phrase("{}", (levels[int(value)],))

    def _trait(self, f: int, c: int) -> Phrase:
        own, trait = self.contrasts, self._traits[0][f, c]
        name = Phrase("{}", (self.model.schema.features[f].name,))
        end = f"; {basis})" if (basis := self.basis(f, c, HALF_KNOWN)) else ")"
        if trait == LEVEL:
            here, there = percent(own.marker_share[f, c]), percent(own.marker_elsewhere[f, c])
            words = f"{{}} is more often {{}} ({here} against {there}"
            words = f"{{}} is {{}} ({here}" if own.marker_share[f, c] > 0.5 else words
            return Phrase.of(words + end, name, self._spelt(f, c, own.marker[f, c]))
        words, values = {
            HIGH: ("high {} (about {}", own.median),
            LOW: ("low {} (about {}", own.median),
            RAISED: ("often high {} (a quarter at {} or above", own.upper),
            LOWERED: ("often low {} (a quarter at {} or below", own.lower),
            MIDDLE: ("mid-range {} (about {}", own.median),
        }[trait]
        return Phrase.of(words + end, name, self._spelt(f, c, values[f, c]))

    @cached_property
    def descriptions(self) -> list[Phrase]:
        """Say what sets each cluster apart from the other clusters."""
        if self.model.n_clusters < 2:
            return [Phrase("the only cluster")] * self.model.n_clusters
        found, restated = [], self.restated
        for c, strengths in enumerate(self.strengths.T):
            merits = strengths * (3 + self.contrasts.present[:, c])  # of two alike, the fuller
            best = np.argsort(-merits, kind="stable")[:MAX_TRAITS].tolist()
            traits = [self._trait(f, c) for f in best if strengths[f]]
            parts = [Phrase.joined(traits or [Phrase("no single column stands out")])]
            parts += [Phrase("the clusters restate {}", (restated.column,))] if restated else []
            found.append(Phrase.joined(parts, "; "))
        return found

    def cell(self, f: int, c: int) -> tuple[Phrase, float]:
        """Return a column's values in a cluster, and its strength, which is negative if low."""
        own, trait, strength = self.contrasts, self._traits[0][f, c], self.strengths[f, c]
        if not own.present[f, c]:
            return Phrase("no values"), 0.0
        if not self.by_level[f]:
            values = (self._spelt(f, c, q[f, c]) for q in (own.median, own.lower, own.upper))
            sign = (trait in (HIGH, RAISED)) - (trait in (LOW, LOWERED))
            return Phrase.of("{} ({} to {})", *values), sign * strength
        shares = {own.mode[f, c]: own.mode_share[f, c]}
        shares |= {own.marker[f, c]: own.marker_share[f, c]} if strength else {}
        parts = (Phrase.of(f"{{}} ({percent(s)})", self._spelt(f, c, v)) for v, s in shares.items())
        return Phrase.joined(parts), strength

    @cached_property
    def restated(self) -> Restated | None:
        own = self.contrasts
        if self.model.n_clusters < 2:
            return None
        known = own.present * self.strata.shares
        shares = np.nansum(own.recall * known, axis=1) / (known.sum(axis=1) + 1e-300)
        shares *= (own.recall >= RESTATED_SHARE).all(axis=1) & (known.sum(axis=1) > 0.5)
        shares *= ROWS_PER_VALUE * own.n_values[:, 0] <= own.present @ self.strata.counts
        if not shares[f := int(shares.argmax())]:
            return None
        alone = not np.delete(self.strengths, f, axis=0).any()
        return Restated(self.model.schema.features[f].name, round(float(shares[f]), 12), alone)

    @cached_property
    def gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """The (columns, k) share of gaps in each cluster, and in all other clusters."""
        here = (1 - self.contrasts.present).round(12).clip(0)
        if self.model.n_clusters < 2:
            return here, here
        return here, self.strata.elsewhere(here) / (1 - self.strata.shares)

    @cached_property
    def tracks_gaps(self) -> np.ndarray:
        """(columns, k): whether the share of gaps is far from that elsewhere, and beyond chance."""
        here, there = self.gaps
        if self.model.n_clusters < 2:
            return np.zeros(here.shape, bool)
        overall = (here @ self.strata.shares).clip(0, 1)[:, None]
        errors = self._errors(overall * (1 - overall) / self._effective_rows)
        chance = (1 + np.sqrt(2 * np.log(here.size))) * errors + 1 / self._effective_rows
        return abs(here - there) >= np.maximum(MIN_GAP_CONTRAST, chance)

    def tracked_gaps(self) -> dict[str, float]:
        """Return the columns whose gaps depend on the cluster, with Cramér's V, strongest first."""
        found = {}
        for f in np.flatnonzero(self.tracks_gaps.any(axis=1)):
            rates, shares = self.gaps[0][f], self.strata.shares
            overall = rates @ shares
            squared = shares @ (rates - overall) ** 2 / (overall * (1 - overall))
            found[self.model.schema.features[f].name] = float(squared**0.5)
        return dict(sorted(found.items(), key=lambda item: -item[1]))

    def table(self, stability: np.ndarray) -> pd.DataFrame:
        """Return a row for each cluster: its size, stability, description and typical values."""
        own, columns = self.contrasts, self.model.schema.features
        head = {
            "rows": self.tally.sizes,
            "share": self.tally.shares,
            "stability": stability,
            "description": list(map(str, self.descriptions)),
        }
        values = np.where((self._kinds == Kind.CATEGORY)[:, None], own.mode, own.median)
        words = {f: column.spell(values[f]) for f, column in enumerate(columns) if column.levels}
        typical = pd.DataFrame(values.T).drop(columns=list(words))
        typical = pd.concat([typical, pd.DataFrame(words)], axis=1).sort_index(axis=1)
        typical = typical.set_axis([column.name for column in columns], axis=1)
        table = pd.concat([pd.DataFrame(head), typical], axis=1)
        return table.set_axis(pd.Index(self.model.classes, name="cluster"))
