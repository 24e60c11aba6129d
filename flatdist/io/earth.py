"""Coordinates on the earth: in metres to measure with, and on a plane to draw."""

from typing import Any, NamedTuple

import numpy as np

from flatdist.errors import FlatdistError

#: The most, as a share, by which the map projection may stretch a distance.
MAX_DISTORTION = 0.03


class Placed(NamedTuple):
    #: (n, 2) or (n, 3), where straight distances are true: in metres, if there is a CRS.
    points: np.ndarray
    #: (n, 2), to draw: the file's own x and y, or longitude and latitude if `degrees`.
    plan: np.ndarray
    #: The coordinates that each point was given.
    n_given: int
    degrees: bool = False
    #: Metres on the ground for a unit of a `plan` that is not in degrees, if there is a CRS.
    metres: float | None = None


def require_gis() -> None:
    try:
        import pyogrio  # noqa: F401
        import pyproj  # noqa: F401
        import shapely  # noqa: F401
    except ImportError as error:
        raise FlatdistError("Maps and longitudes need the extra flatdist[gis].") from error


def place(points: np.ndarray, crs: Any) -> Placed:
    """Put (n, 2) points, or (n, 3) with heights, where straight distances are metres.

    A projection that is true to scale there is kept. Longitudes and the rest go to an azimuthal
    equidistant map about their centre, or if that is too wide to stay true, into space.
    """
    d = points.shape[1]
    plan = np.pad(points[:, :2], [(0, 0), (0, max(0, 2 - d))])
    if crs is None:
        return Placed(points, plan, d)
    require_gis()
    from pyproj import CRS, Proj, Transformer

    crs = CRS(crs)
    unit, *_, last = (axis.unit_conversion_factor for axis in crs.axis_info)
    # A height has the unit of the CRS's third axis, or else of its map, or else the metre.
    heights = points[:, 2:] * (last if len(crs.axis_info) > 2 or not crs.is_geographic else 1)
    if not (crs.is_geographic or crs.is_projected):
        return Placed(np.hstack([plan * unit, heights]), plan, d, metres=unit)
    lon, lat = Transformer.from_crs(crs.to_2d(), "EPSG:4326", always_xy=True).transform(*plan.T)
    if not (np.isfinite(lon).all() and (abs(lat) <= 90).all() and (abs(lon) <= 360).all()):
        raise FlatdistError(
            "Some coordinates are no longitude and latitude. Check their order and the file's CRS."
        )
    if crs.is_geographic:
        return Placed(
            _about_centre(lon, lat, heights), np.column_stack([lon, lat]), d, degrees=True
        )
    some = slice(None, None, 1 + len(lon) // 100)
    factors = Proj(crs.to_2d()).get_factors(lon[some], lat[some])
    true = np.allclose([factors.tissot_semimajor, factors.tissot_semiminor], 1, atol=0.01)
    measured = np.hstack([plan * unit, heights]) if true else _about_centre(lon, lat, heights)
    return Placed(measured, plan, d, metres=unit / float(np.median(factors.parallel_scale)))


def _about_centre(lon: np.ndarray, lat: np.ndarray, heights: np.ndarray) -> np.ndarray:
    from pyproj import Proj, Transformer

    up = heights.sum(axis=1)
    space = np.column_stack(Transformer.from_crs(4979, 4978).transform(lat, lon, up))
    x, y, z = centre = space.mean(axis=0)
    cosines = space @ centre / np.linalg.norm(space, axis=1) / (np.linalg.norm(centre) or 1)
    if np.sinc(np.arccos(cosines.min().clip(-1, 1)) / np.pi) < 1 - MAX_DISTORTION:
        return space
    middle = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    projection = Proj(proj="aeqd", lon_0=middle[0], lat_0=middle[1], datum="WGS84")
    return np.column_stack([*projection(lon, lat), heights])
