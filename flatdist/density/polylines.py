"""Give each line its tube: DeLi's three versions, as the items of the density engine."""

from collections.abc import Iterator
from math import gamma
from typing import Any

import numpy as np

from flatdist.density.tubes import Polylines, Tubes
from flatdist.errors import FlatdistError
from flatdist.geometry.lines import Lines
from flatdist.geometry.profiles import HUGE, Profile, Profiles, tabulate
from flatdist.geometry.scale import SAFE_EXPONENT, safe_exponent
from flatdist.geometry.tubes import ALPHA, FIRST, HIGH, LAST, LOW, ORIGIN, REACH, TABLE

#: The most different shapes of density. Shifts and stretches of one shape count once.
MAX_SHAPES = 5000
#: A proposed α is this many times the one at which this share of the lines are core.
PROPOSAL_MARGIN, PROPOSAL_SHARE = 1.25, 0.8


def build_tubes(lines: Lines, alpha: Any, volume: Any, density: Any) -> tuple[Polylines, Tubes]:
    """Return the items and their neighbour test. Each parameter is one for all, or one by item.

    At extreme scales the items are in another unit of length than the lines.
    """
    if (alpha is None) == (volume is None):
        raise FlatdistError(
            "Give either alpha, a distance or a density's scale, or volume, but not both. "
            "DeLi.propose_alpha(lines) suggests a distance."
        )
    size = _by_item(
        "alpha" if volume is None else "volume", volume if alpha is None else alpha, lines
    )
    d = lines.n_dimensions
    rows = np.empty((len(lines.origin), ORIGIN + 2 * d))
    rows[:, LOW : HIGH + 1] = rows[:, FIRST : LAST + 1] = lines.extent.clip(-HUGE, HUGE)
    rows[:, ALPHA], rows[:, TABLE], rows[:, REACH] = 1, -1, 1
    rows[:, ORIGIN : ORIGIN + d], rows[:, ORIGIN + d :] = lines.origin, lines.direction
    profiles = _attach_densities(rows, lines, density)
    shift = _rescale(rows, lines, size.min() ** (1 if volume is None else 1 / d))
    with np.errstate(over="ignore"):
        if volume is not None:
            size = _alpha_for_volume(rows, lines, profiles, np.ldexp(size, d * shift))
        elif shift:
            size = np.ldexp(size, shift)
        rows[:, ALPHA] = np.minimum(rows[:, ALPHA] * size, HUGE)
        rows[:, REACH] = np.minimum(rows[:, REACH] * rows[:, ALPHA], HUGE)
    if (np.diff(lines.items) < 0).any():
        rows = rows[np.argsort(lines.items, kind="stable")]
    polylines = Polylines(rows, np.append(0, np.bincount(lines.items).cumsum()))
    return polylines, Tubes(Profiles.of(profiles), not profiles and np.ptp(rows[:, ALPHA]) == 0)


def typical_reach(alpha: Any, volume: Any, d: int) -> float:
    """Return a length on the scale of the neighbourhoods, from parameters that were checked."""
    return float(np.median(alpha) if volume is None else np.median(volume) ** (1 / d))


def _largest(values: np.ndarray) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))


def _rescale(rows: np.ndarray, lines: Lines, radius: float) -> int:
    """Bring the lines to a scale that the kernels can square, and return the power of two used.

    The direction of an endless line with no density is no length, so it is scaled on its own.
    """
    d = lines.n_dimensions
    origin, direction = rows[:, ORIGIN : ORIGIN + d], rows[:, ORIGIN + d :]
    endless = np.flatnonzero((rows[:, TABLE] < 0) & (rows[:, HIGH] - rows[:, LOW] != 1))
    ways, extent = direction[endless], lines.extent[endless]
    direction[endless] = 0
    most = max(_largest(rows[:, ORIGIN:]), _largest(extent[np.isfinite(extent)])) or radius
    shift = safe_exponent(min(radius, most), most)
    if np.frexp(most)[1] + shift > SAFE_EXPONENT + 1:
        raise FlatdistError(
            f"The coordinates reach {most:g}, too far for a neighbourhood of {radius:g} to be "
            "measured. Drop the stray lines, or raise alpha."
        )
    if shift:
        origin[:], direction[:] = np.ldexp(origin, shift), np.ldexp(direction, shift)
    own = np.frexp(abs(ways).max(axis=1, keepdims=True))[1]
    own *= abs(own) > SAFE_EXPONENT // 8
    direction[endless] = np.ldexp(ways, -own)
    extent = np.ldexp(extent, own + shift).clip(-HUGE, HUGE)
    rows[endless, LOW : HIGH + 1] = rows[endless, FIRST : LAST + 1] = extent
    return shift


def _by_item(name: str, values: Any, lines: Lines) -> np.ndarray:
    """Check a positive number, or one for each item, and return one for each line."""
    try:
        values = np.broadcast_to(np.asarray(values, float), len(lines))
    except (TypeError, ValueError):
        raise FlatdistError(
            f"{name} must be one number, or {len(lines)}: one for each line."
        ) from None
    if not (fine := np.isfinite(values) & (values > 0)).all():
        raise FlatdistError(f"{name} must be positive and finite, not {values[fine.argmin()]}.")
    return values[lines.items]


def _uses(lines: Lines, density: Any) -> Iterator[tuple[np.ndarray, Any, bool]]:
    """Yield (lines, their density, whether it is their own prior). A point has no density."""
    for number, prior in enumerate(lines.priors):
        yield np.flatnonzero(lines.prior == number), prior, True
    if density is None:
        return
    free = np.flatnonzero((lines.prior < 0) & lines.direction.any(axis=1))
    if not isinstance(density, list | tuple | np.ndarray):
        yield free, density, False
        return
    if len(density) != len(lines):
        raise FlatdistError(f"density has {len(density)} entries. Give one for each line.")
    groups: dict[Any, list[int]] = {}
    for row in free.tolist():
        groups.setdefault(density[lines.items[row]], []).append(row)
    yield from ((np.array(some), own, False) for own, some in groups.items() if own is not None)


def _attach_densities(rows: np.ndarray, lines: Lines, density: Any) -> list[Profile]:
    """Tabulate each shape once, and rewrite the lines that have it in its standard parameter."""
    tables: dict[Any, tuple[int, Profile]] = {}
    d = lines.n_dimensions
    for some, frozen, is_prior in _uses(lines, density):
        family, shapes, shift, stretch = _unfreeze(frozen, len(lines), lines.items[some])
        kinds, kind = np.unique(shapes, axis=0, return_inverse=True)
        if len(tables) + len(kinds) > MAX_SHAPES:
            raise FlatdistError(
                f"There are over {MAX_SHAPES} shapes of density. Round their parameters."
            )
        rows[some, ORIGIN : ORIGIN + d] += shift[:, None] * rows[some, ORIGIN + d :]
        rows[some, ORIGIN + d :] *= stretch[:, None]
        extent = ((lines.extent[some] - shift[:, None]) / stretch[:, None]).clip(-HUGE, HUGE)
        rows[some, LOW : HIGH + 1] = extent
        for k, shape in enumerate(kinds):
            key = (_identity(family), *shape)
            if key not in tables:
                tables[key] = (len(tables), tabulate(family(*shape)))
            number, profile = tables[key]
            own = kind.ravel() == k
            rows[some[own], FIRST] = np.maximum(extent[own, 0], profile.knots[0])
            rows[some[own], LAST] = np.minimum(extent[own, 1], profile.knots[-1])
            rows[some[own], TABLE], rows[some[own], REACH] = number, profile.values.max()
            rows[some[own], ALPHA] = 1 / (profile.peak if is_prior else stretch[own])
    return [profile for _, profile in tables.values()]


def _identity(family: Any) -> Any:
    """Freezing copies a family, so know SciPy's own by their class, and any other by itself."""
    from scipy import stats

    return type(family) if type(getattr(stats, str(family.name), None)) is type(family) else family


def _unfreeze(density: Any, n_items: int, items: np.ndarray) -> tuple[Any, Any, Any, Any]:
    """Split a distribution into its family and, by item, (n, shapes), location and scale."""
    from flatdist.geometry.densities import NAMED

    if isinstance(density, str) and density in NAMED:
        density = NAMED[density]()
    elif callable(density) and getattr(density, "numargs", None) == 0:
        density = density()
    if not hasattr(getattr(density, "dist", None), "pdf"):
        raise FlatdistError(
            f"{density!r} is no density. Give one of {', '.join(NAMED)}, or a frozen continuous "
            "scipy.stats distribution."
        )
    names = [*(density.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1} | dict(zip(names, density.args, strict=False)) | density.kwds
    try:
        values = np.array([np.broadcast_to(given[name], n_items)[items] for name in names], float)
    except ValueError:
        raise FlatdistError(f"A density's parameters must be one number, or {n_items}.") from None
    if not (np.isfinite(values[-2:]).all() and (values[-1] > 0).all()):
        raise FlatdistError("A density needs a finite location and a positive scale.")
    return density.dist, values[:-2].T, values[-2], values[-1]


def _unit_ball(d: int) -> float:
    return np.pi ** (d / 2) / gamma(d / 2 + 1)


def _alpha_for_volume(
    rows: np.ndarray, lines: Lines, profiles: list[Profile], volume: np.ndarray
) -> np.ndarray:
    """Return the α at which each item's tube, without its end caps, has the volume."""
    d = lines.n_dimensions
    if d < 2:
        raise FlatdistError("On one axis a tube has no width to set its volume by. Give alpha.")
    low, high = rows[:, LOW], rows[:, HIGH]
    integrals = np.where(high - low < HUGE / 2, high - low, np.inf)
    for number, profile in enumerate(profiles):
        own = rows[:, TABLE] == number
        integrals[own] = profile.integral(d - 1, low[own], high[own])
    lengths = np.linalg.norm(rows[:, ORIGIN + d :], axis=1)
    tubes = (
        _unit_ball(d - 1)
        * lengths
        * rows[:, ALPHA] ** (d - 1)
        * np.where(lengths > 0, integrals, 0)
    )
    tubes, lengths = (np.bincount(lines.items, parts)[lines.items] for parts in (tubes, lengths))
    if (bad := np.isinf(tubes) | ((tubes == 0) & (lengths > 0))).any():
        raise FlatdistError(
            f"The neighbourhood of line {lines.items[bad.argmax()]} has no finite volume above "
            f"zero in {d} dimensions. Give alpha, or a bounded density with mass on the line."
        )
    balls = (volume / _unit_ball(d)) ** (1 / d)
    return np.where(lengths > 0, (volume / np.where(lengths > 0, tubes, 1)) ** (1 / (d - 1)), balls)


def propose_alpha(lines: Lines, cardinality: int) -> float:
    """Suggest a distance at which most lines have `cardinality` neighbours."""
    largest = _largest(lines.origin) or _largest(lines.direction) or 1.0
    unit = np.ldexp(1.0, -safe_exponent(largest, largest))
    extent = float(np.linalg.norm(np.ptp(lines.origin / unit, axis=0))) or 1.0
    # Lines of a network touch, at any α. Then take a share of a typical segment's length.
    steps = lines.direction[np.isfinite(lines.extent).all(axis=1)] / unit
    length = float(np.median(np.hypot.reduce(abs(steps), axis=1))) if len(steps) else 0.0
    low = max(1e-9 * extent, 0.05 * length)
    high, scaled = max(2 * extent, low), low
    polylines, test = build_tubes(lines, low * unit, None, None)
    index = test.index(polylines)[0]
    asked = np.zeros(len(polylines))
    asked[:: 1 + len(polylines) // 1000] = min(cardinality, len(polylines))
    while high > 1.02 * low:
        middle = low**0.5 * high**0.5
        index.lines[:, ALPHA] *= middle / scaled
        index.high[:, -1], scaled = index.high[:, -1] * (middle / scaled), middle
        core = test.count(index, index, asked, asked) >= asked
        low, high = (low, middle) if core[asked > 0].mean() >= PROPOSAL_SHARE else (middle, high)
    return float(f"{PROPOSAL_MARGIN * high * unit:.2g}")
