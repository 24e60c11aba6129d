"""One self-contained page that shows clusters of lines where they lie."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from flatdist.io.earth import Placed
from flatdist.report import pictures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Metres in a degree of a great circle.
DEGREE = 111_195.0
#: The least and the greatest height of a map and of an overview, in inches.
HEIGHTS, OVERVIEW_HEIGHTS = (2.8, 6.4), (2.8, 3.6)
#: A segment shorter than this share of the map is drawn as a dot.
DOT = 0.003
#: The points across a dot of an overview, where a single stray must be seen.
OVERVIEW_DOT = 5
#: A degree of longitude is drawn at least this share of a degree of latitude, even at a pole.
MIN_SQUEEZE = 0.02


class View(NamedTuple):
    svg: str
    #: The (2, 2) corners of the ground that it shows.
    corners: np.ndarray
    #: The clusters that are its to number, and how many of them found room.
    clusters: np.ndarray
    n_numbered: int


def render_map(
    summary: dict[str, Any], placed: Placed, items: np.ndarray, labels: np.ndarray
) -> str:
    """Return the page, given the segments' ends, each segment's item and the items' labels."""
    ends = placed.plan.reshape(-1, 2, 2)
    ends = _unwrapped(ends) if placed.degrees else ends
    own, sizes = labels[items], np.array(summary["sizes"], np.int64)
    away = pictures.strays(ends.reshape(-1, 2)).reshape(-1, 2)
    sheet = _Sheet(ends, own, sizes, placed)
    places = pictures.anchors(ends.mean(axis=1), own)[1]
    reach = np.ptp(ends[~away], axis=0).max()
    main = sheet.view("map", ends[~away])
    away = ((ends < main.corners[0]) | (ends > main.corners[1])).any(axis=2)
    return pictures.render(
        "map.html",
        summary=summary,
        main=main,
        overview=sheet.view("overview", ends.reshape(-1, 2), main) if away.any() else None,
        n_away=len(np.unique(items[away.any(axis=1)])),
        on_earth=summary["units"] == "metres",
        n_given=placed.n_given,
        n_colours=pictures.N_COLOURS,
        places=[_address(place, reach, placed.degrees) for place in places],
    )


def _wrapped(longitude: Any) -> Any:
    return (longitude + 180) % 360 - 180


def _unwrapped(ends: np.ndarray) -> np.ndarray:
    """Put the map's edge opposite the lines, and let each segment go the short way round."""
    ends, lon = ends.copy(), ends[..., 0]
    middle = np.angle(np.exp(1j * np.radians(lon[:, 0])).sum(), deg=True)
    start = middle + _wrapped(lon[:, 0] - middle)
    ends[..., 0] = np.column_stack([start, start + _wrapped(lon[:, 1] - lon[:, 0])])
    return ends


def _degrees(value: float, signs: str, digits: int) -> str:
    return f"{abs(value):.{digits}f}°{signs[int(value < 0)] if round(value, digits) % 180 else ''}"


def _address(place: np.ndarray, reach: float, degrees: bool) -> str:
    """Write a place to a thousandth of the map's `reach`."""
    digits = 3 - int(np.floor(np.log10(reach or 1)))
    if degrees:
        digits = min(digits, 7)
        return f"{_degrees(_wrapped(place[0]), 'EW', digits)}, {_degrees(place[1], 'NS', digits)}"
    return ", ".join(f"{round(value, digits) + 0:.12g}" for value in place.tolist())


@dataclass(frozen=True)
class _Sheet:
    #: (n, 2, 2): each segment's start and end.
    ends: np.ndarray
    #: Each segment's cluster, and each cluster's size.
    labels: np.ndarray
    sizes: np.ndarray
    placed: Placed

    def view(self, name: str, points: np.ndarray, detail: View | None = None) -> View:
        """Draw every segment, on a map that just holds the (m, 2) points.

        With a `detail`, mark its place, and number only the clusters that it does not show.
        """
        low, high = points.min(axis=0), points.max(axis=0)
        centre = low / 2 + high / 2
        latitude = np.radians(centre[1]) if self.placed.degrees else 0.0
        squeeze = np.array([max(np.cos(latitude), MIN_SQUEEZE), 1])
        sides = (high - low) * squeeze
        sides = sides + 0.12 * (sides.max() or 1e-3 * abs(centre).max() or 1)
        heights = np.divide(OVERVIEW_HEIGHTS if detail else HEIGHTS, pictures.FIGURE_WIDTH)
        shape = float(np.clip(sides[1] / sides[0], *heights))
        width = max(sides[0], sides[1] / shape)
        half = np.array([width, width * shape]) / squeeze / 2
        # Matplotlib gets the map as a square from −1 to 1 whatever the data's scale and offset.
        ends = (self.ends - centre) / half
        middles = ends.mean(axis=1)
        spots = np.where((abs(middles) <= 1).all(axis=1, keepdims=True), middles, ends[:, 0])
        inside = (abs(spots) <= 1).all(axis=1)
        if detail:
            inside &= ~np.isin(self.labels, detail.clusters)
        clusters, places = pictures.anchors(spots[inside], self.labels[inside])
        order, numbered = np.argsort(-self.sizes[clusters], kind="stable"), []

        def draw(axes: Axes) -> None:
            axes.set(xlim=(-1, 1), ylim=(-1, 1), box_aspect=shape)
            self._strokes(axes, ends, OVERVIEW_DOT if detail else 0)
            if detail:
                (x0, y0), (x1, y1) = (detail.corners - centre) / half
                axes.plot([x0, x1, x1, x0, x0], [y0, y0, y1, y1, y0], color=pictures.INK, lw=1)
                axes.plot((x0 + x1) / 2, (y0 + y1) / 2, "s", ms=9, mfc="none", mec=pictures.INK)
            self._ticks(axes, centre, half)
            self._scale_bar(axes, width)
            numbered.append(pictures.number_clusters(axes, clusters[order], places[order]))

        svg = pictures.embedded(name, 0.88 * pictures.FIGURE_WIDTH * shape + 0.75, draw)
        return View(svg, np.array([centre - half, centre + half]), clusters, numbered[0])

    def _strokes(self, axes: Axes, ends: np.ndarray, least_dot: float) -> None:
        weight = float(np.clip(40 / len(ends) ** 0.5, 0.35, 1.5))
        short = abs(ends[:, 1] - ends[:, 0]).max(axis=1) < 2 * DOT
        for colour, rows in pictures.by_colour(self.labels):
            style: dict[str, Any] = {"color": colour, "rasterized": True, "snap": False}
            broken = np.pad(
                ends[rows[~short[rows]]], [(0, 0), (0, 1), (0, 0)], constant_values=np.nan
            )
            axes.plot(*broken.reshape(-1, 2).T, lw=weight, solid_capstyle="round", **style)
            axes.plot(
                *ends[rows[short[rows]], 0].T, "o", ms=max(least_dot, 2 * weight), mew=0, **style
            )

    def _ticks(self, axes: Axes, centre: np.ndarray, half: np.ndarray) -> None:
        from matplotlib.ticker import MaxNLocator

        for k, (axis, signs) in enumerate([(axes.xaxis, "EW"), (axes.yaxis, "NS")]):
            # In a unit near the map's size, since the locator takes tiny ranges for empty ones.
            unit = 10.0 ** np.floor(np.log10(half[k]))
            limits = (centre[k] - half[k]) / unit, (centre[k] + half[k]) / unit
            ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*limits)) * unit
            digits = max(0, -int(np.floor(np.log10(1.01 * (ticks[1] - ticks[0])))))
            ticks = ticks[abs(ticks - centre[k]) <= half[k]]
            if self.placed.degrees:
                ticks = ticks[abs(ticks) <= 90] if k else ticks
                texts = [_degrees(_wrapped(tick), signs, digits) for tick in ticks]
            else:
                texts = [f"{tick + 0:.12g}" for tick in ticks]
            axis.set_ticks((ticks - centre[k]) / half[k], texts)
        axes.grid(color="#eceef1", lw=0.6)
        axes.set_axisbelow(True)

    def _scale_bar(self, axes: Axes, width: float) -> None:
        """Put a bar of a round length, about a fifth of the map's `width`, under the map."""
        from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

        metres = DEGREE if self.placed.degrees else self.placed.metres
        across = width * (metres or 1)
        power = 10.0 ** np.floor(np.log10(across / 4))
        length = power * max(step for step in (1, 2, 5) if step * power <= across / 3.99)
        if metres:
            text = f"{length / 1000:,.0f} km" if length >= 1000 else f"{length:g} m"
        else:
            text = f"{length:g} unit{'s' * int(length != 1)}"
        bar = AnchoredSizeBar(
            axes.transAxes,
            length / across,
            text,
            "lower right",
            frameon=False,
            label_top=True,
            borderpad=0.2,
            bbox_to_anchor=(1, 1),
            bbox_transform=axes.transAxes,
        )
        bar.size_bar.get_children()[0].set(gid="scale-bar", linewidth=2)
        bar.txt_label.get_children()[0].set_gid("scale-text")
        bar.set_clip_on(False)
        axes.add_artist(bar).set_clip_on(False)
