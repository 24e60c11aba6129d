"""EM's last steps as tasks: over blocks of the pool, or over groups of many components."""

from dataclasses import replace

import numpy as np

from flatdist.execution.scheduler import compute
from flatdist.execution.spread import Spread
from flatdist.execution.table import constant, reduce, task
from flatdist.hierarchy.cells import Sharing
from flatdist.mixture import polish
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.reduction import is_wide
from flatdist.mixture.sample import Family, Sample
from flatdist.model.pool import POOL_ROWS, Pool

#: Rows in one task of EM.
BLOCK_ROWS = 4096
#: Most steps of EM once the clusters are known, and most rows in all of them.
POLISH_STEPS, POLISH_ROWS = 8, 2 * POOL_ROWS
#: Components that one task fits, if there are more, and the most rows that it takes of each.
GROUP, COMPONENT_ROWS = 64, 2000


def _n_steps(n_rows: int, family: Family | None) -> int:
    return int(np.clip(POLISH_ROWS // n_rows, 1, POLISH_STEPS)) if family else 1


def polished(mixture: Mixture, pool: Pool, family: Family | None) -> Mixture:
    """Take steps of EM on a pool. Workers add up statistics, and only the mixture comes back."""
    sample = pool.sample
    if is_wide(sample):  # its scale matrices were found in fewer columns
        sample, family = sample[: max(BLOCK_ROWS, 100 * len(mixture))], None
    step = BLOCK_ROWS // (4 if is_wide(sample) else 1)
    families = [family] * _n_steps(len(sample), family)
    if len(sample) <= step:
        return compute([task("polish", polish.in_turn, sample, mixture, families)])[0][0]
    fitted = constant(mixture)
    blocks = [constant(sample[start : start + step]) for start in range(0, len(sample), step)]
    for _ in families:
        parts = [task("e-step", polish.on_block, block, fitted, family) for block in blocks]
        totals = reduce("add", polish.merge, parts)
        fitted = task("m-step", polish.finish, totals, fitted, sample[:0], family)
    return compute([fitted])[0]


def polished_in_groups(mixture: Mixture, spread: Spread, family: Family | None) -> Mixture:
    """Fit each run of components to the rows that are nearest to one of them.

    So no task holds the statistics of all components, and the M-step is shared out too.
    """
    nearest, runs = spread.nearest(mixture, indexed=True), np.arange(len(mixture))
    runs = runs * -(-len(mixture) // GROUP) // len(mixture)
    sharing = Sharing(runs, np.minimum(1, COMPONENT_ROWS / np.maximum(nearest.counts, 1)))
    steps = _n_steps(spread.n_rows, family)
    fits = nearest.in_cells("polish", _fit_run, sharing, mixture, runs, family, steps)
    joined = Mixture.join(*(own for own, _ in fits))
    dof = polish.likeliest_dof(np.sum([likelihoods for _, likelihoods in fits], axis=0))
    return replace(joined, sizes=joined.sizes / sharing.shares, clusters=mixture.clusters, dof=dof)


def _fit_run(
    sample: Sample, run: int, mixture: Mixture, runs: np.ndarray, family: Family | None, steps: int
) -> tuple[Mixture, np.ndarray]:
    mixture = mixture[np.flatnonzero(runs == run)]
    if not len(sample):
        return mixture.scaled(1e-9), np.zeros(len(polish.DOFS))
    # Without correlations, one step takes a centre all the way in a column that it had not seen.
    first = [Family.INDEPENDENT] * int(family is None or not np.median(mixture.factors.ranks))
    return polish.in_turn(sample, mixture, first + [family] * steps if family else first)
