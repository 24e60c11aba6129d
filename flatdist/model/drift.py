"""Notice when new rows no longer look like those that a model was fitted to."""

from typing import Any, NamedTuple

import numpy as np

from flatdist.columns.blocks import take_rows
from flatdist.model.model import OUTLIER, Model

#: Rows that are checked, evenly spread.
CHECKED_ROWS = 5000
#: It is drift if this share of the rows, and at least ten, lie out of range or are outliers, beyond
#: what the fitted rows let one expect.
DRIFT_SHARE = 0.05


class Drift(NamedTuple):
    """How some rows differ from the fitted ones."""

    rows_checked: int
    outlier_share: float
    #: By column of numbers: the share of its values that lie outside the fitted range.
    outside_range: dict[str, float]
    #: A sentence for each figure that is too large. It is drift if there is any.
    findings: list[str]

    @property
    def warning(self) -> str | None:
        if not self.findings:
            return None
        return (
            f"The new rows do not look like the fitted ones: {'; '.join(self.findings)}. Check "
            "their units, or fit again with this model as the previous one."
        )


def drift(block: Any, model: Model) -> Drift:
    """Compare a block with the fitted rows."""
    if not len(block):
        return Drift(0, 0.0, {}, [])
    rows = model.rows(take_rows(block, slice(None, None, 1 + len(block) // CHECKED_ROWS)))
    expected, notes, outside = 4 / model.mixture.sizes.sum(), [], {}
    if not model.general:
        (low, high), margin = model.limits, 0.02 * np.ptp(model.limits, axis=0) + 1e-6
        beyond = ((rows.values < low - margin) | (rows.values > high + margin)).sum(axis=0)
        shares = beyond / np.maximum((rows.values == rows.values).sum(axis=0), 1)
        drifted = np.flatnonzero((beyond >= 10) & (shares > DRIFT_SHARE + expected))
        columns = [model.schema.features[f] for f in model.encoding.columns]
        pairs = zip(columns, shares.tolist(), strict=True)
        outside = {column.name: share for column, share in pairs if not column.levels}
        for j in drifted[np.argsort(-shares[drifted])][:3]:
            name = columns[j].name
            notes.append(f"{shares[j]:.0%} of the values of {name!r} lie outside the fitted range")
    n_outliers = int((model.decide(rows)[0] == OUTLIER).sum())
    if (
        model.n_clusters
        and n_outliers >= 10
        and n_outliers > (4 * DRIFT_SHARE + expected) * len(rows)
    ):
        notes.append(f"{n_outliers / len(rows):.0%} of the rows are outliers")
    return Drift(len(rows), n_outliers / len(rows), outside, notes)


def drift_warning(block: Any, model: Model) -> str | None:
    return drift(block, model).warning
