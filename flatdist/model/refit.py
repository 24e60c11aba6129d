"""Keep an earlier model's clusters on new rows, unless those clearly favour other clusters.

Most tables can be divided in several ways that score about alike, so a fresh search of next
month's rows would often pick another one for no reason that its user could see.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from flatdist.columns.blocks import take_rows
from flatdist.mixture import em
from flatdist.model.model import OUTLIER, Model
from flatdist.model.naming import MIN_OVERLAP
from flatdist.model.pool import Pool
from flatdist.selection.agreement import adjusted_rand
from flatdist.selection.components import fitted
from flatdist.selection.evidence import LEAST_ROWS, best_overlaps
from flatdist.selection.judge import Verdict
from flatdist.selection.space import Space

#: The score from which separated clusters, or "no groups", replace the earlier ones. A lower one
#: follows real change sooner, and chance more often.
CLEAR = 0.9
#: Answers with this adjusted Rand index are the same one, of which the new fit is the better copy.
SAME = 0.97
#: The earlier model no longer describes a table in which it finds this share of outliers.
MAX_OUTLIERS = 0.2


class Labelled(NamedTuple):
    """Random rows of the new table as they were read, their weights, and their earlier labels."""

    block: Any
    weights: np.ndarray | None
    labels: np.ndarray


def refitted(
    rows: Labelled, earlier: Model, fresh: Model, verdict: Verdict, pool: Pool
) -> Model | None:
    """Return the earlier clusters fitted to the new rows, or None if the `fresh` model wins."""
    given, before = pool.settings.n_clusters, rows.labels
    weights = np.ones(len(before)) if rows.weights is None else rows.weights
    counts = np.bincount(before[(before >= 0) & (weights > 0)], minlength=earlier.next_label)
    alive = np.flatnonzero(counts >= min(LEAST_ROWS, pool.settings.min_rows(len(before))))
    if len(alive) < 2 or given not in (None, len(alive)):
        return None
    if np.mean(before == OUTLIER) > MAX_OUTLIERS:
        return None
    members = np.flatnonzero(np.isin(before, alive) & (weights > 0))
    members = np.random.default_rng(0).permutation(members)
    encoded = fresh.rows(take_rows(rows.block, members))
    before = np.searchsorted(alive, before[members])
    now = fresh.mixture.clusters[fresh.mixture.near(encoded).likeliest]
    as_many, overlaps = fresh.n_clusters == len(alive), best_overlaps(before, now, len(alive))
    kept = overlaps >= MIN_OVERLAP
    matched = kept.sum() == fresh.n_clusters and kept[before].mean() >= SAME  # but for rare ones
    if (same := adjusted_rand(before, now) >= SAME) and as_many:
        return None
    if not matched and (as_many or not given) and _is_clear(fresh, earlier, verdict):
        return None

    own = np.asarray(weights[members] / weights[members].mean(), np.float32)
    space = Space.of(replace(pool.sample, rows=encoded, weights=own))
    points = space.flats[:, 0] if fresh.general else np.nan_to_num(space.flats)
    fit = fitted(space, points, em.in_order(before[space.numbers]), False, space.whole[:0])
    structure = fresh.structure if same else "overlapping"
    if given or (earlier.structure == "given" and not same):
        structure = "given"
    model = pool.model(fit.mixture, structure)
    return replace(model, threshold=min(model.threshold, fresh.threshold))


def _is_clear(fresh: Model, earlier: Model, verdict: Verdict) -> bool:
    """Segments that were asked for never claimed to be groups, so "no groups" leaves them."""
    if fresh.structure == "none":
        return verdict.doubt >= CLEAR and earlier.structure != "given"
    return fresh.structure == "separated" and verdict.scores.max() >= CLEAR
