"""Clusters that bend, such as arcs and rings, which no single component fits."""

from collections.abc import Sequence

import numpy as np

from flatdist.hierarchy.valley import profile
from flatdist.mixture.component import Component, blend
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.rows import Rows

#: Chains are trusted only where this many directions hold this share of the variance. In more
#: dimensions small basins are too sparse to show their valleys, and chains leak between clusters.
THIN_DIMENSIONS, THIN_SHARE = 3, 0.85
#: Two chains are linked if they exchange this share of the close pairs that the median link does,
#: unless the density between them dips below this share of the chord.
MIN_LINK, SEAM = 0.3, 0.4
#: A weaker link still holds where both chains end and point at each other, to within this cosine.
MIN_COSINE = 0.7
#: A chain is bent if its links fit its rows better than one bell by this many nats a row.
MIN_GAIN = 0.35
#: The fewest links that show a bend.
MIN_LINKS = 4


def join_bends(rows: Rows, basins: Mixture, shares: np.ndarray, exchange: np.ndarray) -> Mixture:
    """Make one cluster of each bent chain of basins. The other basins stay clusters for now."""
    parts, names = basins.components, np.arange(len(basins.components))
    if rows.round or len(parts) < MIN_LINKS or not _is_thin(blend(parts, False)):
        return basins
    chains = _link(rows, parts, shares, exchange)
    for chain in np.flatnonzero(np.bincount(chains) >= MIN_LINKS):
        if _gain([parts[c] for c in np.flatnonzero(chains == chain)]) > MIN_GAIN:
            names[chains == chain] = chain
    return Mixture.of(parts, names)


def _link(
    rows: Rows, parts: Sequence[Component], shares: np.ndarray, exchange: np.ndarray
) -> np.ndarray:
    """Name each basin's chain. Chains grow by their strongest links, while those are typical."""
    pairs = exchange * (1.0 - np.eye(len(parts)))
    chains, ties, wholes, shares = np.arange(len(parts)), pairs.copy(), list(parts), shares.copy()
    centres = np.array([part.centre for part in parts])
    strong = MIN_LINK * np.median(pairs.max(axis=1))

    def points_at(end: int, other: int) -> bool:
        behind = np.flatnonzero((chains == chains[end]) & (pairs[end] > 0))
        steps = centres[[other, *behind]] - centres[end]
        steps /= np.linalg.norm(steps, axis=1, keepdims=True) + 1e-12
        return not behind.size or np.mean(steps[1:] @ steps[0]) < -MIN_COSINE

    while ties.max() > 0:
        first, second = divmod(int(ties.argmax()), len(parts))
        a, b = chains[[first, second]]
        ties[first, second] = ties[second, first] = 0
        if pairs[first, second] < strong and not (
            points_at(first, second) and points_at(second, first)
        ):
            continue
        ties[np.ix_(chains == a, chains == b)] = ties[np.ix_(chains == b, chains == a)] = 0
        if not profile(rows, shares[[a, b]], wholes[a], wholes[b]).dips_below(SEAM):
            chains[chains == b], wholes[a] = a, blend([wholes[a], wholes[b]], False)
            shares[a] += shares[b]
    return chains


def _is_thin(whole: Component) -> bool:
    leading = np.square(whole.loadings[:, :THIN_DIMENSIONS]).sum()
    return len(whole.centre) <= THIN_DIMENSIONS or leading > THIN_SHARE * whole.variance.sum()


def _gain(links: Sequence[Component]) -> float:
    """Return how much lower the links' entropy is than one bell's, in their leading directions."""
    sizes = np.array([link.size for link in links])
    weights = sizes / sizes.sum()
    centres = np.array([link.centre for link in links])
    centres -= weights @ centres
    roots = np.vstack([centres, *(link.loadings.T for link in links)])
    axes = np.linalg.svd(roots, full_matrices=False)[2][:THIN_DIMENSIONS]
    shapes = np.array(
        [axes * p.noise @ axes.T + (axes @ p.loadings) @ (axes @ p.loadings).T for p in links]
    )
    places = centres @ axes.T
    whole = np.tensordot(weights, shapes, 1) + places.T * weights @ places
    volumes = np.linalg.slogdet(whole)[1] - weights @ np.linalg.slogdet(shapes)[1]
    return float(volumes / 2 + weights @ np.log(weights))
