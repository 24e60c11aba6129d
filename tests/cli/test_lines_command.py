import json
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_array_equal

from flatdist import DeLi
from jobs.synthetic import convex_lines

LINES = convex_lines()
ENDS = np.hstack([LINES.origin, LINES.origin + LINES.direction])


def roads(longitude):
    """Two bent roads 50 m apart at 60° north, a third 500 m on, and a feature with no shape."""
    east = np.array([0, 50, 550]) / 55_800
    shapes = [[(longitude + x, 60), (longitude + x, 60.001), (longitude + x, 60.002)] for x in east]
    shapes = (np.array(shapes) + 180) % 360 - 180
    frame = {"name": list("abcd"), "geometry": [*shapely.linestrings(shapes), None]}
    return geopandas.GeoDataFrame(frame, crs=4326)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_endpoints_come_back_with_their_cluster_and_a_map(cli, page, kind):
    table = pd.DataFrame(ENDS, columns=["StartX", "StartY", "EndX", "EndY"]).iloc[:, ::-1]
    getattr(table.assign(name="007"), f"to_{kind}")(f"t.{kind}", index=False)
    cli("lines", f"t.{kind}", "--out", "run", "--alpha", 12, "--cardinality", 10)
    written = getattr(pd, f"read_{kind}")(f"run/labels.{kind}")
    assert_array_equal(written["cluster"], DeLi(12, cardinality=10).fit_predict(LINES))
    page.goto(Path("run/map.html").absolute().as_uri())
    assert page.locator("#map [id^=map-number-]").count() == written["cluster"].max() + 1
    assert "already holds" in cli("lines", f"t.{kind}", "--out", "run", fails=True)


@pytest.mark.parametrize(
    ("name", "longitude", "crs"),
    [
        ("t.geojson", 10, 4326),
        ("t.shp", 10, 25832),
        ("t.gpkg", 10, 3857),
        ("t.gpkg", 179.9995, 4326),
    ],
)
def test_alpha_is_in_metres_whatever_the_projection(cli, name, longitude, crs):
    roads(longitude).to_crs(crs).to_file(name)
    for alpha, expected in ((48, [-1, -1, -1, -1]), (52, [0, 0, -1, -1])):
        cli("lines", name, "--out", alpha, "--alpha", alpha, "--cardinality", 2)
        written = geopandas.read_file(next(Path(str(alpha)).glob("labels.*")))
        assert list(written["cluster"]) == expected
        assert (list(written["name"]), written.crs.to_epsg()) == (list("abcd"), crs)


def test_a_table_keeps_its_header_and_cells(cli):
    rows = ["x1;y1;x2;y2;id;id;", "0,5;0;1;1;007;9007199254740993;NA", "0;9;1;9;008;;x"]
    Path("t.csv").write_text("\n".join(rows))
    cli("lines", "t.csv", "--out", "run", "--alpha", 1, "--cardinality", 1)
    added = [";cluster;core", ";0;true", ";1;true"]
    expected = [row + more for row, more in zip(rows, added, strict=True)]
    assert Path("run/labels.csv").read_text().splitlines() == expected


def test_longitudes_in_a_table_around_the_globe(cli):
    lon = np.array([0, 0.0009, 120, -120])
    pd.DataFrame({"lat1": 0, "lon1": lon, "lat2": 0.01, "lon2": lon}).to_csv("t.csv", index=False)
    for alpha, found in ((98, "0 clusters in 4 lines"), (102, "1 cluster in 4 lines")):
        assert found in cli("lines", "t.csv", "--out", alpha, "--alpha", alpha, "--cardinality", 2)


def test_alpha_is_proposed_and_rows_can_be_grouped(cli):
    pd.DataFrame(ENDS, columns=["x1", "y1", "x2", "y2"]).assign(road=np.arange(150) % 75).to_csv(
        "t.csv", index=False
    )
    assert "Proposed alpha" in cli("lines", "t.csv", "--out", "run", "--group", "road")
    assert json.loads(Path("run/summary.json").read_text())["n_rows"] == 75
    labels = pd.read_csv("run/labels.csv")["cluster"]
    assert_array_equal(labels[:75], labels[75:])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c,d\n1,2,3,4\n", "Name them x1"),
        ("x1,y1,x2,y2\n1,2,3,4\n1,,3,4\n", "Row 2 lacks"),
        ("lon1,lat1,lon2,lat2\n1,200,3,4\n", "no longitude and latitude"),
    ],
)
def test_bad_endpoints(cli, content, message):
    Path("t.csv").write_text(content)
    assert message in cli("lines", "t.csv", "--out", "run", "--alpha", 1, fails=True)
