import json
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_array_equal
from pyproj import Geod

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


@pytest.mark.parametrize(("reach", "alpha"), [(4e6, 1000), (1e6, 10), (3e6, 2e6)])
def test_distances_between_long_lines_are_those_on_the_surface(cli, reach, alpha):
    """Two short lines end just within and just beyond α of a long one, far from its vertices."""
    earth, rows = Geod(ellps="WGS84"), []
    rows.append([*earth.fwd(170, 50, 70, reach)[:2], *earth.fwd(170, 50, 250, reach / 3)[:2]])
    for azimuth, gap in ((160, 0.985 * alpha), (340, 1.015 * alpha)):
        rows.append(
            [*earth.fwd(170, 50, azimuth, gap)[:2], *earth.fwd(170, 50, azimuth, 2 * gap)[:2]]
        )
    rows.append([*earth.fwd(170, 50, 160, reach + 4 * alpha)[:2]] * 2)  # moves the centre away
    pd.DataFrame(rows, columns=["lon1", "lat1", "lon2", "lat2"]).to_csv("t.csv", index=False)
    cli("lines", "t.csv", "--out", "run", "--alpha", alpha, "--cardinality", 2)
    assert list(pd.read_csv("run/labels.csv")["cluster"]) == [0, 0, -1, -1]


def test_long_lines_that_cross_are_neighbours_unless_too_fine_to_follow(cli):
    angle = np.arange(12) * np.pi / 12
    reach = np.column_stack([np.cos(angle), np.sin(angle)]) * np.linspace(8, 40, 12)[:, None]
    ends = pd.DataFrame(np.hstack([-reach, reach]), columns=["lon1", "lat1", "lon2", "lat2"])
    ends.to_csv("t.csv", index=False)
    printed = cli("lines", "t.csv", "--out", "run", "--alpha", 1000, "--cardinality", 12)
    assert "alone joins 12 lines" in printed
    assert "Raise --alpha" in cli("lines", "t.csv", "--out", "fine", "--alpha", 1e-6, fails=True)


def buses(longitude=10):
    """Six buses east and six north through one crossing, shuffled, and a row with no place."""
    rng = np.random.default_rng(0)
    bus, tick = np.divmod(rng.permutation(12 * 60), 60)
    metres = np.where(bus < 6, 1, 1j) * (tick - 30) * 15 + rng.normal(0, 2, (720, 2)) @ [1, 1j]
    table = pd.DataFrame({"bus": [f"{b // 2:0{1 + b % 2}}" for b in bus], "road": bus // 6})
    table["when"] = pd.Timestamp("2024-05-31 23:59:30") + pd.to_timedelta(tick, unit="s")
    table["location-long"] = (longitude + metres.real / 55_800 + 180) % 360 - 180
    table["location-lat"] = 60 + metres.imag / 111_400
    table.loc[3, ["location-long", "location-lat", "road"]] = np.nan, np.nan, -1
    return table


ROUTES = "--out", "run", "--track", "bus", "--time", "when", "--alpha", 25, "--angle", 20


@pytest.mark.parametrize(
    ("name", "longitude", "crs"),
    [
        ("t.csv", 180, None),
        ("t.parquet", 10, None),
        ("t.geojson", 10, 4326),
        ("t.gpkg", 10, 25832),
        ("t.gpkg", 10, 3857),
    ],
)
def test_points_come_back_with_their_route_and_the_paths(cli, name, longitude, crs):
    table = buses(longitude)
    if crs is None:
        getattr(table, f"to_{name[2:]}")(name, index=False)
    else:
        places = shapely.points(table[["location-long", "location-lat"]].fillna(0))
        places[3] = None
        layer = geopandas.GeoDataFrame(table[["bus", "when"]], geometry=places, crs=4326)
        layer.to_crs(crs).to_file(name)
    assert "2 routes in 12 tracks" in cli("lines", name, *ROUTES, "--directed")
    read = geopandas.read_file if crs else getattr(pd, f"read_{name[2:]}")
    assert_array_equal(read(f"run/labels{name[1:]}")["cluster"], table["road"])
    paths = geopandas.read_file("run/paths.geojson")
    assert paths[["cluster", "tracks", "forward"]].to_numpy().tolist() == [[0, 6, 1], [1, 6, 1]]
    assert list(paths["length"]) == pytest.approx([885, 885], abs=15)
    ends = np.array([shapely.get_coordinates(path)[[0, -1]] for path in paths.geometry])
    metres = ((ends - [longitude, 60] + 180) % 360 - 180) * [55_800, 111_400]
    assert abs(metres - [[[-450, 0], [435, 0]], [[0, -450], [0, 435]]]).max() < 10


def test_without_an_angle_each_point_has_the_cluster_of_its_track(cli):
    buses().to_csv("t.csv", index=False)
    assert "give --angle" in cli("lines", "t.csv", *ROUTES[:-2])
    assert_array_equal(pd.read_csv("run/labels.csv")["cluster"], buses()["road"].clip(upper=0))


def test_ships_around_the_globe_keep_their_points_when_long_steps_are_cut(cli):
    ship, step = np.divmod(np.arange(30), 3)
    lon = np.where(ship < 5, step * 60 - 60, 0) + 0.0
    pd.DataFrame({"id": ship, "lon": lon, "lat": np.where(ship < 5, 0, 50 - step * 50)}).to_csv(
        "t.csv"
    )
    assert "2 routes" in cli(
        "lines", "t.csv", "--out", "run", "--track", "id", "--angle", 10, "--alpha", 5e4
    )
    assert_array_equal(pd.read_csv("run/labels.csv")["cluster"], ship // 5)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,x,y\n1,2,3\n", "", "give --track"),
        ("id,x,y\n1,2,3\n", "--track bus", "no column 'bus'"),
        ("id,x,y\n1,2,3\n", "--time id", "with --track"),
        ("id,x,y\n1,2,3\n", "--track id --group id", "only one"),
        ("id,x,y\n1,2,3\n", "--track id --directed", "needs an angle"),
        ("id,a,b\n1,2,3\n", "--track id", "Name them lon, lat"),
        ("id,x,y\n1,2,3\n,2,3\n", "--track id", "Row 2 has no 'id'"),
        ("id,t,x,y\n1,5,2,3\n1,,2,3\n", "--track id --time t", "Row 2 has no 't'"),
        ("id,t,x,y\n1,noon,2,3\n", "--track id --time t", "'noon'"),
    ],
)
def test_bad_tracks(cli, content, options, message):
    Path("t.csv").write_text(content)
    assert message in cli("lines", "t.csv", "--out", "run", *options.split(), fails=True)
    assert not Path("run").exists()


def test_a_layer_of_lines_holds_no_tracks_but_has_routes(cli):
    roads(10).to_file("t.gpkg")
    assert "Leave out --track" in cli(
        "lines", "t.gpkg", "--out", "run", "--track", "name", fails=True
    )
    cli("lines", "t.gpkg", "--out", "run", "--alpha", 60, "--cardinality", 2, "--angle", 10)
    assert list(geopandas.read_file("run/labels.gpkg")["cluster"]) == [0, 0, -1, -1]
