"""Share a large sample out into cells, so that the search for pairs costs a fixed amount a row.

The first cells lie around k-means centres, and cut through clusters. Later ones each hold the rows
of some components that were found, so that every cluster is searched whole.
"""

from dataclasses import replace

import numpy as np

from flatdist.density.union_find import flatten, union_all
from flatdist.mixture import em
from flatdist.mixture.kmeans import kmeans
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Sample
from flatdist.pairs.partners import per_shared_column

#: Rows in a cell of a large sample, and in the first round. All their pairs are compared.
CELL_ROWS = 2000
#: A sample of up to this many rows is one cell.
MAX_CELL_ROWS = 8192
#: Rows that are probed for clusters which a mixture hides, and the share that must show them.
PROBES, MIN_TWINS = 96, 0.12


def pivots(some: Sample, n_rows: int) -> Mixture:
    """Return a component for each of the first cells of `n_rows` rows, given some of them."""
    points = np.nan_to_num(some.flats())
    labels = kmeans(points, -(-n_rows // CELL_ROWS), np.random.default_rng(0))
    return em.start(some, np.nan_to_num(some.rows.values), labels, em.Family.INDEPENDENT)


def nearest(rows: Rows, mixture: Mixture) -> np.ndarray:
    """Return each row's component, by the naive cost alone."""
    return mixture.shortlist(rows, 1)[0]


def split_by_label(labels: np.ndarray, most: int) -> list[np.ndarray]:
    """Return the first `most` rows of each label that occurs."""
    order = np.argsort(labels, kind="stable")
    return [rows[:most] for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)]


def regroup(mixture: Mixture, labels: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each new cell. Pieces of one cluster come together in one."""
    parent, centres = np.arange(len(mixture)), Rows.of(mixture.factors.centres)
    near = mixture.shortlist(centres, 3)
    pairs = np.column_stack([np.tile(parent, len(near)), near.ravel()])
    union_all(parent, pairs[mixture.gaps(*pairs.T) < 4**2])
    flatten(parent)
    groups = split_by_label(parent[labels], MAX_CELL_ROWS)
    # A large cluster needs no more rows than a small one to be found again.
    n_pieces = np.bincount(parent)
    groups = [rows[: n_pieces[parent[labels[rows[0]]]] * CELL_ROWS // 4] for rows in groups]
    places = np.hstack([mixture.factors.centres, np.exp(mixture.levels)])
    return _pack(groups, places[[labels[rows[0]] for rows in groups]])


def _pack(groups: list[np.ndarray], places: np.ndarray) -> list[np.ndarray]:
    """Halve the groups along their widest direction until each half fits in a cell."""
    sizes = np.array([len(rows) for rows in groups])
    if len(groups) == 1 or sizes.sum() < 1.4 * CELL_ROWS:
        return [np.sort(np.concatenate(groups))]
    order = np.argsort(places[:, places.var(axis=0).argmax()], kind="stable")
    cut = np.clip(np.searchsorted(sizes[order].cumsum(), sizes.sum() / 2), 1, len(groups) - 1)
    halves = (order[:cut], order[cut:])
    return [cell for half in halves for cell in _pack([groups[g] for g in half], places[half])]


def counted(mixture: Mixture, labels: np.ndarray) -> Mixture:
    """Size the components by their rows, and drop those that have next to none."""
    counts = np.bincount(labels, minlength=len(mixture)).astype(float)
    return replace(mixture, sizes=counts)[np.flatnonzero(counts >= min(3, counts.max()))]


def hidden_clusters(rows: Rows, mixture: Mixture) -> int:
    """Estimate how many clusters the components lump together, as too small to show in a sample.

    A row's mirror image through its component's centre is as probable as the row. So a row that is
    much closer to others than its image is has twins that the mixture does not know of. With t
    twins a row among n, there are about n / t clusters. Returns 0 if few rows have any.
    """
    if rows.spherical or rows.n_columns < 2 or len(rows) < 2 * PROBES:
        return 0
    probes, others = rows[:PROBES], rows[PROBES:]
    images = 2 * mixture.factors.centres[nearest(probes, mixture)] - probes.values
    distances = per_shared_column(np.vstack([probes.values, images]), others.values)
    distances = distances.reshape(2, PROBES, -1) + np.float32(0.01 * mixture.variances.mean())
    own, mirrored = (distances < distances.min(axis=2)[::-1, :, None] / 2).sum(axis=2)
    if np.mean(own > 0) - np.mean(mirrored > 0) < MIN_TWINS:
        return 0
    return int(len(others) / max(MIN_TWINS, own.mean() - mirrored.mean()))
