"""Bring a mixture to a given number of clusters without its rows."""

from dataclasses import replace

import numpy as np

from flatdist.hierarchy.tree import Tree
from flatdist.mixture.mixture import Mixture


def with_clusters(mixture: Mixture, k: int) -> Mixture:
    """Cut the tree over the components at k, or halve the components with the most scatter."""
    if k == mixture.n_clusters:
        return mixture
    if k <= len(mixture):
        return mixture.grouped(Tree.over(mixture).rooted(mixture).cut(k))
    while len(mixture) < k and mixture.variances.size:
        widest = np.argsort(-mixture.sizes * mixture.variances.max(axis=1))[: k - len(mixture)]
        halves = mixture[np.r_[np.arange(len(mixture)), widest]]
        axes = mixture.variances[widest].argmax(axis=1)
        steps = 0.8 * np.sqrt(mixture.variances[widest, axes])
        halves.factors.centres[widest, axes] -= steps
        halves.factors.centres[len(mixture) + np.arange(len(widest)), axes] += steps
        halves.sizes[np.r_[widest, len(mixture) : len(halves)]] /= 2
        mixture = replace(halves, clusters=np.arange(len(halves)))
    return mixture
