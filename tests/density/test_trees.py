"""The two trees on the graph of close pairs."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from flatdist.density.communities import community_tree, settled
from flatdist.density.hierarchy import CORE_NEIGHBOURS, density_tree
from jobs.synthetic import graph_of

seeds = st.integers(0, 10**6)


@given(seeds)
def test_the_density_tree_holds_dbscan_at_every_scale(seed):
    graph = graph_of(np.random.default_rng(seed).normal(size=(80, 2)))
    core, reach = graph.radii(CORE_NEIGHBOURS), np.full((80, 80), np.inf)
    np.put_along_axis(reach, graph.partners, graph.lengths, 1)
    reach = np.maximum(np.minimum(reach, reach.T), np.maximum.outer(core, core))
    in_tree = np.zeros((80, 80), bool)
    in_tree[tuple(density_tree(graph).merges.T)] = True
    for eps in np.quantile(core, [0.2, 0.5, 0.9]):
        expected = connected_components(reach <= eps, directed=False)[1]
        assert_array_equal(connected_components(in_tree & (reach <= eps), False)[1], expected)


@given(seeds)
def test_both_trees_find_clouds_of_unlike_sizes_at_a_jump(seed):
    rng, truth = np.random.default_rng(seed), np.repeat([0, 1, 2], [200, 100, 25])
    graph = graph_of(rng.normal(size=(325, 8)) + 30 * truth[:, None])
    for tree in (density_tree(graph), community_tree(graph)):
        cuts = tree.cuts(tree.natural_counts(3))
        assert max(adjusted_rand_score(truth, labels) for labels in cuts) == 1


@given(seeds)
def test_communities_merge_by_the_greatest_normalised_cut(seed):
    graph = graph_of(np.random.default_rng(seed).normal(size=(300, 3)))
    tree, links = community_tree(graph), graph.links.toarray().astype(float)
    for n_merges, height in enumerate(tree.heights):
        (labels,) = tree.cuts([tree.n_leaves - n_merges])
        members = labels == np.unique(labels)[:, None]
        between = members @ links @ members.T
        cuts = between / between.sum(axis=0) + between / between.sum(axis=1, keepdims=True)
        assert_allclose(1 / height, np.triu(cuts, 1).max(), rtol=1e-5)


def test_a_flat_among_others_of_one_label_takes_it():
    truth = np.arange(200) % 2
    graph = graph_of(np.random.default_rng(0).normal(size=(200, 2)) + 20 * truth[:, None])
    assert_array_equal(settled(graph, truth ^ (np.arange(200) < 10)), truth)


def test_the_local_dimension_is_that_of_the_sheet():
    rng = np.random.default_rng(0)
    for rank in (1, 2, 4):
        points = rng.random((3000, rank)) @ rng.normal(size=(rank, 10))
        assert_allclose(graph_of(points).dimension, rank, rtol=0.15)
