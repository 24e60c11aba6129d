"""DBSCAN at every scale at once, on the graph of close pairs."""

import numpy as np

from flatdist.density.graph import Graph, Tree
from flatdist.density.union_find import find
from flatdist.geometry.jit import kernel

#: A flat is core at the scale that reaches this many partners.
CORE_NEIGHBOURS = 4
#: Density is taken as radius^−dimension, up to this dimension. In more, one flat would be a peak.
MAX_DIMENSION = 4.0


def density_tree(graph: Graph) -> Tree:
    """Join flats by mutual reachability, as HDBSCAN does, and rank the joins by excess mass.

    A join's height is the rows that its lesser side holds above the density at which they meet:
    the runt excess mass of Stuetzle and Nugent (2010), plus what chance gives a few flats.
    """
    core, k = graph.radii(CORE_NEIGHBOURS), graph.partners.shape[1]
    reach = np.maximum(graph.lengths, np.maximum(core[:, None], core[graph.partners])).ravel()
    order = np.lexsort((graph.lengths.ravel(), reach))
    edges = np.column_stack([order // k, graph.partners.ravel()[order]])
    dimension = min(graph.dimension, MAX_DIMENSION)
    masses = _runt_masses(edges, reach[order] ** dimension, core**dimension)
    joins = np.argsort(masses, kind="stable")[(masses < 0).sum() :]
    return Tree(np.arange(len(graph)), edges[joins], masses[joins] + CORE_NEIGHBOURS)


@kernel
def _runt_masses(edges: np.ndarray, levels: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """Take (m, 2) edges by rising volume, `levels`. One within a part gets the mass −1."""
    parent, sizes = np.arange(len(volumes)), np.ones(len(volumes))
    totals, masses = volumes.copy(), np.full(len(edges), -1.0)
    for e in range(len(edges)):
        a, b = find(parent, edges[e, 0]), find(parent, edges[e, 1])
        if a != b:
            lesser = min(sizes[a] - totals[a] / levels[e], sizes[b] - totals[b] / levels[e])
            masses[e], parent[b] = max(0.0, lesser), a
            sizes[a] += sizes[b]
            totals[a] += totals[b]
    return masses
