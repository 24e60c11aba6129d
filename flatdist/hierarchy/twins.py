"""Count the clusters that are too small to show in a sample, by the twins that their rows have."""

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.geometry.simd import LANES, bits, count_bits, lane, load, minimum, splat
from flatdist.mixture import em
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.sample import Family, Sample
from flatdist.pairs.partners import in_lanes, per_shared_column

#: Rows that are probed for clusters which a mixture hides, and the share that must have twins, if
#: those are crisp and if they are not.
PROBES, MIN_TWINS, MIN_BLURRED_TWINS = 96, 0.12, 0.3
#: Twins are sought among this many rows, and among all only if those show some, but few.
FIRST_ROWS = 4096
#: Twins are crisp if they grow by no more than this factor when the squared radius grows by half.
CRISP = 1.3


def as_one(sample: Sample) -> Mixture:
    """Return one component for all of the rows."""
    return em.start_unsearched(sample, np.zeros(len(sample), int), Family.INDEPENDENT)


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
    images = 2 * mixture.factors.centres[mixture.shortlist(probes, 1)[0]] - probes.values
    for n_rows in sorted({min(FIRST_ROWS, len(others)), len(others)}):
        own, mirrored, wider = _twins(probes.values, images, others.values[:n_rows], grain)
        if own.sum() > 4 * PROBES or np.mean(own > 0) - np.mean(mirrored > 0) < MIN_TWINS / 6:
            break
    crisp = wider.sum() <= CRISP * own.sum()
    needed = MIN_TWINS if crisp else np.inf if crisp_only else MIN_BLURRED_TWINS
    if np.mean(own > 0) - np.mean(mirrored > 0) < needed:
        return 0
    return int(n_rows / max(MIN_TWINS, own.mean() - mirrored.mean()))


@kernel
def _twins(probes: np.ndarray, images: np.ndarray, rows: np.ndarray, grain: float) -> np.ndarray:
    """Return (3, probes): the rows within half the squared distance from the image to its nearest
    one, the same with the two swapped, and the first count at 1.5 times that squared radius.

    Rows that share under half of a probe's columns are close by chance, and count as far.
    """
    counts, others = np.zeros((3, len(probes)), np.int64), in_lanes(rows)
    for start in range(0, len(probes), 8):
        real = per_shared_column(probes[start : start + 8], others, 0.0, 0.5)
        mirrored = per_shared_column(images[start : start + 8], others, 0.0, 0.5)
        for i in range(len(real)):
            radius, other = (_least(mirrored[i]) + grain) / 2, (_least(real[i]) + grain) / 2
            counts[0, start + i] = _count_below(real[i], radius - grain)
            counts[1, start + i] = _count_below(mirrored[i], other - grain)
            counts[2, start + i] = _count_below(real[i], 1.5 * radius - grain)
    return counts


@kernel
def _count_below(values: np.ndarray, limit: float) -> int:
    count = 0
    for start in range(0, len(values), LANES):
        count += count_bits(bits(load(values, start) < limit))
    return count


@kernel
def _least(values: np.ndarray) -> float:
    minima, least = splat(np.inf), np.inf
    for start in range(0, len(values), LANES):
        minima = minimum(load(values, start), minima)
    for number in range(LANES):
        least = min(least, lane(minima, number))
    return least
