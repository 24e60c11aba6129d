"""What summary.json says of the best other answers, and of who moved since an earlier run."""

from typing import Any

import numpy as np

from flatdist.execution.coordinator import Run
from flatdist.model.alternatives import Alternative


def comparisons(run: Run) -> dict[str, Any]:
    """Return the keys `alternatives` and `moves`, in plain values."""
    others = run.evidence.alternatives(run.sample, run.weights)
    moves = [] if run.moves is None else run.moves.stack().items()
    return {
        "alternatives": [_alternative(other, run.model.classes) for other in others],
        "moves": [
            {"previous": int(a), "cluster": int(b), "rows": int(n)} for (a, b), n in moves if n
        ],
    }


def _alternative(other: Alternative, classes: np.ndarray) -> dict[str, Any]:
    profiles = other.profiles
    parts = zip(profiles.tally.shares, profiles.descriptions, other.shared, strict=True)
    return {
        "n_clusters": other.n_clusters,
        "clusters": [
            {
                "share": float(share),
                "description": str(description),
                "drawn_from": [
                    {"cluster": int(classes[c]), "share": float(shared[c] / shared.sum())}
                    for c in np.argsort(-shared, kind="stable")[: np.count_nonzero(shared)]
                ],
            }
            for share, description, shared in parts
        ],
    }
