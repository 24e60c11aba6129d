"""One self-contained page that says what a run found, and how far to trust it."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable
from hashlib import sha256
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from flatdist.model.explain import explain
from flatdist.model.model import OUTLIER
from flatdist.model.plane import oddest_features
from flatdist.model.profiles import Profiles
from flatdist.model.tally import SURE
from flatdist.model.words import Phrase, cell_texts, percent
from flatdist.report import closer, figures, findings, pictures

#: The most rows that are listed, and the most columns in the audit.
MAX_ROWS, MAX_AUDITED = 15, 300
#: Clusters that stand side by side, as many as a printed page holds, and those that get a profile.
BAND, MAX_PROFILED = 6, 48
#: The most columns in a table of profiles: if there is one band, and if there are more.
MAX_COLUMNS, MAX_BAND_COLUMNS = 60, 18


class Cell(NamedTuple):
    text: Phrase
    shade: float
    #: How many values it rests on, if those are few.
    basis: str = ""


class Band(NamedTuple):
    """Some clusters side by side: for each column, its name and each one's cell."""

    labels: list[int]
    rows: list[tuple[str, list[Cell]]]


def render_report(
    summary: dict[str, Any], profiles: Profiles, ids: list[str], labels: str = "labels.csv"
) -> str:
    """Return the page. Rows are listed with their cells in the columns `ids`, and no other
    identifier. `labels` is the name of the file of labels."""
    model, tally = profiles.model, profiles.tally
    largest = np.argsort(-tally.shares, kind="stable")
    profiled, leaves = np.sort(largest[:MAX_PROFILED]), model.classes[largest[: figures.MAX_LEAVES]]
    here, there = profiles.gaps
    audited = sorted(
        range(len(summary["columns"])),
        key=lambda j: summary["columns"][j]["used"] and not summary["columns"][j]["suspect_codes"],
    )

    def value(f: int, c: int) -> Cell:
        return Cell(*profiles.cell(f, c), profiles.basis(f, c) * bool(profiles.n_known[f, c]))

    def gap(f: int, c: int) -> Cell:
        return Cell(Phrase(percent(here[f, c])), here[f, c])

    script = _asset("tablesort.min.js") + _asset("report.js")
    contrast = profiles.strengths + 1e-3 * np.nan_to_num(abs(profiles.contrasts.shift)) + 1e-9
    gap_contrast = profiles.tracks_gaps + abs(here - there) + 1e-3 * here
    gap_contrast *= here.any(axis=1, keepdims=True)
    return pictures.render(
        "report.html",
        summary=summary,
        style=_asset("report.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        closer=closer.closer(summary, profiles, ids) if model.n_clusters else None,
        member_columns=closer.MEMBER_COLUMNS,
        labels=labels,
        sure=SURE,
        findings=findings,
        n_colours=pictures.N_COLOURS,
        descriptions=profiles.descriptions,
        sampled=summary["rows_sampled_per_cluster"],
        picture=figures.picture(model, tally),
        tree=figures.tree(model, leaves) if len(leaves) > 2 else None,
        n_leaves=len(leaves),
        n_profiled=len(profiled),
        n_used=len(model.schema.features),
        profiles=_bands(profiles, profiled, contrast, value),
        n_gapped=int(here.any(axis=1).sum()),
        widest_gap=_widest_gap(profiles),
        gaps=_bands(profiles, profiled, gap_contrast, gap) if here.any() else [],
        ids=ids,
        doubtful=_doubtful(profiles, ids),
        outliers=_outliers(profiles, ids),
        audited=[summary["columns"][j] for j in sorted(audited[:MAX_AUDITED])],
        kinds=Counter(column["kind"] for column in summary["columns"]).most_common(),
    )


def _asset(name: str) -> Markup:
    return Markup((files("flatdist.report") / "templates" / name).read_text("utf-8"))


def _bands(
    profiles: Profiles,
    places: np.ndarray,
    merits: np.ndarray,
    cell: Callable[[int, int], Cell],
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


def _doubtful(profiles: Profiles, ids: list[str]) -> list[Any]:
    kept = profiles.tally.kept
    confidence = kept.confidence.round(4)  # as in the file of labels
    unsure = np.flatnonzero((kept.labels >= 0) & (confidence < SURE))
    rows = unsure[np.argsort(confidence[unsure], kind="stable")][:MAX_ROWS]
    why = explain(kept.take(rows).block, profiles.model)
    rounded = [f"{value:.3f}" for value in confidence[rows]]
    return _listed(profiles, rows, ids, kept.labels[rows], rounded, why["runner_up"])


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
            causes.append(Phrase("{} = {}", (column.name, cell_texts(kept.block, j, [row])[0])))
        else:
            causes.append(Phrase("none: its group was not kept"))
    nearest = explain(kept.take(rows).block, model)["nearest"]
    return _listed(profiles, rows, ids, [c if c >= 0 else "none" for c in nearest], causes)


def _listed(profiles: Profiles, rows: np.ndarray, ids: list[str], *cells: Any) -> list[Any]:
    kept, names = profiles.tally.kept, profiles.model.schema.names
    keys = [cell_texts(kept.block, names.index(name), rows) for name in ids]
    return list(zip((kept.numbers[rows] + 1).tolist(), *keys, *cells, strict=True))
