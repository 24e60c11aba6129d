"""Vectors, and the kernels on lanes, against NumPy."""

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from flatdist.geometry import lanes, simd
from flatdist.geometry.select import least_columns
from flatdist.geometry.simd import LANES

seeds = st.integers(0, 10**6)


@numba.njit
def functions(x, out):
    for at in range(0, len(x), LANES):
        count = len(x) - at
        simd.store_some(out, at, simd.log(simd.load_some(x, at, count)), count)
        simd.store_some(out, len(x) + at, simd.exp(simd.load_some(x, at, count) * -1), count)


@numba.njit
def solved(system, n, solution, results):
    square, volume = lanes.eliminate(system, n, 1.0)
    simd.store(results, 0, square)
    simd.store(results, LANES, volume)
    lanes.substitute(system, n, solution)
    lanes.invert(system, n)


def test_logarithms_and_exponentials_have_the_digits_of_float32():
    x, out = np.geomspace(1e-30, 1e30, 10_001, dtype="f4"), np.empty((2, 10_001), "f4")
    functions(x, out)
    assert_allclose(out[0], np.log(x, dtype=float), rtol=1e-6, atol=1e-7)
    assert_allclose(out[1], np.exp(-np.minimum(x, 60), dtype=float), rtol=1e-5)


@given(seeds, st.integers(1, 20))
def test_rows_are_laid_out_in_lanes_and_multiplied(seed, d):
    rng = np.random.default_rng(seed)
    values, rows = rng.standard_normal((9, d), "f4"), rng.integers(9, size=LANES)
    lanes.lay_out(values, rows * d, found := lanes.empty_lanes(d))
    assert_array_equal(found, values[rows].T)
    lanes.multiply(values, 7, d, found, out := np.zeros((9, LANES), "f4"), 1)
    assert_allclose(out, np.pad(values[:7] @ found, [(1, 1), (0, 0)]), atol=1e-4)


@given(seeds, st.integers(1, 12))
def test_small_systems_are_solved_and_inverted(seed, n):
    rng, lower = np.random.default_rng(seed), np.tril_indices(n)
    roots, vectors = rng.normal(size=(LANES, n, n)), rng.normal(size=(LANES, n))
    system = np.vstack([(roots @ roots.mT)[:, *lower].T, vectors.T]).astype("f4", order="C")
    solved(system, n, solution := lanes.empty_lanes(n), results := lanes.empty_lanes(2))
    inverses = np.linalg.inv(np.eye(n) + roots @ roots.mT)
    expected = (inverses @ vectors[..., None])[..., 0]
    assert_allclose(solution.T, expected, atol=1e-4)
    assert_allclose(results[0], (expected * vectors).sum(axis=1), atol=1e-3)
    assert_allclose(results[1], -np.linalg.slogdet(inverses)[1], atol=1e-4)
    assert_allclose(system[:-n].T, inverses[:, *lower], atol=1e-4)


@given(seeds, st.sampled_from([3, 40, 700]), st.integers(1, 40), st.sampled_from([2, 10**6]))
def test_the_least_columns_are_those_of_a_stable_sort(seed, n, k, n_values):
    rng = np.random.default_rng(seed)
    matrix = np.where(rng.random((5, n)) < 0.1, np.inf, rng.integers(n_values, size=(5, n)))
    for row, found in zip(matrix, least_columns(np.float32(matrix), k), strict=True):
        expected = [j for j in np.argsort(row, kind="stable")[:k] if row[j] < np.inf]
        assert found.tolist() == expected + [-1] * (k - len(expected))
