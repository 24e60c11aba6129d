"""One self-contained page that says what a run found, and how far to trust it."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from flatdist.columns.cells import as_text
from flatdist.columns.schema import cells_of
from flatdist.model.model import OUTLIER
from flatdist.model.plane import oddest_features
from flatdist.model.profiles import Profiles
from flatdist.model.words import Phrase, percent
from flatdist.report import figures, findings, pictures

#: Rows with a lower confidence than this are doubtful.
DOUBTFUL = 0.8
#: The most rows that are listed, and the most columns in the audit.
MAX_ROWS, MAX_AUDITED = 15, 300
#: Clusters that stand side by side, as many as a printed page holds, and those that get a profile.
BAND, MAX_PROFILED = 6, 120
#: The most columns in a table of profiles: if there is one band, and if there are more.
MAX_COLUMNS, MAX_BAND_COLUMNS = 60, 18


class Band(NamedTuple):
    """Some clusters side by side: for each column, its name and each one's text and shade."""

    labels: list[int]
    rows: list[tuple[str, list[tuple[Phrase, float]]]]


def render_report(summary: dict[str, Any], profiles: Profiles, ids: list[str]) -> str:
    """Return the page. Rows are listed with their cells in the columns `ids`."""
    model, tally = profiles.model, profiles.tally
    largest = np.argsort(-tally.shares, kind="stable")
    profiled, leaves = np.sort(largest[:MAX_PROFILED]), model.classes[largest[: figures.MAX_LEAVES]]
    here, there = profiles.gaps
    audited = sorted(
        range(len(summary["columns"])),
        key=lambda j: summary["columns"][j]["used"] and not summary["columns"][j]["suspect_codes"],
    )

    def gap(f: int, c: int) -> tuple[Phrase, float]:
        return Phrase(percent(here[f, c])), here[f, c]

    contrast = profiles.strengths + 1e-3 * np.nan_to_num(abs(profiles.contrasts.shift)) + 1e-9
    gap_contrast = profiles.tracks_gaps + abs(here - there) + 1e-3 * here
    gap_contrast *= here.any(axis=1, keepdims=True)
    return pictures.render(
        "report.html",
        summary=summary,
        findings=findings,
        n_colours=pictures.N_COLOURS,
        descriptions=profiles.descriptions,
        sampled=summary["rows_sampled_per_cluster"],
        picture=figures.picture(model, tally),
        tree=figures.tree(model, leaves) if len(leaves) > 2 else None,
        n_leaves=len(leaves),
        n_profiled=len(profiled),
        n_used=len(model.schema.features),
        profiles=_bands(profiles, profiled, contrast, profiles.cell),
        widest_gap=_widest_gap(profiles),
        gaps=_bands(profiles, profiled, gap_contrast, gap) if here.any() else [],
        ids=ids[:3],
        doubtful=_doubtful(profiles, ids[:3]),
        outliers=_outliers(profiles, ids[:3]),
        audited=[summary["columns"][j] for j in sorted(audited[:MAX_AUDITED])],
        kinds=Counter(column["kind"] for column in summary["columns"]).most_common(),
    )


def _bands(
    profiles: Profiles,
    places: np.ndarray,
    merits: np.ndarray,
    cell: Callable[[int, int], tuple[Phrase, float]],
) -> list[Band]:
    """Give each band the best columns of each of its clusters, by their (columns, k) merits."""
    model, bands = profiles.model, []
    most = MAX_COLUMNS if len(places) <= BAND else MAX_BAND_COLUMNS
    for own in np.array_split(places, -(-len(places) // BAND)) if len(places) else ():
        ranked = np.argsort(-merits[:, own], axis=0, kind="stable")[:most].ravel().tolist()
        chosen = [f for f in dict.fromkeys(ranked) if merits[f, own].any()][:most]
        rows = [(model.schema.features[f].name, [cell(f, c) for c in own]) for f in chosen]
        bands.append(Band(model.classes[own].tolist(), rows))
    return bands


def _widest_gap(profiles: Profiles) -> Phrase | None:
    here, there = profiles.gaps
    if not (differences := abs(here - there)).any():
        return None
    f, c = divmod(int(differences.argmax()), differences.shape[1])
    words = (
        f"The widest difference is in {{}}: {percent(here[f, c])} missing in cluster "
        f"{profiles.model.classes[c]}, against {percent(there[f, c])} in the rest."
    )
    return Phrase(words, (profiles.model.schema.features[f].name,))


def _doubtful(profiles: Profiles, ids: list[str]) -> dict[str, Any]:
    kept, tally = profiles.tally.kept, profiles.tally
    confidence = kept.confidence.round(4)  # as in the file of labels
    unsure = np.flatnonzero((kept.labels >= 0) & (confidence < DOUBTFUL))
    rows, share = unsure[np.argsort(confidence[unsure], kind="stable")][:MAX_ROWS], 0.0
    if unsure.size:
        places = np.searchsorted(profiles.model.classes, kept.labels[unsure])
        share = (tally.sizes / profiles.strata.counts)[places].sum() / tally.sizes.sum()
    cells = kept.labels[rows].tolist(), [f"{value:.2f}" for value in confidence[rows]]
    return {"share": share, "below": DOUBTFUL, "rows": _listed(profiles, rows, ids, *cells)}


def _outliers(profiles: Profiles, ids: list[str]) -> list[tuple[Any, ...]]:
    model, kept = profiles.model, profiles.tally.kept
    rows = np.flatnonzero(kept.labels == OUTLIER)[:MAX_ROWS]
    if not rows.size:
        return []
    encoded = model.rows(kept.take(rows).block)
    far = model.mixture.near(encoded).outlier_scores > model.threshold
    causes = []
    for row, f, is_far in zip(rows, oddest_features(model, encoded), far, strict=True):
        if is_far and f >= 0:
            j, column = model.schema.used[f]
            causes.append(Phrase("{} = {}", (column.name, _texts(kept.block, j, [row])[0])))
        else:
            causes.append(Phrase("none: its group was not kept"))
    return _listed(profiles, rows, ids, causes)


def _listed(profiles: Profiles, rows: np.ndarray, ids: list[str], *cells: Any) -> list[Any]:
    kept, names = profiles.tally.kept, profiles.model.schema.names
    keys = [_texts(kept.block, names.index(name), rows) for name in ids]
    return list(zip((kept.numbers[rows] + 1).tolist(), *keys, *cells, strict=True))


def _texts(block: Any, j: int, rows: Any) -> np.ndarray:
    cells = cells_of(block, j).iloc[rows]
    codes, texts = as_text(cells.astype(str).where(cells.notna()) if cells.dtype == "f4" else cells)
    return np.append(texts.str[:80], "")[codes]
