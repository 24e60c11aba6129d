"""Bring a mixture to the number of clusters that the user asked for."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from flatdist.mixture.component import Component, blend
from flatdist.mixture.em import Sample, refine
from flatdist.mixture.mixture import Mixture

#: A cluster is split along each of this many of its axes, for this many steps of EM.
AXES, SPLIT_STEPS = 3, 8
#: Steps of EM after a forced split, which starts further from its answer than a merge does.
STEPS = 20


class Split(NamedTuple):
    #: The log-likelihood that the halves add.
    gain: float
    halves: Mixture


def best_split(members: Sample, part: Component) -> Split:
    """Try halving a component's rows along its main axes."""
    widest = np.sqrt(part.noise) * (np.arange(len(part.noise)) == part.noise.argmax())
    before = refine(members, Mixture.of([part], [0]), 1)[1].log_density.sum()
    splits = [Split(-np.inf, Mixture.of([part], [0]))]
    for a, axis in enumerate(part.loadings.T[:AXES] if part.loadings.size else [widest]):
        loadings = part.loadings * np.asarray(
            np.where(np.arange(part.loadings.shape[1]) == a, 0.6, 1), np.float32
        )
        halves = [
            Component(part.centre + s * axis, part.noise, loadings, part.size / 2)
            for s in (-0.8, 0.8)
        ]
        fitted, weighed = refine(members, Mixture.of(halves, [0, 1]), SPLIT_STEPS, tolerance=0)
        if fitted.n_clusters == 2:
            splits.append(Split(weighed.log_density.sum() - before, fitted))
    return max(splits, key=lambda split: split.gain)


def at_least(sample: Sample, mixture: Mixture, n_clusters: int) -> Mixture:
    """Split the clusters that gain most by it until there are enough."""
    if mixture.n_clusters >= n_clusters:
        return mixture
    mixture = Mixture.of(mixture.components, np.arange(len(mixture.components)))
    labels = mixture.weigh(sample.rows).likeliest
    leaves = [
        _leaf(sample[np.flatnonzero(labels == c)], p) for c, p in enumerate(mixture.components)
    ]
    while len(leaves) < n_clusters and max(leaf[2].gain for leaf in leaves) > -np.inf:
        members, _, split = leaves.pop(int(np.argmax([leaf[2].gain for leaf in leaves])))
        sides = split.halves.weigh(members.rows).likeliest
        halves = enumerate(split.halves.components)
        leaves += [_leaf(members[np.flatnonzero(sides == c)], half) for c, half in halves]
    mixture = Mixture.of([leaf[1] for leaf in leaves], np.arange(len(leaves)))
    refined = refine(sample, mixture, STEPS)[0]
    return refined if refined.n_clusters == mixture.n_clusters else mixture


def _leaf(members: Sample, part: Component) -> tuple[Sample, Component, Split]:
    if len(members) < 2:
        return members, part, Split(-np.inf, Mixture.of([part], [0]))
    return members, part, best_split(members, part)


def at_most(mixture: Mixture, n_clusters: int, round_: bool) -> Mixture:
    """Join the clusters that cost least to join until few enough are left; keep their shapes."""
    if mixture.n_clusters <= n_clusters:
        return mixture
    names = mixture.clusters.copy()
    wholes = {k: blend(mixture.of_cluster(k), round_) for k in range(mixture.n_clusters)}
    costs = {(a, b): _cost(wholes[a], wholes[b]) for a, b in combinations(wholes, 2)}
    while len(wholes) > n_clusters:
        a, b = min(costs, key=costs.__getitem__)
        names[names == b] = a
        wholes[a] = blend([wholes[a], wholes.pop(b)], round_)
        costs = {pair: cost for pair, cost in costs.items() if b not in pair}
        costs |= {(x, y): _cost(wholes[x], wholes[y]) for x, y in costs if a in (x, y)}
    return Mixture.of(mixture.components, names)


def _cost(a: Component, b: Component) -> float:
    """Return the log-likelihood that labelled rows lose when two bells of one shape become one."""
    size = a.size + b.size
    p, q = a.size / size, b.size / size
    loadings = np.hstack([p**0.5 * a.loadings, q**0.5 * b.loadings])
    gap = Component(a.centre, p * a.noise + q * b.noise, loadings, size).gap_to(b.centre)
    return float(size * np.log1p(p * q * gap) / 2)
