"""Share a large sample out into cells, so that the search for pairs costs a fixed amount a row.

The first cells lie around k-means centres, and cut through clusters. Clusters that lie far apart
are then peeled off. Later cells each hold the rows of some of the other components, so that every
cluster is searched whole.
"""

import numpy as np

from flatdist.density.union_find import flatten, union_all
from flatdist.hierarchy.tree import Tree
from flatdist.mixture import em
from flatdist.mixture.covariance import SCATTERED
from flatdist.mixture.kmeans import kmeans
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Family, Sample
from flatdist.pairs.partners import per_shared_column

#: Rows in a cell of a large sample, and in the first round. All their pairs are compared.
CELL_ROWS = 2000
#: A sample of up to this many rows is one cell.
MAX_CELL_ROWS = 8192
#: Rows that are probed for clusters which a mixture hides, and the share that must have twins, if
#: those are crisp and if they are not.
PROBES, MIN_TWINS, MIN_BLURRED_TWINS = 96, 0.12, 0.3
#: Twins are crisp if they grow by no more than this factor when the squared radius grows by half.
CRISP = 1.3
#: Components closer than this many standard deviations are pieces of one cluster, and a cluster
#: with no other within `FAR` needs no separation test.
SAME, FAR = 3.5, 6.5
#: A cluster is small below this share of the rows.
SMALL = 0.05


def pivots(some: Sample, n_rows: int) -> Mixture:
    """Return a component for each of the first cells of `n_rows` rows, given some of them."""
    points = np.nan_to_num(some.flats())
    labels = kmeans(points, -(-n_rows // CELL_ROWS), np.random.default_rng(0))
    return em.start_unsearched(some, labels, Family.INDEPENDENT)


def as_one(sample: Sample) -> Mixture:
    """Return one component for all of the rows."""
    return em.start_unsearched(sample, np.zeros(len(sample), int), Family.INDEPENDENT)


def nearest(rows: Rows, mixture: Mixture) -> np.ndarray:
    """Return each row's component, by the naive cost alone."""
    return mixture.shortlist(rows, 1, index=mixture.boxes)[0]


def first_cells(labels: np.ndarray) -> list[np.ndarray]:
    """Return the rows nearest each pivot. Rows beyond a cell's worth wait for a later sweep."""
    return split_by_label(labels, 3 * CELL_ROWS // 2)


def split_by_label(labels: np.ndarray, most: int) -> list[np.ndarray]:
    """Return the first `most` rows of each label that occurs."""
    order = np.argsort(labels, kind="stable")
    return [rows[:most] for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)]


def _groups(mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Name the components that are pieces of one cluster, and those that are near each other.

    Stray rows of many clusters make wide components. Those are near nothing, and are named −1.
    """
    widths, d = mixture.variances.sum(axis=1), mixture.variances.shape[1]
    tight = np.flatnonzero(widths <= SCATTERED**0.5 * np.quantile(widths, 0.1))
    own = mixture[tight]
    near = own.shortlist(Rows.of(own.factors.centres), 8, index=own.index(1.3 * FAR))
    slots, firsts = np.nonzero(near >= 0)
    pairs = tight[np.column_stack([firsts, near[slots, firsts]])]
    # A centre from n rows is off by about d / n.
    gaps = mixture.gaps(*pairs.T) - 2 * d * (1 / (mixture.sizes[pairs] + 1)).sum(axis=1)
    pieces, neighbours = np.arange(len(mixture)), np.arange(len(mixture))
    for parent, distance in ((pieces, SAME), (neighbours, FAR)):
        union_all(parent, np.vstack([pairs[gaps < distance**2], Tree.over(mixture).merges]))
        flatten(parent)
    return pieces, np.where(np.isin(np.arange(len(mixture)), tight), neighbours, -1)


def shows_many(mixture: Mixture) -> bool:
    """Tell whether a cell's components form many small groups, far from each other."""
    shares = np.bincount(_groups(mixture)[1] + 1, mixture.sizes / mixture.sizes.sum())[1:]
    small = shares[(shares > 0) & (shares < SMALL)]
    return len(small) >= 5 and small.sum() > SMALL


def settle(mixture: Mixture, labels: np.ndarray) -> tuple[Mixture, float, list[np.ndarray]]:
    """Peel off the clusters that lie far from all others, and share the other rows out into cells.

    Cells cut clusters into pieces. A settled cluster is given by its largest piece, and the pieces
    of any other come together in one cell. Returns (settled clusters, their share, cells).
    """
    (parent, neighbours), k = _groups(mixture), len(mixture)
    bent = np.bincount(mixture.clusters)[mixture.clusters] > 1
    mixed = np.bincount(neighbours + 1, (parent != neighbours) | bent, k + 1) > 0
    totals = np.bincount(parent[labels], minlength=k)
    settled = ~mixed[neighbours + 1] & (totals[parent] >= 3)
    by_size = np.flatnonzero(settled)[np.argsort(-mixture.sizes[settled], kind="stable")]
    largest = by_size[np.unique(parent[by_size], return_index=True)[1]]
    rest = np.flatnonzero(~settled[labels])
    groups = [
        rest[rows] for rows in split_by_label(parent[labels[rest]], MAX_CELL_ROWS) if len(rows)
    ]
    # A large cluster needs no more rows than a small one to be found again.
    n_pieces = np.bincount(parent)
    groups = [rows[: n_pieces[parent[labels[rows[0]]]] * CELL_ROWS // 2] for rows in groups]
    places = np.hstack([mixture.factors.centres, np.exp(mixture.levels)])
    shares = _pack(groups, places[[labels[rows[0]] for rows in groups]]) if groups else []
    return mixture[largest], 1 - len(rest) / len(labels), shares


def _pack(groups: list[np.ndarray], places: np.ndarray) -> list[np.ndarray]:
    """Halve the groups along their widest direction until each half fits in a cell."""
    sizes = np.array([len(rows) for rows in groups])
    if len(groups) == 1 or sizes.sum() < 1.4 * CELL_ROWS:
        return [np.sort(np.concatenate(groups))]
    order = np.argsort(places[:, places.var(axis=0).argmax()], kind="stable")
    cut = np.clip(np.searchsorted(sizes[order].cumsum(), sizes.sum() / 2), 1, len(groups) - 1)
    halves = (order[:cut], order[cut:])
    return [cell for half in halves for cell in _pack([groups[g] for g in half], places[half])]


def share_in_small_clusters(mixture: Mixture) -> float:
    """Return the share of the rows that lie in small clusters."""
    shares = mixture.cluster_sizes / mixture.sizes.sum()
    return float(shares[shares < SMALL].sum())


def pruned(mixture: Mixture) -> Mixture:
    """Drop the components with few rows that are stray rows, or the fringe of a neighbour.

    A rare cluster among them is found again from the outliers.
    """
    counts = mixture.sizes
    neighbours, largest = _groups(mixture)[1], np.zeros(len(mixture) + 1)
    np.maximum.at(largest, neighbours, counts)
    doubtful = (counts < np.median(counts) / 2) & (
        (neighbours < 0) | (3 * counts < largest[neighbours])
    )
    kept = (counts >= min(max(3, np.median(counts) / 8), counts.max())) & ~doubtful
    return mixture[np.flatnonzero(kept)]


def hidden_clusters(sample: Sample, mixture: Mixture, crisp_only: bool = False) -> int:
    """Estimate how many clusters the components lump together, as too small to show in a sample.

    A row's mirror image through its component's centre is as probable as the row. So a row that is
    much closer to others than its image is has twins that the mixture does not know of. With t
    twins a row among n, there are about n / t clusters. Returns 0 if few rows have any.

    Large clusters that the mixture fits badly give twins too, but with no empty space around them.
    """
    rows = sample.rows
    if rows.spherical or rows.n_columns < 2 or len(rows) < 2 * PROBES:
        return 0
    grain = 2 * sample.floor.mean() + 1e-5 * mixture.variances.mean()  # ties are no twins
    probes, others = rows[:PROBES], rows[PROBES:]
    images = 2 * mixture.factors.centres[nearest(probes, mixture)] - probes.values
    distances = per_shared_column(np.vstack([probes.values, images]), others.values)
    distances = distances.reshape(2, PROBES, -1) + np.float32(grain)
    radii = distances.min(axis=2)[::-1, :, None] / 2
    own, mirrored = (distances < radii).sum(axis=2)
    crisp = (distances[0] < 1.5 * radii[0]).sum() <= CRISP * own.sum()
    needed = MIN_TWINS if crisp else np.inf if crisp_only else MIN_BLURRED_TWINS
    if np.mean(own > 0) - np.mean(mirrored > 0) < needed:
        return 0
    return int(len(others) / max(MIN_TWINS, own.mean() - mirrored.mean()))
