"""The paper's Algorithm 1 after its density stage: flats follow their midpoints."""

import numpy as np

from flatdist.pairs.partners import complete, mean_midpoints


def complete_midpoints(
    flats: np.ndarray, pairs: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a point on each flat, and the midpoints with their unknown coordinates filled in.

    Both come from the flats' other midpoints.
    """
    both_ways = np.concatenate([pairs, pairs[:, ::-1]])
    positions = mean_midpoints(both_ways, np.concatenate([points, points]), len(flats))
    completed = complete(flats, positions)
    return completed, np.where(points == points, points, completed[pairs].mean(axis=1))


def vote(pairs: np.ndarray, labels: np.ndarray, n_flats: int) -> np.ndarray:
    """Give each flat the commonest label among its midpoints, or −1 if none has one."""
    ballots = np.column_stack([pairs.ravel(), labels.repeat(2)])
    ballots, counts = np.unique(ballots[ballots[:, 1] >= 0], axis=0, return_counts=True)
    chosen = np.full(n_flats, -1)
    flats, choices = ballots[np.argsort(counts, kind="stable")].T
    chosen[flats] = choices
    return chosen
