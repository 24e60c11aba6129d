"""Cluster a file of lines into a folder."""

import json
from typing import Any

import numpy as np

from flatdist.cli.console import say
from flatdist.cli.job import SUMMARY, refuse_results
from flatdist.density.polylines import propose_alpha
from flatdist.errors import without_secrets
from flatdist.execution.lines import check_lines, cluster_lines
from flatdist.geometry.lines import Lines
from flatdist.io.features import read_endpoints, read_features
from flatdist.io.gis import GIS_SUFFIXES
from flatdist.report.map import render_map
from flatdist.storage.atomic import writing

MAP = "map.html"
#: A cluster with this share of the lines holds nearly everything.
NEARLY_ALL = 0.9
#: Lines that are neighbours at this share of α touch or cross.
TOUCHING = 1e-6


def cluster_file(
    url: str,
    out: str,
    alpha: float | None,
    cardinality: int,
    group: str | None = None,
    layer: str | None = None,
    encoding: str = "utf-8",
) -> dict[str, Any]:
    """Write the features with their cluster, a map and a summary, which is also returned."""
    labelled = [f"labels.{suffix}" for suffix in ("csv", "parquet", "geojson", "gpkg")]
    refuse_results(out, [SUMMARY, MAP, *labelled])
    gis = url.lower().endswith(GIS_SUFFIXES)
    features = read_features(url, layer, encoding) if gis else read_endpoints(url, group, encoding)
    check_lines(features.lines, cardinality)
    alpha = propose_alpha(features.lines, cardinality) if alpha is None else alpha
    found = cluster_lines(features.lines, cardinality, alpha)
    labels, core = found.labels.collect(), found.core.collect()
    summary = {
        "input": without_secrets(url),
        "n_rows": len(labels),
        "n_clusters": found.n_clusters,
        "n_core": int(core.sum()),
        "n_outliers": int((labels < 0).sum()),
        "alpha": alpha,
        "units": features.units,
        "cardinality": cardinality,
        "sizes": np.bincount(labels[labels >= 0]).tolist(),
        "warning": _one_cluster(features.lines, labels, cardinality, alpha),
    }
    page = render_map(summary, features.ends, features.lines.items, labels)
    columns = {"cluster": np.append(labels, -1), "core": np.append(core, False)}
    features.write(out, {name: values[features.items] for name, values in columns.items()})
    with writing(f"{out}/{MAP}") as file:
        file.write(page.encode())
    with writing(f"{out}/{SUMMARY}") as file:
        file.write(json.dumps(summary, indent=1).encode())
    if summary["warning"]:
        say(summary["warning"], error=True)
    return summary


def _largest(labels: np.ndarray) -> int:
    return int(np.bincount(labels[labels >= 0]).max(initial=0))


def _one_cluster(lines: Lines, labels: np.ndarray, cardinality: int, alpha: float) -> str | None:
    """If one cluster holds nearly every line, say so, and find out whether α is the cause."""
    if (size := _largest(labels)) < max(2, NEARLY_ALL * len(labels)):
        return None
    fact = f"One cluster holds {size:,} of the {len(labels):,} lines."
    touching = _largest(cluster_lines(lines, cardinality, TOUCHING * alpha).labels.collect())
    if 2 * touching <= size:
        return (
            f"{fact} Lines closer than α are neighbours, and chains of neighbours join them. To "
            "part them, lower --alpha or raise --cardinality."
        )
    return (
        f"{fact} Lines that cross or touch are neighbours, whatever their direction, and that "
        f"alone joins {touching:,} lines, which no smaller --alpha will part. Raise "
        "--cardinality, or to group lines by where they start and end, give their endpoints to "
        "flatdist cluster."
    )
