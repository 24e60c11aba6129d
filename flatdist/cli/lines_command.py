"""The options of `flatdist lines`, and what it prints."""

from typing import Annotated

from typer import Argument, Option

from flatdist.cli.console import progress_bar, say
from flatdist.cli.options import Encoding, Folder, Scheduler, Workers
from flatdist.errors import without_secrets


def lines(
    file: Annotated[str, Argument(help="Endpoints in CSV or Parquet, or a GIS file of lines.")],
    out: Folder,
    alpha: Annotated[
        float | None,
        Option(help="Closer lines are neighbours: metres on a map.  [default: proposed]"),
    ] = None,
    cardinality: Annotated[int, Option(help="Neighbours that make a line core.")] = 5,
    group: Annotated[
        str | None, Option(metavar="COL", help="Rows that agree here are one polyline.")
    ] = None,
    layer: Annotated[str | None, Option(help="The layer of a GeoPackage.")] = None,
    encoding: Encoding = "utf-8",
    scheduler: Scheduler = "threads",
    workers: Workers = None,
) -> None:
    """Cluster segments or polylines with DeLi, and draw a map."""
    from flatdist.cli.lines import cluster_file
    from flatdist.execution.scheduler import using
    from flatdist.report.pictures import counted

    with using(scheduler, workers), progress_bar() as progress:
        progress("lines", 0, 0)
        found = cluster_file(file, out, alpha, cardinality, group, layer, encoding)
    if alpha is None:
        say(f"Proposed alpha: {found['alpha']:g} {found['units']}. Set your own with --alpha.")
    clusters, rows = counted(found["n_clusters"], "cluster"), counted(found["n_rows"], "line")
    say(f"{clusters} in {rows}; {found['n_outliers']:,} in none.")
    say(f"Labels and map.html are in {without_secrets(out)}")
