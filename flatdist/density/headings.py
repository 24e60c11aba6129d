"""Do two lines run the same way? A heading is a unit vector, or zero for a line that has none."""

from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import inner_kernel

#: Added to the distance between headings that is allowed, so that an exact tie is within it.
TIE = 1e-9


class Turn(NamedTuple):
    """How far neighbours' headings may differ: the distance between their tips."""

    chord: float
    #: Whether a heading and its opposite differ.
    directed: bool
    degrees: float

    @classmethod
    def of(cls, degrees: float, directed: bool) -> "Turn":
        return cls(float(2 * np.sin(np.radians(degrees) / 2) + TIE), bool(directed), degrees)


def unit_vectors(steps: np.ndarray) -> np.ndarray:
    """Scale (n, d) vectors of any size to length 1. Zero stays zero."""
    largest = abs(steps).max(axis=1, keepdims=True)
    steps = steps / np.where(largest > 0, largest, 1)
    return steps / np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1)


@inner_kernel
def has_heading(headings: np.ndarray, i: int) -> bool:
    found = False
    for k in range(headings.shape[1]):
        found |= headings[i, k] != 0
    return found


@inner_kernel
def turns_away(
    headings: np.ndarray, i: int, lows: np.ndarray, highs: np.ndarray, j: int, turn: Turn
) -> bool:
    """Tell whether heading i differs by more than `turn` from every heading in box j."""
    along = against = 0.0
    for k in range(headings.shape[1]):
        along += max(lows[j, k] - headings[i, k], headings[i, k] - highs[j, k], 0.0) ** 2
        against += max(lows[j, k] + headings[i, k], -headings[i, k] - highs[j, k], 0.0) ** 2
    return (along if turn.directed else min(along, against)) > turn.chord**2
