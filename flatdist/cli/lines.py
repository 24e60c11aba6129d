"""Cluster a file of lines into a folder."""

import json
from typing import Any

import numpy as np

from flatdist.cli.job import SUMMARY, refuse_results
from flatdist.density.polylines import propose_alpha
from flatdist.errors import without_secrets
from flatdist.execution.lines import check_lines, cluster_lines
from flatdist.geometry.lines import Lines
from flatdist.io.features import GIS_SUFFIXES, read_endpoints, read_features
from flatdist.report import pictures
from flatdist.storage.atomic import writing

MAP = "map.html"
#: The most segments that the map draws.
MAX_STROKES = 100_000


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
    features = read_features(url, layer) if gis else read_endpoints(url, group, encoding)
    check_lines(features.lines, cardinality)
    alpha = propose_alpha(features.lines, cardinality) if alpha is None else alpha
    found = cluster_lines(features.lines, cardinality, alpha)
    labels, core = found.labels.collect(), found.core.collect()
    columns = {"cluster": np.append(labels, -1), "core": np.append(core, False)}
    features.write(out, {name: values[features.items] for name, values in columns.items()})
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
    }
    with writing(f"{out}/{MAP}") as file:
        file.write(_map(summary, features.lines, labels).encode())
    with writing(f"{out}/{SUMMARY}") as file:
        file.write(json.dumps(summary, indent=1).encode())
    return summary


def _map(summary: dict[str, Any], lines: Lines, labels: np.ndarray) -> str:
    some = slice(None, None, 1 + len(lines.origin) // MAX_STROKES)
    ends = np.stack([lines.origin[some], lines.origin[some] + lines.direction[some]], axis=1)
    if summary["units"] == "metres" and lines.n_dimensions == 3:  # around the globe
        x, y, z = ends.T
        ends = np.array([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).T
    flat = np.pad(ends, [(0, 0), (0, 0), (0, 1)])[..., :2]
    paths = pictures.paths(pictures.fitted(flat, flat, keep_shape=True), labels[lines.items[some]])
    return pictures.render(MAP, summary=summary, paths=paths)
