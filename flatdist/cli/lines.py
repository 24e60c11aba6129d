"""Cluster a file of lines or tracks into a folder."""

import json
from typing import Any, NamedTuple

import numpy as np

from flatdist.cli.console import say
from flatdist.cli.job import SUMMARY, refuse_results
from flatdist.density.routes import check_turn
from flatdist.errors import FlatdistError, without_secrets
from flatdist.execution.lines import LineClusters, check_lines, cluster_lines, suggest_alpha
from flatdist.geometry.lines import Lines
from flatdist.io.earth import Ground
from flatdist.io.features import Features, Tracking, read_features, read_table
from flatdist.io.gis import GIS_SUFFIXES, as_geojson
from flatdist.model.settings import require_positive
from flatdist.report.map import render_map
from flatdist.storage.atomic import writing
from flatdist.storage.run_store import owning_file

MAP, PATHS = "map.html", "paths.geojson"
#: A cluster with this share of the lines holds nearly everything.
NEARLY_ALL = 0.9
#: Lines that are neighbours at this share of α touch or cross.
TOUCHING = 1e-6
#: Long lines follow the earth's surface to this share of α, or while α is sought, to these metres.
SAG, FIRST_SAG = 0.005, 200.0


class Request(NamedTuple):
    """The options of `flatdist lines`."""

    alpha: float | None
    cardinality: int
    group: str | None = None
    track: str | None = None
    time: str | None = None
    angle: float | None = None
    directed: bool = False
    layer: str | None = None
    encoding: str = "utf-8"


def cluster_file(url: str, out: str, request: Request) -> dict[str, Any]:
    """Write the features with their cluster, a map and a summary, which is also returned."""
    labelled = [f"labels.{suffix}" for suffix in ("csv", "parquet", "geojson", "gpkg")]
    refuse_results(out, [])
    with owning_file(f"{out.rstrip('/')}/{SUMMARY}"):
        refuse_results(out, [SUMMARY, MAP, PATHS, *labelled])
        return _cluster(url, out, request)


def _cluster(url: str, out: str, request: Request) -> dict[str, Any]:
    features = _read(url, request)
    ground, alpha, cardinality = features.ground, request.alpha, request.cardinality
    turning: dict[str, Any] = {"angle": request.angle, "directed": request.directed}
    check_lines(features.lines, cardinality)
    if alpha is None:
        alpha = suggest_alpha(ground.follow(features.lines, FIRST_SAG), cardinality, **turning)
    lines = ground.follow(features.lines, SAG * alpha)
    found = cluster_lines(lines, cardinality, ground.straight(alpha), **turning)
    routes = request.track is not None or request.angle is not None
    by_point = request.track is not None and request.angle is not None
    items = "line" if request.track is None else "track"
    summary = {
        "input": without_secrets(url),
        "items": items,
        "n_items": len(lines),
        "rows": "point" if by_point else items,
        "n_rows": len(found.labels),
        "n_clusters": found.n_clusters,
        "n_core": int(found.core.sum()),
        "n_outliers": int((found.labels < 0).sum()),
        "alpha": alpha,
        "units": features.units,
        "cardinality": cardinality,
        **turning,
        "sizes": found.sizes.tolist(),
        "paths": PATHS if routes else None,
        "warning": _one_cluster(lines, found, request, ground, items),
    }
    files = {MAP: render_map(summary, ground, found).encode()}
    if routes:
        files[PATHS] = _paths(found, ground)
    files[SUMMARY] = json.dumps(summary, indent=1).encode()
    rows = features.items
    rows = np.where(rows < 0, -1, (rows >= 0).cumsum() - 1) if by_point else rows
    columns = {"cluster": np.append(found.labels, -1), "core": np.append(found.core, False)}
    features.write(out, {name: values[rows] for name, values in columns.items()})
    for name, content in files.items():
        with writing(f"{out}/{name}") as file:
            file.write(content)
    if summary["warning"]:
        say(summary["warning"], error=True)
    return summary


def _read(url: str, request: Request) -> Features:
    """Check the options, and only then read the file."""
    check_turn(request.angle, request.directed)
    if request.alpha is not None:
        require_positive("alpha", request.alpha)
    if request.track is None and request.time is not None:
        raise FlatdistError("--time orders the points of tracks. Name their column with --track.")
    if request.track is not None and request.group is not None:
        raise FlatdistError("--group joins segments, and --track joins points. Give only one.")
    tracking = None if request.track is None else Tracking(request.track, request.time)
    if url.lower().endswith(GIS_SUFFIXES):
        return read_features(url, request.layer, request.encoding, tracking)
    return read_table(url, request.group, request.encoding, tracking)


def _paths(found: LineClusters, ground: Ground) -> bytes:
    """Write the clusters' paths, in longitude and latitude if they are on the earth."""
    shapes, properties = [], []
    for cluster, (vertices, forward) in enumerate(found.paths):
        if ground.to_earth is None:
            shapes.append(vertices[:, :3] / ground.unit)
        else:
            lon, lat, heights = ground.on_earth(vertices)
            places = [np.unwrap(lon, period=360), lat, heights][: ground.n_given]
            shapes.append(np.column_stack(places).round(8))
        length = float(np.hypot.reduce(abs(np.diff(vertices, axis=0)), axis=1).sum())
        counts = {"cluster": cluster, "tracks": int(found.sizes[cluster])}
        properties.append(counts | {"length": float(f"{length:.5g}"), "forward": round(forward, 2)})
    return as_geojson(shapes, properties)


def _largest(labels: np.ndarray) -> int:
    return int(np.bincount(labels[labels >= 0]).max(initial=0))


def _one_cluster(
    lines: Lines, found: LineClusters, request: Request, ground: Ground, noun: str
) -> str | None:
    """If one cluster holds nearly every line, say so, and find out whether α is the cause."""
    size = int(found.sizes.max(initial=0))
    if size < max(2, NEARLY_ALL * len(lines)):
        return None
    if request.angle is not None:
        if _largest(found.piece_labels) < NEARLY_ALL * (found.piece_labels >= 0).sum():
            return None
        return (
            f"One route has parts of {size:,} of the {len(lines):,} {noun}s. Routes that merge or "
            "part gently count as one. To tell them apart, lower --angle or raise --cardinality."
        )
    fact = f"One cluster holds {size:,} of the {len(lines):,} {noun}s."
    # In space, lines that cross on the surface may pass each other by their sag.
    touch = (2 * SAG if ground.in_space else TOUCHING) * found.reach
    touching = _largest(cluster_lines(lines, request.cardinality, touch).labels)
    if 2 * touching <= size:
        return (
            f"{fact} Lines closer than α are neighbours, and chains of neighbours join them. To "
            "part them, lower --alpha or raise --cardinality."
        )
    return (
        f"{fact} Lines that cross or touch are neighbours, whatever their direction, and that "
        f"alone joins {touching:,} {noun}s, which no smaller --alpha will part. To find routes, "
        "give --angle 20. To group lines by where they start and end, give their endpoints to "
        "flatdist cluster."
    )
