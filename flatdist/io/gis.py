"""The shapes of a GIS file, and a copy of that file that differs only by added columns."""

import json
from collections.abc import Callable, Iterable
from io import BytesIO
from typing import Any, NamedTuple

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa

from flatdist.errors import FlatdistError
from flatdist.io.earth import require_gis

GIS_SUFFIXES = (".geojson", ".json", ".shp", ".gpkg", ".fgb")


class Layer(NamedTuple):
    #: A Shapely geometry, or None, for each feature.
    shapes: np.ndarray
    crs: str | None
    #: The format of the copy.
    suffix: str
    #: Returns the file's content with the given columns added.
    extended: Callable[[dict[str, np.ndarray]], bytes]
    #: The attributes' names, and a function that returns one attribute's values.
    names: list[str]
    column: Callable[[str], Any]


def read_layer(url: str, layer: str | None, encoding: str) -> Layer:
    require_gis()
    from shapely.errors import ShapelyError

    try:
        plain = url.lower().endswith((".geojson", ".json"))
        return _read_geojson(url) if plain else _read_table(url, layer, encoding)
    except FlatdistError:
        raise
    except (RuntimeError, OSError, ValueError, ShapelyError) as error:
        raise FlatdistError(f"Cannot read {url}: {error}") from error


def unused(name: str, names: Iterable[str], ending: str = "_input") -> str:
    """Lengthen a name until it differs from all the others, in any case."""
    taken = {other.lower() for other in names}
    while name.lower() in taken:
        name += ending
    return name


def making_way(names: list[str], added: Iterable[str]) -> list[str]:
    """Rename the columns that have the name of an added one, in any case."""
    renamed, added = list(names), list(added)
    for place, name in enumerate(names):
        if name.lower() in added:
            renamed[place] = unused(name, [*renamed, *added])
    return renamed


def _shapes(source: Any, layer: str | None = None) -> tuple[np.ndarray, str | None]:
    """Read the geometry alone, with curves cut into segments."""
    import pyogrio.raw
    import shapely

    meta, _, shapes, _ = pyogrio.raw.read(source, layer=layer, columns=[])
    return shapely.from_wkb([] if shapes is None else shapes), meta["crs"]


def _read_geojson(url: str) -> Layer:
    """GDAL would give each property one type and each id a number, so it gets only the shapes."""
    with fsspec.open(url, "rb", expand=False) as file:
        document = json.load(file)
    if isinstance(document, dict) and ("coordinates" in document or "geometries" in document):
        own_crs = {"crs": document.pop("crs")} if "crs" in document else {}
        document = {"type": "Feature", "geometry": document} | own_crs
    single = isinstance(document, dict) and document.get("type") == "Feature"
    features = [document] if single else isinstance(document, dict) and document.get("features")
    if not isinstance(features, list) or not all(
        isinstance(f, dict) and "type" in f and isinstance(f.get("properties") or {}, dict)
        for f in features
    ):
        raise FlatdistError(f"{url} is not GeoJSON. Give a FeatureCollection.")
    bare = [{"type": "Feature", "geometry": feature.get("geometry")} for feature in features]
    collection = {"type": "FeatureCollection", "crs": document.get("crs"), "features": bare}
    shapes, crs = _shapes(json.dumps(collection).encode())
    for number, (feature, shape) in enumerate(zip(bare, shapes, strict=True), 1):
        if feature["geometry"] and shape is None:
            raise FlatdistError(
                f"Feature {number} of {url} has a broken geometry. Mend or drop it."
            )

    names = list({name: None for f in features for name in f.get("properties") or {}})

    def column(name: str) -> pd.Series:
        return pd.Series([(feature.get("properties") or {}).get(name) for feature in features])

    def extended(columns: dict[str, np.ndarray]) -> bytes:
        renamed = dict(zip(names, making_way(names, columns), strict=True))
        rows = zip(*(values.tolist() for values in columns.values()), strict=True)
        copies = []
        for feature, row in zip(features, rows, strict=True):
            own = {renamed[key]: value for key, value in (feature.get("properties") or {}).items()}
            copies.append(feature | {"properties": own | dict(zip(columns, row, strict=True))})
        copy = copies[0] if single else document | {"features": copies}
        return json.dumps(copy, ensure_ascii=False).encode(errors="backslashreplace")

    return Layer(shapes, crs, "geojson", extended, names, column)


def _read_table(url: str, layer: str | None, encoding: str) -> Layer:
    """Attributes stay in Arrow, whose integers and dates can be null without changing type."""
    import pyogrio
    import shapely

    layers = [name for name, kind in pyogrio.list_layers(url) if kind]
    if layer is None and len(layers) > 1:
        raise FlatdistError(f"{url} has the layers {layers}. Choose one with --layer.")
    layer = layer or next(iter(layers), None)
    shapes, crs = _shapes(url, layer)
    # In the other formats an id is only the feature's place in the file.
    has_ids = url.lower().endswith(".gpkg")
    stated = encoding if url.lower().endswith(".shp") and encoding != "utf-8" else None
    try:
        meta, table = pyogrio.read_arrow(
            url, layer, encoding=stated, return_fids=has_ids, datetime_as_string=True
        )
        table.validate(full=True)
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise FlatdistError(
            f"The text in {url} is not UTF-8. Name its encoding, such as --encoding cp1252."
        ) from error

    def extended(columns: dict[str, np.ndarray]) -> bytes:
        names = making_way(table.column_names, columns)
        names[-1] = unused(meta["geometry_name"] or "geom", [*names[:-1], *columns], "_")
        fields = [field.with_name(name) for field, name in zip(table.schema, names, strict=True)]
        copy, content = pa.table(table.columns, schema=pa.schema(fields)), BytesIO()
        for name, values in columns.items():
            copy = copy.append_column(name, pa.array(values))
        # A shapefile says "LineString" of a layer that holds MultiLineStrings too.
        kinds = {shape.geom_type for shape in shapes[~shapely.is_missing(shapes)]}
        declared = has_ids or kinds == {meta["geometry_type"].removesuffix(" Z")}
        pyogrio.write_arrow(
            copy,
            content,
            layer="labels",
            driver="GPKG",
            geometry_name=names[-1],
            geometry_type=meta["geometry_type"] if declared else "Unknown",
            crs=crs,
            layer_options={
                "FID": names[0] if has_ids else unused("fid", names, "_"),
                "GEOMETRY_NAME": names[-1],
            },
        )
        return content.getvalue()

    attributes = table.column_names[:-1]
    return Layer(shapes, crs, "gpkg", extended, attributes, lambda name: table[name].to_pandas())


def as_geojson(paths: Iterable[np.ndarray], properties: Iterable[dict[str, Any]]) -> bytes:
    """Write (m, d) polylines, each with its properties, as a FeatureCollection."""
    shapes = ({"type": "LineString", "coordinates": path.tolist()} for path in paths)
    features = [
        {"type": "Feature", "geometry": shape, "properties": values}
        for shape, values in zip(shapes, properties, strict=True)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()
