"""GPS tracks into routes. Quality is the ARI, by point, against the roads that they were drawn on.

Every contestant starts from the table of points, and ends with a label for each.
"""

import contextlib
import io
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from sklearn.metrics import adjusted_rand_score

from flatdist import DeLi, Lines
from jobs.speed.contest import Contest

#: In metres and degrees.
ALPHA, ANGLE, CARDINALITY, STEP, JITTER = 30.0, 20.0, 5, 15.0, 3.0
POINTS_PER_TRACK, TRACKS_PER_ROAD = 200, 20
#: TRACLUS compares all pairs of parts in Python, so it gets only this many points.
FEW_POINTS = 1000


class Fleet(NamedTuple):
    ids: np.ndarray
    points: np.ndarray
    times: np.ndarray
    roads: np.ndarray


@contextlib.contextmanager
def _fleet(n: int, length: int, per_road: int) -> Iterator[Fleet]:
    """Bent one-way roads that cross here and there. The rows are in order of time."""
    rng = np.random.default_rng(0)
    ids, ticks = np.divmod(np.arange(n), length)
    roads, n_tracks = ids // per_road, ids[-1] + 1
    n_roads = roads[-1] + 1
    middles = rng.random((n_roads, 2)) @ [1, 1j] * 20 * STEP * length * (n_roads / 250) ** 0.5
    ways = np.exp(2j * np.pi * rng.random(n_roads))
    along = (ticks - length / 2 + rng.random(n_tracks)[ids]) * STEP
    bend = 100 * np.sin(along / 400 + roads)
    places = middles[roads] + ways[roads] * (along + 1j * bend)
    points = np.column_stack([places.real, places.imag]) + rng.normal(0, JITTER, (n, 2))
    times = ticks + 86_400 * rng.random(n_tracks)[ids]
    order = np.argsort(times)
    yield Fleet(ids[order], points[order], times[order], roads[order])


def _ours(fleet: Fleet) -> np.ndarray:
    lines = Lines.tracks(fleet.ids, fleet.points, fleet.times)
    model = DeLi(ALPHA, cardinality=CARDINALITY, angle=ANGLE, directed=True).fit(lines)
    _ = model.paths_  # traced on demand, and TRACLUS finds them too
    return model.labels_


def _by_nearest(fleet: Fleet, ends: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each point the label of the part whose middle is nearest."""
    return labels[cKDTree(ends.mean(axis=1)).query(fleet.points, workers=-1)[1]]


def _shapely(fleet: Fleet) -> np.ndarray:
    """The same method from Shapely's simplification and index, and SciPy's components."""
    import shapely

    order = np.lexsort((fleet.times, fleet.ids))
    ids, points = fleet.ids[order], fleet.points[order]
    whole = shapely.linestrings(points, indices=ids)
    simple = shapely.segmentize(shapely.simplify(whole, ALPHA / 3, False), 2 * ALPHA)
    vertices, tracks = shapely.get_coordinates(simple, return_index=True)
    starts = np.flatnonzero(np.diff(tracks) == 0)
    ends, tracks, n = vertices[np.column_stack([starts, starts + 1])], tracks[starts], len(starts)
    steps = (ends[:, 1] - ends[:, 0]) @ [1, 1j]
    ways, parts = steps / abs(steps), shapely.linestrings(ends)
    i, j = shapely.STRtree(parts).query(parts, "dwithin", ALPHA)
    aligned = (ways[i] * ways[j].conj()).real >= np.cos(np.radians(ANGLE))
    i, j = i[aligned], j[aligned]
    core = np.diff(coo_array((np.ones(len(i), bool), (i, tracks[j]))).tocsr().indptr) >= CARDINALITY
    linked = core[i] & core[j]
    graph = coo_array((linked[linked], (i[linked], j[linked])), shape=(n, n))
    labels = np.where(core, connected_components(graph, directed=False)[1], -1)
    border = ~core[i] & core[j]
    labels[i[border]] = labels[j[border]]
    # A point is in the part that lies as far along its track, as a share of the track's length.
    walked = np.append(0, (abs(np.diff(points @ [1, 1j])) * (np.diff(ids) == 0)).cumsum())
    firsts, lengths = np.flatnonzero(np.diff(ids, prepend=-1)), np.bincount(tracks, abs(steps))
    shares = (walked - walked[firsts][ids]) / np.diff(walked[firsts], append=walked[-1])[ids]
    along = (lengths.cumsum() - lengths)[ids] + shares.clip(1e-6, 1 - 1e-6) * lengths[ids]
    found = np.empty(len(ids), np.int64)
    found[order] = labels[np.searchsorted(abs(steps).cumsum(), along)]
    return found


def _traclus(fleet: Fleet) -> np.ndarray:
    """The package traclus-python, with DBSCAN on the matrix of its distances, as in the paper."""
    from sklearn.cluster import DBSCAN
    from traclus.traclus import traclus

    def grouping(min_samples: int) -> DBSCAN:
        return DBSCAN(2 * ALPHA, min_samples=min_samples, metric="precomputed")

    order = np.lexsort((fleet.times, fleet.ids))
    tracks = np.split(fleet.points[order], np.flatnonzero(np.diff(fleet.ids[order])) + 1)
    with contextlib.redirect_stdout(io.StringIO()):
        found = traclus(tracks, min_samples=CARDINALITY, clustering_algorithm=grouping)
    return _by_nearest(fleet, np.array(found[1]), found[4])


def _agreement(fleet: Fleet, labels: np.ndarray) -> float:
    return adjusted_rand_score(fleet.roads, labels)


def contests(scale: float) -> Iterator[Contest]:
    shapely = {"Shapely STRtree, SciPy": _shapely}
    n = POINTS_PER_TRACK * max(2 * TRACKS_PER_ROAD, int(1_000_000 * scale) // POINTS_PER_TRACK)
    fleet = partial(_fleet, n, POINTS_PER_TRACK, TRACKS_PER_ROAD)
    yield Contest(f"DeLi, tracks of {n:,} points", fleet, _ours, shapely, _agreement, target=5)
    n = 20 * max(10, int(FEW_POINTS * min(scale, 1)) // 20)
    name = f"DeLi, tracks of only {n:,} points, since TRACLUS takes quadratic time"
    peers = {"traclus-python": _traclus}
    yield Contest(name, partial(_fleet, n, n // 20, 10), _ours, peers, _agreement, target=5)
