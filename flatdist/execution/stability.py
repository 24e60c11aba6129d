"""How much of each cluster comes back when the clustering is repeated on other rows."""

from dataclasses import replace

import numpy as np

from flatdist.columns.blocks import take_rows
from flatdist.errors import FlatdistError
from flatdist.execution.coordinator import cluster
from flatdist.execution.scheduler import locally
from flatdist.execution.table import Table
from flatdist.model.profiles import Profiles
from flatdist.model.settings import Settings

#: Repeats, each on this share of the sample but at most this many rows.
RESAMPLES, SHARE, MAX_ROWS = 5, 0.8, 2000
#: A cluster with fewer rows than this in a resample is not judged by it.
MIN_ROWS = 5


def stability(profiles: Profiles, settings: Settings) -> np.ndarray:
    """Return each cluster's mean Jaccard overlap with its best match."""
    model, sample, labels = profiles.model, profiles.sample, profiles.labels
    rng, n_clusters = np.random.default_rng(settings.seed), model.n_clusters
    size = min(MAX_ROWS, int(SHARE * len(labels)))
    settings = replace(settings, min_cluster_size=None)
    totals, counts = np.zeros(n_clusters), np.zeros(n_clusters)
    for _ in range(RESAMPLES):
        rows = np.sort(rng.choice(len(labels), size, replace=False))
        table = Table.whole(take_rows(sample, rows))
        try:
            with locally(threads=False):
                again = cluster(table, sample.shape[1:], settings, None, lambda _: model.schema)
                theirs = again.predictions.collect()[:, 0]
        except FlatdistError:  # too few rows are left
            continue
        ours = np.asarray(labels[rows] == np.arange(n_clusters)[:, None], np.float32)
        others = np.asarray(theirs == np.arange(again.model.n_clusters)[:, None], np.float32)
        both = ours @ others.T
        either = ours.sum(axis=1)[:, None] + others.sum(axis=1) - both
        judged = ours.sum(axis=1) >= MIN_ROWS
        totals += judged * (both / np.maximum(either, 1)).max(axis=1, initial=0)
        counts += judged
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)
