"""EM's last steps, on more rows than the search saw: a step on a block, a merge and a finish."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flatdist.mixture import em
from flatdist.mixture.em import Statistics
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.outliers import outlier_threshold
from flatdist.mixture.sample import Family, Sample

#: The degrees of freedom among which the likelihood chooses.
DOFS = (4.0, 10.0, 30.0, 200.0)


class Totals(NamedTuple):
    statistics: Statistics
    #: The log-likelihood at each of `DOFS`.
    likelihoods: np.ndarray


def on_block(sample: Sample, mixture: Mixture, family: Family | None, ceiling: float) -> Totals:
    """Take the E-step. Outliers, and scores past the `ceiling`, would fatten every tail."""
    candidates = mixture.candidates(sample.rows)
    solved = mixture.mahalanobis(sample.rows, candidates)
    posterior = mixture.posterior(sample.rows, candidates, *solved)
    scores = posterior.outlier_scores
    threshold = min(outlier_threshold(scores), ceiling)
    sample = replace(sample, weights=sample.weights * (scores <= threshold))
    likelihoods = [
        replace(mixture, dof=dof).posterior(sample.rows, candidates, *solved).log_density
        @ sample.weights
        for dof in DOFS
    ]
    return Totals(
        em.statistics(sample, mixture, posterior, family or Family.INDEPENDENT),
        np.array(likelihoods),
    )


def merge(*parts: Totals) -> Totals:
    return Totals(
        em.add(*(part.statistics for part in parts)), np.sum([p.likelihoods for p in parts], axis=0)
    )


def finish(totals: Totals, mixture: Mixture, sample: Sample, family: Family | None) -> Mixture:
    """Take the M-step. Without a family, only the sizes and ν change."""
    if family is not None:
        mixture = em.improved(mixture, totals.statistics, sample, family)
    return replace(
        mixture, sizes=totals.statistics.sizes + 1e-3, dof=DOFS[totals.likelihoods.argmax()]
    )
