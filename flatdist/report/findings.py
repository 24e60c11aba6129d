"""What a run found, in the sentences that the report and the terminal share."""

from functools import partial
from typing import Any

from flatdist.model import words
from flatdist.model.tally import SURE
from flatdist.model.words import Phrase, counted, percent, short

#: Hennig's bounds on a cluster's mean Jaccard index: below the first it dissolves.
UNSTABLE, SOLID = 0.6, 0.85
#: Clusters that a sentence lists, and numbers of them that a table does.
MAX_LISTED = 10
#: The reader is warned if more than this share of the clustered rows are not sure members.
MANY_GUESSES = 0.1
#: A part of a cluster is named from this share on.
LEAST_PART = 0.05


def headline(summary: dict[str, Any]) -> str:
    k, rows = summary["n_clusters"], counted(summary["n_rows"], "row")
    if summary["structure"] == "given":
        return f"{counted(k, 'cluster')} in {rows}" + ", as asked" * _as_asked(summary)
    if k > 1:
        return f"{k:,} {'overlapping ' * (summary['structure'] == 'overlapping')}clusters in {rows}"
    limited = _limits(summary)
    return f"{counted(k, 'cluster') if limited or not k else 'No cluster structure'} in {rows}"


def _as_asked(summary: dict[str, Any]) -> bool:
    return summary["n_clusters"] == summary["settings"]["n_clusters"]


def unplaced(summary: dict[str, Any]) -> str:
    return words.unplaced(summary["n_outliers"], summary["n_undecided"])


def cluster_line(cluster: dict[str, Any], several: bool) -> str:
    """Put a cluster in one line. Stability means nothing unless there are `several`."""
    size = f"{cluster['cluster']}: {counted(cluster['rows'], 'row')} ({percent(cluster['share'])})"
    if not several:
        return size
    stability = "not tested" if cluster["stability"] is None else f"{cluster['stability']:.2f}"
    return f"{size}, stability {stability}: {cluster['description']}"


def findings(summary: dict[str, Any]) -> list[Phrase]:
    """Say what kind of answer this is."""
    found = [Phrase(" ".join(filter(None, [_structure(summary), _suggestion(summary)])))]
    if summary["n_clusters"] > 1 and _guessed(summary) <= MANY_GUESSES:
        found.append(Phrase(_sure(summary)))
    if weight := summary["weight"]:
        found.append(
            Phrase("Shares and profiles are weighted by {}. Rows are plain counts.", (weight,))
        )
    if previous := summary["previous"]:
        new, gone = (_listed(previous[key]) or "none" for key in ("new", "gone"))
        text = (
            "The clusters of {} are kept, with their numbers, unless these rows clearly favour "
            f"others. New: {new}. Gone: {gone}."
        )
        if moves := summary["moves"]:
            stayed = sum(move["rows"] for move in moves if move["previous"] == move["cluster"])
            text += f" That run's model gives {percent(stayed / summary['n_rows'])} of these rows"
            text += " the same label."
        found.append(Phrase(text, (previous["run"],)))
    return found


def _guessed(summary: dict[str, Any]) -> float:
    sure, rows = (sum(c[key] for c in summary["clusters"]) for key in ("sure", "rows"))
    return 1 - sure / rows


def _sure(summary: dict[str, Any]) -> str:
    sure = sum(cluster["sure"] for cluster in summary["clusters"])
    return (
        f"{percent(1 - _guessed(summary))} of the clustered rows ({sure:,}) are sure members, "
        f"with a confidence of {SURE} or more."
    )


def cautions(summary: dict[str, Any]) -> list[Phrase]:
    """Say what should keep a reader from building on the clusters."""
    found = []
    if summary["n_clusters"] > 1 and _guessed(summary) > MANY_GUESSES:
        guesses = (
            f" The other {percent(_guessed(summary))} are best guesses: they lie between clusters, "
            "or lack the values that tell. They are counted in the clusters' sizes."
        )
        found.append(Phrase(_sure(summary) + guesses))
    if restated := summary["restated_column"]:
        rows = "sampled rows" if summary["rows_sampled_per_cluster"] else "clustered rows"
        text = (
            "The clusters restate the column {}: it alone gives the cluster of "
            f"{percent(restated['share'])} of the {rows} that have a value in it. "
            + ("No other column stands out." if restated["alone"] else "Other columns differ too.")
            + " To look for other groups, leave it out with --ignore."
        )
        found.append(Phrase(text, (restated["column"],)))
    weak = [c["cluster"] for c in summary["clusters"] if is_unstable(c)]
    if weak and summary["n_clusters"] > 1:
        subject = "Clusters {} are" if len(weak) > 1 else "Cluster {} is"
        text = (
            f" unstable (below {UNSTABLE}): half of the rows, clustered on their own, often give "
            "other borders."
        )
        found.append(Phrase(subject.format(_listed(weak)) + text))
    if widest := summary["widest_gaps"]:
        more = len(summary["columns_whose_gaps_follow_clusters"]) - len(widest)
        end = f"The same goes for {counted(more, 'more column')}. " * (more > 0)
        end += "Check whether the clusters reflect how the data were collected."
        found.append(Phrase.joined([*map(_gaps, widest), Phrase(end)], " "))
    return found


def _gaps(column: dict[str, Any]) -> Phrase:
    most, least = (
        f"{percent(column[end]['share'])} of cluster {column[end]['cluster']}"
        for end in ("most", "least")
    )
    return Phrase(f"{{}} is missing for {most} and {least}.", (column["column"],))


def drawn_from(parts: list[dict[str, Any]]) -> str:
    """Say from which of this run's clusters another answer's cluster takes its rows.

    >>> drawn_from([{"cluster": 2, "share": 0.7}, {"cluster": 0, "share": 0.3}])
    '70% from cluster 2, 30% from cluster 0'
    """
    named = [part for place, part in enumerate(parts) if not place or part["share"] >= LEAST_PART]
    text = ", ".join(f"{percent(own['share'])} from cluster {own['cluster']}" for own in named)
    return text or "Rows that this run leaves out"


def moved(summary: dict[str, Any]) -> dict[int, list[dict[str, int]]]:
    """Group the moves by the earlier label, the largest first."""
    found: dict[int, list[dict[str, int]]] = {}
    for move in sorted(
        summary["moves"], key=lambda m: (m["previous"] < 0, m["previous"], -m["rows"])
    ):
        found.setdefault(move["previous"], []).append(move)
    return found


def outcome(measured: dict[str, Any], cluster: dict[str, Any]) -> list[str]:
    """Write an outcome in one cluster: its estimate, then its interval and its rows."""
    value, low, high = cluster["value"], cluster["low"], cluster["high"]
    if value is None:
        return ["no values"]
    spread = 0 if low is None else high - low
    write: Any = percent if measured["measure"] == "share" else partial(short, spread=spread)
    interval = [] if low is None else [f"({write(low)} to {write(high)})"]
    return [write(value), *interval, f"n\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{cluster['rows']:,}"]


def is_unstable(cluster: dict[str, Any]) -> bool:
    return cluster["stability"] is not None and round(cluster["stability"], 2) < UNSTABLE


def most_telling(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the evidence for one cluster, for this run's, and for the best-scoring numbers."""

    def rank(row: dict[str, Any]) -> tuple[bool, float]:
        needed = row["suggested"] or row["n_clusters"] in (1, summary["n_clusters"])
        return needed, row["score"] or 0

    best = sorted(summary["evidence"], key=rank, reverse=True)[:MAX_LISTED]
    return sorted(best, key=lambda row: row["n_clusters"])


def _listed(labels: list[int]) -> str:
    more = f" and {len(labels) - MAX_LISTED:,} more" * (len(labels) > MAX_LISTED)
    return ", ".join(map(str, labels[:MAX_LISTED])) + more


def _limits(summary: dict[str, Any]) -> str:
    """Name the settings that bound the number of clusters, or return ""."""
    return " and ".join(
        f"--{name.replace('_', '-')} {value:g}"
        for name in ("min_cluster_size", "radius", "n_clusters")
        if (value := summary["settings"][name])
    )


def _structure(summary: dict[str, Any]) -> str:
    structure = summary["structure"]
    if structure == "given" and not summary["settings"]["n_clusters"]:
        return "The number of clusters was chosen for an earlier run, and is no evidence of groups."
    if structure == "given":
        return (
            "--n-clusters set the number of clusters, so it is a choice and no evidence that the "
            "rows form that many groups. Run without it to test for groups."
        )
    text = {
        "separated": "These groups are clearly separate: few rows lie between them.",
        "overlapping": "These clusters describe the rows better than one group does, but some "
        "run into each other, so rows near a border could go either way.",
        "none": "There is no evidence that the rows form separate groups.",
    }[structure]
    if not (chosen := _limits(summary)):
        return text
    if structure == "none":
        return f"No two clusters were kept with {chosen}. Other settings may find groups."
    return f"{text} Their number depends on {chosen}."


def _suggestion(summary: dict[str, Any]) -> str:
    k, structure = summary["n_clusters"], summary["structure"]
    best = next(row for row in summary["evidence"] if row["suggested"])
    n = best["n_clusters"]
    if structure == "given":
        return f"Of the numbers that were compared, the evidence favours {n}." * (n != k)
    if structure != "none":
        return ""
    if n == 1:
        return "The rows are too few, or too alike, to divide into segments."
    stability = ""
    if best["stability"] is not None:
        stability = f" (stability {best['stability']:.2f}{', weak' * is_unstable(best)})"
    return (
        f"The most reproducible division is into {n} segments{stability}, which are a "
        "convenience and need not be natural groups. To get them, run again with "
        f"--n-clusters {n} {'instead, ' * bool(_limits(summary))}and a new --out."
    )
