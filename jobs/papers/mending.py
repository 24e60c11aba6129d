"""The experiment of "Mending Missing Information": `python -m jobs.papers.mending`.

Ten flats of dimension d / 3 pass through each of two unit balls, at −100 and 100 on the first axis.
Pairs within a ball are kept and pairs across are rejected, and midpoints gather as d grows.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from flatdist import find_midpoints
from jobs.synthetic import flats_through, in_unit_ball

DIMENSIONS = (9, 30, 60, 90)
N_PAIRS = 190


def trial(d: int, seed: int) -> pd.DataFrame:
    """Return the ball of each kept pair's flats, and its midpoint's first two coordinates."""
    rng = np.random.default_rng([d, seed])
    points = in_unit_ball(20, d, rng)
    points[:, 0] += np.repeat([-100, 100], 10)
    with warnings.catch_warnings(action="ignore"):  # asking for every pair is more than it finds
        found = find_midpoints(flats_through(points, d // 3, rng), radius=2.0, tau=N_PAIRS)
    (first, second), (x, y) = np.asarray(found.pairs).T // 10, np.asarray(found.points)[:, :2].T
    return pd.DataFrame({"d": d, "seed": seed, "ball": first, "other": second, "x": x, "y": y})


def run(repeats: int = 30) -> pd.DataFrame:
    return pd.concat(trial(d, seed) for d in DIMENSIONS for seed in range(repeats))


def summarise(kept: pd.DataFrame) -> pd.DataFrame:
    """Return by dimension the mean pairs kept and rejected, and each group's spread along x."""
    within, repeats = kept[kept["ball"] == kept["other"]], kept["seed"].nunique()
    counts = pd.crosstab(within["d"], within["ball"]).add_prefix("kept in ball ") / repeats
    spreads = within.groupby(["d", "ball", "seed"])["x"].std().groupby(["d", "ball"]).mean()
    counts["rejected"] = N_PAIRS - kept.groupby("d").size() / repeats
    return counts.join(spreads.unstack().add_prefix("spread in ball "))


def draw(kept: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 5), layout="constrained")
    grid = figure.subplots(2, len(DIMENSIONS), sharey=True)
    for (ball, d), own in kept[kept["ball"] == kept["other"]].groupby(["ball", "d"]):
        axes, centre = grid[ball, DIMENSIONS.index(d)], 200 * ball - 100
        axes.plot(own["x"], own["y"], ".", markersize=2, color=f"C{ball}")
        axes.set(title=f"d = {d}", xlim=(centre - 1.5, centre + 1.5), ylim=(-1.5, 1.5))
    return figure


def main(out: Path = Path("results/papers")) -> None:
    out.mkdir(parents=True, exist_ok=True)
    kept = run()
    draw(kept).savefig(out / "mending.png")
    print(summarise(kept).round(3).to_string())


if __name__ == "__main__":
    main()
