"""Describe clusters in the data's own terms, from a sample of each one's rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from flatdist.model.model import Model
from flatdist.model.tally import Tally


@dataclass(frozen=True)
class Profiles:
    model: Model
    tally: Tally

    def table(self, stability: np.ndarray) -> pd.DataFrame:
        """Return a row for each cluster: its size, stability, sentence and typical values."""
        model, kept = self.model, self.tally.kept
        features = model.schema.read(kept.block)
        groups = pd.DataFrame(features[:, 0] if features.ndim == 3 else features).groupby(
            kept.labels
        )
        medians = groups.quantile(0.5, interpolation="nearest").reindex(model.classes)
        head = {
            "rows": self.tally.sizes,
            "share": self.tally.shares,
            "stability": stability,
            "description": "",
        }
        typical = {
            c.name: c.spell(medians[f].to_numpy()) for f, c in enumerate(model.schema.features)
        }
        frames = [pd.DataFrame(part, index=model.classes) for part in (head, typical)]
        return pd.concat(frames, axis=1).rename_axis("cluster")
