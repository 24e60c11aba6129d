"""Lines from a table of endpoints or from a GIS file, and the way to write them back."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from flatdist.columns.cells import as_numbers, is_numeric
from flatdist.errors import FlatdistError
from flatdist.execution.scheduler import compute
from flatdist.execution.table import Table
from flatdist.geometry.lines import Lines
from flatdist.io.earth import Placed, place
from flatdist.io.gis import making_way, read_layer
from flatdist.io.readers import open_source
from flatdist.io.source import Reading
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


@dataclass(frozen=True)
class Features:
    lines: Lines
    #: The start of each line, and then its end.
    ends: Placed
    #: The item of each feature or row, or −1 for one with no geometry.
    items: np.ndarray
    #: Writes the features, with the given columns added, into a folder.
    write: Callable[[str, dict[str, np.ndarray]], None]

    @property
    def units(self) -> str:
        return "metres" if self.ends.degrees or self.ends.metres else "units"


def read_endpoints(url: str, group: str | None, encoding: str) -> Features:
    """Read columns such as x1, y1, x2, y2 or start_lon, start_lat, end_lon, end_lat."""
    source = open_source(url, Reading(encoding=encoding))
    try:
        if source.format == "zarr" or (group is not None and group not in source.names):
            raise FlatdistError(f"{url} has no column {group or 'x1'!r}. Give a table that has it.")
        frame = source.table.collect()
        cells = pa.concat_tables(compute(source.stored(source.names).blocks))
    finally:
        source.close()
    names, geographic = _endpoint_columns([n for n in source.names if n != group], frame)
    ends = np.column_stack([as_numbers(frame[name]) for name in names])
    usable = ~np.isnan(ends).all(axis=1)
    if (bad := usable & ~np.isfinite(ends).all(axis=1)).any():
        raise FlatdistError(f"Row {bad.argmax() + 1} lacks a finite coordinate. Give it one.")
    if not usable.any():
        raise FlatdistError(f"{url} has no coordinates. Give at least one line.")
    placed = place(ends[usable].reshape(-1, len(names) // 2), "EPSG:4326" if geographic else None)
    groups = None if group is None else cells[group].filter(usable).to_numpy()
    lines = Lines.segments(placed.points[::2], placed.points[1::2], groups)
    items = np.full(len(frame), -1)
    items[usable] = lines.items

    def write(folder: str, columns: dict[str, np.ndarray]) -> None:
        form, rows = source.form, cells.rename_columns(making_way(source.names, columns))
        for name, values in columns.items():
            rows = rows.append_column(name, pa.array(values))
        header = [*making_way(list(form.header), columns), *columns] if form.header else None
        path = f"{folder}/labels.{source.format}"
        write_table(Table.whole(rows), path, replace(form, header=header))

    return Features(lines, placed, items, write)


def _endpoint_columns(names: list[str], frame: Any) -> tuple[list[str], bool]:
    """Return the start's columns and then the end's, and whether they are degrees."""
    found = {}
    for name in names:
        words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        if len(axes := [word for word in words if word in _AXES]) == 1:
            found[_AXES[axes[0]], "".join(word for word in words if word != axes[0])] = name
    for axes in (["x", "y", "z"], ["x", "y"], ["lon", "lat", "z"], ["lon", "lat"]):
        for ends in _ENDS:
            if all((axis, end) in found for end in ends for axis in axes):
                return [found[axis, end] for end in ends for axis in axes], "lon" in axes
    if len(names) % 2 == 0 and all(n.startswith("column ") and is_numeric(frame[n]) for n in names):
        return names, False
    raise FlatdistError(
        f"Cannot tell the endpoints among {', '.join(map(repr, names[:12]))}. Name them x1, y1, "
        "x2, y2, or lon1, lat1, lon2, lat2."
    )


def read_features(url: str, layer: str | None, encoding: str = "utf-8") -> Features:
    """Read lines, polylines, outlines and points. Each feature is one item."""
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
    placed = place(ends[:, :2] if level.all() or not ends[:, 2].any() else ends, found.crs)
    lines = Lines.segments(placed.points[::2], placed.points[1::2], owners)
    items = np.full(len(found.shapes), -1)
    items[owners] = lines.items

    def write(folder: str, columns: dict[str, np.ndarray]) -> None:
        content = found.extended(columns)
        with writing(f"{folder}/labels.{found.suffix}") as file:
            file.write(content)

    return Features(lines, placed, items, write)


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
