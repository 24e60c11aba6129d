"""The likelihood of codes: multinomial for categories, adjacent-category logit for ordinals."""

from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.geometry.simd import LANES, exp, load_some, numbered, total, where

#: Each component's levels lean on the whole table's as if those were this many rows.
PRIOR_ROWS = 2.0


class Levels(NamedTuple):
    """The L levels of q coded columns."""

    starts: np.ndarray  #: (q + 1,), each column's first level
    shares: np.ndarray  #: (L,), of the column's values in the whole table
    #: (L,), the standardised rank of an ordinal's level, and 0 in a category
    scores: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, starts: np.ndarray, ordered: np.ndarray) -> "Levels":
        """Describe (n, q) codes, of which the (q,) `ordered` columns are ordinals."""
        counts = np.bincount(codes.ravel(), minlength=starts[-1] + 1)[:-1] + 0.1
        shares, scores = np.empty(len(counts)), np.zeros(len(counts))
        for start, stop, is_ordinal in zip(starts[:-1], starts[1:], ordered, strict=True):
            own = shares[start:stop] = counts[start:stop] / counts[start:stop].sum()
            if is_ordinal and len(own) > 2:
                ranks = own.cumsum() - own / 2 - 0.5
                scores[start:stop] = ranks / np.sqrt(own @ ranks**2)
        return cls(starts, shares, scores)

    @property
    def ordered(self) -> np.ndarray:
        """Whether each column is an ordinal of three levels or more."""
        return self.scores[self.starts[:-1]] != 0

    @property
    def n_parameters(self) -> float:
        """What one more component adds."""
        columns = np.repeat(np.arange(len(self.ordered)), np.diff(self.starts))
        seen = np.bincount(columns, self.shares > 0.005, len(self.ordered))
        return float(np.where(self.ordered, 1, seen - 1).sum())


@kernel
def log_probabilities(codes: np.ndarray, candidates: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return the (C, n) sums of table[candidate, code] over each row's (n, q) codes."""
    out = np.zeros(candidates.shape, np.float32)
    for slot in range(len(candidates)):
        for i in range(len(codes)):
            c = candidates[slot, i]
            if c >= 0:
                own, total = table[c], np.float32(0)
                for j in range(codes.shape[1]):
                    total += own[np.uint32(codes[i, j])]
                out[slot, i] = total
    return out


@kernel
def count_levels(
    codes: np.ndarray, candidates: np.ndarray, shares: np.ndarray, counts: np.ndarray
) -> None:
    """Add each row's (C, n) shares to counts[candidate, code]."""
    for slot in range(len(candidates)):
        for i in range(len(codes)):
            c = candidates[slot, i]
            if c >= 0:
                own, share = counts[c], shares[slot, i]
                for j in range(codes.shape[1]):
                    own[np.uint32(codes[i, j])] += share


@kernel
def fit_levels(counts: np.ndarray, levels: Levels) -> np.ndarray:
    """Return the (K, L + 1) log-probabilities with the highest posterior, and 0 for a gap.

    An ordinal has p(l) ∝ share(l) exp(θ score(l)), with the θ that gives the counts' mean score.
    """
    table, logs = np.zeros(counts.shape, np.float32), np.log(levels.shares)
    shares, scores = levels.shares.astype(np.float32), levels.scores.astype(np.float32)
    for c in range(len(counts)):
        for j in range(len(levels.starts) - 1):
            start, stop = levels.starts[j], levels.starts[j + 1]
            n_rows, mean = PRIOR_ROWS, 0.0
            for level in range(start, stop):
                n_rows += counts[c, level]
                mean += counts[c, level] * levels.scores[level]
            if levels.scores[start] == 0:
                for level in range(start, stop):
                    count = counts[c, level] + PRIOR_ROWS * levels.shares[level]
                    table[c, level] = np.log(count / n_rows)
                continue
            tilt, norm = _tilt(shares[start:stop], scores[start:stop], mean / n_rows)
            for level in range(start, stop):
                table[c, level] = logs[level] - norm + tilt * levels.scores[level]
    return table


@kernel
def _tilt(shares: np.ndarray, scores: np.ndarray, target: float) -> tuple[float, float]:
    """Find θ by Newton's method, in bounded steps. Also return log Σ share exp(θ score)."""
    n, tilt, step, mass, top = len(shares), 0.0, target, 1.0, 0.0
    for _ in range(50):
        tilt += max(-1.0, min(step, 1.0))
        mass = first = second = 0.0
        top = max(tilt * scores[0], tilt * scores[-1])
        for at in range(0, n, LANES):
            own = load_some(scores, at, n - at)
            terms = where(
                numbered() < n - at, load_some(shares, at, n - at) * exp(own * tilt - top), 0
            )
            own = where(numbered() < n - at, own, 0)
            mass += total(terms)
            first += total(terms * own)
            second += total(terms * own * own)
        step = (target - first / mass) / (second / mass - (first / mass) ** 2 + 1e-9)
        if abs(step) < 1e-4:
            break
    return tilt, np.log(mass) + top
