"""Lines that are neighbours only if they also run the same way, as the engine's items."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from flatdist.density.headings import Turn, unit_vectors
from flatdist.density.polylines import PROPOSAL_MARGIN, build_tubes
from flatdist.density.tubes import Polylines, Tubes
from flatdist.errors import FlatdistError
from flatdist.geometry.lines import Lines
from flatdist.geometry.parts import MAX_CUTS, Parts, cut_into_parts

#: Coordinates may be this many times α, and the squares of their ratio stay finite.
MAX_RATIO = 1e140
#: A proposed α makes this share of the parts core. It is under that for whole lines, since the
#: start and the end of a track are seldom on a common route.
PROPOSAL_SHARE = 0.5
#: The search starts at this many times the tracks' jitter, under which directions are unreliable.
JITTERS = 6.0


def check_turn(angle: Any, directed: Any) -> Turn | None:
    """Return how far neighbours may turn, or None if direction does not count."""
    if not isinstance(directed, bool | np.bool_):
        raise FlatdistError(f"directed must be True or False, not {directed!r}.")
    if angle is None:
        if directed:
            raise FlatdistError("directed needs an angle by which neighbours may differ. Try 20.")
        return None
    if isinstance(angle, bool) or not isinstance(angle, Real) or not 0 <= float(angle) <= 180:
        raise FlatdistError(f"angle must be from 0 to 180 degrees, not {angle!r}.")
    return Turn.of(float(angle), bool(directed))


def build_routes(
    lines: Lines, turn: Turn, alpha: Any, volume: Any = None, density: Any = None
) -> tuple[Polylines, Tubes, Parts | None]:
    """Return the items, their neighbour test and, if there are polylines, the parts they became."""
    if lines.places is None and len(lines) == len(lines.origin):
        items, test = build_tubes(lines, alpha, volume, density)
        headings = unit_vectors(lines.direction[np.argsort(lines.items)])
        return replace(items, headings=headings), replace(test, turn=turn), None
    if volume is not None or density is not None or not isinstance(alpha, Real):
        raise FlatdistError(
            "With angle, tracks and polylines are cut into parts by one distance. Give one number "
            "as alpha, and no volume or density."
        )
    if not 0 < float(alpha) < np.inf:
        raise FlatdistError(f"alpha must be positive and finite, not {alpha}.")
    if lines.priors or (lines.extent != [0, 1]).any():
        raise FlatdistError(
            "With angle, polylines can be clustered only with segments. Drop the rest."
        )
    if (most := max(abs(lines.origin).max(), abs(lines.direction).max())) / MAX_RATIO > alpha:
        raise FlatdistError(
            f"The coordinates reach {most:g}, too far for a neighbourhood of {alpha} to be "
            "measured. Drop the stray lines, or raise alpha."
        )
    parts = cut_into_parts(lines, float(alpha), turn.degrees)
    items, test = build_tubes(parts.lines, alpha, None, None)
    items = replace(items, headings=unit_vectors(parts.courses), tracks=parts.tracks)
    return items, replace(test, turn=turn), parts


def _jitter(lines: Lines) -> float:
    """Return how far a point usually lies to the side of the line between its two neighbours."""
    moving = lines.direction.any(axis=1)
    steps, follows = lines.direction[moving], np.diff(lines.items[moving]) == 0
    first, second = steps[:-1][follows], steps[1:][follows]
    ways = unit_vectors(first + second)
    aside = first - ways * (first * ways).sum(axis=1, keepdims=True)
    return float(np.median(np.hypot.reduce(abs(aside), axis=1))) if len(aside) else 0.0


def propose_route_alpha(lines: Lines, cardinality: int, turn: Turn) -> float:
    """Suggest a distance at which half of the parts are core, or failing that the most are.

    The parts change with α, so their share can fall again, and α is raised step by step.
    """
    lengths = np.hypot.reduce(abs(lines.direction), axis=1)
    if not lengths.any():
        raise FlatdistError("No line has a direction. Leave out angle, or check the tracks' ids.")
    alpha = float(np.median(lengths[lengths > 0])) / MAX_CUTS
    alpha = alpha if lines.places is None else max(alpha, JITTERS * _jitter(lines))
    extent = float(np.ptp(lines.origin, axis=0).max() + lengths.max())
    best, most = alpha, 0.0
    while alpha < extent and most < PROPOSAL_SHARE:
        items, test, _ = build_routes(lines, turn, alpha)
        index = test.index(items)[0]
        moving, asked = np.flatnonzero(index.headings.any(axis=1)), np.zeros(len(items))
        asked[moving[:: 1 + len(moving) // 1000]] = max(2, min(cardinality, len(lines)))
        core = (test.count(index, index, asked, asked) >= asked)[asked > 0]
        if core.size and core.mean() > most:
            best, most = alpha, core.mean()
        alpha *= 2 if most < PROPOSAL_SHARE / 8 else 2**0.5
    return float(f"{PROPOSAL_MARGIN * best:.2g}")
