"""What the command line prints."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

#: The audit of a wider table is printed in part.
MAX_COLUMNS = 200


def say(text: str, error: bool = False) -> None:
    """Print a line. Control characters in the user's text must not steer the terminal."""
    shown = "".join(c if c.isprintable() else " " for c in text)
    print(shown.rstrip(), file=sys.stderr if error else sys.stdout)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield where to report (stage, done, total). Nothing is shown unless on a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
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
            counted = f"{stage} {done:,} of {total:,}" if total > 1 else stage
            bar.update(line, description=counted, completed=done, total=total or None)

        with event.install_listener("numba:compile", Announcer()):
            yield show


def print_summary(summary: dict[str, Any], folder: str) -> None:
    """Print the column audit, then the clusters in plain words."""
    columns = summary["columns"]
    width = min(32, max(len(column["name"]) for column in columns))
    for column in columns[:MAX_COLUMNS]:
        say(f"{column['name'][:60]:<{width}}  {column['kind']:<12}  {column['reason']}")
    if len(columns) > MAX_COLUMNS:
        say(f"… and {len(columns) - MAX_COLUMNS:,} more columns, which the report lists")
    for column in columns:
        for code in column["suspect_codes"]:
            say(
                f"{code:g} in {column['name']} may stand for missing. If so, add --missing={code:g}"
            )
    say("")
    if summary["n_clusters"] < 2:
        say(f"No cluster structure: no valley parts the {summary['n_rows']:,} rows into groups.")
    else:
        say(f"{summary['n_clusters']} clusters in {summary['n_rows']:,} rows:")
        for c in summary["clusters"]:
            say(f"  {c['cluster']}: {c['rows']:,} rows ({c['share']:.0%}), {c['description']}")
    say(f"{summary['n_outliers']:,} outliers; {summary['n_undecided']:,} rows with too few values.")
    if tracked := summary["columns_whose_gaps_follow_clusters"]:
        say(f"The clusters differ in the gaps of {', '.join(list(tracked)[:5])}.")
    say(f"Labels, model and report.html are in {folder}")
