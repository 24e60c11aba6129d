import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from flatdist import FlatdistError, Lines
from flatdist.density.polylines import build_tubes
from flatdist.geometry.densities import NAMED
from flatdist.geometry.profiles import tabulate
from flatdist.geometry.tubes import ALPHA, distance, enters

DENSITIES = {name: make() for name, make in NAMED.items()} | {
    "narrow": stats.norm(0.37, 2e-3),
    "pole": stats.gamma(0.6, loc=0.1, scale=0.2),
    "poles": stats.beta(0.5, 0.5),
    "part": stats.uniform(0.2, 0.3),
    "heavy": stats.cauchy(0.5, 0.05),
    "steps": stats.rv_histogram(([1, 5, 2], [0, 0.3, 0.4, 1]), density=False)(),
}


@given(st.integers(0, 10**6))
def test_distances_agree_with_geos_even_on_a_grid(seed):
    ends = np.random.default_rng(seed).integers(0, 5, (25, 2, 2)).astype(float)
    rows = build_tubes(Lines.segments(ends[:, 0], ends[:, 1]), 1, None, None)[0].lines
    shapes = shapely.convex_hull(shapely.multipoints(ends))
    ours = [[distance(rows, i, rows, j) for j in range(25)] for i in range(25)]
    assert_allclose(ours, shapely.distance(shapes[:, None].copy(), shapes), atol=1e-12)


def test_infinite_lines_cross_unless_parallel_or_skew():
    lines = Lines.through(
        [[0, 0, 0], [0, 3, 0], [0, 1e6, 0], [5, 5, 2]],
        [[0.1, 0, 0], [-7, 0, 0], [1, 1e-3, 0], [0, 1, 0]],
    )
    rows = build_tubes(lines, 1, None, None)[0].lines
    assert_allclose([distance(rows, 0, rows, j) for j in range(4)], [0, 3, 0, 2], atol=1e-9)


@pytest.mark.parametrize("name", DENSITIES)
@pytest.mark.parametrize("d", [2, 3])
def test_the_tube_test_agrees_with_a_dense_oracle(name, d):
    density, rng = DENSITIES[name], np.random.default_rng(d)
    start, end = rng.normal(size=(2, 14, d))
    polylines, test = build_tubes(Lines.segments(start, end), 0.4, None, density)
    s = np.linspace(*np.clip(density.support(), 0, 1), 20_001)[:, None]
    outcomes = set()
    for i, j in np.argwhere(~np.eye(14, dtype=bool)):
        points, step = start[j] + s * (end[j] - start[j]), end[i] - start[i]
        t = ((points - start[i]) @ step / (step @ step)).clip(0, 1)
        gaps, radii = (
            np.linalg.norm(points - start[i] - t[:, None] * step, axis=1),
            0.4 * density.pdf(t),
        )
        ours = enters(polylines.lines, i, polylines.lines, j, test.profiles)
        outcomes.add(ours)
        if (gaps < 0.999 * radii).any():
            assert ours
        elif ours:  # only what lies between the oracle's points may differ
            assert (gaps < 1.01 * radii + 3e-4).any() or (
                name == "pole" and t.min() < 0.1 < t.max()
            )
    assert outcomes == {True, False}


def test_a_peak_too_narrow_for_any_grid_is_found():
    lines = Lines.segments([[0, 0], [0, 5], [0.6, 5]], [[1, 0], [1, 5], [1, 5]])
    polylines, test = build_tubes(lines, 1e-7, None, [stats.norm(0.4321, 1e-9), None, None])
    assert [enters(polylines.lines, 0, polylines.lines, j, test.profiles) for j in (1, 2)] == [1, 0]


def test_a_line_that_crosses_a_far_tail_is_a_neighbour():
    lines = Lines.segments([[0, 0], [0.93, -1]], [[1, 0], [0.97, 1.1]])
    polylines, test = build_tubes(lines, 0.01, None, [stats.norm(0.1, 0.05), None])
    assert enters(polylines.lines, 0, polylines.lines, 1, test.profiles)


@pytest.mark.parametrize("name", DENSITIES)
def test_a_table_integrates_to_one(name):
    total = tabulate(DENSITIES[name]).integral(1, np.array([-1e9]), np.array([1e9]))
    assert_allclose(total, 1, rtol=1e-4)


def test_a_volume_is_the_true_volume_in_three_dimensions():
    lines = Lines.segments([[0, 0, 0], [1, 1, 1]], [[0, 0, 4], [1, 1, 1]])
    tube, ball = build_tubes(lines, None, 10, stats.beta(2, 2))[0].lines[:, ALPHA]
    assert_allclose([np.pi * 4 * tube**2 * 1.2, 4 / 3 * np.pi * ball**3], 10, rtol=1e-4)


@pytest.mark.parametrize(
    ("d", "shape", "finite"), [(2, 0.1, True), (3, 0.55, True), (3, 0.5, False), (5, 0.7, False)]
)
def test_a_gamma_has_a_volume_only_above_its_critical_shape(d, shape, finite):
    arguments = Lines.segments([[0] * d], [[1] * d]), None, 1, stats.gamma(shape)
    if finite:
        assert 0 < build_tubes(*arguments)[0].lines[0, ALPHA] < np.inf
    else:
        with pytest.raises(FlatdistError, match="no finite volume"):
            build_tubes(*arguments)
