"""Answers that are worth seeing beside the chosen one, and what they make of its clusters."""

from typing import Any, NamedTuple

import numpy as np

from flatdist.model import naming
from flatdist.model.model import Model
from flatdist.model.profiles import Profiles
from flatdist.model.settings import Settings
from flatdist.model.tally import Quotas, Tally
from flatdist.selection.agreement import adjusted_rand

#: Answers that are shown beside the chosen one.
N_OTHERS = 2
#: An answer tells little beside one with which it has this adjusted Rand index, unless their
#: numbers of clusters differ by this factor, as the index hardly notices small clusters.
ALIKE, FINER = 0.8, 1.4


class Alternative(NamedTuple):
    #: The number that gives it.
    n_clusters: int
    #: Of a sample of the rows.
    profiles: Profiles
    #: (its clusters, the chosen clusters): the weight of the sampled rows that are in both
    shared: np.ndarray


def most_distinct(
    n_chosen: int, labels: dict[int, np.ndarray], scores: dict[int, float]
) -> list[int]:
    """Pick other numbers of clusters in turn: the best that is unlike all so far, or else the best.

    `labels` has those of the same rows for each number, the chosen one too.
    """
    shown = [n_chosen]

    def alike(a: int, b: int) -> bool:
        return max(a, b) < FINER * min(a, b) and adjusted_rand(labels[a], labels[b]) >= ALIKE

    def merit(k: int) -> tuple[bool, float]:
        return not any(alike(k, other) for other in shown), scores[k]

    for _ in range(min(N_OTHERS, len(labels) - 1)):
        shown.append(max((k for k in labels if k not in shown), key=merit))
    return shown[1:]


def described(
    k: int, other: Model, chosen: Model, block: Any, weights: np.ndarray | None
) -> Alternative:
    """Describe another model's clusters from random rows of the table."""
    predictions = other.assign(block)
    tally = Tally.of(block, weights, 0, predictions, Quotas.of(other, 0, weighted=True))
    other = naming.named(other, tally, Settings(k), 1)
    labels = np.array([-2, -1, *other.label_map])[predictions[0].astype(int) + 2]
    shared = naming.crossed(labels, chosen.assign(block)[0], other.classes, chosen.classes, weights)
    return Alternative(k, Profiles(other, naming.relabelled(tally, other)), shared[2:, 2:])
