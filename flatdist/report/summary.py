"""What summary.json says of a run. The report and the terminal say it in words."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from flatdist.model.outcomes import Estimate
from flatdist.model.profiles import Profiles
from flatdist.model.settings import Settings


def summarise(
    profiles: Profiles,
    clusters: pd.DataFrame,
    evidence: pd.DataFrame,
    outcomes: Sequence[Estimate],
    settings: Settings,
) -> dict[str, Any]:
    """Return plain values, with None for a number that could not be measured.

    `answers.comparisons` fills in the alternatives and the moves.
    """
    model, tally, weights = profiles.model, profiles.tally, settings.column_weights or {}
    return {
        "n_rows": int(tally.counts[0].sum()),
        "n_clusters": model.n_clusters,
        "structure": model.structure,
        "n_outliers": tally.n_outliers,
        "n_undecided": tally.n_undecided,
        "clusters": _records(clusters.iloc[:, :4].assign(sure=tally.sure)),
        "rows_sampled_per_cluster": _sampled(profiles),
        "evidence": _records(evidence),
        "outcomes": [_outcome(estimate, model.classes) for estimate in outcomes],
        "restated_column": profiles.restated and profiles.restated._asdict(),
        "columns_whose_gaps_follow_clusters": profiles.tracked_gaps(),
        "widest_gaps": [_extremes(profiles, name) for name in list(profiles.tracked_gaps())[:3]],
        "alternatives": [],
        "moves": [],
        "columns": [
            {
                "name": column.name,
                "kind": column.kind,
                "reason": column.reason,
                "suspect_codes": column.suspects,
                "used": column.used,
                "weight": weights.get(column.name, float(column.used)),
            }
            for column in model.schema.columns
        ],
    }


def _extremes(profiles: Profiles, name: str) -> dict[str, Any]:
    """Find the clusters with the most and the fewest gaps in a column, among those of some size."""
    f = [column.name for column in profiles.model.schema.features].index(name)
    gaps, shares = profiles.gaps[0][f], profiles.strata.shares
    some = np.flatnonzero(profiles.tracks_gaps[f] | (shares >= shares.mean() / 4))
    some = some if len(some) > 1 else np.arange(len(gaps))
    most, least = (
        {"cluster": int(profiles.model.classes[c]), "share": float(gaps[c])}
        for c in (some[gaps[some].argmax()], some[gaps[some].argmin()])
    )
    return {"column": name, "most": most, "least": least}


def _sampled(profiles: Profiles) -> int | None:
    """Return the rows that stand for each larger cluster, or None if all rows were kept."""
    if not profiles.model.n_clusters or (profiles.strata.counts == profiles.tally.sizes).all():
        return None
    return int(profiles.strata.counts.max())


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.reset_index().to_json(orient="records", double_precision=15))


def _outcome(estimate: Estimate, classes: np.ndarray) -> dict[str, Any]:
    numbers = estimate._asdict()
    words = {key: numbers.pop(key) for key in ("column", "level", "measure")}
    return words | {"clusters": _records(pd.DataFrame(numbers, pd.Index(classes, name="cluster")))}
