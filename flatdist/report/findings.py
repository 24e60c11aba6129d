"""What a run found, in the sentences that the report and the terminal share."""

from functools import partial
from typing import Any

from flatdist.model.words import Phrase, counted, percent, short

#: Hennig's bounds on a cluster's mean Jaccard index: below the first it dissolves.
UNSTABLE, SOLID = 0.6, 0.85
#: Clusters that a sentence lists, and numbers of them that a table does.
MAX_LISTED = 10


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
    outliers, rows = counted(summary["n_outliers"], "outlier"), summary["n_undecided"]
    return f"{outliers}; {counted(rows, 'row')} with too few values to tell."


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
    if weight := summary["weight"]:
        found.append(
            Phrase("Shares and profiles are weighted by {}. Rows are plain counts.", (weight,))
        )
    if previous := summary["previous"]:
        new, gone = (_listed(previous[key]) or "none" for key in ("new", "gone"))
        words = f"Clusters that match those of {{}} keep their numbers. New: {new}. Gone: {gone}."
        found.append(Phrase(words, (previous["run"],)))
    return found


def cautions(summary: dict[str, Any]) -> list[Phrase]:
    """Say what should keep a reader from building on the clusters."""
    found = []
    if restated := summary["restated_column"]:
        rows = "sampled rows" if summary["rows_sampled_per_cluster"] else "clustered rows"
        words = (
            "The clusters restate the column {}: it alone gives the cluster of "
            f"{percent(restated['share'])} of the {rows} that have a value in it. "
            + ("No other column stands out." if restated["alone"] else "Other columns differ too.")
            + " To look for other groups, leave it out with --ignore."
        )
        found.append(Phrase(words, (restated["column"],)))
    weak = [c["cluster"] for c in summary["clusters"] if is_unstable(c)]
    if weak and summary["n_clusters"] > 1:
        subject = "Clusters {} are" if len(weak) > 1 else "Cluster {} is"
        words = f" unstable: stability is below {UNSTABLE} when halves are clustered afresh."
        found.append(Phrase(subject.format(_listed(weak)) + words))
    if tracked := list(summary["columns_whose_gaps_follow_clusters"]):
        names = ", ".join(["{}"] * len(tracked[:5]))
        more = f" and {counted(len(tracked) - 5, 'more column')}" * (len(tracked) > 5)
        words = (
            f"The clusters differ in the gaps of {names}{more}. Check whether they reflect how "
            "the data were collected."
        )
        found.append(Phrase(words, tuple(tracked[:5])))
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
    if structure == "given":
        return (
            "--n-clusters set the number of clusters, so it is a choice and no evidence that the "
            "rows form that many groups. Run without it to test for groups."
        )
    words = {
        "separated": "These groups are clearly separate: few rows lie between them.",
        "overlapping": "These clusters fit the rows better than a single group does, but they are "
        "not all parted by clear valleys, and rows near a border could go either way.",
        "none": "There is no evidence that the rows form separate groups.",
    }[structure]
    if not (chosen := _limits(summary)):
        return words
    if structure == "none":
        return f"No two clusters were kept with {chosen}. Other settings may find groups."
    return f"{words} Their number depends on {chosen}."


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
