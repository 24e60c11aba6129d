"""DeLi on the density engine."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from flatdist.density.paths import Path, trace_paths
from flatdist.density.polylines import build_tubes, propose_alpha, typical_reach
from flatdist.density.routes import build_routes, check_turn, propose_route_alpha
from flatdist.errors import FlatdistError
from flatdist.execution.density import cluster_by_density
from flatdist.execution.table import Table
from flatdist.geometry.lines import Lines
from flatdist.model.settings import require_count


@dataclass(frozen=True)
class LineClusters:
    #: By item or, for tracks that were cut into parts, by point.
    labels: np.ndarray
    core: np.ndarray
    n_clusters: int
    #: The lines or parts that were clustered, and each one's course, label and item.
    pieces: Lines
    piece_courses: np.ndarray
    piece_labels: np.ndarray
    piece_items: np.ndarray
    #: The usual radius of a neighbourhood.
    reach: float

    @cached_property
    def paths(self) -> list[Path]:
        return trace_paths(self.pieces, self.piece_courses, self.piece_labels, self.reach)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Count the items that have a piece in each cluster."""
        inside, width = self.piece_labels >= 0, self.piece_items.max() + 1
        pairs = pd.unique(self.piece_labels[inside] * width + self.piece_items[inside])
        return np.bincount(pairs // width)


def check_lines(lines: Any, cardinality: Any) -> None:
    require_count("cardinality", cardinality)
    if not isinstance(lines, Lines):
        raise FlatdistError("DeLi takes Lines. Build them with Lines.segments(start, end).")
    if not len(lines):
        raise FlatdistError("There are no lines. Give at least one.")


def suggest_alpha(
    lines: Lines, cardinality: int, angle: Any = None, directed: Any = False
) -> float:
    check_lines(lines, cardinality)
    if (turn := check_turn(angle, directed)) is None:
        return propose_alpha(lines, cardinality)
    return propose_route_alpha(lines, cardinality, turn)


def cluster_lines(
    lines: Lines,
    cardinality: int,
    alpha: Any,
    volume: Any = None,
    density: Any = None,
    angle: Any = None,
    directed: Any = False,
) -> LineClusters:
    """Cluster lines, with the parameters of `flatdist.DeLi`."""
    check_lines(lines, cardinality)
    if (turn := check_turn(angle, directed)) is None:
        (items, test), parts = build_tubes(lines, alpha, volume, density), None
    else:
        items, test, parts = build_routes(lines, turn, alpha, volume, density)
    found = cluster_by_density(Table.whole(items), test, cardinality, grouped=parts is not None)
    labels, core, n = found.labels.collect(), found.core.collect(), found.n_clusters
    reach = typical_reach(alpha, volume, lines.n_dimensions)
    if parts is None:
        pieces = (lines, lines.direction, labels[lines.items], lines.items)
        return LineClusters(labels, core, n, *pieces, reach)
    if lines.places is None:
        chosen = parts.main(labels, core)
    else:
        chosen = parts.holders.ravel()[lines.places]
    pieces = (parts.lines, parts.courses, labels, parts.tracks)
    return LineClusters(labels[chosen], core[chosen], n, *pieces, reach)
