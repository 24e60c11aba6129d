"""Which clusters of a mixture are kept, and under which labels."""

from dataclasses import replace

import numpy as np

from flatdist.methods.mixture.count import at_most
from flatdist.methods.mixture.mixture import Mixture
from flatdist.methods.model import Model
from flatdist.methods.settings import Settings
from flatdist.methods.tally import Tally


def capped(mixture: Mixture, settings: Settings, round_: bool) -> Mixture:
    """Join clusters down to the number asked for. With a radius the surplus is dropped instead."""
    if settings.n_clusters is None or settings.radius is not None:
        return mixture
    return at_most(mixture, settings.n_clusters, round_)


def extended(model: Model, rare: Mixture, settings: Settings) -> Model:
    """Add clusters to a model."""
    mixture = capped(model.mixture + rare, settings, model.general)
    reach = 3 * np.sqrt([part.variance for part in rare.components])
    ends = np.vstack([model.limits, rare.centres - reach, rare.centres + reach])
    limits = np.array([ends.min(axis=0), ends.max(axis=0)], np.float32)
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
