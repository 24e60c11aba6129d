"""The figures of a report: the rows on a plane, and the tree above the clusters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from flatdist.columns.blocks import take_rows
from flatdist.model.joins import ward_joins
from flatdist.model.layout import clearer
from flatdist.model.model import OUTLIER, UNDECIDED, Model
from flatdist.model.plane import FAR_SHARE, plane, points_of
from flatdist.model.tally import Tally
from flatdist.report import pictures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Dots that are shared out by size, and those that any cluster gets, while the picture has room.
DOTS, LEAST_DOTS = 3000, 30
#: Fewer dots are drawn where their coordinates would be more than this many numbers.
DOT_CELLS = 2**22
#: The least and the greatest height of the picture, over its width.
SHAPES = (0.45, 0.8)
#: The most clusters in the tree, which then fills a printed page.
MAX_LEAVES = 40
#: Where far clusters would flatten the rest of the tree, its axis is linear only up to here.
LINEAR_DISTANCE = 10


class Picture(NamedTuple):
    svg: str
    n_dots: int
    #: Dots that lie beyond the frame, and are drawn on its edge.
    n_far: int
    n_numbered: int
    #: Whether dots were moved a little, since rows of nothing but codes would coincide.
    jittered: bool
    #: Whether it shows the graph of close pairs, since no plane parts the clusters.
    graph: bool


def _dots(model: Model, tally: Tally) -> tuple[np.ndarray, np.ndarray]:
    """Choose among the kept rows of each label at random. Also return how many each stands for."""
    labels, sizes = tally.kept.labels, tally.counts[0]
    places = np.where(labels < 0, labels, np.searchsorted(model.classes, labels)) - UNDECIDED
    total = min(DOTS, DOT_CELLS // len(model.mixture.column_weights))
    quotas = np.maximum(total * sizes / sizes.sum(), np.clip(total // len(sizes), 1, LEAST_DOTS))
    quotas[0] = 0  # undecided rows have too few values for a place
    order = np.argsort(places + np.random.default_rng(0).random(len(places)))
    ranks = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    rows = order[ranks < quotas[places[order]]]
    return rows, sizes[places[rows]] / np.bincount(places[rows])[places[rows]]


def _frame(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and half the sides of a box that a few far rows cannot stretch."""
    low, high = np.quantile(
        points, [FAR_SHARE, 1 - FAR_SHARE], axis=0, weights=weights, method="inverted_cdf"
    )
    room = (high - low).max() / 2 or np.inf
    near = points[((points >= low - room) & (points <= high + room)).all(axis=1)]
    low, high = near.min(axis=0), near.max(axis=0)
    sides = high - low + 0.14 * ((high - low).max() or 1)
    shape = np.clip(sides[1] / sides[0], *SHAPES)
    return (low + high) / 2, max(sides[0], sides[1] / shape) * np.array([1, shape]) / 2


def picture(model: Model, tally: Tally) -> Picture | None:
    rows, weights = _dots(model, tally)
    if not rows.size:
        return None
    labels, encoded = tally.kept.labels[rows], model.rows(take_rows(tally.kept.block, rows))
    points = plane(whole := points_of(model, encoded), labels, weights)
    if jittered := not encoded.n_columns:
        points += np.random.default_rng(0).normal(0, 0.01 * np.ptp(points), points.shape)
    if (laid_out := clearer(whole, points, labels)) is not None:
        points, jittered = laid_out, False
    inside = (labels != OUTLIER) | (labels == OUTLIER).all()
    centre, half = _frame(points[inside], weights[inside])
    points = (points - centre) / half
    reach = abs(points).max(axis=1) / 0.97
    points, far = points / np.maximum(reach, 1)[:, None], reach > 1
    clusters, places = pictures.anchors(points, labels)
    order, numbered = np.argsort(-tally.shares, kind="stable"), []

    def draw(axes: Axes) -> None:
        axes.set(xlim=(-1, 1), ylim=(-1, 1), xticks=[], yticks=[], box_aspect=half[1] / half[0])
        size = float(np.clip(130 / len(points) ** 0.5, 2.8, 5))
        for colour, own in pictures.by_colour(labels):
            style: dict[str, Any] = {"color": colour, "mew": 0, "rasterized": True}
            axes.plot(*points[own[~far[own]]].T, "o", ms=size, alpha=0.8, **style)
            if far[own].any():
                axes.plot(*points[own[far[own]]].T, "^", ms=7, **style)
        numbered.append(pictures.number_clusters(axes, clusters[order], places[order]))

    svg = pictures.embedded("picture", pictures.FIGURE_WIDTH * half[1] / half[0] + 0.05, draw)
    return Picture(svg, len(rows), int(far.sum()), numbered[0], jittered, laid_out is not None)


def tree(model: Model, labels: np.ndarray) -> str:
    """Draw the order in which some clusters would join, each join at its distance."""
    mixture = model.mixture
    own = np.isin(model.label_map[mixture.clusters], labels)
    names = model.label_map[np.isin(model.label_map, labels)].tolist()
    joins, heights = ward_joins(mixture[np.flatnonzero(own)])
    leaves = [[leaf] for leaf in range(len(names))]
    for a, b in joins:
        leaves[a] = leaves[a] + leaves[b]
    rows = np.argsort(leaves[joins[-1, 0]])
    tips, strokes = [(0.0, float(row)) for row in rows], []
    for (a, b), height in zip(joins, heights, strict=True):
        x = max(height, tips[a][0], tips[b][0])
        strokes += [tips[a], (x, tips[a][1]), (x, tips[b][1]), tips[b], (np.nan, np.nan)]
        tips[a] = x, (tips[a][1] + tips[b][1]) / 2

    def draw(axes: Axes) -> None:
        axes.plot(*np.transpose(strokes), color=pictures.INK, lw=1)
        colours = [pictures.colour(name) for name in names]
        axes.scatter(np.zeros(len(rows)), rows, 45, colours, zorder=3, clip_on=False)
        for name, row in zip(names, rows, strict=True):
            where = axes.get_yaxis_transform()
            text = axes.text(-0.02, row, str(name), ha="right", va="center", transform=where)
            text.set_gid(f"leaf-{name}")
        if stretched := heights.max() > 10 * max(LINEAR_DISTANCE, heights.min()):
            axes.set_xscale("symlog", linthresh=LINEAR_DISTANCE)
            axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlim=(0, None), ylim=(len(rows) - 0.5, -0.5), yticks=[])
        scale = f" (logarithmic from {LINEAR_DISTANCE})" if stretched else ""
        axes.set_xlabel(f"distance, in standard deviations{scale}")
        axes.spines[["left", "top", "right"]].set_visible(False)

    return pictures.embedded("tree", 0.19 * len(names) + 0.9, draw)
