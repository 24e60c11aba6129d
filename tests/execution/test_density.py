"""The engine, with a neighbour test that is a matrix: intervals that each have their own reach."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from flatdist.density.neighbourhood import Boxes
from flatdist.density.union_find import union_all
from flatdist.execution.density import cluster_by_density
from flatdist.execution.table import Table, constant


def gaps(a, b):
    return np.maximum(0, np.maximum(a[:, :1] - b[:, 1], b[:, 0] - a[:, 1:2]))


def near(a, b):
    return gaps(a, b) <= a[:, 2:]


class Intervals:
    """Rows of (low, high, reach). A border item goes to the closest core item."""

    symmetric = False

    def boxes(self, items):
        return Boxes(items[:, :1].copy(), items[:, 1:2].copy(), items[:, 2].copy())

    def join(self, blocks):
        return np.concatenate(blocks)

    def index(self, items):
        order = np.argsort(-items[:, 0])
        return items[order], order

    def count(self, a, b, need, weights):
        return near(a, b) @ weights

    def link(self, a, b, nodes_a, nodes_b, parent):
        i, j = np.nonzero(near(a, b) & np.outer(nodes_a >= 0, nodes_b >= 0))
        union_all(parent, np.column_stack([nodes_a[i], nodes_b[j]]))

    def claim(self, a, b, wanted, labels):
        costs = np.where(near(b, a).T & np.outer(wanted, labels >= 0), gaps(a, b), np.inf)
        least = costs.min(axis=1, keepdims=True)
        chosen = np.where(costs == least, labels, 2**62).min(axis=1)
        return np.where(np.isfinite(least[:, 0]), chosen, -1), least


def oracle(items, min_weight, weights):
    core = near(items, items) @ weights >= min_weight
    labels = np.full(len(items), -1)
    labels[core] = connected_components(near(items[core], items[core]), directed=False)[1]
    return np.where(core, labels, Intervals().claim(items, items, ~core, labels)[0]), core


def intervals(rng, n):
    low = rng.integers(0, 3 * n, n).astype(float)
    length = rng.choice([0, 1, 2, 300, np.inf], n, p=[0.5, 0.3, 0.18, 0.01, 0.01])
    return np.column_stack([low, low + length, rng.choice([0, 1, 3, 6], n)])


def blocked(items, cuts):
    blocks = np.split(items, sorted(cuts))
    return Table(tuple(map(constant, blocks)), tuple(map(len, blocks)), lazy=False)


@given(st.integers(0, 2**32), st.integers(1, 150), st.integers(1, 9), st.sampled_from([-1, 0, 1]))
def test_any_blocks_and_parts_match_the_oracle(seed, n, n_parts, least_weight):
    rng = np.random.default_rng(seed)
    items, weights = intervals(rng, n), rng.integers(least_weight, 3, n).astype(float)
    table = blocked(items, rng.integers(0, n + 1, 3))
    found = cluster_by_density(table, Intervals(), 5, weights, n_parts)
    labels, core = oracle(items, 5, weights)
    np.testing.assert_array_equal(found.core.collect(), core)
    np.testing.assert_array_equal(found.labels.collect(), labels)
    assert found.n_clusters == labels.max() + 1


@pytest.mark.parametrize("row", [(-np.inf, np.inf, 1), (2, 2, 0), (0, 1, np.inf)])
def test_items_that_no_cut_separates(row):
    table = blocked(np.tile(np.array(row, float), (40, 1)), [7])
    found = cluster_by_density(table, Intervals(), 40, n_parts=4)
    assert found.labels.collect().tolist() == [0] * 40


def test_no_items():
    found = cluster_by_density(blocked(np.empty((0, 3)), [0]), Intervals(), 2)
    assert (found.n_clusters, found.labels.collect().size) == (0, 0)
