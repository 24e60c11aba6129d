import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cut_tree, linkage
from sklearn.metrics import adjusted_rand_score

from flatdist.density.graph import Tree
from flatdist.mixture import em
from flatdist.mixture.sample import Family
from flatdist.model.joins import ward_joins
from jobs.synthetic import sample_of


@given(st.integers(0, 10**6))
def test_clusters_join_in_wards_order(seed):
    centres = np.float32(np.random.default_rng(seed).normal(size=(9, 3)))
    mixture = em.start(sample_of(centres), centres, np.arange(9), Family.INDEPENDENT)
    mixture.factors.noise[:], mixture.sizes[:] = 1, 1
    tree, expected = Tree(np.arange(9), *ward_joins(mixture)), linkage(centres, "ward")
    for k in range(1, 10):
        assert adjusted_rand_score(*tree.cuts([k]), cut_tree(expected, k)[:, 0]) == 1
