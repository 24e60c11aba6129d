"""Tables of every size and width whose answer is known because they were drawn that way.

A family takes a generator and a number of rows. It returns the values, and each row's group from 1.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

Drawn = tuple[np.ndarray, np.ndarray]
Family = Callable[[Generator, int], Drawn]


def _between(rng: Generator, low: float, high: float) -> int:
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def _groups(rng: Generator, n: int, k: int) -> np.ndarray:
    shares = rng.dirichlet(np.full(k, rng.choice([2, 20]))) + 20 / n
    return rng.choice(k, n, p=shares / shares.sum())


def _turn(rng: Generator, d: int) -> np.ndarray:
    return np.linalg.qr(rng.normal(size=(d, d)))[0]


def _scatter(rng: Generator, n: int, d: int) -> np.ndarray:
    """Return normal, flat, skewed or heavy-tailed values with a spread near 1."""
    z = rng.normal(size=(n, d))
    heavy = 0.8 * z / np.sqrt(rng.chisquare(5, (n, 1)) / 5)
    return [z, z, z, rng.uniform(-1.7, 1.7, (n, d)), rng.gamma(4, 0.5, (n, d)), heavy][
        rng.integers(6)
    ]


def _blobs(rng: Generator, groups: np.ndarray, d: int, apart: float) -> Drawn:
    n, k = len(groups), groups.max() + 1
    centres, values = rng.normal(size=(k, d)), _scatter(rng, n, d)
    if d < 4:  # or the closest pair would set all others very far apart
        side = int(np.ceil(k ** (1 / d)))
        sites = rng.permutation(np.argwhere(np.ones((side + rng.integers(2),) * d)))[:k]
        centres = sites + rng.uniform(0, 0.25) * rng.uniform(-1, 1, (k, d))
    thinnest, unlike = rng.uniform(0.15, 1), rng.random() < 0.5
    shape = rng.uniform(thinnest, 1, (d, 1)) * _turn(rng, d)
    for c in range(k):
        if unlike:
            shape = rng.uniform(thinnest, 1, (d, 1)) * _turn(rng, d) * rng.uniform(0.5, 1)
        values[groups == c] = values[groups == c] @ shape
    return values + centres[groups] * apart / pdist(centres).min(), groups + 1


def apart(rng: Generator, n: int) -> Drawn:
    k = min(_between(rng, 2, 10), max(2, n // 25))
    return _blobs(rng, _groups(rng, n, k), _between(rng, 1, 40), rng.uniform(5.5, 12))


def touching(rng: Generator, n: int) -> Drawn:
    k = min(_between(rng, 2, 7), max(2, n // 100))
    return _blobs(rng, _groups(rng, n, k), _between(rng, 2, 30), rng.uniform(3, 5))


def many(rng: Generator, n: int) -> Drawn:
    k = max(2, min(_between(rng, 12, 250), n // 40))
    return _blobs(rng, _groups(rng, n, k), _between(rng, 2, 30), rng.uniform(5.5, 10))


def uneven(rng: Generator, n: int) -> Drawn:
    """Far groups, of which the smallest have only some dozens of rows."""
    k = min(rng.integers(2, 9), max(2, n // 100))
    sizes = np.geomspace(max(20, n / rng.uniform(15, 300)), n, k) * rng.uniform(1, 1.5, k)
    sizes = np.maximum(sizes * n / sizes.sum(), 20).astype(int)
    sizes[-1] = n - sizes[:-1].sum()
    groups = rng.permutation(np.arange(k).repeat(sizes))
    return _blobs(rng, groups, _between(rng, 2, 30), rng.uniform(8, 14))


def nested(rng: Generator, n: int) -> Drawn:
    """A tight group within a wide one."""
    groups, d = rng.random(n) < rng.uniform(0.3, 0.7), _between(rng, 6, 30)
    return rng.normal(size=(n, d)) * (1 + groups[:, None] * rng.uniform(4, 8) / d**0.5), groups + 1


def _in_more_columns(rng: Generator, plane: np.ndarray, noise: float) -> np.ndarray:
    d = rng.choice([2, 2, 3, 8, 15])
    return plane @ _turn(rng, d)[:2] + rng.normal(0, noise, (len(plane), d))


def curves(rng: Generator, n: int) -> Drawn:
    """Rings within rings, waves side by side, arms of a spiral, or interlocking arcs."""
    k = min(rng.integers(2, 5), max(2, n // 400))
    groups, t = rng.integers(k, size=n), rng.random(n)
    angle = (1 + np.sqrt(t) * min(8, n / 150)) * 2 * np.pi / 5
    lines = [
        (1 + groups) * np.exp(2j * np.pi * t),
        6 * t + 1j * (1.4 * groups + 0.7 * np.sin(rng.uniform(3, 12) * t)),
        k * angle / (2 * np.pi) * np.exp(1j * (angle + 2 * np.pi * groups / k)) * 1.3,
        1.6 * (groups + np.exp(1j * np.pi * (t + groups)) + 0.4j * (groups % 2)) + groups // 2,
    ][rng.integers(4)]
    plane = np.column_stack([lines.real, lines.imag])
    return _in_more_columns(rng, plane, rng.uniform(0.03, 0.11)), groups + 1


def _figure(rng: Generator, n: int) -> np.ndarray:
    """Return complex points of a disc, box, blob, ring, frame, arc, bar, cross or wave."""
    t, u = rng.uniform(-1, 1, (2, n))
    fuzz, blob = rng.normal(size=(2, n, 2)) @ [1, 1j]
    fuzz, flat = fuzz * rng.uniform(0.015, 0.07), rng.uniform(0.25, 1)
    figures = [
        0.6 * np.sqrt(abs(u)) * np.exp(1j * np.pi * t),
        0.6 * (t + 1j * flat * u),
        0.25 * (blob.real + 1j * flat * blob.imag),
        0.15 * blob,
        1.5 * np.exp(1j * np.pi * t) + fuzz,
        1.3 * (t + 1j) * 1j ** rng.integers(4, size=n) + fuzz,
        np.exp(2.5j * flat * t) + fuzz,
        t + fuzz,
        t * 1j ** rng.integers(2, size=n) + fuzz,
        t + 0.25j * np.sin(6 * flat * t) + fuzz,
    ]
    return figures[rng.integers(len(figures))] * np.exp(2j * np.pi * rng.random())


def scenes(rng: Generator, n: int) -> Drawn:
    """Figures of different sizes and densities, beside and within each other, that do not touch."""
    k = min(_between(rng, 2, 10), max(2, n // 100))
    groups, plane, room = np.sort(_groups(rng, n, k)), np.empty((0, 2)), 0.0
    for size in np.bincount(groups):
        figure = _figure(rng, size) * rng.uniform(0.6, 1.4)
        points = np.column_stack([figure.real, figure.imag])
        spacing = np.median(KDTree(points).query(points, 4)[0][:, -1])
        room, earlier, reach = max(room, spacing), KDTree(plane), 0.0
        while (earlier.query(moved := points + rng.normal(0, reach, 2))[0] < 2 * room + 0.1).any():
            reach += 0.02
        plane = np.vstack([plane, moved])
    return plane, groups + 1


def _surface(rng: Generator, n: int, d: int, bend: float) -> np.ndarray:
    places = rng.random((n, rng.integers(1, 4)))
    return np.cos(places @ rng.normal(0, bend, (places.shape[1], d)) + rng.uniform(0, 7, d))


def surfaces(rng: Generator, n: int) -> Drawn:
    k, d = rng.integers(2, 6), _between(rng, 10, 40)
    groups, values = _groups(rng, n, k), rng.normal(0, rng.uniform(0.03, 0.15), (n, d))
    for c in range(k):
        values[groups == c] += _surface(rng, (groups == c).sum(), d, rng.uniform(0.7, 2))
    return values, groups + 1


def classes(rng: Generator, n: int) -> Drawn:
    """Answers to questions, or counts, that are independent within each group."""
    k, d = min(rng.integers(2, 7), max(2, n // 60)), _between(rng, 10, 30)
    groups, favoured = _groups(rng, n, k), rng.integers(rng.integers(2, 5), size=(k, d))
    if rng.random() < 0.4:
        return rng.poisson(0.4 + 3 * favoured[groups]), groups + 1
    others = rng.integers(favoured.max() + 1, size=(n, d))
    answers = np.where(rng.random((n, d)) < rng.uniform(0.1, 0.4), others, favoured[groups])
    return np.array([*"abcd"], object)[answers], groups + 1


def _correlated(rng: Generator, n: int, least: int = 1) -> np.ndarray:
    d, rank = _between(rng, least, 40), rng.integers(4)
    common = rng.normal(size=(n, rank)) @ rng.normal(0, rng.uniform(0.3, 2), (rank, d))
    z = common + rng.normal(size=(n, d))
    return z / z.std(axis=0)


def _cloud(values: Callable[[Generator, int], np.ndarray]) -> Family:
    return lambda rng, n: (values(rng, n), np.ones(n, int))


def _one_scale(rng: Generator, n: int) -> np.ndarray:
    """Return answers to questions that all measure one trait."""
    trait = rng.uniform(0.6, 1.5) * rng.normal(size=(n, 1))
    return (3 + trait + rng.normal(size=(n, _between(rng, 4, 25)))).round().clip(1, 5)


def _curve(rng: Generator, n: int) -> np.ndarray:
    """Return rows that lie evenly along one bent line."""
    d, grid = _between(rng, 2, 25), np.linspace(0, 1, 200)
    speeds, phases = rng.uniform(0.5, 4, d), rng.uniform(0, 7, d)
    way = np.linalg.norm(np.sin(grid[:, None] * speeds + phases) * speeds, axis=1).cumsum()
    line = np.cos(np.interp(rng.uniform(way[0], way[-1], (n, 1)), way, grid) * speeds + phases)
    return line + rng.uniform(0.05, 0.2) * (rng.normal(size=(n, d)) + rng.normal(0, 0.7, (n, 1)))


def _amounts(rng: Generator, n: int, d: int) -> np.ndarray:
    return rng.lognormal(3, 1, (n, d)).round(1) * (rng.random((n, d)) < rng.uniform(0.3, 0.8, d))


GROUPS: dict[str, Family] = {
    own.__name__: own
    for own in (apart, touching, many, curves, surfaces, classes, uneven, scenes, nested)
}
CLOUDS: dict[str, Family] = {
    "normal": _cloud(_correlated),
    "skewed": _cloud(lambda rng, n: np.exp(rng.uniform(0.3, 1.2) * _correlated(rng, n))),
    "heavy": _cloud(lambda rng, n: _correlated(rng, n) / rng.gamma(2, 1, (n, 1)) ** 0.5),
    "flat": _cloud(lambda rng, n: rng.random((n, d := _between(rng, 2, 12))) @ _turn(rng, d)),
    "ratings": _cloud(lambda rng, n: (3.2 + 1.2 * _correlated(rng, n, 2)).round().clip(1, 5)),
    "scale": _cloud(_one_scale),
    "counts": _cloud(
        lambda rng, n: rng.poisson(rng.uniform(0.5, 10) * np.exp(_correlated(rng, n, 2) / 2))
    ),
    "curve": _cloud(_curve),
    "unrelated": _cloud(lambda rng, n: _amounts(rng, n, _between(rng, 2, 12))),
}


def draw(family: Family, rng: Generator, n: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Draw a table, perhaps with gaps, unrelated columns, or stray rows, whose group is 0."""
    n = n or _between(rng, 40, 12_000)
    values, groups = family(rng, n)
    if values.dtype.kind == "f" and groups.max() > 1 and rng.random() < 0.12:
        strays = rng.random(n) < rng.uniform(0.03, 0.3)
        low, high = values.min(axis=0), values.max(axis=0)
        values[strays] = rng.uniform(low - 1, high + 1, values[strays].shape)
        groups = groups * ~strays
    table, d = pd.DataFrame(values).add_prefix("x"), values.shape[1]
    extras = [
        {"kind": rng.choice([*"pqrs"], n)},
        {"paid": _amounts(rng, n, 1)[:, 0]},
        {f"z{j}": rng.normal(size=n) for j in range(_between(rng, 1, 30))},
    ]
    if d > 2 and rng.random() < 0.3:
        table = table.assign(**extras[rng.integers(3)])
    hidden = rng.choice([0, 0.1, 0.25, 0.5]) * min(1, d / 16) * (d > 2)
    gaps = rng.random(table.shape) < hidden
    if d > 3 and groups.max() == 1 and rng.random() < 0.3:  # two forms of a survey
        first = rng.integers(2, d - 1)
        gaps[::2, :first] = gaps[1::2, max(first, rng.integers(d)) : d] = True
    return table.mask(gaps), groups
