"""The `flatdist` command. Each subcommand imports what it needs, so that --help is quick."""

import gc
import json
import signal
import sys
import warnings
from io import TextIOWrapper
from typing import Annotated, Any

import typer
from typer import Argument, Option

import flatdist
from flatdist.cli.console import print_summary, progress_bar, say, start_log
from flatdist.cli.exits import BY_STATE, Exit
from flatdist.cli.lines_command import lines
from flatdist.cli.options import (
    Decimal,
    Delimiter,
    Encoding,
    Folder,
    Header,
    Ids,
    Json,
    Missing,
    Names,
    NewFile,
    RunPath,
    Scheduler,
    Sheet,
    Skip,
    TablePath,
    Workers,
)
from flatdist.errors import FlatdistError, is_temporary, without_secrets

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Cluster data with missing values, and lines in space."""
    if version or context.invoked_subcommand is None:
        print(f"flatdist {flatdist.__version__}" if version else context.get_help())
        raise typer.Exit


@app.command()
def cluster(
    table: TablePath,
    out: Folder,
    columns: Annotated[
        Names, Option(metavar="COL", help="Cluster this column.  [default: all that suit]")
    ] = None,
    ignore: Annotated[Names, Option(metavar="COL", help="Leave this column out.")] = None,
    ids: Ids = None,
    kind: Annotated[
        Names,
        Option(
            metavar="COL=KIND",
            help="Override the audit: measurement, skewed, ordinal, category, identifier or date.",
        ),
    ] = None,
    missing: Missing = None,
    bounds: Annotated[
        Names,
        Option(
            metavar="[COL=]below|above|LOW:HIGH",
            help="Where the gaps lie: beyond every observed value, or within a range.",
        ),
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The rows' weights.")] = None,
    column_weight: Annotated[
        Names, Option(metavar="COL=W", help="Count this column W times.")
    ] = None,
    outcome: Annotated[
        Names, Option(metavar="COL", help="Leave this column out, and compare the clusters on it.")
    ] = None,
    previous: Annotated[
        str | None, Option(metavar="DIR", help="An earlier run, whose cluster numbers carry over.")
    ] = None,
    n_clusters: Annotated[int | None, Option(help="[default: from the data]")] = None,
    min_cluster_size: Annotated[float | None, Option(help="Rows, or a share of them.")] = None,
    radius: Annotated[
        float | None, Option(help="The distance within which pairs are close.")
    ] = None,
    tau: Annotated[int | None, Option(help="Midpoints to collect in a round.")] = None,
    stage: Annotated[str, Option(help="dbscan or deli.")] = "dbscan",
    seed: Annotated[int, Option(help="The same seed gives the same labels.")] = 0,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    skip: Skip = None,
    scheduler: Scheduler = "threads",
    workers: Workers = None,
) -> None:
    """Cluster a table's rows. Run it again to resume."""
    from flatdist.cli.job import Job, run_job
    from flatdist.columns.bounds import from_spelt
    from flatdist.execution.scheduler import using
    from flatdist.io.source import Reading
    from flatdist.model.settings import Settings

    if wrong := [entry for entry in kind or () if "=" not in entry]:
        raise FlatdistError(f"--kind {wrong[0]} names no kind. Write it as --kind zip=category.")
    kinds = {name: own.lower() for name, _, own in (entry.rpartition("=") for entry in kind or ())}
    settings = Settings(
        *(n_clusters, radius, tau, min_cluster_size, stage, seed),
        *(_weights(column_weight), from_spelt(bounds or ())),
    )
    reading = Reading(missing or (), encoding, sheet, delimiter, decimal, header, skip)
    roles = ids or (), ignore or (), kinds, columns or (), outcome or (), weight
    job = Job(table, out, settings, reading, *roles, previous)
    with using(scheduler, workers), progress_bar() as progress:
        summary = run_job(job, progress)
    print_summary(summary, without_secrets(out))


def _weights(entries: Names) -> dict[str, float]:
    weights = {}
    for entry in entries or ():
        try:
            name, weight = entry.rsplit("=", 1)
            weights[name] = float(weight)
        except ValueError:
            raise FlatdistError(
                f"--column-weight {entry} gives no weight. Write it as --column-weight income=2."
            ) from None
    return weights


@app.command()
def predict(
    run: RunPath,
    table: TablePath,
    out: NewFile,
    ids: Ids = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each row's runner-up and the values that decide.")
    ] = False,
    fail_on_drift: Annotated[
        bool,
        Option("--fail-on-drift", help="If the rows have drifted, write nothing and exit with 3."),
    ] = False,
    as_json: Json = False,
    missing: Missing = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    skip: Skip = None,
    scheduler: Scheduler = "threads",
    workers: Workers = None,
) -> None:
    """Label a new table's rows with a saved model."""
    from flatdist.cli.apply import predict_file
    from flatdist.execution.scheduler import using
    from flatdist.io.source import Reading

    reading = Reading(missing or (), encoding, sheet, delimiter, decimal, header, skip)
    with using(scheduler, workers), progress_bar() as progress:
        progress("labels", 0, 0)
        found = predict_file(run, table, out, reading, ids or [], fail_on_drift, explain)
    shown = without_secrets(out)
    if as_json:
        drift = {"found": bool(found.drift.findings), **found.drift._asdict()}
        print(json.dumps({"output": shown, **found._asdict(), "drift": drift}))
    elif found.written:
        say(f"Labelled {found.n_rows:,} rows in {shown}")
    if not found.written:
        say(f"error: {found.drift.warning} Nothing was written.", error=True)
        raise typer.Exit(Exit.DRIFT)


@app.command()
def mend(
    run: RunPath,
    table: TablePath,
    out: NewFile,
    columns: Annotated[
        Names, Option(metavar="COL", help="Fill only this column.  [default: all]")
    ] = None,
    draws: Annotated[
        int | None,
        Option(
            min=1,
            max=1000,
            metavar="M",
            help="Write M drawn tables, FILE-1 to FILE-M, for pooling.",
        ),
    ] = None,
    missing: Missing = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    skip: Skip = None,
    scheduler: Scheduler = "threads",
    workers: Workers = None,
) -> None:
    """Fill a table's gaps with a saved model."""
    from flatdist.cli.apply import mend_file
    from flatdist.execution.scheduler import using
    from flatdist.io.source import Reading

    reading = Reading(missing or (), encoding, sheet, delimiter, decimal, header, skip)
    with using(scheduler, workers), progress_bar() as progress:
        progress("mending", 0, 0)
        n_rows, files = mend_file(run, table, out, reading, columns or None, draws)
    shown = " to ".join(dict.fromkeys(map(without_secrets, (files[0], files[-1]))))
    say(f"Mended {n_rows:,} rows in {shown}")


app.command()(lines)


@app.command()
def submit(file: Annotated[str, Argument(metavar="JOB.toml", help="The job file.")]) -> None:
    """Run a job file on its cluster. Run it again to resume."""
    from flatdist.cli.job import run_job
    from flatdist.cli.submit import connected, read_job

    job, place = read_job(file)
    with connected(place), progress_bar() as progress:
        summary = run_job(job, progress)
    print_summary(summary, without_secrets(job.output))


@app.command()
def status(
    run: Annotated[str, Argument(metavar="DIR", help="A run's folder or job file.")],
    as_json: Json = False,
) -> None:
    """Say how far a job has come. The exit status is 0 only if it has finished."""
    from flatdist.cli.status import status_of

    found = status_of(run)
    if as_json:
        print(json.dumps(found._asdict()))
    elif found.state == "none":
        say(f"error: {found.output} holds no run. Give the output folder of a job.", error=True)
    else:
        say(str(found))
    raise typer.Exit(BY_STATE[found.state])


def _warn(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"warning: {without_secrets(str(message))}", error=True)


def run(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line."""
    with warnings.catch_warnings():
        warnings.showwarning = _warn
        try:
            return app(arguments, prog_name="flatdist", standalone_mode=False) or 0
        except (KeyboardInterrupt, typer.Abort):
            return Exit.INTERRUPTED
        except Exception as error:
            code = Exit.TRY_AGAIN if is_temporary(error) else Exit.ERROR
            if isinstance(error, FlatdistError):
                message = str(error)
            elif hasattr(error, "format_message"):
                code, message = Exit.USAGE, f"{error.format_message()} See flatdist --help."
            elif sys.flags.dev_mode:
                raise
            else:
                message = f"{type(error).__name__}: {error}. Set PYTHONDEVMODE=1 for the traceback."
    say(f"error: {without_secrets(message)}", error=True)
    return code


def _terminate(*_: Any) -> None:
    """Unwind as for Ctrl-C, which releases claims. A second signal must not cut that short."""
    if not isinstance(sys.exception(), SystemExit):
        sys.exit(Exit.TERMINATED)


def main() -> None:
    """The entry point."""
    # Importing the libraries makes a million objects that live for good. Scanning them is waste.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # any column name prints on any terminal
    signal.signal(signal.SIGTERM, _terminate)
    start_log()
    code = run()
    gc.freeze()
    sys.exit(code)
