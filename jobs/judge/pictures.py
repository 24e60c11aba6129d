"""Draw the two best answers on some shapes: `python -m jobs.judge.pictures FILE.png`."""

import sys

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from flatdist import FlatClustering


def shapes(rng: np.random.Generator) -> dict[str, np.ndarray]:
    def plane(points: np.ndarray, noise: float) -> np.ndarray:
        return np.c_[points.real, points.imag] + rng.normal(0, noise, (len(points), 2))

    box, turns = rng.uniform(-5, 5, (5000, 2)), 1 + 6 * np.sqrt(rng.random(2400))
    framed = (abs(box).max(axis=1) > 4.4) | (abs(abs(box) - 2) < 1.3).all(axis=1)
    thirds, t = np.arange(2400) % 3, rng.random(2400)
    arcs = plane(np.exp(1j * np.pi * (t + thirds)) + 1.1 * thirds + 0.4j * (thirds % 2), 0.05)
    return {
        "a frame": box[framed],
        "rings": plane((1 + thirds) * np.exp(2j * np.pi * t), 0.08),
        "spirals": plane(turns * np.exp(1j * (turns + 2 * np.pi * thirds / 3)), 0.1),
        "arcs in noise": np.r_[arcs, rng.uniform([-1.5, -1.5], [3.7, 1.7], (500, 2))],
        "touching groups": plane(4.2 * (thirds + 1j * rng.integers(3, size=2400)), 1),
        "one cloud": rng.normal(size=(2400, 2)) @ [[1, 0.6], [0, 0.6]],
    }


def main(path: str) -> None:
    sets = shapes(np.random.default_rng(0))
    figure = Figure(figsize=(2 * len(sets), 4.4), layout="constrained")
    for (name, points), axes in zip(sets.items(), figure.subplots(2, len(sets)).T, strict=True):
        model = FlatClustering().fit(points)
        scores = model.evidence()["score"].nlargest(2)
        for own, (k, score) in zip(axes, scores.items(), strict=True):
            labels = model.cut(k).labels_
            colours = np.where(labels[:, None] < 0, 0.8, colormaps["tab10"](labels % 10))
            own.scatter(*points.T, 2, colours, linewidths=0)
            own.set(xticks=[], yticks=[], xlabel=f"k = {k}, score {score:.2f}")
        axes[0].set_title(name)
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    main(sys.argv[1])
