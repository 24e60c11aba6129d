"""The three plots of a scaling experiment, saved with their data."""

from itertools import count
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure


def draw(results: pd.DataFrame) -> Figure:
    """Plot strong scaling, weak scaling and accuracy against τ."""
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    strong, weak, accuracy = figure.subplots(1, 3)
    for axes, series in ((strong, "strong"), (weak, "weak")):
        own = results[results["series"] == series].sort_values("workers")
        workers, seconds = own["workers"].to_numpy(), own["seconds"].to_numpy()
        ideal = seconds[0] * (workers[0] / workers) ** (series == "strong")
        axes.plot(workers, seconds, "o-", label="measured")
        axes.plot(workers, ideal, ":", color="grey", label="ideal")
        axes.set(
            title=f"{series.title()} scaling", xlabel="workers", ylabel="seconds", xticks=workers
        )
        axes.set_ylim(bottom=0)
        axes.legend()
    own = results[results["series"] == "tau"].sort_values("tau")
    accuracy.semilogx(own["tau"], own["ari"], "o-")
    accuracy.set(title="Accuracy against τ", xlabel="τ", ylabel="ARI", ylim=(-0.02, 1.02))
    return figure


def save(results: pd.DataFrame, folder: str | Path) -> Path:
    """Write `scaling.csv` and `scaling.png` into a new numbered folder, and return that."""
    place = next(p for n in count(1) if not (p := Path(folder, f"run-{n}")).exists())
    place.mkdir(parents=True)
    results.to_csv(place / "scaling.csv", index=False)
    draw(results).savefig(place / "scaling.png", dpi=100)
    return place
