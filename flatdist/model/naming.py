"""Which clusters of a mixture are kept, and under which labels."""

from dataclasses import replace

import numpy as np

from flatdist.hierarchy.count import at_least, at_most
from flatdist.mixture.mixture import Mixture
from flatdist.model.model import Model
from flatdist.model.pool import Pool
from flatdist.model.settings import Settings
from flatdist.model.tally import Tally


def completed(model: Model, rare: Mixture, pool: Pool, settings: Settings) -> Model:
    """Add the rare clusters, and split or join to the number asked for. Or return `model` itself.

    With a radius nothing is split or joined, and `named` drops any surplus.
    """
    wanted = settings.n_clusters if settings.radius is None else None
    if wanted and model.n_clusters < wanted - rare.n_clusters:
        sample = pool.draw(pool.round_size(settings), settings, 0)
        share = len(sample) / pool.population
        split = at_least(sample, model.mixture.scaled(share), wanted - rare.n_clusters)
        model = pool.model(split.scaled(1 / share), settings)
    if not rare.n_clusters and model.n_clusters <= (wanted or model.n_clusters):
        return model
    mixture = model.mixture + rare
    mixture = at_most(mixture, wanted or mixture.n_clusters, model.general)
    ends = [
        part.centre + side * np.sqrt(part.variance) for part in rare.components for side in (-3, 3)
    ]
    limits = np.sort(np.vstack([model.limits, *ends]), axis=0)[[0, -1]]
    return replace(model, mixture=mixture, names=np.arange(mixture.n_clusters), limits=limits)


def named(model: Model, tally: Tally, settings: Settings, min_rows: int) -> tuple[Model, Tally]:
    """Label the clusters by falling size. Rows of those that are too small become outliers."""
    if settings.n_clusters is not None and settings.min_cluster_size is None:
        min_rows = 1
    order = np.argsort(-tally.sizes, kind="stable")[: settings.n_clusters]
    order = order[tally.sizes[order] >= min_rows]
    names = np.full(len(model.names), -1)
    names[order] = np.arange(len(order))
    n_outliers = tally.n_outliers + tally.sizes[names < 0].sum()
    counts = np.array([tally.n_undecided, n_outliers, *tally.sizes[order]])
    return replace(model, names=names), tally._replace(counts=counts)
