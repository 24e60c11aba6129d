"""What the page's script needs to open any cluster, and to compare any two."""

from typing import Any, NamedTuple

import numpy as np

from flatdist.model.profiles import Profiles
from flatdist.model.tally import SURE
from flatdist.model.words import cell_texts, percent
from flatdist.report import findings

#: The most figures, lines times clusters, that a page carries: some megabytes.
MAX_FIGURES = 300_000
#: Typical members of each cluster, and the most columns that are shown of them.
N_MEMBERS, MEMBER_COLUMNS = 3, 12


class Line(NamedTuple):
    """One figure of a column, for each cluster."""

    label: str
    texts: list[str]
    #: From 0 to 1, or None. Two clusters differ in the line as much as these do.
    places: list[float | None]
    #: Whether the places are shares, to be drawn as bars.
    shares: bool = True


def closer(summary: dict[str, Any], profiles: Profiles, ids: list[str]) -> dict[str, Any]:
    """Return plain values. Each list of figures is in the order of the clusters."""
    model, room = profiles.model, MAX_FIGURES // profiles.model.n_clusters
    columns: list[dict[str, Any]] = []
    for f in np.argsort(-profiles.strengths.max(axis=1), kind="stable").tolist():
        lines = _lines(profiles, f)
        if (room := room - len(lines)) < 0 and columns:
            break
        columns.append({"name": model.schema.features[f].name, "lines": lines})
    outcomes: dict[str, list[Line]] = {}
    for own in summary["outcomes"]:
        texts = [" ".join(findings.outcome(own, cluster)) for cluster in own["clusters"]]
        values, shares = (
            [cluster["value"] for cluster in own["clusters"]],
            own["measure"] == "share",
        )
        line = Line(own["level"] or own["measure"], texts, values, shares)
        outcomes.setdefault(own["column"], []).append(line)
    return {
        "columns": columns,
        "outcomes": [{"name": f"{n} (an outcome)", "lines": own} for n, own in outcomes.items()],
        "members": _members(profiles, ids),
    }


def _places(values: np.ndarray) -> list[float | None]:
    return [None if value != value else round(value, 3) for value in values.tolist()]


def _lines(profiles: Profiles, f: int) -> list[Line]:
    own, lines, clusters = profiles.contrasts, [], range(profiles.model.n_clusters)
    known = own.present[f] > 0
    if not profiles.by_level[f]:
        low, high = np.fmin.reduce(own.lower[f]), np.fmax.reduce(own.upper[f])
        places = _places((own.median[f] - low) / (high - low or 1))
        texts = [str(profiles.cell(f, c)[0]) for c in clusters]
        lines.append(Line("median (middle half)", texts, places, shares=False))
    if profiles.has_levels[f]:
        for level, shares in zip(*profiles.level_shares(f), strict=True):
            texts = [percent(share) if known[c] else "–" for c, share in enumerate(shares)]
            lines.append(Line(level, texts, _places(np.where(known, shares, np.nan))))
    if (gaps := profiles.gaps[0][f]).any():
        texts = [
            percent(gaps[c]) + (f" ({basis})" if (basis := profiles.basis(f, c)) else "")
            for c in clusters
        ]
        lines.append(Line("(missing)", texts, [None] * len(gaps), shares=False))
    return lines


def typical_rows(profiles: Profiles) -> list[np.ndarray]:
    """Return each cluster's likeliest kept rows, among the sure ones that have many values."""
    model, kept = profiles.model, profiles.tally.kept
    rows = model.rows(kept.block)
    n_values = rows.n_told + (rows.codes < len(model.encoding.levels)).sum(axis=1)
    costs, found = -model.mixture.near(rows).log_density / np.maximum(n_values, 1), []
    for label in model.classes:
        own = np.flatnonzero(kept.labels == label)
        keys = costs[own], n_values[own] < np.median(n_values[own]), kept.confidence[own] < SURE
        found.append(own[np.lexsort(keys)[:N_MEMBERS]])
    return found


def _members(profiles: Profiles, ids: list[str]) -> list[list[list[str]]]:
    """For each cluster a table, with a line for each column and a cell for each member."""
    schema, kept, members = profiles.model.schema, profiles.tally.kept, typical_rows(profiles)
    everyone, ends = np.concatenate(members), np.cumsum([len(own) for own in members])
    best = np.argsort(-profiles.strengths, axis=0, kind="stable")[:MEMBER_COLUMNS].T
    shown = [[*map(schema.names.index, ids), *(schema.used[f][0] for f in own)] for own in best]
    texts = {
        j: np.split(cell_texts(kept.block, j, everyone, schema.columns[j].name in ids), ends)
        for j in np.unique(shown)
    }
    return [
        [["Row", *map(str, kept.numbers[rows] + 1)]]
        + [[schema.columns[j].name, *texts[j][c]] for j in shown[c]]
        for c, rows in enumerate(members)
    ]
