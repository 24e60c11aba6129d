"""Search a wide table in its leading principal components, and lift the answer back."""

from dataclasses import replace

import numpy as np

from flatdist.mixture import em
from flatdist.mixture.bounded import BoundedRows
from flatdist.mixture.covariance import MAX_RANK
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Family, Sample
from flatdist.mixture.solver import Factors

#: A table with more numbers than this is searched in at most half as many components.
MAX_COLUMNS = 64
#: Times that its components are found again, from new guesses in its bounded gaps.
LIFTS = 2


def is_wide(sample: Sample) -> bool:
    return sample.rows.n_columns > MAX_COLUMNS and not sample.rows.spherical


def _centred(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the gaps, the columns' means, and the values less those, with 0 in each gap."""
    gaps = np.isnan(values)
    centre = np.nansum(values, axis=0) / np.maximum((~gaps).sum(axis=0), 1).astype(np.float32)
    return gaps, centre, np.where(gaps, np.float32(0), values - centre)


def principal_scores(values: np.ndarray) -> np.ndarray:
    """Return the (n, r) scores of (n, d) rows with gaps: least squares on the known columns."""
    (n, d), (gaps, _, filled) = values.shape, _centred(values)
    width = max(1, min(MAX_COLUMNS // 2, n // 4))
    axes = np.random.default_rng(0).standard_normal((min(n, width + 8), d), np.float32)
    # Subspace iteration fills the gaps as it goes. It begins with few components, since many could
    # fit the pattern of the gaps itself.
    for most in (0, 1, 2, 2, 4, 4, 8, 16, width):
        scores = np.linalg.qr(filled @ axes.T)[0]
        projected = scores.T @ filled
        squares, turns = np.linalg.eigh(projected @ projected.T)
        squares, turns = squares[::-1].clip(1e-12), turns[:, ::-1]
        axes = turns.T @ projected / np.sqrt(squares)[:, None]
        rank = int(np.clip((squares > 1.5 * squares[-1]).sum(), min(2, width), width))
        if most and gaps.any():
            leading = axes[: min(rank, most)]
            np.copyto(filled, filled @ leading.T @ leading, where=gaps)
    return filled @ axes[:rank].T


def lifted(mixture: Mixture, scores: np.ndarray, sample: Sample, counted: np.ndarray) -> Mixture:
    """Turn a mixture over a sample's (n, r) scores into one over its numbers.

    Each number is regressed on the scores. Its noise is what that leaves, and no less than it
    leaves of the average `counted` one, lest a nearly constant column outweigh all others.
    """
    (gaps, centre, filled), middle = _centred(sample.rows.values), scores.mean(axis=0)
    scores = scores - middle
    inverse = np.linalg.pinv(scores.T @ scores, hermitian=True)
    for _ in range(MAX_RANK if gaps.any() else 1):
        axes = inverse @ (scores.T @ filled)
        np.copyto(filled, fitted := scores @ axes, where=gaps)
    n_free = np.maximum((~gaps).sum(axis=0) - len(axes), 1)
    noise = np.square(filled - fitted).sum(axis=0) / n_free + sample.floor
    noise = np.maximum(noise, noise[counted].mean()) + 1e-3 * fitted.var(axis=0)
    variances, turns = np.linalg.eigh(mixture.scale_matrices())
    loadings = (turns * np.sqrt(variances.clip(0))[:, None]).mT[:, ::-1] @ axes
    factors = Factors(
        np.asarray(centre + (mixture.factors.centres - middle) @ axes, np.float32),
        np.tile(noise.astype(np.float32), (len(mixture), 1)),
        np.ascontiguousarray(loadings, np.float32),
        np.full(len(mixture), len(axes)),
    )
    whole = replace(mixture, factors=factors, column_weights=sample.column_weights)
    return whole.truncated(MAX_RANK)


def guessed(sample: Sample) -> Sample:
    """Put into each bounded gap of a wide table its mean under one component."""
    if not isinstance(rows := sample.rows, BoundedRows):
        return sample
    some, alike = sample[: em.ROWS], np.zeros(len(sample), int)
    mixture = em.of_labels(some, alike[: em.ROWS], Family.INDEPENDENT, em.STEPS)
    for _ in range(LIFTS):
        assert isinstance(some.rows, BoundedRows)
        means = some.rows.solved(alike[: em.ROWS], mixture.factors).within[0]
        scores = principal_scores(means)
        reduced = some.with_numbers(scores, np.zeros(scores.shape[1], np.float32))
        mixture = em.of_labels(reduced, alike[: em.ROWS], Family.INDEPENDENT, 1)
        filled = replace(some, rows=Rows(means, some.rows.codes))
        mixture = lifted(mixture, scores, filled, np.ones(rows.n_columns, bool))
    return replace(sample, rows=Rows(rows.solved(alike, mixture.factors).within[0], rows.codes))
