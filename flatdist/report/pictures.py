"""What the pages share: the clusters' colours and numbers, embedded figures, and templates."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from io import StringIO
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup, escape

from flatdist.model.words import Phrase, counted, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#bcb200")
GREY, INK = "#8a8a8a", "#1c2127"
#: No eye tells more colours apart. Beyond them colours repeat, and numbers tell clusters apart.
N_COLOURS = 60
#: The most numbers in one picture, and the most of its area that they may hide.
MAX_NUMBERS, MAX_COVER = 100, 0.2
#: A figure's width in inches and its type in points, which stays legible at a phone's width.
FIGURE_WIDTH, FONT_SIZE = 6.4, 10
#: Dots per inch of a figure's rasterized artists, enough for print.
RASTER_DPI = 220
#: A point is a stray if it lies this many widths of the central 80% of the points beyond them.
STRAY_WIDTHS = 4

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": FONT_SIZE,
    "agg.path.chunksize": 10_000,
    "axes.edgecolor": "#b8bec6",
    "xtick.color": "#59626d",
    "ytick.color": "#59626d",
}


@cache
def _colours() -> tuple[str, ...]:
    """Extend the palette, each time by the colour farthest from those taken, grey and white."""

    def seen(rgb: np.ndarray) -> np.ndarray:
        """Lightness and two opponent channels, in which distance is roughly what eyes see."""
        return rgb @ [[0.3, 0.5, 0.2], [0.59, -0.5, 0.2], [0.11, 0, -0.4]]

    colours = list(PALETTE)
    options = np.array(list(product(range(15, 240, 16), repeat=3)))
    lightness, *hue = seen(options).T
    options = options[(lightness > 45) & (lightness < 185) & (np.hypot(*hue) > 22)]
    places, nearest = seen(options), np.full(len(options), np.inf)
    new = np.array([list(bytes.fromhex(c[1:])) for c in (*colours, GREY, "#ffffff")])
    while len(colours) < N_COLOURS:
        nearest = np.minimum(nearest, np.linalg.norm(places[:, None] - seen(new), axis=2).min(1))
        new = options[[nearest.argmax()]]
        colours.append("#" + bytes(new[0].tolist()).hex())
    return tuple(colours)


def colour(label: int) -> str:
    """Return a cluster's colour, and grey for rows that have none."""
    return _colours()[label % N_COLOURS] if label >= 0 else GREY


def by_colour(labels: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """List each colour with its rows, in the order to draw them: grey, then from most to fewest."""
    shades = np.where(labels < 0, -1, labels % N_COLOURS)
    found, counts = np.unique(shades, return_counts=True)
    order = found[np.lexsort((-counts, found >= 0))].tolist()
    return [(colour(shade), np.flatnonzero(shades == shade)) for shade in order]


def strays(points: np.ndarray) -> np.ndarray:
    """Mark the (n, 2) points so far from the rest that a picture of all would be nearly blank."""
    low = np.quantile(points, 0.1, axis=0, method="higher")
    high = np.quantile(points, 0.9, axis=0, method="lower")
    room = STRAY_WIDTHS * float((high - low).max())
    return ((points < low - room) | (points > high + room)).any(axis=1) & (room > 0)


def anchors(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the clusters among some (n, 2) points, and the point of each nearest to its median."""
    import pandas as pd

    own = pd.DataFrame(points[labels >= 0])
    groups = labels[labels >= 0]
    offsets = (own - own.groupby(groups).transform("median")).abs().sum(axis=1)
    central = offsets.groupby(groups).idxmin()
    return central.index.to_numpy(), own.to_numpy()[central.to_numpy(np.int64)]


def number_clusters(
    axes: Axes,
    clusters: np.ndarray,
    places: np.ndarray,
    name: Callable[[int], str] = str,
    keep_clear: Any = (),
) -> int:
    """Write each cluster's number, or `name`, by its place, in turn, so that none covers another.

    They avoid the places, and the (m, 2) points `keep_clear`, where they can. Call it last, once
    the axes have their limits. Returns how many numbers found room.
    """
    figure: Any = axes.figure
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    to_points = 72 / figure.dpi
    low, high = axes.bbox.get_points() * to_points
    turns = np.exp(1j * (np.pi / 4 + np.arange(12) * np.pi / 6))
    rings = (FONT_SIZE * np.array([1.4, 2.4, 3.6, 5, 7, 9])[:, None] * turns).ravel()
    offsets, taken = np.column_stack([rings.real, rings.imag]), np.empty((0, 4))
    clusters, places = clusters[:MAX_NUMBERS], places[:MAX_NUMBERS]
    spots = axes.transData.transform(places) * to_points
    marks = (
        axes.transData.transform(np.vstack([places, np.reshape(keep_clear, (-1, 2))])) * to_points
    )
    for cluster, place, spot in zip(clusters.tolist(), places, spots, strict=True):
        half = FONT_SIZE * np.array([0.32 * len(name(cluster)) + 0.3, 0.72])
        centres = spot + offsets
        clash = (abs(centres[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(axis=2).any(axis=1)
        free = ~clash & ((centres - half > low) & (centres + half < high)).all(axis=1)
        if not free.any() or 4 * taken[:, 2:].prod(axis=1).sum() > MAX_COVER * np.prod(high - low):
            continue
        hides = (abs(centres[:, None] - marks) < half).all(axis=2).any(axis=1)
        choice = np.where(free, hides, 2).argmin()
        taken = np.vstack([taken, [*centres[choice], *half]])
        where: dict[str, Any] = {
            "xy": tuple(place),
            "xytext": tuple(offsets[choice]),
            "textcoords": "offset points",
        }
        leader = {"arrowstyle": "-", "color": INK, "lw": 0.6, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", arrowprops=leader, **where)
        frame = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": colour(cluster)}
        number = axes.annotate(name(cluster), ha="center", va="center", bbox=frame, **where)
        number.set(color=INK, gid=f"number-{cluster}", zorder=4)
    return len(taken)


def embedded(name: str, height: float, draw: Callable[[Axes], Any]) -> Markup:
    """Return what `draw` puts on fresh axes, `height` inches high, as SVG to put in a page.

    `name` must differ between the figures of a page, and begins the ids in this one. Text stays
    text. Give artists with many marks `rasterized=True`, and the page's size stays bounded.
    """
    from matplotlib import rc_context, style
    from matplotlib.figure import Figure

    content = StringIO()
    with style.context("default"), rc_context(_STYLE | {"svg.hashsalt": name}):
        figure = Figure((FIGURE_WIDTH, height), layout="constrained")
        draw(figure.subplots())
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(content, format="svg", dpi=RASTER_DPI, metadata=unsigned)
    svg = content.getvalue()
    return Markup(svg[svg.index("<svg") :].replace('<g id="', f'<g id="{name}-'))


def isolated(text: Any) -> Markup:
    """Escape a phrase, and keep the direction of the user's words in it from affecting ours."""
    phrase = text if isinstance(text, Phrase) else Phrase("{}", (str(text),))
    return escape(phrase.template).format(*map(Markup("<bdi>{}</bdi>").format, phrase.names))


def render(template: str, **values: Any) -> str:
    """Fill a template of the package. Every value is escaped."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("flatdist.report")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters |= {"counted": counted, "percent": percent, "isolated": isolated}
    return pages.get_template(template).render(colour=colour, **values)
