"""Notice when new rows no longer look like those that a model was fitted to."""

from typing import Any

import numpy as np

from flatdist.columns.blocks import take_rows
from flatdist.model.model import OUTLIER, Model

#: Rows that are checked, evenly spread.
CHECKED_ROWS = 5000
#: It is drift if this share of the rows, and at least ten, lie out of range or are outliers, beyond
#: what the fitted rows let one expect.
DRIFT_SHARE = 0.05


def drift(block: Any, model: Model) -> list[str]:
    """Return a sentence for each way in which a block differs from the fitted rows."""
    rows = model.rows(take_rows(block, slice(None, None, 1 + len(block) // CHECKED_ROWS)))
    expected, notes = 4 / model.mixture.sizes.sum(), []
    if not model.general:
        (low, high), margin = model.limits, 0.02 * np.ptp(model.limits, axis=0) + 1e-6
        beyond = ((rows.values < low - margin) | (rows.values > high + margin)).sum(axis=0)
        shares = beyond / np.maximum((rows.values == rows.values).sum(axis=0), 1)
        drifted = np.flatnonzero((beyond >= 10) & (shares > DRIFT_SHARE + expected))
        for j in drifted[np.argsort(-shares[drifted])][:3]:
            name = model.schema.features[model.encoding.columns[j]].name
            notes.append(f"{shares[j]:.0%} of the values of {name!r} lie outside the fitted range")
    n_outliers = int((model.decide(rows)[0] == OUTLIER).sum())
    if (
        model.n_clusters
        and n_outliers >= 10
        and n_outliers > (4 * DRIFT_SHARE + expected) * len(rows)
    ):
        notes.append(f"{n_outliers / len(rows):.0%} of the rows are outliers")
    return notes


def drift_warning(block: Any, model: Model) -> str | None:
    if not len(block) or not (notes := drift(block, model)):
        return None
    return (
        f"The new rows do not look like the fitted ones: {'; '.join(notes)}. Check their units, or "
        "fit again with this model as the previous one."
    )
