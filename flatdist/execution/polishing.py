"""EM's last steps, as tasks over blocks of the pool."""

from flatdist.execution.scheduler import compute
from flatdist.execution.table import constant, reduce, task
from flatdist.mixture import polish
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.reduction import is_wide
from flatdist.model.pool import Pool
from flatdist.selection.components import Fit

#: Rows in one task of EM.
BLOCK_ROWS = 4096
#: Steps of EM once the clusters are known. More let them drift from what the judge chose.
STEPS = 2


def polished(fit: Fit, pool: Pool) -> Mixture:
    """Take steps of EM on a pool. Workers add up statistics, and only the mixture comes back."""
    mixture, family, ceiling = fit
    sample, step = pool.sample, BLOCK_ROWS // (4 if is_wide(pool.sample) else 1)
    sample = sample[: max(BLOCK_ROWS, 100 * len(mixture))] if is_wide(sample) else sample
    fitted = constant(mixture)
    blocks = [constant(sample[start : start + step]) for start in range(0, len(sample), step)]
    for _ in range(STEPS if family else 1):
        parts = [task("e-step", polish.on_block, own, fitted, family, ceiling) for own in blocks]
        totals = reduce("add", polish.merge, parts)
        fitted = task("m-step", polish.finish, totals, fitted, sample[:0], family)
    mixture = compute([fitted])[0]
    return mixture.scaled(pool.population / mixture.sizes.sum())
