"""Lines from a table of endpoints or from a GIS file, and the way to write them back."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from flatdist.columns.cells import as_numbers, is_numeric
from flatdist.errors import FlatdistError
from flatdist.execution.table import Table
from flatdist.geometry.lines import Lines
from flatdist.io.readers import open_source
from flatdist.io.source import Reading
from flatdist.io.writers import write_table
from flatdist.storage.atomic import writing

GIS_SUFFIXES = (".geojson", ".json", ".shp", ".gpkg", ".fgb")
#: The most, as a share, by which the map projection may stretch a distance.
MAX_DISTORTION = 0.03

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
    units: str
    #: The item of each feature or row, or −1 for one with no geometry.
    items: np.ndarray
    #: Writes the features, with the given columns added, into a folder.
    write: Callable[[str, dict[str, np.ndarray]], None]


def read_endpoints(url: str, group: str | None, encoding: str) -> Features:
    """Read columns such as x1, y1, x2, y2 or start_lon, start_lat, end_lon, end_lat."""
    source = open_source(url, Reading(encoding=encoding))
    frame = source.table.collect()
    if source.format == "zarr" or (group is not None and group not in source.names):
        raise FlatdistError(f"{url} has no column {group or 'x1'!r}. Give a table that has it.")
    names, geographic = _endpoint_columns([n for n in source.names if n != group], frame)
    ends = np.column_stack([as_numbers(frame[name]) for name in names])
    usable = ~np.isnan(ends).all(axis=1)
    if (bad := usable & ~np.isfinite(ends).all(axis=1)).any():
        raise FlatdistError(f"Row {bad.argmax() + 1} lacks a finite coordinate. Give it one.")
    ends = ends[usable].reshape(-1, len(names) // 2)
    ends = to_metres(ends, "EPSG:4326") if geographic else ends
    groups = None if group is None else source.verbatim([group]).collect()[group][usable].to_numpy()
    lines = Lines.segments(ends[::2], ends[1::2], groups)
    items = np.full(len(frame), -1)
    items[usable] = lines.items

    def write(folder: str, columns: dict[str, np.ndarray]) -> None:
        rows = _extended(source.verbatim(source.names).collect(), columns)
        write_table(Table.whole(rows), f"{folder}/labels.{source.format}", source.delimiter)

    return Features(lines, "metres" if geographic else "units", items, write)


def _endpoint_columns(names: list[str], frame: Any) -> tuple[list[str], bool]:
    """Return the start's columns and then the end's, and whether they are degrees."""
    found = {}
    for name in names:
        words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        if len(axes := [word for word in words if word in _AXES]) == 1:
            found[_AXES[axes[0]], "".join(word for word in words if word != axes[0])] = name
    for axes in (["x", "y", "z"], ["x", "y"], ["lon", "lat"]):
        for ends in _ENDS:
            if all((axis, end) in found for end in ends for axis in axes):
                return [found[axis, end] for end in ends for axis in axes], "lon" in axes
    if len(names) % 2 == 0 and all(n.startswith("column ") and is_numeric(frame[n]) for n in names):
        return names, False
    raise FlatdistError(
        f"Cannot tell the endpoints among {', '.join(map(repr, names[:12]))}. Name them x1, y1, "
        "x2, y2, or lon1, lat1, lon2, lat2."
    )


def _extended(frame: Any, columns: dict[str, np.ndarray]) -> Any:
    taken = {name: f"{name}_input" for name in frame if name.lower() in columns}
    return frame.rename(columns=taken).assign(**columns)


def _gis() -> Any:
    try:
        import geopandas
    except ImportError as error:
        raise FlatdistError("Maps and longitudes need the extra flatdist[gis].") from error
    return geopandas


def read_features(url: str, layer: str | None) -> Features:
    """Read lines, polylines, outlines and points. Each feature is one item."""
    geopandas = _gis()
    import shapely

    try:
        layers = geopandas.list_layers(url).dropna()["name"].tolist()
        if layer is None and len(layers) > 1:
            raise FlatdistError(f"{url} has the layers {layers}. Choose one with --layer.")
        frame = geopandas.read_file(url, layer=layer)
    except RuntimeError as error:
        raise FlatdistError(f"Cannot read {url}: {error}") from error
    parts, owners = frame.geometry.to_numpy(), np.arange(len(frame))
    while ((kinds := shapely.get_type_id(parts)) >= shapely.GeometryType.POLYGON).any():
        parts = np.where(kinds == shapely.GeometryType.POLYGON, shapely.boundary(parts), parts)
        parts, whole = shapely.get_parts(parts, return_index=True)
        owners = owners[whole]
    points, part = shapely.get_coordinates(parts, return_index=True)
    if not len(points):
        raise FlatdistError(f"{url} has no geometry. Give a file of lines.")
    points = points if frame.crs is None else to_metres(points, frame.crs)
    follows, alone = np.append(part[1:] == part[:-1], False), np.bincount(part)[part] == 1
    starts = np.flatnonzero(follows | alone)
    lines = Lines.segments(points[starts], points[starts + follows[starts]], owners[part[starts]])
    items = np.full(len(frame), -1)
    items[owners[part[starts]]] = lines.items

    def write(folder: str, columns: dict[str, np.ndarray]) -> None:
        plain = Path(url).suffix.lower() in (".geojson", ".json")
        driver, content = "GeoJSON" if plain else "GPKG", BytesIO()
        _extended(frame, columns).to_file(content, driver=driver, layer="labels")
        with writing(f"{folder}/labels.{driver.lower()}") as file:
            file.write(content.getvalue())

    return Features(lines, "units" if frame.crs is None else "metres", items, write)


def to_metres(points: np.ndarray, crs: Any) -> np.ndarray:
    """Put (n, 2) points where straight distances are metres on the ground.

    A projection that is true to scale there is kept. Longitudes and the rest go to an azimuthal
    equidistant map about their centre, or if that is too wide to stay true, into space.
    """
    _gis()
    from pyproj import CRS, Proj, Transformer

    crs = CRS(crs)
    if not (crs.is_geographic or crs.is_projected):
        return points * crs.axis_info[0].unit_conversion_factor
    lon, lat = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(*points.T)
    if not (np.isfinite(lon).all() and (abs(lat) <= 90).all() and (abs(lon) <= 360).all()):
        raise FlatdistError(
            "Some coordinates are no longitude and latitude. Check their order and the file's CRS."
        )
    if crs.is_projected:
        factors = Proj(crs).get_factors(lon[:: 1 + len(lon) // 100], lat[:: 1 + len(lon) // 100])
        if np.allclose([factors.tissot_semimajor, factors.tissot_semiminor], 1, atol=0.01):
            return points * crs.axis_info[0].unit_conversion_factor
    space = np.column_stack(Transformer.from_crs(4326, 4978).transform(lat, lon, 0 * lat))
    x, y, z = centre = space.mean(axis=0)
    cosines = space @ centre / np.linalg.norm(space, axis=1) / (np.linalg.norm(centre) or 1)
    if np.sinc(np.arccos(cosines.min().clip(-1, 1)) / np.pi) < 1 - MAX_DISTORTION:
        return space
    middle = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return np.column_stack(
        Proj(proj="aeqd", lon_0=middle[0], lat_0=middle[1], datum="WGS84")(lon, lat)
    )
