"""The paper's Algorithm 1, as tasks: midpoints into the store, and the graph of close pairs."""

import zlib
from collections.abc import Callable
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from flatdist.density.graph import Graph
from flatdist.execution.scheduler import compute, compute_watched
from flatdist.execution.table import persist, task
from flatdist.pairs import partners
from flatdist.pairs.nearest import Neighbours, RowIndex
from flatdist.pairs.slots import Slot, with_partners
from flatdist.selection import completion
from flatdist.selection.background import bunching
from flatdist.selection.space import Space
from flatdist.storage.records import Records

#: Flats whose partners one task finds, for incomplete rows and for general flats.
SLOT_ROWS, SLOT_FLATS = 2048, 128


class Completed(NamedTuple):
    #: (n, p), a point on each flat
    points: Delayed
    n_flats: int
    #: The flats, if they are rows with gaps.
    incomplete: Delayed | None
    #: See `background.bunching`.
    bunching: float


def completed(space: Delayed, records: Records, report: Callable[[int, int], None]) -> Completed:
    """Store each flat's midpoints with its partners, and tell `report` how many, of τ."""
    ((shape, has_gaps, checksum),) = compute([task("outline", _outline, space)])
    spans = _spans(shape[0], SLOT_FLATS if len(shape) == 3 else SLOT_ROWS)
    flats, records = task("flats", attrgetter("flats"), space), records / f"{checksum:08x}"
    index = task("index", partners.index_of, flats)
    slots = [
        task("find-midpoints", _fill_slot, records, f"slot-{s}", flats, index, span)
        for s, span in enumerate(spans)
    ]
    tau = shape[0] * partners.count_partners(shape[0])
    slots = persist(slots)
    uneven = [task("bunching", itemgetter(1), slot) for slot in slots]
    found = compute_watched(
        task("bunching", _median, *uneven), uneven, lambda done, n: report(tau * done // n, tau)
    )
    positions = [task("positions", itemgetter(0), slot) for slot in slots]
    for _ in range(completion.PASSES * has_gaps):
        points = task("complete", completion.points_near, flats, *positions)
        index = task("index", RowIndex.of, points)
        positions = [task("pair-again", _again, flats, points, index, span) for span in spans]
    (points,) = persist([task("complete", completion.points_near, flats, *positions)])
    return Completed(points, shape[0], flats if has_gaps else None, found)


def linked(points: Delayed, n: int, flats: Delayed | None = None) -> Delayed:
    """Return the `Graph` of n points, or that from their flats to them."""
    index, spans = task("index", RowIndex.of, points), _spans(n, SLOT_ROWS)
    asking = points if flats is None else flats
    near = (task("neighbours", partners.nearest_flats, asking, index, span) for span in spans)
    return task("graph", _graph, points, *near)


def _outline(space: Space) -> tuple[tuple[int, ...], bool, int]:
    return space.flats.shape, completion.has_gaps(space.flats), zlib.crc32(space.flats.tobytes())


def _spans(n: int, step: int) -> list[range]:
    return [range(start, min(n, start + step)) for start in range(0, n, step)]


def _fill_slot(
    records: Records, name: str, flats: np.ndarray, index: RowIndex | None, some: range
) -> tuple[np.ndarray, float]:
    slot = Slot.of(records.checkpoint(name, with_partners, flats, index, some))
    lengths = slot.distances.reshape(len(some), -1)
    return completion.partners_mean(slot, flats, index, some), bunching(lengths)


def _median(*values: float) -> float:
    return float(np.median(values))


def _again(flats: np.ndarray, points: np.ndarray, index: RowIndex, some: range) -> np.ndarray:
    return completion.mean_of(partners.nearest_flats(flats, index, some).partners, flats, points)


def _graph(points: np.ndarray, *near: Neighbours) -> Graph:
    return Graph(points, *map(np.concatenate, zip(*near, strict=True)))
