"""What the command line prints."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

#: The most columns and clusters that are printed.
MAX_COLUMNS, MAX_CLUSTERS = 200, 50
#: Seconds between the lines of the log, within one stage.
LOG_INTERVAL = 10.0


def say(text: str, error: bool = False) -> None:
    """Print a line. Control characters in the user's text must not steer the terminal."""
    shown = "".join(c if c.isprintable() else " " for c in text)
    print(shown.rstrip(), file=sys.stderr if error else sys.stdout)


def start_log() -> None:
    """Send progress and waits to standard error, as plain lines with the time."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    (log := logging.getLogger("flatdist")).addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False


def _counted(stage: str, done: int, total: int) -> str:
    return f"{stage} {done:,} of {total:,}" if total > 1 else stage


def _logger() -> Callable[[str, int, int], None]:
    latest, due = "", 0.0

    def log(stage: str, done: int, total: int) -> None:
        nonlocal latest, due
        if stage != latest or time.monotonic() > due:
            latest, due = stage, time.monotonic() + LOG_INTERVAL
            logging.getLogger(__name__).info(_counted(stage, done, total))

    return log


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield where to report (stage, done, total). Without a terminal, that is the log."""
    if not sys.stderr.isatty():
        yield _logger()
        return
    from numba.core import event
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        line = bar.add_task("starting", total=None)

        class Announcer(event.Listener):
            told = False

            def on_start(self, _: Any) -> None:
                if not self.told:
                    bar.console.print("Compiling kernels, which only the first run has to do.")
                    self.told = True

            def on_end(self, _: Any) -> None:
                """Say nothing more."""

        def show(stage: str, done: int, total: int) -> None:
            counted = _counted(stage, done, total)
            bar.update(line, description=counted, completed=done, total=total or None)

        with event.install_listener("numba:compile", Announcer()):
            yield show


def print_summary(summary: dict[str, Any], folder: str) -> None:
    """Print the column audit, then the clusters in plain words."""
    from flatdist.model.words import counted
    from flatdist.report import findings

    _print_audit(summary["columns"])
    say("")
    say(findings.headline(summary) + ":")
    several = summary["n_clusters"] > 1
    for place, cluster in enumerate(summary["clusters"][:MAX_CLUSTERS]):
        say(f"  {findings.cluster_line(cluster, several)}")
        for measured in summary["outcomes"]:
            level = "" if measured["level"] is None else f" is {measured['level']}"
            estimate = " ".join(findings.outcome(measured, measured["clusters"][place]))
            say(f"      {measured['column']}{level}: {estimate}")
    if (more := summary["n_clusters"] - MAX_CLUSTERS) > 0:
        say(f"  … and {counted(more, 'more cluster')}, which the report lists")
    say(findings.unplaced(summary))
    if several and (sampled := summary["rows_sampled_per_cluster"]):
        say(f"Descriptions come from up to {sampled:,} random rows of each cluster.")
    if summary["outcomes"]:
        say("Each outcome has its mean or share, its 95% interval and its rows.")
    for sentence in findings.findings(summary) + findings.cautions(summary):
        say(str(sentence))
    say(f"Labels, model and report.html are in {folder}")


def _print_audit(columns: list[dict[str, Any]]) -> None:
    width = min(32, max(len(column["name"]) for column in columns))
    for column in columns[:MAX_COLUMNS]:
        say(f"{column['name'][:60]:<{width}}  {column['kind']:<12}  {column['reason']}")
    if len(columns) > MAX_COLUMNS:
        say(f"… and {len(columns) - MAX_COLUMNS:,} more, which summary.json lists")
    say(f"Columns used: {sum(column['used'] for column in columns):,} of {len(columns):,}.")
