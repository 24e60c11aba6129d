"""The options of `flatdist lines`, and what it prints."""

from typing import Annotated

from typer import Argument, Option

from flatdist.cli.console import progress_bar, say
from flatdist.cli.options import Encoding, Folder, Scheduler, Workers
from flatdist.errors import without_secrets


def lines(
    file: Annotated[str, Argument(help="Endpoints or points in CSV or Parquet, or a GIS file.")],
    out: Folder,
    alpha: Annotated[
        float | None,
        Option(help="Closer lines are neighbours: metres on a map.  [default: proposed]"),
    ] = None,
    cardinality: Annotated[int, Option(help="Neighbours, or tracks, that make a line core.")] = 5,
    group: Annotated[
        str | None, Option(metavar="COL", help="Rows that agree here are one polyline.")
    ] = None,
    track: Annotated[
        str | None,
        Option(metavar="COL", help="Rows are points. Those that agree here are a track."),
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="Orders a track's points.  [default: the rows]")
    ] = None,
    angle: Annotated[
        float | None,
        Option(metavar="DEGREES", help="Find routes: neighbours turn by no more than this."),
    ] = None,
    directed: Annotated[
        bool, Option("--directed", help="With --angle: keep opposite senses apart.")
    ] = False,
    layer: Annotated[str | None, Option(help="The layer of a GeoPackage.")] = None,
    encoding: Encoding = "utf-8",
    scheduler: Scheduler = "threads",
    workers: Workers = None,
) -> None:
    """Cluster segments, polylines or tracks with DeLi, and draw a map."""
    from flatdist.cli.lines import Request, cluster_file
    from flatdist.execution.scheduler import using
    from flatdist.report.map import headline

    request = Request(alpha, cardinality, group, track, time, angle, directed, layer, encoding)
    with using(scheduler, workers), progress_bar() as progress:
        progress("lines", 0, 0)
        found = cluster_file(file, out, request)
    if alpha is None:
        say(f"Proposed alpha: {found['alpha']:g} {found['units']}. Set your own with --alpha.")
    of_points = f" of {found['n_rows']:,} points" if found["rows"] == "point" else ""
    say(f"{headline(found)}; {found['n_outliers']:,}{of_points} in none.")
    paths = f", {found['paths']}" if found["paths"] else ""
    say(f"Labels{paths} and map.html are in {without_secrets(out)}")
