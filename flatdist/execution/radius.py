"""The paper's Algorithm 1 as written: random pairs within a radius, and DBSCAN at that radius."""

import numpy as np

from flatdist.density import stages
from flatdist.density.epsilon import EpsilonNeighbourhood
from flatdist.density.neighbourhood import Neighbourhood
from flatdist.execution.collect import collect
from flatdist.execution.density import cluster_by_density
from flatdist.execution.table import Table, constant
from flatdist.execution.workspace import Progress
from flatdist.mixture import em
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.reduction import is_wide
from flatdist.mixture.sample import Family
from flatdist.model.pool import Pool
from flatdist.model.settings import DEFAULT_TAU
from flatdist.pairs import slots, votes
from flatdist.storage.records import Records

#: A midpoint or a line is core with this many around it, itself included.
MIN_NEIGHBOURS = 3
#: Flats that are paired.
FLATS = 2000


def at_radius(pool: Pool, records: Records, progress: Progress) -> Mixture | None:
    """Return the clusters, sized for the pool's population, or None if nothing is dense."""
    settings, scales, sample = pool.settings, pool.encoding.scale, pool.sample[:FLATS]
    assert settings.radius is not None
    unit, tau = 1 / scales[0] if len(scales) else 1.0, settings.tau or DEFAULT_TAU
    flats, n, radius = sample.flats(unit), len(sample), settings.radius * unit
    found = collect(constant((np.arange(n), flats)), flats.shape, radius, tau, records, progress)
    pairs, _, midpoints = slots.Slot.of(found.table.collect())
    points, midpoints = votes.complete_midpoints(flats, pairs, midpoints.astype(np.float32))
    labels, paired = np.full(n, -1), np.unique(pairs)
    if paired.size and settings.stage == "deli":
        labels[paired] = _dense(*stages.flats_as_lines(flats[paired], points[paired], radius))
    elif paired.size:
        labels = votes.vote(pairs, _dense(midpoints.astype(float), EpsilonNeighbourhood(radius)), n)
    if not (members := np.flatnonzero(labels >= 0)).size:
        return None
    family = Family.INDEPENDENT if is_wide(sample) else sample.allowed(Family.POOLED)
    numbers = np.asarray(points[members, : len(sample.floor)] / sample.stretch, np.float32)
    first = em.start(sample[members], numbers, labels[members], family)
    return em.fit(sample[members], first, family, steps=3)[0].scaled(pool.population / n)


def _dense(items: object, test: Neighbourhood) -> np.ndarray:
    return cluster_by_density(Table.whole(items), test, MIN_NEIGHBOURS).labels.collect()
