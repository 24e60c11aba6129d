"""Bring a mixture to the number of clusters that the user asked for."""

from itertools import combinations

import numpy as np

from flatdist.methods.mixture.component import Component, blend
from flatdist.methods.mixture.em import Sample, refine
from flatdist.methods.mixture.mixture import Mixture

#: Steps of EM after a forced split, which starts further from its answer than a merge does.
STEPS = 20


def at_least(sample: Sample, mixture: Mixture, n_clusters: int) -> Mixture:
    """Halve the widest components along their main axes until there are enough clusters."""
    for _ in range(2 * (n_clusters - mixture.n_clusters)):
        parts, names = list(mixture.components), mixture.clusters
        c = int(np.argmax([part.size * part.variance.sum() for part in parts]))
        step, half = _main_axis(parts[c]) * np.float32(0.8), parts[c].size / 2
        parts.append(parts[c]._replace(centre=parts[c].centre + step, size=half))
        parts[c] = parts[c]._replace(centre=parts[c].centre - step, size=half)
        mixture = refine(sample, Mixture.of(parts, np.append(names, len(parts))), STEPS)[0]
        if mixture.n_clusters >= n_clusters:
            break
    return mixture


def _main_axis(part: Component) -> np.ndarray:
    if part.loadings.size:
        return part.loadings[:, 0]
    return np.sqrt(part.noise) * (np.arange(len(part.noise)) == part.noise.argmax())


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
    """Return the log-likelihood that is lost when two bells of one shape become one bell."""
    size = a.size + b.size
    p, q, step = a.size / size, b.size / size, a.centre - b.centre
    noise = p * a.noise + q * b.noise
    loadings = np.hstack([p**0.5 * a.loadings, q**0.5 * b.loadings])
    weighted = loadings.T / noise
    pull = weighted @ step
    inner = np.eye(len(pull)) + weighted @ loadings
    gap = max(step / noise @ step - pull @ np.linalg.solve(inner, pull), 0)
    return float(size * (np.log1p(p * q * gap) / 2 + p * np.log(p) + q * np.log(q)))
