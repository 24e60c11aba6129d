"""Which clusters of a mixture are kept, and under which labels."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from flatdist.model.model import OUTLIER, UNDECIDED, Model
from flatdist.model.settings import Settings
from flatdist.model.tally import Tally

#: A cluster takes over a previous one's label if their rows overlap by this Jaccard index. Above a
#: half, neither can overlap another as much.
MIN_OVERLAP = 0.6


def named(model: Model, tally: Tally, settings: Settings, min_rows: int) -> Model:
    """Label the clusters by falling size. Rows of those that are too small become outliers."""
    if settings.n_clusters is not None and settings.min_cluster_size is None:
        min_rows = 1
    order = np.argsort(-tally.shares, kind="stable")[: settings.n_clusters]
    order = order[(tally.sizes[order] >= min_rows) & (model.label_map[order] >= 0)]
    label_map = np.full(len(model.label_map), OUTLIER)
    label_map[order] = np.arange(len(order))
    structure = "none" if len(order) < 2 and model.structure != "given" else model.structure
    return replace(model, label_map=label_map, structure=structure, next_label=len(order))


def carried_over(model: Model, tally: Tally, before: np.ndarray, next_label: int) -> Model:
    """Give clusters the labels that a previous model gives their kept rows, `before`.

    The other clusters get labels that no earlier model has used.
    """
    kept, k = tally.kept, len(model.label_map)
    both = (kept.labels >= 0) & (before >= 0)
    stands_for = tally.sizes / np.maximum(
        np.bincount(kept.labels[kept.labels >= 0], minlength=k), 1
    )
    shared = np.zeros((k, next_label))
    np.add.at(shared, (kept.labels[both], before[both]), stands_for[kept.labels[both]])
    overlap = shared / np.maximum(tally.sizes[:, None] + shared.sum(axis=0) - shared, 1)
    overlap *= (overlap >= MIN_OVERLAP) & (model.label_map >= 0)[:, None]
    label_map = np.full(k, OUTLIER)
    clusters, labels = np.nonzero(overlap)
    label_map[clusters] = labels
    new = np.flatnonzero((label_map < 0) & (model.label_map >= 0))
    label_map[new[np.argsort(model.label_map[new])]] = next_label + np.arange(len(new))
    return replace(model, label_map=label_map, next_label=next_label + len(new))


def crossed(
    first: np.ndarray,
    second: np.ndarray,
    first_classes: np.ndarray,
    second_classes: np.ndarray,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Count rows by two labellings. Along each axis come −2, −1 and then the classes."""
    rows, columns = (np.r_[UNDECIDED, OUTLIER, own] for own in (first_classes, second_classes))
    cells = np.searchsorted(rows, first) * len(columns) + np.searchsorted(columns, second)
    return np.bincount(cells, weights, len(rows) * len(columns)).reshape(len(rows), -1)


def moves_table(counts: np.ndarray, before: np.ndarray, after: np.ndarray) -> pd.DataFrame:
    """Label what `crossed` counts, and leave out −2 and −1 where no row has them."""
    table = pd.DataFrame(
        counts,
        pd.Index(np.r_[UNDECIDED, OUTLIER, before], name="previous"),
        pd.Index(np.r_[UNDECIDED, OUTLIER, after], name="cluster"),
    )
    return table.loc[
        (table.index >= 0) | table.any(axis=1), (table.columns >= 0) | table.any(axis=0)
    ]


def agree(model: Model, clusters: np.ndarray, block: Any) -> bool:
    """Tell whether a model puts all but a trace of a block's rows into these clusters."""
    labels = np.array([UNDECIDED, OUTLIER, *model.label_map]).take(
        clusters - UNDECIDED, mode="clip"
    )
    return bool(np.mean(model.assign(block)[0] == labels) >= 0.999)


def relabelled(tally: Tally, model: Model) -> Tally:
    """Turn a tally by the mixture's clusters into one by the model's labels, in `classes` order."""
    labels = np.array([UNDECIDED, OUTLIER, *model.label_map])
    places = np.where(labels < 0, labels, np.searchsorted(model.classes, labels)) - UNDECIDED
    counts = np.array([np.bincount(places, own, 2 + model.n_clusters) for own in tally.counts])
    counts[2, :2] = 0  # the rows of a cluster that was dropped are sure no longer
    own = labels[tally.kept.labels - UNDECIDED]
    return Tally(
        counts, tally.kept._replace(labels=own, confidence=tally.kept.confidence * (own >= 0))
    )
