"""DeLi on the density engine."""

from typing import Any

from flatdist.density.polylines import build_tubes
from flatdist.errors import FlatdistError
from flatdist.execution.density import Clusters, cluster_by_density
from flatdist.execution.table import Table
from flatdist.geometry.lines import Lines
from flatdist.model.settings import require_count


def check_lines(lines: Any, cardinality: Any) -> None:
    require_count("cardinality", cardinality)
    if not isinstance(lines, Lines):
        raise FlatdistError("DeLi takes Lines. Build them with Lines.segments(start, end).")
    if not len(lines):
        raise FlatdistError("There are no lines. Give at least one.")


def cluster_lines(
    lines: Lines, cardinality: int, alpha: Any, volume: Any = None, density: Any = None
) -> Clusters:
    """Cluster lines, with the parameters of `flatdist.DeLi`."""
    check_lines(lines, cardinality)
    polylines, test = build_tubes(lines, alpha, volume, density)
    return cluster_by_density(Table.whole(polylines), test, cardinality)
