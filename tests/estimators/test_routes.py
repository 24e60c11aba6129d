"""DeLi with an angle: tracks, their parts, and the routes' paths."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone

from flatdist import DeLi, FlatdistError, Lines
from flatdist.execution.lines import cluster_lines
from flatdist.geometry.parts import MAX_CUTS, SIGHT, TOLERANCE, cut_into_parts

EAST, NORTH = [[-30, 0], [30, 0]], [[0, -30], [0, 30]]


def fleet(*roads, each=8, jitter=0.1, step=0.4, seed=0):
    """Drive each road `each` times: (ids, points, times, each point's road)."""
    rng, rows = np.random.default_rng(seed), []
    for track in range(each * len(roads)):
        road = shapely.LineString(roads[track // each])
        along = np.arange(rng.random() * step, road.length, step)
        points = shapely.get_coordinates(shapely.line_interpolate_point(road, along))
        points += rng.normal(0, jitter, points.shape)
        rows.append(np.column_stack([0 * along + track, points, along]))
    rows = np.vstack(rows)
    return rows[:, 0], rows[:, 1:3], rows[:, 3], rows[:, 0] // each


def in_parts(n_parts):
    return patch("flatdist.execution.density._count_parts", return_value=n_parts)


def assert_like_all_pairs(lines, courses, tracks, labels, alpha, cardinality, angle, directed):
    """Check the labels of single segments against GEOS distances, and return which are core."""
    shapes = shapely.linestrings(np.stack([lines.origin, lines.origin + lines.direction], 1))
    apart, ways = shapely.distance(shapes[:, None], shapes), courses @ [1, 1j]
    turn = abs(np.angle(ways[:, None] * ways.conj(), deg=True))
    turn = turn if directed else np.minimum(turn, 180 - turn)
    near = (apart < alpha) & (turn <= angle) & (ways != 0) & (ways != 0)[:, None]
    np.fill_diagonal(near, True)
    core = np.array([len(set(tracks[row])) >= cardinality for row in near])
    assert_array_equal(labels[core], connected_components(near[core][:, core])[1])
    for i in np.flatnonzero(~core):
        reach = near[i] & core
        nearest = reach & (apart[i] <= apart[i, reach].min(initial=np.inf) + 1e-9)
        assert labels[i] in (labels[nearest] if reach.any() else [-1])
    return core


SETTINGS = st.integers(0, 10**6), st.sampled_from([1, 2, 7]), st.sampled_from([10, 35, 120])


@given(*SETTINGS, st.booleans(), st.integers(1, 5))
def test_parts_get_the_labels_of_all_pairs(seed, n_parts, angle, directed, cardinality):
    rng = np.random.default_rng(seed)
    turns = rng.random((25, 1)) * 7 + rng.normal(0, 0.3, (25, 14)).cumsum(axis=1)
    walks = rng.random((25, 2)) @ [[14], [14j]] + np.exp(1j * turns).cumsum(axis=1)
    walks[0] = walks[0, 0]
    lines = Lines.tracks(np.arange(25).repeat(14), walks.reshape(-1, 1).view(float))
    with in_parts(n_parts):
        found = cluster_lines(lines, cardinality, 1.5, angle=angle, directed=directed)
    parts = cut_into_parts(lines, 1.5, angle)
    core = assert_like_all_pairs(*parts[:3], found.piece_labels, 1.5, cardinality, angle, directed)
    holders = parts.holders.ravel()[lines.places]
    assert_array_equal(found.core, core[holders])
    assert_array_equal(found.labels, found.piece_labels[holders])


@given(*SETTINGS, st.booleans(), st.sampled_from([1, 20]))
def test_segments_stay_whole_and_get_the_labels_of_all_pairs(seed, n_parts, angle, directed, size):
    rng = np.random.default_rng(seed)
    start, steps = rng.random((150, 2)) * 15 * size**0.5, size * rng.normal(size=(150, 2))
    steps[:5] = 0
    lines = Lines.segments(start, start + steps)
    with in_parts(n_parts):
        model = DeLi(1.0, cardinality=3, angle=angle, directed=directed).fit(lines)
    core = assert_like_all_pairs(lines, steps, lines.items, model.labels_, 1, 3, angle, directed)
    assert_array_equal(model.core_sample_indices_, np.flatnonzero(core))


def test_a_cluster_of_workers_gives_the_same_labels(client):
    ids, points, times, roads = fleet(EAST, NORTH, each=5)
    with in_parts(4):
        labels = DeLi(1.0, angle=20).fit_predict(Lines.tracks(ids, points, times))
    assert_array_equal(labels, roads)


@pytest.mark.parametrize(("jitter", "step"), [(0.02, 5), (0.1, 0.05), (0.2, 0.6)])
def test_roads_that_cross_or_run_opposite_ways_are_routes_despite_jitter(jitter, step):
    right = 0
    for seed in range(10):
        ids, points, times, roads = fleet(
            EAST, NORTH, EAST[::-1], jitter=jitter, step=step, seed=seed
        )
        lines = Lines.tracks(ids, points, times)
        right += (DeLi(1.0, angle=20, directed=True).fit_predict(lines) == roads).mean() > 0.98
    assert right >= 9
    assert (DeLi(1.0, angle=20).fit_predict(lines) == roads % 2).mean() > 0.98
    assert_array_equal(DeLi(1.0).fit_predict(lines), np.zeros(24))
    proposed = DeLi.propose_alpha(lines, angle=20, directed=True)
    assert (DeLi(proposed, angle=20, directed=True).fit_predict(lines) == roads).mean() > 0.9


@pytest.mark.parametrize(("jitter", "step"), [(0.1, 0.1), (0.1, 0.5), (0.2, 0.5)])
def test_vehicles_that_turn_at_a_crossing_do_not_join_its_roads(jitter, step):
    right, left = 0, [[-30, 0], [0, 0], [0, 30]]
    for seed in range(10):
        ids, points, times, _ = fleet(
            EAST, NORTH, left, each=30, jitter=jitter, step=step, seed=seed
        )
        model = DeLi(1.0, angle=20, directed=True).fit(Lines.tracks(ids, points, times))
        right += (model.labels_ == abs(points).argmax(axis=1)).mean() > 0.97
    assert right >= 9


def test_points_in_any_order_and_times_of_any_kind():
    ids, points, times, roads = fleet(EAST, EAST[::-1])
    order = np.random.default_rng(0).permutation(len(ids))
    names = pd.Series([f"bus {i:02.0f}" for i in ids], index=order)
    since = pd.to_timedelta(times, unit="s")
    dates = pd.Timestamp("2024-03-31 01:59:30", tz="Europe/Oslo") + since
    texts = dates.astype(str), dates.asi8.astype(str)
    for clock in (times, since, dates, dates.to_pydatetime(), *texts):
        lines = Lines.tracks(names.iloc[order], points[order], clock[order])
        assert_array_equal(DeLi(1.0, angle=20, directed=True).fit_predict(lines), roads[order])


def test_only_the_shared_stretch_is_a_route():
    roads = [[[-20, y], [-10, 0], [10, 0], [20, y]] for y in (-30, -8, 8, 30)]
    ids, points, times, _ = fleet(*roads, each=2, jitter=0.03)
    model = DeLi(1.0, angle=20).fit(Lines.tracks(ids, points, times))
    assert set(model.labels_[abs(points[:, 0]) < 9]) == {0}
    assert set(model.labels_[abs(points[:, 0]) > 12]) == {-1}
    assert list(model.n_tracks_) == [8]
    assert_allclose(model.paths_[0][[0, -1]], [[-10, 0], [10, 0]], atol=0.7)


@pytest.mark.parametrize("n_parts", [1, 5])
def test_laps_of_one_track_and_parked_vehicles_are_no_route(n_parts):
    turn = np.arange(4000) * 0.05
    laps = 8 * np.column_stack([np.cos(turn), np.sin(turn)])
    parked = np.random.default_rng(0).normal(0, 0.1, (4000, 2))
    with in_parts(n_parts):
        for ids, points in ((np.arange(4000) // 1000, laps), (np.arange(4000) // 200, parked)):
            assert DeLi(1.0, angle=30).fit(Lines.tracks(ids, points)).n_clusters_ == 0
        ring = DeLi(1.0, angle=30).fit(Lines.tracks(np.arange(4000) // 800, laps))
    (path,) = ring.paths_
    assert_allclose(np.hypot(*path.T), 8, atol=0.3)
    assert np.ptp(np.unwrap(np.angle(path @ [1, 1j]))) == pytest.approx(2 * np.pi, abs=0.2)
    assert shapely.LinearRing(path).is_ccw


def test_a_path_follows_a_hairpin_and_the_busier_branch():
    turn = np.linspace(-np.pi / 2, np.pi / 2, 20)
    road = np.vstack([[-30, -6], 6 * np.column_stack([np.cos(turn), np.sin(turn)]), [-30, 6]])
    branch = np.vstack([road[:-1], [[-10, 6], [-30, 12]]])
    ids, points, times, _ = fleet(road, road, road, branch, each=6)
    (path,) = DeLi(1.0, angle=25, directed=True).fit(Lines.tracks(ids, points, times)).paths_
    assert shapely.hausdorff_distance(*map(shapely.LineString, (path, road))) < 0.6
    assert path[0, 1] < 0 < path[-1, 1]


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_whole_lines_have_paths_too_at_any_scale(scale):
    start = np.array([[9, 0], [9, 0.5], [9, 1], [50, 50], [50, 50], [50, 50]])
    end = np.array([[0, 0], [0, 0.5], [0, 1], [50, 50], [50, 50], [50, 50]])
    lines = Lines.segments(start * scale, end * scale)
    bundle, dot = DeLi(scale, cardinality=3).fit(lines).paths_
    assert_allclose(bundle / scale, [[9, 0.5], [0, 0.5]], atol=0.1)
    assert_allclose(dot / scale, [[50, 50], [50, 50]])
    ids, points, times, roads = fleet(EAST, NORTH)
    model = DeLi(scale, angle=20).fit(Lines.tracks(ids, points * scale, times))
    assert_array_equal(model.labels_, roads)


def test_endless_lines_an_exact_angle_and_no_clusters():
    lines = Lines.through(np.zeros((4, 2)), [[1, 0], [-2, 0], [1, 1], [3, 3]])
    assert list(DeLi(1.0, cardinality=2, angle=44.9).fit_predict(lines)) == [0, 0, 1, 1]
    assert list(DeLi(1.0, cardinality=2, angle=45).fit_predict(lines)) == [0, 0, 0, 0]
    model = clone(DeLi(1.0, cardinality=2, angle=0, directed=True)).fit(lines)
    assert list(model.labels_) == [-1, -1, 0, 0]
    assert_allclose(*model.paths_[0].T, atol=1e-9)
    empty = DeLi(1.0, angle=5).fit(lines)
    assert (empty.paths_, list(empty.n_tracks_)) == ([], [])


def test_a_polyline_takes_the_route_with_most_of_its_length():
    corners = np.array([[[0, 0], [20, 0], [20, 4]]] * 3 + [[[16, 0], [20, 0], [20, 9]]] * 3)
    starts, ends = corners[:, :2].reshape(-1, 2), corners[:, 1:].reshape(-1, 2)
    lines = Lines.segments(starts, ends, np.arange(6).repeat(2))
    model = DeLi(0.5, cardinality=3, angle=20).fit(lines)
    assert (list(model.labels_), list(model.n_tracks_)) == ([0, 0, 0, 1, 1, 1], [6, 6])


def test_tracks_break_at_pauses_and_jumps_but_not_when_they_set_off():
    def n_steps(x, times=None):
        lines = Lines.tracks(np.zeros(len(x)), np.column_stack([x, x]), times)
        assert len(lines) == 1
        ends = np.stack([lines.origin, lines.origin + lines.direction], 1).reshape(-1, 2)
        assert_allclose(ends[lines.places, 0], x)
        return lines.direction.any(axis=1).sum()

    x = np.arange(40.0)
    assert n_steps(x, x) == n_steps(x + 8 * (x > 20), x + 8 * (x > 30)) == 39
    assert n_steps(x, x + 20 * (x > 20)) == n_steps(x + 20 * (x > 20)) == 38
    assert n_steps(x + 500 * (x == 20), x) == 37
    assert n_steps(np.where(x < 30, x / 1000, x - 29), x) == 39
    assert n_steps([0, 1, 100]) == 2
    assert n_steps([5]) == 0


def test_joined_tracks_keep_their_points():
    one, other = (Lines.tracks(*fleet(road)[:3]) for road in (EAST, NORTH))
    labels = DeLi(1.0, angle=20).fit_predict(one + other)
    assert_array_equal(labels, np.repeat([0, 1], [len(one.places), len(other.places)]))


@given(st.integers(0, 10**6), st.sampled_from([1e-9, 0.1, 1, 30]), st.integers(1, 3))
def test_parts_stay_close_to_their_points_and_few(seed, alpha, d):
    points = np.random.default_rng(seed).normal(size=(1500, d)).cumsum(axis=0)
    lines = Lines.tracks(np.arange(1500) // 700, points)
    parts = cut_into_parts(lines, alpha)
    holders = parts.holders.ravel()[lines.places]
    origin, step = parts.lines.origin[holders], parts.lines.direction[holders]
    t = (((points - origin) * step).sum(axis=1) / (step**2).sum(axis=1).clip(1e-300)).clip(0, 1)
    away = np.linalg.norm(origin + t[:, None] * step - points, axis=1)
    assert away.max() < SIGHT * alpha
    simple = shapely.linestrings(
        np.pad(
            parts.lines.origin[:, None] + parts.lines.direction[:, None] * [[0], [1]],
            [(0, 0), (0, 0), (0, 1)],
        )[..., :2]
    )
    dots = shapely.points(np.pad(points, [(0, 0), (0, 1)])[:, :2])
    assert (
        shapely.STRtree(simple).query_nearest(dots, return_distance=True)[1].max()
        < 3 * TOLERANCE * alpha
    )
    assert_array_equal(parts.tracks[holders], np.arange(1500) // 700)
    assert len(parts.tracks) <= MAX_CUTS * len(points)


TWO = [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Lines.tracks([1], TWO), "one for each of 2 points"),
        (lambda: Lines.tracks(["a", None], TWO), "ids has missing"),
        (lambda: Lines.tracks([1, 1], [[0, 0], [1, np.nan]]), "NaN in row 1"),
        (lambda: Lines.tracks([1, 1], TWO, [1]), "times has shape"),
        (lambda: Lines.tracks([1, 1], TWO, [1, np.nan]), "point 2 of 2"),
        (lambda: Lines.tracks([1, 1], TWO, ["2020-01-01", "1/2/2020"]), "'1/2/2020'"),
        (lambda: DeLi(1.0, angle=9).fit(Lines.tracks([], np.empty((0, 2)))), "no lines"),
        (lambda: DeLi(1.0, directed=True).fit(Lines.tracks([1, 1], TWO)), "needs an angle"),
        (lambda: DeLi(1.0, angle=np.nan).fit(Lines.tracks([1, 1], TWO)), "from 0 to 180"),
        (lambda: DeLi(-1.0, angle=9).fit(Lines.tracks([1, 1], TWO)), "positive"),
        (lambda: DeLi(1e-200, angle=9).fit(Lines.tracks([1, 1], TWO)), "too far"),
        (lambda: DeLi(volume=1, angle=9).fit(Lines.tracks([1, 1], TWO)), "one number as alpha"),
        (lambda: DeLi.propose_alpha(Lines.tracks([1, 2], TWO), angle=9), "No line has a direction"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(FlatdistError, match=message):
        call()
