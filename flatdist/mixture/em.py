"""Expectation–maximisation on what is known of each flat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flatdist.mixture.component import Component, Scatter, fit, pool
from flatdist.mixture.mixture import TAILS, Mixture, Weighed, fence_of
from flatdist.mixture.rows import Conditional, Rows

#: Each component's shape leans on the pooled shape as if that were this many rows, plus some for
#: each column, plus a share of its own. More steadies small clusters; fewer lets clusters differ.
PRIOR_ROWS, PRIOR_ROWS_PER_COLUMN, PRIOR_SHARE = 20.0, 0.5, 0.4
#: In the pooled shape, no group counts as more than this many times the usual variance.
MAX_POOLED = 4.0
#: No column's noise falls below this share of the mean variance within clusters.
FLOOR_SHARE = 0.005
#: A row with a lower probability than this does not shape a component.
MIN_SHARE = 0.02
#: A component that keeps fewer rows than this is dropped.
MIN_ROWS = 1.5
#: EM stops once a step raises the log-density of the mean row by less than this.
TOLERANCE = 0.003
#: Steps that suffice when the clusters are already known.
STEPS = 3


@dataclass(frozen=True)
class Sample:
    """Rows to fit, and the least variance of each column, which its rounding sets."""

    rows: Rows
    floor: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray) -> "Sample":
        return Sample(self.rows[rows], self.floor)


def start(sample: Sample, points: np.ndarray, labels: np.ndarray) -> Mixture:
    """Give each label from 0 up a component, from (n, d) completions of the flats."""
    groups = [
        np.asarray(points[labels == label].T, np.float32)
        for label in np.unique(labels[labels >= 0])
    ]
    centres = [np.median(group, axis=1) for group in groups]
    scatters = []
    for group, centre in zip(groups, centres, strict=True):
        offsets = group - centre[:, None]
        squares = np.square(offsets).sum(axis=0)
        # A far outlier among the members must not stretch the first shape over itself.
        offsets *= np.sqrt(np.minimum(1, (9 * np.median(squares) + 1e-12) / (squares + 1e-12)))
        scatters.append(Scatter(offsets, 0 * centre, group.shape[1]))
    return Mixture.of(_shapes(sample, centres, scatters), np.arange(len(groups)))


def refine(
    sample: Sample, mixture: Mixture, steps: int, tolerance: float = TOLERANCE
) -> tuple[Mixture, Weighed]:
    """Take up to `steps` steps of EM. Return the mixture and how it weighs the sample."""
    weighed = mixture.weigh(sample.rows)
    for _ in range(steps):
        before, mixture = weighed, _maximise(sample, mixture, weighed)
        weighed = mixture.weigh(sample.rows)
        gain = np.mean((weighed.log_density - before.log_density).clip(-5, 5))
        if abs(gain) < tolerance or _is_final(mixture, before, weighed):
            break
    return mixture, weighed


def _is_final(mixture: Mixture, before: Weighed, after: Weighed) -> bool:
    """Without factors one step is exact, so it is the last unless rows have changed sides."""
    if before.shares.shape != after.shares.shape or any(
        p.loadings.size for p in mixture.components
    ):
        return False
    return bool(abs(after.shares - before.shares).sum() < TOLERANCE * after.shares.shape[1])


def _maximise(sample: Sample, mixture: Mixture, weighed: Weighed) -> Mixture:
    n_known = sample.rows.n_known
    surprise = weighed.surprise(n_known)
    inside = surprise <= fence_of(surprise)
    centres, scatters, clusters = [], [], []
    for c, part in enumerate(mixture.components):
        members = np.flatnonzero((weighed.shares[c] > MIN_SHARE) & inside)
        shares = weighed.shares[c, members]
        size = float(shares.sum())
        if size < min(MIN_ROWS, len(sample) / len(mixture.components) / 2):
            continue
        rows = sample.rows[members]
        seen = Conditional(rows, part)
        weights = shares * np.asarray(TAILS + n_known[members], np.float32)
        weights /= TAILS + weighed.distances[c, members]
        weights *= size / weights.sum()
        offsets, hidden = seen.expected_offsets(), rows.hidden_share(weights)
        if seen.rank:
            shift = offsets @ weights / size
            roots = (offsets - shift[:, None]) * np.sqrt(weights)
            roots, noise = np.hstack([roots, seen.wobble() * np.sqrt(shares)]), part.noise
        else:  # the gaps tell nothing, so go straight to the moments of what is known
            support = np.maximum(size - hidden, 0) + 0.1
            shift = offsets @ weights / support
            roots = rows.offsets(part.centre + shift) * np.sqrt(weights)
            noise = (np.einsum("ij,ij->i", roots, roots) + part.noise) / (support + 1)
        centres.append(part.centre + shift)
        scatters.append(Scatter(roots, hidden * noise, size))
        clusters.append(mixture.clusters[c])
    return Mixture.of(_shapes(sample, centres, scatters), clusters)


def _tempered(scatters: Sequence[Scatter]) -> list[Scatter]:
    """Shrink the sums of squares of diffuse groups, so that they do not blur all the others."""
    sizes = [scatter.size for scatter in scatters]
    widths = np.array([scatter.diagonal.sum() for scatter in scatters]) / sizes + 1e-30
    usual = np.quantile(widths, 0.7, weights=sizes, method="inverted_cdf")
    return [
        scatter
        if share >= 1
        else Scatter(scatter.roots * share**0.5, scatter.extra * share, scatter.size)
        for scatter, share in zip(scatters, (MAX_POOLED * usual / widths).tolist(), strict=True)
    ]


def _shapes(
    sample: Sample, centres: Sequence[np.ndarray], scatters: Sequence[Scatter]
) -> list[Component]:
    whole, round_ = pool(_tempered(scatters)), sample.rows.round
    floor = sample.floor + FLOOR_SHARE * whole.diagonal.mean() / whole.size
    if len(scatters) == 1:
        return [fit(centres[0], whole, floor, round_)]
    common = fit(centres[0], whole, 1e-3 * floor, round_)
    prior_rows = PRIOR_ROWS + PRIOR_ROWS_PER_COLUMN * sample.rows.n_columns
    shapes = []
    for centre, own in zip(centres, scatters, strict=True):
        prior = Scatter.of(common, prior_rows + PRIOR_SHARE * own.size)
        shapes.append(fit(centre, pool([own, prior]), floor, round_)._replace(size=own.size))
    return shapes
