"""One self-contained page that says what a run found, and how far to trust it."""

from typing import Any

import numpy as np

from flatdist.columns.cells import as_text
from flatdist.columns.schema import cells_of
from flatdist.model.model import OUTLIER
from flatdist.model.profiles import DOUBTFUL, Profiles
from flatdist.report import pictures

#: The most dots in the picture, and the most rows, columns and clusters in a table.
MAX_DOTS, MAX_ROWS, MAX_COLUMNS, MAX_CLUSTERS = 3000, 15, 60, 12


def render_report(
    summary: dict[str, Any], profiles: Profiles, numbers: np.ndarray, ids: list[str]
) -> str:
    """Return the page. `numbers` gives the table's row for each row of the profiles's sample."""
    labels, confidence = profiles.labels, profiles.predictions[1]
    plane, dots = profiles.plane(), slice(None, None, 1 + len(labels) // MAX_DOTS)
    pixels = pictures.fitted(plane, plane[labels >= 0] if (labels >= 0).any() else plane)
    unsure = np.flatnonzero((labels >= 0) & (confidence < DOUBTFUL))
    doubtful = unsure[np.argsort(confidence[unsure], kind="stable")][:MAX_ROWS]
    outliers = np.flatnonzero(labels == OUTLIER)[:MAX_ROWS]
    traits = {name: own[:MAX_CLUSTERS] for name, own in profiles.traits.items() if own}

    def strongest(strength: Any) -> dict[str, Any]:
        ranked = sorted(traits, key=lambda name: -strength(traits[name]))
        return {name: traits[name] for name in ranked if strength(traits[name]) > 0}

    def listed(rows: np.ndarray, *columns: Any) -> list[tuple[Any, ...]]:
        keys = [_texts(profiles, name, rows) for name in ids[:3]]
        return list(zip(numbers[rows] + 1, *keys, *columns, strict=True))

    return pictures.render(
        "report.html",
        summary=summary,
        n_sampled=len(labels),
        shown=summary["clusters"][:MAX_CLUSTERS],
        most_columns=MAX_COLUMNS,
        paths=pictures.paths(pixels[dots, None].repeat(2, axis=1), labels[dots]),
        profiles=strongest(lambda own: 1e-9 + max(abs(trait.contrast) for trait in own)),
        gaps=strongest(lambda own: np.nan_to_num([trait.missing for trait in own]).max()),
        ids=ids[:3],
        doubtful_share=len(unsure) / len(labels),
        doubtful=listed(doubtful, labels[doubtful], [f"{c:.2f}" for c in confidence[doubtful]]),
        outliers=listed(outliers, profiles.oddest_cells(outliers)),
    )


def _texts(profiles: Profiles, name: str, rows: np.ndarray) -> np.ndarray:
    cells = cells_of(profiles.sample, profiles.model.schema.names.index(name))
    codes, texts = as_text(cells.iloc[rows])
    return np.append(texts.str[:80], "")[codes]
