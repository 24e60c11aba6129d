"""EM's last steps, on more rows than the search saw: a step on a block, a merge and a finish."""

from collections.abc import Sequence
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


def on_block(sample: Sample, mixture: Mixture, family: Family | None) -> Totals:
    """Take the E-step. Outliers are trimmed, so that they do not fatten every tail."""
    candidates = mixture.candidates(sample.rows)
    solved = mixture.mahalanobis(sample.rows, candidates)
    posterior = mixture.posterior(sample.rows, candidates, *solved)
    scores = posterior.outlier_scores
    sample = replace(sample, weights=sample.weights * (scores <= outlier_threshold(scores)))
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


def likeliest_dof(likelihoods: np.ndarray) -> float:
    return DOFS[likelihoods.argmax()]


def finish(totals: Totals, mixture: Mixture, sample: Sample, family: Family | None) -> Mixture:
    """Take the M-step. Without a family, only the sizes and ν change."""
    if family is not None:
        mixture = em.improved(mixture, totals.statistics, sample, family)
    return replace(
        mixture, sizes=totals.statistics.sizes + 1e-3, dof=likeliest_dof(totals.likelihoods)
    )


def in_turn(
    sample: Sample, mixture: Mixture, families: Sequence[Family | None]
) -> tuple[Mixture, np.ndarray]:
    """Take a step in each family on one block. Also return the last step's `likelihoods`."""
    for family in families:
        totals = on_block(sample, mixture, family)
        mixture = finish(totals, mixture, sample, family)
    return mixture, totals.likelihoods
