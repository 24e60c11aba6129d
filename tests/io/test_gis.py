"""`flatdist lines` gives a GIS file back as it was, with two more columns."""

import json
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import pytest
import shapely

RUN = "--out", "run", "--alpha", 60, "--cardinality", 2
BIG = 2**53 + 1


def street(north, *height):
    return [[10, 60 + north / 111_400, *height], [10.001, 60 + north / 111_400, *height]]


def collection(*streets):
    shapes = ({"type": "LineString", "coordinates": points} for points in streets)
    features = [{"type": "Feature", "geometry": shape, "properties": None} for shape in shapes]
    return {"type": "FeatureCollection", "features": features}


def write(name, shapes, columns, crs="EPSG:4326", kind="LineString", **options):
    table = pa.table(columns | {"shape": shapely.to_wkb(shapes)})
    pyogrio.write_arrow(table, name, geometry_name="shape", geometry_type=kind, crs=crs, **options)


def clusters():
    return pyogrio.read_arrow(next(Path("run").glob("labels.*")))[1]["cluster"].to_pylist()


@pytest.mark.parametrize("ids", [[9, 3, 3], ["way/7", 2.5, BIG]])
def test_geojson_changes_only_by_the_new_properties(cli, ids):
    given = collection(street(500), street(0), street(50)) | {"name": "Åby", "licence": "CC0"}
    properties = [
        {"big": 2**70 + 1, "day": "2020-01-02", "mixed": 1, "tags": {"a": [1]}, "fid": "x"},
        {"big": None, "time": "2020-01-02T03:04:05+02:00", "mixed": "1"},
        {"big": BIG, "mixed": 1.5},
    ]
    for feature, name, own in zip(given["features"], ids, properties, strict=True):
        feature.update(id=name, properties=own)
    Path("t.geojson").write_text(json.dumps(given), "utf-8-sig")
    cli("lines", "t.geojson", *RUN)
    for own, label in zip(properties, [-1, 0, 0], strict=True):
        own.update(cluster=label, core=label == 0)
    assert json.loads(Path("run/labels.geojson").read_bytes()) == given


@pytest.mark.parametrize("name", ["t.gpkg", "t.shp", "t.fgb"])
def test_attributes_keep_their_types_and_values(cli, name):
    columns = {
        "big": [BIG, None, 3],
        "day": [date(2020, 1, 2), None, date(1900, 3, 4)],
        "open": [True, None, False],
        "town": ["Åby", None, "NA"],
    }
    options = {"layer_options": {"SPATIAL_INDEX": "NO"}}
    write(name, shapely.linestrings([street(500), street(0), street(50)]), columns, **options)
    cli("lines", name, *RUN)
    written = pyogrio.read_arrow("run/labels.gpkg")[1]
    if name == "t.fgb":  # which stores a date as a time
        del columns["day"]
    assert written.select(list(columns)).equals(pa.table(columns))
    assert clusters() == [-1, 0, 0]


def test_a_geopackage_keeps_its_ids_and_time_zones(cli):
    times = pa.field("time", pa.string(), metadata={"GDAL:OGR:type": "DateTime"})
    table = pa.table({"road": [4, 70, BIG]}).append_column(
        times, [["2020-01-02T03:04:05+02:00", "2020-01-02T03:04:05.123-05:00", None]]
    )
    shapes = shapely.to_wkb(shapely.linestrings([street(500), street(0), street(50)]))
    pyogrio.write_arrow(
        table.append_column("geom", [shapes]),
        "t.gpkg",
        geometry_name="geom",
        geometry_type="LineString",
        crs="EPSG:4326",
        layer_options={"FID": "road"},
    )
    cli("lines", "t.gpkg", *RUN)
    meta, written = pyogrio.read_arrow("run/labels.gpkg", return_fids=True, datetime_as_string=True)
    assert (meta["fid_column"], meta["ogr_types"][0]) == ("road", "OFTDateTime")
    assert written.select(["road", "time"]).to_pydict() == table.to_pydict()
    assert clusters() == [-1, 0, 0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fids", [["b", "a", "a"], [7, 7, 2], [0.5, None, 1.0]])
def test_a_shapefile_whose_columns_have_reserved_names(cli, fids):
    shapes = shapely.linestrings([street(500), street(0), street(50)])
    shapes[0] = shapely.multilinestrings([street(500), street(600)])
    columns = {"fid": fids, "geom": list("xyz"), "Cluster": [5, 6, 7]}
    write("t.shp", shapes, columns)
    cli("lines", "t.shp", *RUN)
    meta, written = pyogrio.read_arrow("run/labels.gpkg")
    assert written.select(["fid", "geom", "Cluster_input"]).to_pydict() == dict(
        zip(["fid", "geom", "Cluster_input"], columns.values(), strict=True)
    )
    assert shapely.equals_exact(shapely.from_wkb(written[meta["geometry_name"]]), shapes).all()
    assert clusters() == [-1, 0, 0]


@pytest.mark.parametrize("columns", [{"town": ["Åby"]}, {"län": ["x"]}])
def test_a_shapefile_that_does_not_name_its_encoding(cli, columns):
    write("t.shp", shapely.linestrings([street(0)]), columns, encoding="cp1252")
    Path("t.cpg").unlink()
    assert "--encoding cp1252" in cli("lines", "t.shp", *RUN, fails=True)
    cli("lines", "t.shp", *RUN, "--encoding", "cp1252")
    assert pyogrio.read_arrow("run/labels.gpkg")[1].select([0]).to_pydict() == columns


def test_a_second_run_on_the_result_keeps_the_first_labels(cli):
    given = collection(street(0), street(50))
    given["features"][0]["properties"] = {"cluster": 5, "cluster_input": 6}
    Path("t.geojson").write_text(json.dumps(given))
    cli("lines", "t.geojson", *RUN)
    first = json.loads(Path("run/labels.geojson").read_text())["features"][0]["properties"]
    assert first == {"cluster_input_input": 5, "cluster_input": 6, "cluster": 0, "core": True}


@pytest.mark.parametrize("form", ["geojson", "wide", "csv", "feet"])
def test_height_counts_in_metres(cli, form):
    streets = [street(0, 0), street(0, 55), street(0, 120), street(0, 5000)]
    streets[3] = [[-120, 0, 0], [-120, 1, 0]] if form == "wide" else streets[3]
    name = {"csv": "t.csv", "feet": "t.gpkg"}.get(form, "t.geojson")
    if form == "csv":
        names = ["lon1", "lat1", "z1", "lon2", "lat2", "z2"]
        pd.DataFrame(np.reshape(streets, (4, 6)), columns=names).to_csv(name, index=False)
    elif form == "feet":
        points = np.multiply(streets, [1, 1, 1 / 0.3048]) + np.array([1e6, 2e5, 0])
        write(name, shapely.linestrings(points), {}, "EPSG:2263", "LineString Z")
    else:
        Path(name).write_text(json.dumps(collection(*streets)))
    cli("lines", name, *RUN)
    assert list(map(int, clusters())) == [0, 0, -1, -1]


@pytest.mark.filterwarnings("ignore:.*coordinates.*")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(collection(street(0, 1), street(0))), "Feature 2 of t.geojson has no height"),
        (json.dumps(collection(street(0), "here")), "Feature 2 of t.geojson has a broken"),
        (json.dumps(collection()), "no geometry"),
        ("[1, 2]", "not GeoJSON"),
        ('{"type": "FeatureCollection", "features": [', "Cannot read t.geojson"),
    ],
)
def test_bad_geojson(cli, content, message):
    Path("t.geojson").write_text(content)
    assert message in cli("lines", "t.geojson", *RUN, fails=True)
    assert not Path("run").exists()
