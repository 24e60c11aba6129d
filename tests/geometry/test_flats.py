from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space

from flatdist import FlatdistError, Flats, midpoints
from flatdist.geometry.pairs import close_pairs
from jobs.synthetic import with_gaps

seeds = st.integers(0, 10**6)


def oracle(origin_a, basis_a, origin_b, basis_b):
    """Least squares on orthonormal equations gives the midpoint of least norm."""
    E, F = (null_space(b).T if len(b) else np.eye(len(origin_a)) for b in (basis_a, basis_b))
    point = np.linalg.lstsq(np.vstack([E, F]), np.r_[E @ origin_a, F @ origin_b], rcond=1e-10)[0]
    return point, np.linalg.norm(E @ (point - origin_a)) + np.linalg.norm(F @ (point - origin_b))


@given(seeds, st.sampled_from([1, 2, 3, 9, 30]))
def test_midpoints_of_mixed_dimensions_agree_with_least_squares(seed, d):
    rng = np.random.default_rng(seed)
    origins = rng.normal(size=(2, 12, d))
    bases = [[rng.normal(size=(rng.integers(d), d)) for _ in range(12)] for _ in range(2)]
    points, distances = midpoints(*map(Flats.from_basis, origins, bases))
    expected = list(map(oracle, origins[0], bases[0], origins[1], bases[1]))
    assert_allclose(points, [point for point, _ in expected], atol=1e-9)
    assert_allclose(distances, [distance for _, distance in expected], atol=1e-9)


@given(seeds)
def test_any_equations_of_a_flat_give_the_same_flat(seed):
    rng = np.random.default_rng(seed)
    origin, basis = rng.normal(size=(5, 7)), rng.normal(size=(5, 2, 7))
    E = rng.normal(size=(5, 6, 5)) @ np.array([null_space(own).T for own in basis])
    E *= 10.0 ** rng.integers(-6, 6, (5, 6, 1))
    flats = Flats.from_equations(E, np.einsum("nij,nj->ni", E, origin))
    other = Flats.from_basis(rng.normal(size=(5, 7)), rng.normal(size=(5, 3, 7)))
    assert_array_equal(flats.dimensions, 2)
    expected = midpoints(Flats.from_basis(origin, basis), other)[0]
    assert_allclose(midpoints(flats, other)[0], expected, atol=1e-9)


@pytest.mark.parametrize("angle", [1e-3, 1e-6, 1e-8])
def test_nearly_parallel_lines_keep_their_digits(angle):
    a = Flats.from_basis([[0, 0, 0]], [[[1, 0, 0]]])
    points, distances = midpoints(a, Flats.from_basis([[5, 0, 2]], [[[1, angle, 0]]]))
    assert_allclose(points, [[5, 0, 1]], atol=1e-6)
    assert_allclose(distances, 2)


def test_parallel_flats_give_the_midpoint_of_least_norm():
    a = Flats.from_basis([[7, 7, 0], [1, 1, 1]], [[[1, 1, 0]], [[1, 0, 0]]])
    b = Flats.from_basis([[-3, -3, 4], [9, 1, 1]], [[[2, 2, 0]], [[1, 0, 0]]])
    points, distances = midpoints(a, b)
    assert_allclose(points, [[0, 0, 2], [0, 1, 1]], atol=1e-12)
    assert_allclose(distances, [4, 0], atol=1e-12)


@given(seeds)
def test_the_closed_form_for_rows_agrees_with_the_general_solve(seed):
    x, y = with_gaps(np.random.default_rng(seed).normal(size=(2, 20, 5)), 0.4, seed)
    points, distances = midpoints(Flats.from_incomplete(x), Flats.from_incomplete(y))
    general = Flats.from_basis(np.nan_to_num(y), [np.eye(5)[np.isnan(row)] for row in y])
    expected = midpoints(Flats.from_incomplete(x), general)
    assert_array_equal(np.isnan(points), np.isnan(x) & np.isnan(y))
    assert_allclose(np.nan_to_num(points), expected[0], atol=1e-12)
    assert_allclose(distances, expected[1], atol=1e-12)


@given(seeds, st.integers(2, 15))
def test_pair_numbers_name_each_close_pair_once(seed, n):
    rows = with_gaps(np.random.default_rng(seed).normal(size=(n, 3)), 0.4, seed)
    gaps = {(i, j): rows[i] - rows[j] for i, j in combinations(range(n), 2)}
    close = [p for p, gap in gaps.items() if np.nansum(gap**2) <= 1 and not np.isnan(gap).all()]
    assert sorted(map(tuple, np.sort(close_pairs(rows, 0, len(gaps), 1.0)))) == close


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Flats.from_equations([[[1, 0], [2, 0]]], [[1, 3]]), "contradict"),
        (lambda: Flats.from_equations([[[0, 0]]], [[1]]), "contradict"),
        (lambda: Flats.from_equations(np.ones((2, 1, 3)), np.ones((3, 1))), "shape"),
        (lambda: Flats.from_basis([[0, np.nan]], [[[1, 0]]]), "NaN"),
        (lambda: Flats.from_basis(np.ones((2, 3)), np.ones((2, 1, 4))), "shape"),
        (lambda: Flats.from_incomplete([[1, np.inf]]), "infinity in row 0, column 1"),
        (lambda: Flats.from_incomplete([["a", 1]]), "numbers only"),
        (lambda: midpoints(*map(Flats.from_incomplete, ([[1]], [[1, 2]]))), "same columns"),
        (lambda: midpoints(*map(Flats.from_incomplete, ([[1]], [[1], [2]]))), "one of each"),
    ],
)
def test_bad_flats_are_refused(build, message):
    with pytest.raises(FlatdistError, match=message):
        build()
