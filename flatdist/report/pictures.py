"""The coordinates and colours of the pictures in a page."""

import colorsys
from collections.abc import Iterable
from typing import Any

import numpy as np

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#bcb200")
WIDTH, HEIGHT, MARGIN = 720, 440, 14


def colour(label: int) -> str:
    """Return a cluster's colour, and grey for rows that have none."""
    if label < len(PALETTE):
        return PALETTE[label] if label >= 0 else "#8a8a8a"
    shade = colorsys.hls_to_rgb(label * 0.618 % 1, 0.35 + 0.1 * (label % 3), 0.7)
    return "#" + "".join(f"{round(255 * part):02x}" for part in shade)


def fitted(points: np.ndarray, frame: np.ndarray, keep_shape: bool = False) -> np.ndarray:
    """Move (…, 2) points to pixels so that those of `frame` fill the picture."""
    low, high = frame.reshape(-1, 2).min(axis=0), frame.reshape(-1, 2).max(axis=0)
    room = np.array([WIDTH, HEIGHT]) - 2 * MARGIN
    scale = room / np.where(high > low, high - low, (high - low).max() or 1)
    pixels = (points - (low + high) / 2) * (scale.min() if keep_shape else scale) * [1, -1]
    return (pixels + room / 2 + MARGIN).clip(3, room + 2 * MARGIN - 3)


def paths(polylines: np.ndarray, labels: np.ndarray) -> Iterable[dict[str, Any]]:
    """Turn (n, 2, 2) pixel segments, which may be dots, into one SVG path for each colour."""
    shades = np.where(labels < 0, -1, labels % 60)
    for shade in np.unique(shades).tolist():
        ends = np.unique(polylines[shades == shade].reshape(-1, 4).round(1), axis=0)
        yield {
            "colour": colour(shade),
            "d": "".join(f"M{a:g} {b:g}L{c:g} {d:g}" for a, b, c, d in ends),
        }


def render(template: str, **values: Any) -> str:
    """Fill a template of the package. Every value is escaped."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("flatdist.report")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return pages.get_template(template).render(colour=colour, width=WIDTH, height=HEIGHT, **values)
