"""Communities of the graph of close pairs: groups with few pairs between them."""

import numpy as np
from scipy.sparse import csr_matrix, triu

from flatdist.density.graph import Graph, Tree, membership
from flatdist.geometry.jit import kernel

#: Louvain's resolution is the flats over this, so that its communities, the tree's leaves, are
#: of about the same small size in any sample. A small sample takes √n / 2.
LEAF_FLATS = 100
#: Merges that are this nearly the best are made together, which keeps their steps few.
BATCH = 0.8


def community_tree(graph: Graph) -> Tree:
    """Merge small communities, first those with the greatest normalised cut between them."""
    from sknetwork.clustering import Louvain  # which is slow to import

    resolution = max(len(graph) / LEAF_FLATS, len(graph) ** 0.5 / 2)
    louvain = Louvain(resolution, "newman", return_probs=False, return_aggregate=False)
    leaves = louvain.fit_predict(graph.links)
    between, names = contracted(graph.links, leaves), np.arange(leaves.max() + 1)
    merges, heights = [np.empty((0, 2), np.int64)], [np.empty(0)]
    while (pairs := triu(between, 1).tocoo()).nnz:
        volumes = np.asarray(between.sum(axis=1)).ravel()
        cuts = pairs.data * (1 / volumes[pairs.row] + 1 / volumes[pairs.col])
        order = np.argsort(-cuts, kind="stable")[: (cuts >= BATCH * cuts.max()).sum()]
        ends = np.column_stack([pairs.row, pairs.col])[order]
        firsts = np.zeros(ends.size, bool)
        firsts[np.unique(ends, return_index=True)[1]] = True
        mutual = firsts.reshape(-1, 2).all(axis=1)
        merges.append(names[ends[mutual]])
        heights.append(1 / cuts[order[mutual]])
        targets = np.arange(len(names))
        targets[ends[mutual, 1]] = ends[mutual, 0]
        kept, targets = np.unique(targets, return_inverse=True)
        between, names = contracted(between, targets), names[kept]
    return Tree(leaves, np.concatenate(merges), np.concatenate(heights))


def contracted(links: csr_matrix, labels: np.ndarray) -> csr_matrix:
    """Return the (k, k) sums of the weights between and within labels."""
    members = membership(labels)
    return members @ links @ members.T


def settled(graph: Graph, labels: np.ndarray) -> np.ndarray:
    """Let each flat take the label that most of its links have, twice over."""
    links = graph.links.indptr, graph.links.indices, graph.links.data
    return _voted(*links, _voted(*links, labels))


@kernel
def _voted(
    starts: np.ndarray, others: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    labels, votes = labels.copy(), np.zeros(labels.max() + 1)
    for i in range(len(labels)):
        best = labels[i]
        for e in range(starts[i], starts[i + 1]):
            votes[labels[others[e]]] += weights[e]
        for e in range(starts[i], starts[i + 1]):
            best = labels[others[e]] if votes[labels[others[e]]] > votes[best] else best
        for e in range(starts[i], starts[i + 1]):
            votes[labels[others[e]]] = 0
        labels[i] = best
    return labels
