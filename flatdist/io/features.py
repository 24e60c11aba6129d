"""Lines and tracks from a table or from a GIS file, and the way to write them back."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from flatdist.columns.cells import as_numbers, is_numeric
from flatdist.errors import FlatdistError
from flatdist.execution.scheduler import compute
from flatdist.execution.table import Table
from flatdist.geometry.lines import Lines
from flatdist.io.earth import Ground, place
from flatdist.io.gis import making_way, read_layer
from flatdist.io.readers import open_source
from flatdist.io.source import Reading
from flatdist.io.types import decoded
from flatdist.io.writers import write_table
from flatdist.storage.atomic import writing

_AXES = {
    "x": "x",
    "y": "y",
    "z": "z",
    "lon": "lon",
    "lng": "lon",
    "long": "lon",
    "longitude": "lon",
    "lat": "lat",
    "latitude": "lat",
}
_ENDS = (
    ("1", "2"), ("0", "1"), ("start", "end"), ("start", "stop"), ("from", "to"), ("a", "b"),
    ("origin", "destination"), ("origin", "dest"), ("pickup", "dropoff"),
)  # fmt: skip


class Tracking(NamedTuple):
    """The columns that name each point's track and, if any does, its time."""

    track: str
    time: str | None = None


@dataclass(frozen=True)
class Features:
    lines: Lines
    ground: Ground
    #: The item of each feature or row, or −1 for one with no geometry. Those of tracks that have
    #: one are the tracks' points, in order.
    items: np.ndarray
    #: Writes the features, with the given columns added, into a folder.
    write: Callable[[str, dict[str, np.ndarray]], None]

    @property
    def units(self) -> str:
        return "metres" if self.ground.degrees or self.ground.metres else "units"


def read_table(
    url: str, group: str | None, encoding: str, tracking: Tracking | None = None
) -> Features:
    """Read endpoints, such as x1, y1, x2, y2, or else the points of tracks, such as lon, lat."""
    source = open_source(url, Reading(encoding=encoding))
    named = [name for name in (group, *(tracking or ())) if name is not None]
    try:
        if source.format == "zarr":
            raise FlatdistError(f"{url} is a Zarr store. Give a CSV, Parquet or GIS file.")
        _require_columns(url, named, source.names)
        frame = source.table.collect()
        cells = pa.concat_tables(compute(source.stored(source.names).blocks))
    finally:
        source.close()
    others = [name for name in source.names if name not in named]
    names, geographic = _point_columns(others) if tracking else _endpoint_columns(others, frame)
    ends = np.column_stack([as_numbers(frame[name]) for name in names])
    usable = ~np.isnan(ends).all(axis=1)
    if (bad := usable & ~np.isfinite(ends).all(axis=1)).any():
        raise FlatdistError(f"Row {bad.argmax() + 1} lacks a finite coordinate. Give it one.")
    if not usable.any():
        raise FlatdistError(f"{url} has no coordinates. Give at least one line.")
    d = len(names) if tracking else len(names) // 2
    points, ground = place(ends[usable].reshape(-1, d), "EPSG:4326" if geographic else None)
    if tracking:
        # Ids as they are stored, since 01 and 1 are two tracks.
        ids = decoded(cells[tracking.track]).to_pandas()
        times = None if tracking.time is None else frame[tracking.time]
        lines, items = _tracks(tracking, ids, points, times, usable)
    else:
        groups = None if group is None else cells[group].filter(usable).to_numpy()
        lines, items = Lines.segments(points[::2], points[1::2], groups), np.full(len(frame), -1)
        items[usable] = lines.items

    def write(folder: str, columns: dict[str, np.ndarray]) -> None:
        form, rows = source.form, cells.rename_columns(making_way(source.names, columns))
        for name, values in columns.items():
            rows = rows.append_column(name, pa.array(values))
        header = [*making_way(list(form.header), columns), *columns] if form.header else None
        path = f"{folder}/labels.{source.format}"
        write_table(Table.whole(rows), path, replace(form, header=header))

    return Features(lines, ground, items, write)


def _require_columns(url: str, wanted: list[str], names: list[str]) -> None:
    for name in wanted:
        if name not in names:
            raise FlatdistError(f"{url} has no column {name!r}. Choose from {names[:12]}.")


def _tracks(
    tracking: Tracking, ids: Any, points: np.ndarray, times: Any, usable: np.ndarray
) -> tuple[Lines, np.ndarray]:
    """Join the points of the `usable` rows: (the tracks, each row's track or −1)."""
    for name, cells in zip(tracking, (ids, times), strict=True):
        if name is not None and (blank := usable & (cells.isna() | cells.eq("")).to_numpy()).any():
            raise FlatdistError(f"Row {blank.argmax() + 1} has no {name!r}. Fill it or drop it.")
    lines = Lines.tracks(ids[usable], points, None if times is None else times[usable])
    items = np.full(len(usable), -1)
    items[usable] = lines.items.repeat(2)[lines.places]
    return lines, items


def _axes(names: list[str]) -> dict[tuple[str, str], str]:
    """Find the names that hold one word for an axis, by (that axis, the rest of the name)."""
    found = {}
    for name in names:
        words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        if len(axes := [word for word in words if word in _AXES]) == 1:
            found[_AXES[axes[0]], "".join(word for word in words if word != axes[0])] = name
    return found


def _point_columns(names: list[str]) -> tuple[list[str], bool]:
    """Return the columns of a point, such as location-long and location-lat, and if in degrees."""
    found = _axes(names)
    for first, second in (("lon", "lat"), ("x", "y")):
        rests = [rest for axis, rest in found if axis == first and (second, rest) in found]
        if "" in rests or len(rests) == 1:
            keys = ((axis, min(rests)) for axis in (first, second, "z"))
            return [found[key] for key in keys if key in found], first == "lon"
        if rests:
            break
    raise FlatdistError(
        f"Cannot tell the points among {', '.join(map(repr, names[:12]))}. Name them lon, lat, "
        "or x, y."
    )


def _endpoint_columns(names: list[str], frame: Any) -> tuple[list[str], bool]:
    """Return the start's columns and then the end's, and whether they are degrees."""
    found = _axes(names)
    for axes in (["x", "y", "z"], ["x", "y"], ["lon", "lat", "z"], ["lon", "lat"]):
        for ends in _ENDS:
            if all((axis, end) in found for end in ends for axis in axes):
                return [found[axis, end] for end in ends for axis in axes], "lon" in axes
    if len(names) % 2 == 0 and all(n.startswith("column ") and is_numeric(frame[n]) for n in names):
        return names, False
    raise FlatdistError(
        f"Cannot tell the endpoints among {', '.join(map(repr, names[:12]))}. Name them x1, y1, "
        "x2, y2, or lon1, lat1, lon2, lat2. If each row is a point of a track, give --track."
    )


def read_features(
    url: str, layer: str | None, encoding: str = "utf-8", tracking: Tracking | None = None
) -> Features:
    """Read lines, polylines, outlines and points. Each feature is an item, or a track's point."""
    found = read_layer(url, layer, encoding)
    ends, owners = _segments(found.shapes)
    if not len(ends):
        raise FlatdistError(f"{url} has no geometry. Give a file of lines.")
    level = np.isnan(ends[:, 2])
    if level.any() and not level.all():
        raise FlatdistError(
            f"Feature {owners[level.argmax() // 2] + 1} of {url} has no height, and others have "
            "one. Give all a height, or drop the heights with ogr2ogr -dim XY."
        )
    ends = ends[:, :2] if level.all() or not ends[:, 2].any() else ends
    items = np.full(len(found.shapes), -1)
    if tracking:
        _require_columns(url, [name for name in tracking if name is not None], found.names)
        if not np.diff(owners).all() or (ends[::2] != ends[1::2]).any():
            raise FlatdistError(f"{url} holds more than single points. Leave out --track.")
        points, ground = place(ends[::2], found.crs)
        ids, times = (None if name is None else found.column(name) for name in tracking)
        lines, items = _tracks(tracking, ids, points, times, np.isin(np.arange(len(items)), owners))
    else:
        points, ground = place(ends, found.crs)
        lines = Lines.segments(points[::2], points[1::2], owners)
        items[owners] = lines.items

    def write(folder: str, columns: dict[str, np.ndarray]) -> None:
        content = found.extended(columns)
        with writing(f"{folder}/labels.{found.suffix}") as file:
            file.write(content)

    return Features(lines, ground, items, write)


def _segments(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (2n, 3) starts and ends of the shapes' segments, in turn, and each one's shape."""
    import shapely

    parts, owners = shapes, np.arange(len(shapes))
    while ((kinds := shapely.get_type_id(parts)) >= shapely.GeometryType.POLYGON).any():
        parts = np.where(kinds == shapely.GeometryType.POLYGON, shapely.boundary(parts), parts)
        parts, whole = shapely.get_parts(parts, return_index=True)
        owners = owners[whole]
    points, part = shapely.get_coordinates(parts, include_z=True, return_index=True)
    follows = np.diff(part, append=-1) == 0
    starts = np.flatnonzero(follows | (np.bincount(part)[part] == 1))
    return points[np.column_stack([starts, starts + follows[starts]]).ravel()], owners[part[starts]]
