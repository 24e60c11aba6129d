"""The three plots of a scaling experiment, each labelled with the settings that gave it."""

from io import BytesIO
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

TITLES = {"strong": "strong scaling", "weak": "weak scaling", "tau": "accuracy against τ"}
#: A plot's size in inches, which fits a phone, and the dots in an inch of its picture.
WIDTH, HEIGHT, DPI = 3.7, 3.5, 150
#: Characters in a line above a plot. A longer one loses its start.
LINE = 46


def caption(results: pd.DataFrame, settings: dict[str, Any], series: str) -> str:
    """Say what a series was measured on. The first trial had the whole table."""
    first, most = results.iloc[0], max(settings["workers"])
    rows = first["rows"] // most if series == "weak" else first["rows"]
    size = f"{rows:,} × {first['dimensions']:,}" + " for each worker" * (series == "weak")
    fixed = f"{most} worker{'s' * (most != 1)}" if series == "tau" else f"τ = {first['tau']:,}"
    lines = settings["table"], f"{size}; {fixed}", f"cluster: {settings['cluster']}"
    return "\n".join(line if len(line) <= LINE else f"…{line[1 - LINE :]}" for line in lines)


def draw(results: pd.DataFrame, settings: dict[str, Any], names: list[str]) -> bytes:
    """Return a PNG with a plot for each of the named series that has results."""
    names = [name for name in names if name in set(results["series"])]
    figure = Figure(figsize=(WIDTH * len(names), HEIGHT), layout="constrained")
    for part, series in zip(figure.subfigures(1, len(names), squeeze=False)[0], names, strict=True):
        part.suptitle(TITLES[series][0].upper() + TITLES[series][1:])
        axes = part.subplots()
        axes.set_title(caption(results, settings, series), size=8, parse_math=False)
        plot = _accuracy if series == "tau" else _seconds
        plot(axes, results[results["series"] == series], settings)
    figure.savefig(picture := BytesIO(), format="png", dpi=DPI)
    return picture.getvalue()


def _seconds(axes: Axes, own: pd.DataFrame, settings: dict[str, Any]) -> None:
    own = own.sort_values("workers")
    workers, seconds = own["workers"].to_numpy(), own["seconds"].to_numpy()
    ideal = seconds[0] * (workers[0] / workers) ** (own["series"].iloc[0] == "strong")
    axes.plot(workers, seconds, "o-", label="measured")
    axes.plot(workers, ideal, ":", color="grey", label="ideal")
    axes.set(xlabel="workers", ylabel="seconds", ylim=(0, 1.15 * max(*seconds, *ideal)))
    _ticks(axes, settings["workers"])
    axes.legend()


def _accuracy(axes: Axes, own: pd.DataFrame, settings: dict[str, Any]) -> None:
    own = own.sort_values("tau")
    axes.plot(own["tau"], own["ari"], "o-")
    against = "the truth" if settings["generated"] else f"τ = {max(settings['taus']):,}"
    axes.set(xlabel="τ", ylabel=f"ARI against {against}")
    axes.set_ylim(min(0, own["ari"].min()) - 0.03, 1.03)
    _ticks(axes, settings["taus"])


def _ticks(axes: Axes, values: list[int]) -> None:
    """Mark every planned value, so that the axis stands still while the points arrive."""
    axes.set(xscale="log", xlim=(min(values) / 1.2, max(values) * 1.2))
    axes.set_xticks(values, [f"{value:,}" for value in values], rotation=45 * (len(values) > 5))
    axes.minorticks_off()
