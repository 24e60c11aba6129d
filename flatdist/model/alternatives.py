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
#: An answer with this adjusted Rand index with one that is shown is too like it to tell much.
ALIKE = 0.8


class Alternative(NamedTuple):
    #: The number that gives it.
    n_clusters: int
    #: Of a sample of the rows.
    profiles: Profiles
    #: (its clusters, the chosen clusters): the weight of the sampled rows that are in both
    shared: np.ndarray


def most_distinct(
    chosen: np.ndarray, labels: dict[int, np.ndarray], scores: dict[int, float]
) -> list[int]:
    """Pick numbers of clusters in turn: the best that is unlike all so far, or else the best."""
    shown, found = [chosen], list[int]()
    for _ in range(min(N_OTHERS, len(labels))):
        merits = {
            k: (all(adjusted_rand(own, other) < ALIKE for other in shown), scores[k])
            for k, own in labels.items()
            if k not in found
        }
        found.append(max(merits, key=merits.__getitem__))
        shown.append(labels[found[-1]])
    return found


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
