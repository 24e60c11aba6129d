"""Communities of the graph of close pairs: groups with few pairs between them."""

import heapq

import numpy as np
from scipy.sparse import csr_matrix

from flatdist.density.graph import Graph, Tree
from flatdist.density.union_find import find
from flatdist.geometry.jit import kernel

#: Louvain's resolution is the flats over this, so that its communities, the tree's leaves, are
#: of about the same small size in any sample. A small sample takes √n / 2.
LEAF_FLATS = 100


def community_tree(graph: Graph) -> Tree:
    """Merge small communities, first those with the greatest normalised cut between them."""
    from sknetwork.clustering import Louvain  # which is slow to import

    resolution = max(len(graph) / LEAF_FLATS, len(graph) ** 0.5 / 2)
    louvain = Louvain(resolution, "newman", return_probs=False, return_aggregate=False)
    leaves = louvain.fit_predict(graph.links)
    between = contracted(graph.links, leaves)
    starts, others = (np.asarray(own, np.int64) for own in (between.indptr, between.indices))
    return Tree(leaves, *_merged(starts, others, between.data.astype(float)))


@kernel
def _merged(
    starts: np.ndarray, others: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the merges of a weighted graph's nodes, and 1 / the normalised cut of each.

    The heap holds each node's best merge. One whose partner has changed since is looked up again.
    """
    m = len(starts) - 1
    near = [others[starts[a] : starts[a + 1]].copy() for a in range(m)]
    links = [weights[starts[a] : starts[a + 1]].copy() for a in range(m)]
    volumes, parent, sums = np.array([own.sum() for own in links]), np.arange(m), np.zeros(m)
    merges, heights, n_merges = np.empty((m, 2), np.int64), np.empty(m), 0
    heap = [(-np.inf, a, a, 0.0, volumes[a]) for a in range(m)]
    while heap:
        cut, a, b, volume, own_volume = heapq.heappop(heap)
        if parent[a] != a or volumes[a] != own_volume:
            continue
        if parent[b] == b and volumes[b] == volume:
            merges[n_merges, 0], merges[n_merges, 1], heights[n_merges] = a, b, -1 / cut
            near[a], links[a] = np.append(near[a], near[b]), np.append(links[a], links[b])
            parent[b], volumes[a], n_merges = a, volumes[a] + volume, n_merges + 1
        count, best, cut = 0, a, 0.0
        for e in range(len(near[a])):
            other = find(parent, near[a][e])
            if other != a:
                near[a][count] = other
                count += sums[other] == 0
                sums[other] += links[a][e]
        near[a], links[a] = near[a][:count], links[a][:count]
        for e, other in enumerate(near[a]):
            links[a][e], sums[other] = sums[other], 0
            own = links[a][e] * (1 / volumes[a] + 1 / volumes[other])
            if own > cut:
                best, cut = other, own
        if count:
            heapq.heappush(heap, (-cut, a, best, volumes[best], volumes[a]))
    return merges[:n_merges], heights[:n_merges]


def contracted(links: csr_matrix, labels: np.ndarray) -> csr_matrix:
    """Return the (k, k) sums of the weights between and within labels."""
    rows, columns, weights = _crossing(links.indptr, links.indices, links.data, labels)
    return csr_matrix((weights, (rows, columns)))


@kernel
def _crossing(
    starts: np.ndarray, others: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the two labels and the weight of each link between labels, after one sum for each."""
    m = labels.max() + 1
    ends, sums = np.empty((2, m + len(others)), np.int32), np.zeros(m + len(others), np.float32)
    ends[0, :m] = ends[1, :m] = np.arange(m)
    for i, label in enumerate(labels):
        for e in range(starts[i], starts[i + 1]):
            if labels[others[e]] == label:
                sums[label] += weights[e]
            else:
                ends[0, m], ends[1, m], sums[m] = label, labels[others[e]], weights[e]
                m += 1
    return ends[0, :m], ends[1, :m], sums[:m]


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
