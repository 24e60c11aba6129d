"""The judge: a candidate's score is its expected agreement with the right answer.

Each candidate is taken to be right with a probability ∝ exp(Σ weight × term), and "no groups" with
one from a logistic regression. `python -m jobs.judge` fits both sets of weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from flatdist.density.hierarchy import CORE_NEIGHBOURS
from flatdist.selection.agreement import Comparison
from flatdist.selection.borders import Measures

#: The log-odds for each unit of a candidate's terms. `terms` says what they are.
WEIGHTS = {
    "saddle": 8.3,
    "flat saddle": 13.5,
    "cut": -33.2,
    "fit": 2.4,
    "roundness": -1.2,
    "evenness": 22.8,
    "centrality": 12.3,
    "mixtures": 41.4,
}
#: The same for there being groups at all. `signs` says what they are.
GROUP_WEIGHTS = {
    "constant": -15.04,
    "category": 6.06,
    "valley": 2.88,
    "saddle": 5.8,
    "two densities": 14.33,
    "pattern": -49.16,
    "fit": 1.25,
    "roundness": -1.52,
    "agreement": 4.86,
    "recurrence": 6.05,
    "asymmetry": -1.09,
    "asymmetry × contrast": 5.95,
    "asymmetry × cut": 2.49,
}
#: Mixtures are weighed by their BIC as if there were this many rows. The table's own number would
#: give all the weight to one, which is too much trust in a model that is never exactly right.
TRUSTED_ROWS = 10
#: The z of asymmetry from which it counts, and beyond which it counts no more.
ASYMMETRY = 1.5, 5.5
#: Likewise for roundness, which is unbounded for clusters that are points, or share a centre.
ROUNDNESS = -2.0, 4.0
#: A cluster is separated if its valley has this z, or its saddle this log ratio, and far if both.
CLEAR_Z, CLEAR_SADDLE = 3.0, 0.8
#: Two candidates that agree this well differ by a few small clusters, or by a cut through one.
FINER, COARSER = 0.8, 0.98


class Tests(NamedTuple):
    """What the signs of groups need beside the candidates' measures."""

    asymmetry: float
    related_category: bool
    #: See `background.two_densities`.
    two_densities: float
    #: (m,), the share of the gaps' variance that each candidate explains
    patterns: np.ndarray
    #: (m,), which method proposed each candidate
    sources: np.ndarray


class Verdict(NamedTuple):
    """By candidate, and of the sample."""

    counts: np.ndarray
    #: The expected adjusted Rand index with the right answer, if there are groups.
    agreement: np.ndarray
    #: The rows of its smallest cluster.
    smallest: np.ndarray
    #: Whether few rows lie between any two of its clusters.
    separated: np.ndarray
    #: The probability that there are no groups.
    doubt: float
    n_rows: int = 1

    @classmethod
    def of_no_candidates(cls) -> "Verdict":
        return cls(np.empty(0, int), np.empty(0), np.empty(0), np.empty(0, bool), 1.0)

    @property
    def scores(self) -> np.ndarray:
        return (1 - self.doubt) * self.agreement

    @property
    def winner(self) -> int | None:
        """The candidate with the best score, or None if "no groups" has it."""
        return int(self.agreement.argmax()) if self.scores.max(initial=0) > self.doubt else None

    def best(self, count: int) -> int | None:
        """Return the best candidate with so many clusters, if there is one, and if possible one
        that `is_sound`."""
        some = np.flatnonzero(self.counts == count)
        return max(some.tolist(), key=lambda c: (self.is_sound(c), self.agreement[c]), default=None)

    def is_sound(self, candidate: int) -> bool:
        """Tell whether it has won, or each of its clusters has the rows to hold a component."""
        return bool(self.smallest[candidate] >= CORE_NEIGHBOURS or candidate == self.winner)


def terms(
    measures: Sequence[Measures],
    comparisons: Sequence[Comparison],
    costs: np.ndarray,
    n_directions: int,
) -> dict[str, np.ndarray]:
    """Return each term of each candidate."""
    rows, best_fit = [], max(own.fit for own in measures)
    likely, flat = softmax(-TRUSTED_ROWS * costs.clip(max=1e30)), min(1, 2 / n_directions)
    overlap = np.mean([own.cut for own in measures])
    for own, (agreement, inner) in zip(measures, comparisons, strict=True):
        shares = own.shares
        saddle = shares @ (own.saddles - inner)
        rows.append(
            {
                # How much clearer the clusters' borders are than the borders within them.
                "saddle": saddle,
                # In few directions, radii tell the density well, and shapes are seldom normal.
                "flat saddle": saddle * flat,
                "cut": own.cut,
                "fit": -np.log1p(best_fit - own.fit),
                "roundness": own.roundness,
                "evenness": -shares @ np.log(shares) / np.log(len(shares)),
                "centrality": agreement.mean(),
                # Mixtures know overlap, and the graph knows shape.
                "mixtures": agreement @ likely * overlap * (1 - flat),
            }
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def signs(
    measures: Sequence[Measures], scores: np.ndarray, agreement: np.ndarray, tests: Tests
) -> dict[str, float]:
    """Return the signs of groups, from each candidate's score and `agreement` with the best."""
    winner = int(scores.argmax())
    best, counts = measures[winner], np.array([len(own.sizes) for own in measures])
    rivals = np.unique(tests.sources[counts >= len(best.sizes)])
    # Fills can make borders between rows with different gaps.
    real = 1 - tests.patterns
    asymmetry = np.clip(tests.asymmetry, *ASYMMETRY) - ASYMMETRY[0]
    return {
        "constant": 1.0,
        "category": float(tests.related_category),
        "valley": np.max([own.shares @ np.log1p(own.deviates) for own in measures] * real),
        "saddle": best.shares @ best.saddles * real[winner],
        "two densities": tests.two_densities * real[winner],
        "pattern": tests.patterns[winner] ** 2,
        "fit": best.fit,
        "roundness": np.clip(best.roundness, *ROUNDNESS),
        "agreement": scores.max(),
        # Each source cuts one cloud in its own way.
        "recurrence": np.mean([agreement[tests.sources == own].max() for own in rivals]),
        # One bent cloud is asymmetric too, but its pieces are equally dense, and barely touch.
        "asymmetry": asymmetry,
        "asymmetry × contrast": asymmetry * np.mean([own.contrast for own in measures]),
        "asymmetry × cut": asymmetry * np.mean([own.cut for own in measures]),
    }


def expected_agreement(
    own_terms: dict[str, np.ndarray], comparisons: Sequence[Comparison], allowed: np.ndarray
) -> np.ndarray:
    """Weigh the `allowed` candidates by their terms. The others get the score 0."""
    odds = sum(weight * own_terms[name] for name, weight in WEIGHTS.items())
    chances = softmax(np.where(allowed, odds, -1e30))
    return allowed * np.array([own.agreement @ chances for own in comparisons]).clip(0, 1)


def doubt(own_signs: dict[str, float]) -> float:
    return float(expit(-sum(weight * own_signs[name] for name, weight in GROUP_WEIGHTS.items())))


def is_separated(own: Measures) -> bool:
    return bool(_clear(own).any(axis=0).all())


def with_far_clusters(
    scores: np.ndarray, measures: Sequence[Measures], agreement: np.ndarray, least_rows: float
) -> np.ndarray:
    """Let the best candidate trade scores with a similar one whose clusters all lie far apart.

    The Rand index hardly notices a rare cluster, or one wrong cut among a hundred clusters.
    `agreement` is that with the best candidate.
    """
    far = np.array([_clear(own).all() and own.sizes.min() >= least_rows for own in measures])
    counts, best = np.array([len(own.sizes) for own in measures]), int(scores.argmax())
    similar = (counts > counts[best]) & (agreement > FINER)
    similar |= (agreement > COARSER) & (not is_separated(measures[best]))
    if not len(some := np.flatnonzero(far & similar)):
        return scores
    finest, scores = some[np.lexsort((scores[some], counts[some]))[-1]], scores.copy()
    scores[[best, finest]] = scores[[finest, best]]
    return scores


def _clear(own: Measures) -> np.ndarray:
    return np.array([own.deviates > CLEAR_Z, own.saddles > CLEAR_SADDLE])
