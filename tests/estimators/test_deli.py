from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import stats
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from flatdist import DeLi, FlatdistError, Lines
from flatdist.density.polylines import build_tubes
from flatdist.geometry.tubes import ALPHA, TABLE, distance, enters
from jobs.synthetic import convex_lines, doughnut_lines

VERSIONS = {
    "distance": lambda rng, n: {"alpha": 0.5},
    "own distances": lambda rng, n: {"alpha": rng.uniform(0.1, 1, n)},
    "density": lambda rng, n: {"alpha": 0.4, "density": "normal"},
    "own densities": lambda rng, n: {
        "alpha": 0.3,
        "density": stats.beta(rng.integers(1, 4, n), 2, scale=rng.uniform(0.5, 1, n)),
    },
    "volume": lambda rng, n: {"volume": 1.0, "density": "gamma"},
}


def mixed_lines(rng, d):
    """Short segments, points, polylines, a few long segments and infinite lines."""
    start = rng.random((170, d)) * 200 ** (1 / d)
    step = rng.normal(size=(170, d)) * rng.choice([0, 0.5, 100], (170, 1), p=[0.2, 0.77, 0.03])
    groups = np.r_[np.arange(150), rng.integers(10, size=20)] if rng.random() < 0.5 else None
    return Lines.segments(start, start + step, groups) + Lines.through(*rng.normal(size=(2, 2, d)))


def bundles(rng, d):
    """Long lines in a few slanted directions, nearly or quite parallel, with short ones between."""
    ways = rng.normal(size=(rng.integers(1, 3), d))
    way = ways[rng.integers(len(ways), size=170)] * rng.choice([-1, 1], (170, 1))
    way += rng.choice([0, 0, 1e-13, 1e-11, 1e-3]) * rng.normal(size=way.shape)
    start = rng.random((170, d)) * 90 ** (1 / (d - 1)) + way * rng.uniform(-200, 0, (170, 1))
    if rng.random() < 0.25:
        return Lines.through(start, way)
    return Lines.segments(start, start + way * rng.choice([0, 1, 300], (170, 1), p=[0.1, 0.1, 0.8]))


def relation(lines, alpha=None, volume=None, density=None):
    """Test every pair, with no index."""
    polylines, test = build_tubes(lines, alpha, volume, density)
    rows, owners = polylines.lines, np.arange(len(polylines)).repeat(np.diff(polylines.starts))
    near = np.eye(len(polylines), dtype=bool)
    for i, j in np.ndindex(len(rows), len(rows)):
        plain = rows[i, TABLE] < 0
        if (
            distance(rows, i, rows, j) < rows[i, ALPHA]
            if plain
            else enters(rows, i, rows, j, test.profiles)
        ):
            near[owners[i], owners[j]] = True
    return near


@settings(max_examples=80)
@given(
    st.integers(0, 10**6),
    st.sampled_from([2, 3, 5]),
    st.sampled_from([1, 4]),
    st.sampled_from(list(VERSIONS)),
    st.sampled_from([mixed_lines, bundles]),
)
def test_the_index_finds_what_all_pairs_would(seed, d, n_parts, version, make):
    rng = np.random.default_rng(seed)
    lines = make(rng, d)
    parameters = VERSIONS[version](rng, len(lines))
    with patch("flatdist.execution.density._count_parts", return_value=n_parts):
        model = DeLi(cardinality=3, **parameters).fit(lines)
    near = relation(lines, **parameters)
    core = near.sum(axis=1) >= 3
    assert_array_equal(model.core_sample_indices_, np.flatnonzero(core))
    assert_array_equal(model.labels_[core], connected_components(near[core][:, core], False)[1])
    for i in np.flatnonzero(~core):
        assert model.labels_[i] in (model.labels_[core & near[:, i]].tolist() or [-1])


def test_any_scheduler_and_any_order_give_the_same_clusters(scheduler):
    rng = np.random.default_rng(0)
    start = rng.integers(0, 450, (40_000, 2))
    end, order = start + rng.integers(-2, 3, start.shape), rng.permutation(40_000)
    first = DeLi(1.5).fit_predict(Lines.segments(start, end))
    second = DeLi(1.5).fit_predict(Lines.segments(start[order], end[order]))
    assert first.max() > 100
    assert_array_equal(first[order] < 0, second < 0)
    assert adjusted_rand_score(first[order], second) == 1


@pytest.mark.parametrize("endless", [False, True])
def test_a_leaf_of_long_diagonal_lines_is_as_thin_as_they_lie(endless):
    rng = np.random.default_rng(0)
    start = np.outer(rng.permutation(4096), [1, -1]) + rng.random((4096, 1)) * 1e4
    way = np.ones((4096, 2)) * rng.uniform(1e5, 2e5, (4096, 1))
    lines = Lines.through(start, way) if endless else Lines.segments(start, start + way)
    polylines, test = build_tubes(lines, 1.5, None, None)
    assert test.index(polylines)[0].cylinders.radii[512:].max() < 8 * 2**0.5
    assert [DeLi(alpha, cardinality=3).fit(lines).n_clusters_ for alpha in (1.41, 1.42)] == [0, 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-300, 1e-200, 1e-100, 1e100, 1e200, 1e300])
def test_the_unit_of_length_does_not_matter(scale):
    rng = np.random.default_rng(0)
    start, step = rng.random((120, 2)) * 25, rng.normal(size=(120, 2))
    rows = np.where(np.arange(240).reshape(120, 2) % 14 == 1, np.nan, start)

    def fits(unit):
        segments = Lines.segments(start * unit, (start + step) * unit)
        models = [
            (segments, {}),
            (segments, {"density": "beta"}),
            (segments + Lines.through(start[:1] * unit, step[:1]), {}),
            (segments + Lines.through(start[:1] * unit, step[:1] * unit), {}),
            (Lines.from_incomplete(rows * unit), {}),
            (Lines.from_incomplete(rows * unit, (20 * unit, np.inf)), {}),
        ]
        labels = [DeLi(1.5 * unit, cardinality=3, **more).fit_predict(x) for x, more in models]
        if 1e-150 < scale < 1e150:
            labels.append(DeLi(volume=0.5 * unit**2, cardinality=2).fit_predict(segments))
        return [found.tolist() for found in labels], DeLi.propose_alpha(segments) / unit

    (expected, alpha), (found, scaled_alpha) = fits(1), fits(scale)
    assert min(map(max, expected)) > 1
    assert found == expected
    assert scaled_alpha == pytest.approx(alpha)


def test_closer_than_alpha_is_strict():
    lines = Lines.segments([[0, 0], [1, 1]], [[3, 0], [7, 1]])
    assert [DeLi(alpha, cardinality=2).fit(lines).n_clusters_ for alpha in (1, 1.000001)] == [0, 1]


def test_a_polyline_counts_once():
    start = np.array([[0, 0], [1, 0], [2, 0], [0, 1]])
    lines = Lines.segments(start, start + np.array([1, 0]), ["a", "a", "a", "b"])
    assert [DeLi(2, cardinality=c).fit_predict(lines).tolist() for c in (2, 3)] == [
        [0, 0],
        [-1, -1],
    ]


@pytest.mark.parametrize(
    ("bounds", "label"), [((-1, 1), 0), ((9, 11), 1), ((4, 6), -1), ({1: stats.norm(10, 0.5)}, 1)]
)
def test_what_is_known_of_a_gap_decides_where_its_row_goes(bounds, label):
    rows = np.random.default_rng(0).normal(0, 0.2, (41, 2))
    rows[20:, 1] += 10
    rows[40] = 0.6, np.nan
    assert DeLi(0.6).fit_predict(Lines.from_incomplete(rows, bounds))[40] == label


def test_without_bounds_a_gap_follows_the_observed_values():
    rows = np.random.default_rng(0).normal(0, 0.3, (200, 2))
    rows[100:, 0] += 10
    rows[::10, 1] = np.nan
    assert_array_equal(DeLi(0.8).fit_predict(Lines.from_incomplete(rows)), np.arange(200) // 100)


@pytest.mark.parametrize(("lines", "n_clusters"), [(convex_lines(), 3), (doughnut_lines(), 2)])
def test_a_proposed_alpha_finds_the_generated_sets(lines, n_clusters):
    assert DeLi(DeLi.propose_alpha(lines, 10), cardinality=10).fit(lines).n_clusters_ == n_clusters


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DeLi().fit(convex_lines()), "either alpha"),
        (lambda: DeLi(1, 1).fit(convex_lines()), "not both"),
        (lambda: DeLi(-1).fit(convex_lines()), "alpha must be positive"),
        (lambda: DeLi([1, 2]).fit(convex_lines()), "one for each"),
        (lambda: DeLi(volume=np.nan).fit(convex_lines()), "volume must be positive"),
        (lambda: DeLi(1, cardinality=0).fit(convex_lines()), "cardinality"),
        (lambda: DeLi(1, density="wobbly").fit(convex_lines()), "no density"),
        (lambda: DeLi(1, density=stats.poisson(1)).fit(convex_lines()), "no density"),
        (lambda: DeLi(1, density=stats.gamma(-1)).fit(convex_lines()), "out of range"),
        (lambda: DeLi(volume=1).fit(Lines.through([[0, 0]], [[1, 0]])), "no finite volume"),
        (lambda: DeLi(1).fit(np.ones((3, 2))), "takes Lines"),
        (lambda: Lines.segments([[0, np.nan]], [[1, 1]]), "NaN in row 0"),
        (lambda: Lines.segments([[-1e308]], [[1e308]]), "finite and within"),
        (lambda: DeLi(1).fit(Lines.segments([[0], [1e200]], [[1], [1e200]])), "stray lines"),
        (lambda: Lines.through([[0, 0]], [[0, 0]]), "zero"),
        (lambda: Lines.from_incomplete([[np.nan, np.nan, 1]]), 'stage="deli"'),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(FlatdistError, match=message):
        build()
