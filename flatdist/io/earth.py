"""Coordinates on the earth: in metres to measure with, and on a plane to draw."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flatdist.errors import FlatdistError
from flatdist.geometry.lines import Lines

#: The most, as a share, by which a map projection may stretch a distance.
MAX_DISTORTION = 0.01
#: The earth's mean radius, in metres.
RADIUS = 6_371_009.0
#: The most pieces that are added to make long lines follow the surface: some 5 GB in all.
MAX_PIECES = 10_000_000


@dataclass(frozen=True)
class Ground:
    """How measured points, whose straight distances are true, relate to a file's coordinates."""

    #: The coordinates that each point was given.
    n_given: int
    #: Whether the plan is in longitude and latitude. If not, it is the file's own x and y.
    degrees: bool = False
    #: Metres on the ground for a unit of a plan that is not in degrees, if there is a CRS.
    metres: float | None = None
    #: The length in metres, and the name, that the CRS gives such a unit.
    unit: float = 1.0
    unit_name: str = "units"
    #: From the plan to longitude and latitude, if it is on the earth.
    to_earth: Any = None
    #: From longitude, latitude and height to measured points, unless those are the plan in metres.
    to_measured: Any = None
    #: Whether points are measured in space, from the earth's centre.
    in_space: bool = False

    def on_earth(self, points: np.ndarray) -> np.ndarray:
        """Return the longitude, latitude and height of measured points, as (3, n)."""
        x, y, z = np.pad(points, [(0, 0), (0, 3 - points.shape[1])]).T
        if self.to_measured is None:
            return np.array([*self.to_earth.transform(x / self.unit, y / self.unit), z])
        return np.array(self.to_measured.transform(x, y, z, direction="INVERSE"))

    def plan(self, points: np.ndarray) -> np.ndarray:
        """Return where to draw measured points, as (n, 2)."""
        if self.to_measured is None:
            return np.pad(points[:, :2], [(0, 0), (0, max(0, 2 - points.shape[1]))]) / self.unit
        x, y, _ = self.on_earth(points)
        if not self.degrees:
            x, y = self.to_earth.transform(x, y, direction="INVERSE")
        return np.column_stack([x, y])

    def straight(self, distance: float) -> float:
        """Return the measured distance between points that are so far apart on the surface."""
        if not (self.in_space and 0 < distance < np.inf):
            return distance
        return float(2 * RADIUS * np.sin(min(distance / RADIUS, np.pi) / 2))

    def follow(self, lines: Lines, tolerance: float) -> Lines:
        """Cut long segments into pieces that stay within `tolerance` metres of their geodesics.

        A chord of length L strays by L² / 8R. In a projection that is kept, lines are straight.
        """
        if self.to_measured is None:
            return lines
        longest = np.sqrt(8 * RADIUS * tolerance)
        long = np.flatnonzero(np.linalg.norm(lines.direction, axis=1) > longest)
        if not long.size:
            return lines
        from pyproj import Geod

        earth, origin = Geod(ellps="WGS84"), lines.origin[long]
        start, end = self.on_earth(origin), self.on_earth(origin + lines.direction[long])
        azimuths, _, lengths = earth.inv(*start[:2], *end[:2])
        if (n_pieces := np.ceil(lengths / longest).sum()) > MAX_PIECES + len(long):
            raise FlatdistError(
                f"To follow the earth's surface to {tolerance:g} m, these lines need "
                f"{n_pieces:,.0f} pieces, and the limit is {MAX_PIECES:,}. Raise --alpha."
            )
        counts = np.ones(len(lines.origin), np.int64)
        counts[long] = np.ceil(lengths / longest).clip(1)
        rows, firsts = np.arange(len(counts)).repeat(counts), counts.cumsum() - counts
        steps = np.arange(len(rows)) - firsts[rows]
        added = np.flatnonzero(steps)
        t, k = steps[added] / counts[rows[added]], np.searchsorted(long, rows[added])
        lon, lat, _ = earth.fwd(start[0, k], start[1, k], azimuths[k], t * lengths[k])
        heights = (1 - t) * start[2, k] + t * end[2, k]
        between = np.column_stack(self.to_measured.transform(lon, lat, heights))
        starts, ends = lines.origin[rows], (lines.origin + lines.direction)[rows]
        starts[added] = ends[added - 1] = between[:, : lines.n_dimensions]
        pieces = Lines.segments(starts, ends, lines.items[rows])
        if lines.places is None:
            return pieces
        moved = np.column_stack([2 * firsts, 2 * (firsts + counts) - 1]).ravel()
        return replace(pieces, places=moved[lines.places])


def require_gis() -> None:
    try:
        import pyogrio  # noqa: F401
        import pyproj  # noqa: F401
        import shapely  # noqa: F401
    except ImportError as error:
        raise FlatdistError("Maps and longitudes need the extra flatdist[gis].") from error


def place(points: np.ndarray, crs: Any) -> tuple[np.ndarray, Ground]:
    """Put (n, 2) points, or (n, 3) with heights, where straight distances are metres.

    A projection that is true to scale there is kept. Longitudes and the rest go to an azimuthal
    equidistant map about their centre, or if that is too wide to stay true, into space.
    """
    d = points.shape[1]
    if crs is None:
        return points, Ground(d)
    require_gis()
    from pyproj import CRS, Proj, Transformer

    crs, plan = CRS(crs), points[:, :2]
    unit, *_, last = (axis.unit_conversion_factor for axis in crs.axis_info)
    ground = Ground(d, metres=unit, unit=unit, unit_name=crs.axis_info[0].unit_name)
    # A height has the unit of the CRS's third axis, or else of its map, or else the metre.
    heights = points[:, 2:] * (last if len(crs.axis_info) > 2 or not crs.is_geographic else 1)
    if not (crs.is_geographic or crs.is_projected):
        return np.hstack([plan * unit, heights]), ground
    to_earth = Transformer.from_crs(crs.to_2d(), "EPSG:4326", always_xy=True)
    lon, lat = to_earth.transform(*plan.T)
    if not (np.isfinite(lon).all() and (abs(lat) <= 90).all() and (abs(lon) <= 360).all()):
        raise FlatdistError(
            "Some coordinates are no longitude and latitude. Check their order and the file's CRS."
        )
    if crs.is_geographic:
        return _about_centre(lon, lat, heights, Ground(d, degrees=True, to_earth=to_earth))
    some = slice(None, None, 1 + len(lon) // 100)
    factors = Proj(crs.to_2d()).get_factors(lon[some], lat[some])
    metres = unit / float(np.median(factors.parallel_scale))
    ground = replace(ground, metres=metres, to_earth=to_earth)
    if np.allclose([factors.tissot_semimajor, factors.tissot_semiminor], 1, atol=MAX_DISTORTION):
        return np.hstack([plan * unit, heights]), ground
    return _about_centre(lon, lat, heights, ground)


def _about_centre(
    lon: np.ndarray, lat: np.ndarray, heights: np.ndarray, ground: Ground
) -> tuple[np.ndarray, Ground]:
    from pyproj import Transformer

    to_space = Transformer.from_crs(4979, 4978, always_xy=True)
    space = np.column_stack(to_space.transform(lon, lat, heights.sum(axis=1)))
    x, y, z = centre = space.mean(axis=0)
    cosines = space @ centre / np.linalg.norm(space, axis=1) / (np.linalg.norm(centre) or 1)
    if np.sinc(np.arccos(cosines.min().clip(-1, 1)) / np.pi) < 1 - MAX_DISTORTION:
        return space, replace(ground, to_measured=to_space, in_space=True)
    middle = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    plane = {"proj": "aeqd", "lon_0": middle[0], "lat_0": middle[1], "datum": "WGS84"}
    to_map = Transformer.from_crs(4326, plane, always_xy=True)
    points = np.column_stack([*to_map.transform(lon, lat), heights])
    return points, replace(ground, to_measured=to_map)
