"""Search a wide table in its leading principal components, and lift the answer back."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flatdist.mixture.mixture import Mixture
from flatdist.mixture.sample import Sample
from flatdist.mixture.solver import Factors

#: A table with more numbers than this is searched in at most half as many components.
MAX_COLUMNS = 64


class Reduction(NamedTuple):
    """Numbers ≈ centre + scores @ axes, with independent noise."""

    centre: np.ndarray  #: (d,)
    axes: np.ndarray  #: (r, d)
    noise: np.ndarray  #: (d,)
    column_weights: np.ndarray

    def lift(self, mixture: Mixture) -> Mixture:
        """Turn a mixture over the scores into one over the numbers."""
        variances, turns = np.linalg.eigh(mixture.scale_matrices())
        lengths = np.square(self.axes).sum(axis=1).mean()
        excess = (variances - self.noise.mean() / lengths).clip(0)[:, ::-1]
        kept = excess * lengths > self.noise.mean() / 2
        loadings = (turns[:, :, ::-1] * np.sqrt(excess * kept)[:, None]).mT[
            :, : kept.sum(axis=1).max()
        ]
        factors = Factors(
            np.asarray(self.centre + mixture.factors.centres @ self.axes, np.float32),
            np.tile(self.noise, (len(mixture), 1)),
            np.ascontiguousarray(loadings @ self.axes, np.float32),
            kept.sum(axis=1),
        )
        return replace(mixture, factors=factors, column_weights=self.column_weights)


def is_wide(sample: Sample) -> bool:
    return sample.rows.n_columns > MAX_COLUMNS and not sample.rows.spherical


def reduce(sample: Sample) -> tuple[Sample, Reduction]:
    """Replace the numbers by their scores: least squares on each row's known columns."""
    values, (n, d) = sample.rows.values, sample.rows.values.shape
    gaps = np.isnan(values)
    n_known = np.maximum(n - gaps.sum(axis=0), 1).astype(np.float32)
    centre = np.nansum(values, axis=0) / n_known
    filled = np.where(gaps, np.float32(0), (values - centre) * sample.stretch)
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
        if most:
            fitted = filled @ axes[: min(rank, most)].T @ axes[: min(rank, most)]
            np.copyto(filled, fitted, where=gaps)
    axes, stretch = axes[:rank], np.maximum(sample.stretch, 1e-6)
    noise = np.square(filled - fitted).sum(axis=0) / n_known * n / max(1, n - rank) / stretch**2
    noise = np.asarray(np.maximum(noise + sample.floor, 1e-3 * noise.mean()), np.float32)
    scores = filled @ axes.T
    reduction = Reduction(centre, axes / stretch, noise, sample.column_weights)
    return sample.with_numbers(scores, np.full(rank, 1e-10, np.float32)), reduction
