"""One self-contained page that shows clusters of lines where they lie."""

from __future__ import annotations

from base64 import b64encode
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from markupsafe import Markup

from flatdist.execution.lines import LineClusters
from flatdist.io.earth import Ground
from flatdist.model.words import counted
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
#: A path has one arrowhead if this share of its lines run that way, and else one at each end.
ONE_WAY = 0.75
#: The points across the path of the least and of the most used route.
ROUTE_WIDTHS = (0.8, 3.2)
#: Lines are this opaque under their paths.
FAINT = 0.3
#: With up to so many routes, each one's number on the map is followed by its size.
MAX_CAPTIONS = 12


class View(NamedTuple):
    svg: str
    #: The (2, 2) corners of the ground that it shows.
    corners: np.ndarray
    #: The clusters that are its to number, and how many of them found room.
    clusters: np.ndarray
    n_numbered: int
    #: The left, bottom, width and height of the map, as shares of its figure's.
    frame: list[float]
    #: Its width on the ground, in metres if there is a CRS.
    across: float


class Route(NamedTuple):
    #: (m, 2), on the plan.
    path: np.ndarray
    two_way: bool
    #: The width of its stroke, in points.
    width: float


def headline(summary: dict[str, Any]) -> str:
    clusters = counted(summary["n_clusters"], "cluster" if summary["angle"] is None else "route")
    return f"{clusters} in {counted(summary['n_items'], summary['items'])}"


def render_map(summary: dict[str, Any], ground: Ground, found: LineClusters) -> str:
    """Return the page. It shows the clusters' paths if the summary names a file of them."""
    pieces, labels = found.pieces, found.piece_labels
    ends = np.stack([ground.plan(pieces.origin), ground.plan(pieces.origin + pieces.direction)], 1)
    middle = np.angle(np.exp(1j * np.radians(ends[:, 0, 0])).sum(), deg=True)
    ends = _unwrapped(ends, middle) if ground.degrees else ends
    routes = _routes(found, ground, middle) if summary["paths"] else []
    away = pictures.strays(ends.reshape(-1, 2)).reshape(-1, 2)
    sheet = _Sheet(ends, labels, found.sizes, ground, routes, summary["items"])
    places = pictures.anchors(*sheet.spots(ends.mean(axis=1)))[1]
    reach = np.ptp(ends[~away], axis=0).max()
    main = sheet.view("map", ends[~away])
    away = ((ends < main.corners[0]) | (ends > main.corners[1])).any(axis=2)
    script = files("flatdist.report").joinpath("templates/map.js").read_text("utf-8")
    return pictures.render(
        "map.html",
        summary=summary,
        headline=headline(summary),
        main=main,
        overview=sheet.view("overview", ends.reshape(-1, 2), main) if away.any() else None,
        n_away=len(np.unique(found.piece_items[away.any(axis=1)])),
        on_earth=summary["units"] == "metres",
        n_given=ground.n_given,
        n_colours=pictures.N_COLOURS,
        places=[_address(place, reach, ground.degrees) for place in places],
        scene=sheet.scene(main, places),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _routes(found: LineClusters, ground: Ground, middle: float) -> list[Route]:
    routes, busiest = [], found.sizes.max(initial=1)
    for (vertices, forward), size in zip(found.paths, found.sizes, strict=True):
        path = ground.plan(vertices)
        path = _unwrapped(path[None], middle)[0] if ground.degrees else path
        width = float(np.interp((size / busiest) ** 0.5, [0, 1], ROUTE_WIDTHS))
        routes.append(Route(path, bool(forward < ONE_WAY), width))
    return routes


def _along(path: np.ndarray, shares: Any) -> np.ndarray:
    """Return the places at these shares of a path's length."""
    along = np.append(0, np.hypot(*np.diff(path, axis=0).T).cumsum())
    return np.array([np.interp(along[-1] * shares, along, values) for values in path.T]).T


def _wrapped(longitude: Any) -> Any:
    return (longitude + 180) % 360 - 180


def _unwrapped(lines: np.ndarray, middle: float) -> np.ndarray:
    """Put the map's edge opposite `middle`, and let (n, m, 2) lines go the short way round."""
    lon = np.unwrap(middle + _wrapped(lines[..., 0] - middle), period=360)
    return np.stack([lon, lines[..., 1]], axis=-1)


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
    ground: Ground
    routes: list[Route]
    #: What the sizes count.
    noun: str

    def spots(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return places where a cluster's number could go, and their clusters.

        They are the middles of the paths or, if there are none, the given point of each segment.
        """
        if not self.routes:
            return points, self.labels
        return np.array([_along(r.path, 0.5) for r in self.routes]), np.arange(len(self.routes))

    def caption(self, cluster: int) -> str:
        return f"{cluster}: {counted(self.sizes[cluster], self.noun)}"

    @property
    def titles(self) -> list[str]:
        if self.ground.degrees:
            return ["longitude (degrees)", "latitude (degrees)"]
        return [f"{axis} ({self.ground.unit_name})" for axis in "xy"]

    def scene(self, view: View, places: np.ndarray) -> dict[str, Any]:
        """Describe the map to its script, in coordinates in which `view` runs from −1 to 1."""
        low, high = view.corners
        centre, half = low / 2 + high / 2, high / 2 - low / 2

        def packed(points: np.ndarray) -> str:
            scaled = ((points - centre) / half).clip(-1e30, 1e30)
            return b64encode(scaled.astype("<f4").tobytes()).decode()

        counts = np.bincount(self.labels + 1, minlength=len(self.sizes) + 1)
        return {
            "ends": packed(self.ends[np.argsort(self.labels, kind="stable")]),
            "stops": counts.cumsum().tolist(),
            "colours": [pictures.colour(label) for label in range(-1, len(self.sizes))],
            "places": packed(places),
            "sizes": self.sizes.tolist(),
            "captions": [self.caption(cluster) for cluster in range(len(self.sizes))],
            "routes": [[packed(path), two_way, width] for path, two_way, width in self.routes],
            "opacity": FAINT if self.routes else 1,
            "centre": centre.tolist(),
            "half": half.tolist(),
            "frame": view.frame,
            "across": view.across,
            "degrees": self.ground.degrees,
            "metres": bool(self.ground.degrees or self.ground.metres),
            "titles": self.titles,
        }

    def view(self, name: str, points: np.ndarray, detail: View | None = None) -> View:
        """Draw every segment, on a map that just holds the (m, 2) points.

        With a `detail`, mark its place, and number only the clusters that it does not show.
        """
        low, high = points.min(axis=0), points.max(axis=0)
        centre = low / 2 + high / 2
        latitude = np.radians(centre[1]) if self.ground.degrees else 0.0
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
        shown = (abs(middles) <= 1).all(axis=1, keepdims=True)
        spots, labels = self.spots(np.where(shown, self.ends.mean(axis=1), self.ends[:, 0]))
        spots = (spots - centre) / half
        inside = (abs(spots) <= 1).all(axis=1)
        if detail:
            inside &= ~np.isin(labels, detail.clusters)
        clusters, places = pictures.anchors(spots[inside], labels[inside])
        order, drawn = np.argsort(-self.sizes[clusters], kind="stable"), []
        across = float(width * (DEGREE if self.ground.degrees else self.ground.metres or 1))
        text = self.caption if 0 < len(self.routes) <= MAX_CAPTIONS else str
        numbered = clusters[order][: pictures.MAX_NUMBERS * bool(self.routes)]
        clear = [
            (_along(self.routes[k].path, np.linspace(0, 1, 20)) - centre) / half for k in numbered
        ]

        def draw(axes: Axes) -> None:
            axes.set(xlim=(-1, 1), ylim=(-1, 1), box_aspect=shape)
            axes.set(xlabel=self.titles[0], ylabel=self.titles[1])
            self._strokes(axes, ends, OVERVIEW_DOT if detail else 0)
            self._paths(axes, centre, half, shape)
            if detail:
                (x0, y0), (x1, y1) = (detail.corners - centre) / half
                axes.plot([x0, x1, x1, x0, x0], [y0, y0, y1, y1, y0], color=pictures.INK, lw=1)
                axes.plot((x0 + x1) / 2, (y0 + y1) / 2, "s", ms=9, mfc="none", mec=pictures.INK)
            self._ticks(axes, centre, half)
            self._scale_bar(axes, across)
            n_numbered = pictures.number_clusters(axes, clusters[order], places[order], text, clear)
            drawn.append((n_numbered, list(map(float, axes.get_position().bounds))))

        svg = pictures.embedded(name, 0.88 * pictures.FIGURE_WIDTH * shape + 0.85, draw)
        return View(svg, np.array([centre - half, centre + half]), clusters, *drawn[0], across)

    def _strokes(self, axes: Axes, ends: np.ndarray, least_dot: float) -> None:
        weight = float(np.clip(40 / len(ends) ** 0.5, 0.35, 1.5))
        short = abs(ends[:, 1] - ends[:, 0]).max(axis=1) < 2 * DOT
        for colour, rows in pictures.by_colour(self.labels):
            style: dict[str, Any] = {"color": colour, "rasterized": True, "snap": False}
            style["alpha"] = FAINT if self.routes else 1
            broken = np.pad(
                ends[rows[~short[rows]]], [(0, 0), (0, 1), (0, 0)], constant_values=np.nan
            )
            axes.plot(*broken.reshape(-1, 2).T, lw=weight, solid_capstyle="round", **style)
            axes.plot(
                *ends[rows[short[rows]], 0].T, "o", ms=max(least_dot, 2 * weight), mew=0, **style
            )

    def _paths(self, axes: Axes, centre: np.ndarray, half: np.ndarray, shape: float) -> None:
        """Draw the routes as two collections, since there may be thousands: strokes, and heads."""
        from matplotlib.collections import LineCollection, PolyCollection

        order = np.argsort(self.sizes[: len(self.routes)], kind="stable").tolist()
        paths = [(self.routes[k].path - centre) / half for k in order]
        colours = [pictures.colour(k) for k in order]
        widths = np.array([self.routes[k].width for k in order])
        for colour, width in ((pictures.INK, widths + 1), (colours, widths)):
            strokes = LineCollection(paths, colors=colour, linewidths=width, zorder=2.5)
            axes.add_collection(strokes, autolim=False)
        strokes.set_gid("paths")
        heads, fills = [], []
        for k, path, colour, width in zip(order, paths, colours, widths, strict=True):
            line = path @ np.array([1, 1j * shape])
            for run in (line, line[::-1])[: 1 + self.routes[k].two_way]:
                size = 0.016 + 0.007 * width
                behind = run[np.append(0, np.flatnonzero(abs(run - run[-1]) > size))[-1]]
                way = size * np.exp(1j * np.angle(run[-1] - behind))
                head = run[-1] + way * np.array([0.7, -0.6 + 0.55j, -0.6 - 0.55j])
                heads.append(np.column_stack([head.real, head.imag / shape]))
                fills.append(colour)
        style: dict[str, Any] = {"edgecolors": pictures.INK, "linewidths": 0.5, "zorder": 2.6}
        arrows = PolyCollection(heads, facecolors=fills, gid="arrows", **style)
        axes.add_collection(arrows, autolim=False)

    def _ticks(self, axes: Axes, centre: np.ndarray, half: np.ndarray) -> None:
        from matplotlib.ticker import MaxNLocator

        for k, (axis, signs) in enumerate([(axes.xaxis, "EW"), (axes.yaxis, "NS")]):
            # In a unit near the map's size, since the locator takes tiny ranges for empty ones.
            unit = 10.0 ** np.floor(np.log10(half[k]))
            limits = (centre[k] - half[k]) / unit, (centre[k] + half[k]) / unit
            ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*limits)) * unit
            digits = max(0, -int(np.floor(np.log10(1.01 * (ticks[1] - ticks[0])))))
            ticks = ticks[abs(ticks - centre[k]) <= half[k]]
            if self.ground.degrees:
                ticks = ticks[abs(ticks) <= 90] if k else ticks
                texts = [_degrees(_wrapped(tick), signs, digits) for tick in ticks]
            else:
                texts = [f"{tick + 0:.12g}" for tick in ticks]
            axis.set_ticks((ticks - centre[k]) / half[k], texts)
        axes.grid(color="#eceef1", lw=0.6)
        axes.set_axisbelow(True)

    def _scale_bar(self, axes: Axes, across: float) -> None:
        """Put a bar of a round length, about a fifth of the way `across`, above the map."""
        from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

        power = 10.0 ** np.floor(np.log10(across / 4))
        length = power * max(step for step in (1, 2, 5) if step * power <= across / 3.99)
        if self.ground.degrees or self.ground.metres:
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
