"""Fit finer mixtures than the clusters', and weigh them by how well they fill hidden cells.

`Trial.of` hides cells of a sample, `attempt` fits one mixture without them, `weigh` stacks the
attempts, `finish` refits one to every cell, and `Trial.mender` puts them together.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from flatdist.columns.schema import Kind
from flatdist.mixture.sample import Family
from flatdist.model.mending import training
from flatdist.model.mending.limits import within_limits
from flatdist.model.mending.member import Expected, Member, level_spans
from flatdist.model.mending.mender import Mender
from flatdist.model.mending.relations import relations_of
from flatdist.model.mending.scope import MIN_GROUP_ROWS, Scope
from flatdist.model.mending.support import Support
from flatdist.model.mending.training import Recipe
from flatdist.model.model import Model

#: The mixtures that are tried. They differ in every way, so that their errors cancel.
RECIPES = (
    Recipe(1, Family.FREE, warped=False),
    Recipe(3, Family.FREE, warped=True),
    Recipe(8, Family.FREE, warped=False),
    Recipe(16, Family.FREE, warped=True),
    Recipe(40, Family.FREE, warped=False),
    Recipe(32, Family.INDEPENDENT, warped=True),
)
#: The rows on which they are compared, and the share of known cells that is hidden for that.
TRIAL_ROWS, HIDDEN_SHARE = 2048, 0.2
#: A wide table gets fewer, so that they hold `FINAL_CELLS`, but at least this many.
WIDE_ROWS = 100
#: Steps of EM without those cells. More change the fills very little.
TRIAL_STEPS = 4
#: Steps with all cells, which draws need: as many as visit this many cells, within these limits.
FINAL_CELLS, FINAL_STEPS = 2**20, (2, 12)
#: Weights lean towards equal ones, by this over √(hidden values) times the least squared error.
RIDGE = 4.0
#: In a table of more than `TRIAL_ROWS`, a mixture must cut the squared error by this share, since
#: each costs as much time as the first.
MIN_GAIN = 0.01
#: Draws come from the clusters' own mixture if the others have this many times its squared error.
BLURRED = 1.25
#: A cluster is rare if the sample is expected to hold fewer of its rows than this.
RARE_ROWS = 40
#: The clusters' mixture is blind if this share of the gaps fall in components that have seen their
#: column in less than `SEEN_SHARE` of their rows, as when clusters follow survey forms. Hidden
#: cells cannot show that. It gets no weight, and `BLIND_STEPS` on one component give the start.
BLIND_SHARE, SEEN_SHARE, BLIND_STEPS = 0.1, 0.02, 20
#: A column keeps its zeros in draws if this share of its values is 0.
ZERO_SHARE = 0.05


class Attempt(NamedTuple):
    member: Member
    #: What it expects in the trial's gaps.
    expected: Expected


class Stack(NamedTuple):
    """The weights of the attempts, of which the clusters' own mixture is the first."""

    weights: np.ndarray
    draw_weights: np.ndarray
    #: (F,), the ratio of the hidden cells' squared errors to their predicted variances
    inflation: np.ndarray


@dataclass(frozen=True, eq=False)
class Trial:
    #: A mender with only the clusters' own mixture.
    plain: Mender
    #: (n, F), in random order, and their weights
    features: np.ndarray
    weights: np.ndarray
    #: The first rows with more gaps, and what the clusters' mixture expects there.
    masked: np.ndarray
    expected: Expected
    blind: bool
    seed: int

    @classmethod
    def of(cls, model: Model, block: Any, weights: np.ndarray | None, seed: int) -> Trial:
        """Start from a random sample of a table's rows."""
        rng, everything = np.random.default_rng(seed), model.schema.read(block)
        if (limits := model.schema.limits(block, everything)) is not None:
            known = Support.of(everything, model, np.zeros(len(model.mixture), bool))
            everything = within_limits(everything, limits, model, known, rng)[0]
        weights = np.ones(len(block)) if weights is None else weights
        order = rng.permutation(np.flatnonzero((weights > 0) & (everything == everything).any(1)))
        features, weights = everything[order], weights[order] / weights[order].mean()
        sizes = model.mixture.cluster_sizes[model.mixture.clusters]
        share = len(block) / model.mixture.sizes.sum()
        rare = (sizes * share < RARE_ROWS) & (share < 0.95)
        n_known = (features == features).T @ weights / np.mean(weights**2)
        support, scope = (
            Support.of(everything, model, rare),
            Scope.of(block, everything, model.schema),
        )
        plain = Mender.plain(model, support, scope, n_known, rare)
        first = features[: _n_trial_rows(features, TRIAL_ROWS)]
        masked = np.where(rng.random(first.shape) < HIDDEN_SHARE, np.nan, first)
        expected = plain.members[0].expected(masked, squares=True)
        return cls(
            plain,
            features,
            weights.astype(np.float32),
            masked,
            expected,
            _is_blind(plain, first),
            seed,
        )

    @property
    def recipes(self) -> list[Recipe]:
        """None are worth trying if most rows are in rare clusters, or if the table is wide."""
        base = self.plain.members[0]
        n_numbers = sum(column.kind != Kind.CATEGORY for column in base.schema.features)
        mostly_rare = np.average(self.plain.rare, weights=base.mixture.sizes) > 0.5
        return [] if mostly_rare or n_numbers > training.MAX_NUMBERS else list(RECIPES)

    def completed(self) -> np.ndarray:
        """Return the masked rows with a first guess in each gap."""
        if not (self.blind and self.recipes):
            return self.plain.settled(self.expected, self.masked)
        rows, rng = (self.masked, self._first_weights), np.random.default_rng(self.seed)
        member = training.started(self.plain.members[0], RECIPES[0], self.features, *rows, rng)
        member = training.improved(member, RECIPES[0], *rows, BLIND_STEPS)
        return self.plain.settled(member.expected(self.masked), self.masked)

    def attempt(self, recipe: Recipe, completed: np.ndarray) -> Attempt:
        base, rng = self.plain.members[0], np.random.default_rng([self.seed, recipe.n_components])
        weights = self._first_weights
        member = training.started(base, recipe, self.features, completed, weights, rng)
        member = training.improved(member, recipe, self.masked, weights, TRIAL_STEPS)
        return Attempt(member, member.expected(self.masked, squares=True))

    @property
    def _first_weights(self) -> np.ndarray:
        return self.weights[: len(self.masked)]

    def weigh(self, *attempts: Attempt) -> Stack:
        """Find the average with the least squared error in the hidden cells."""
        support, truth = self.plain.support, self.features[: len(self.masked)]
        spans = level_spans(self.plain.members[0].schema)
        hidden, relative = np.isnan(self.masked) & ~np.isnan(truth), support.relative(truth)
        numbers = hidden & ~np.isin(np.arange(hidden.shape[1]), list(spans))
        (rows, features), roots = np.nonzero(numbers), np.sqrt(self._first_weights)
        spreads = np.ma.masked_invalid(relative).std(axis=0).filled(1) + 1e-12

        def misses(own: Expected) -> np.ndarray:
            steps = own.moments[0][numbers].clip(0, 2) - relative[numbers]
            parts = [steps / spreads[features] * roots[rows]]
            for f, span in spans.items():
                levels = truth[hidden[:, f], f, None] == np.arange(span.stop - span.start)
                steps = own.chances[hidden[:, f], span] - levels
                parts.append((steps * roots[hidden[:, f], None]).ravel())
            return np.concatenate(parts)

        expected = [self.expected, *(attempt.expected for attempt in attempts)]
        errors = np.array([misses(own) for own in expected])
        products = errors @ errors.T + 1e-12 * np.eye(len(errors))
        products /= products.diagonal().min()
        ridge = RIDGE / np.sqrt(1 + errors.shape[1])
        everyone = list(range(self.blind and len(errors) > 1, len(errors)))
        kept = _worthwhile(products, everyone) if len(self.features) > TRIAL_ROWS else everyone
        weights = _stacked(products, kept, ridge)
        raw = [1 + place for place, recipe in enumerate(self.recipes) if not recipe.warped]
        draw_weights = _stacked(products, raw or [0], ridge)
        if not self.blind and draw_weights @ products @ draw_weights > BLURRED * products[0, 0]:
            draw_weights = _stacked(products, [0], ridge)
        mean, square = np.tensordot(weights, [own.moments[:, numbers] for own in expected], 1)
        ratios = np.minimum(
            (mean - relative[numbers]) ** 2 / np.maximum(square - mean**2, 1e-30), 25
        )
        sums, counts = (np.bincount(features, own, len(spreads)) for own in (ratios, None))
        usual = (sums.sum() + 50) / (counts.sum() + 50)
        return Stack(weights, draw_weights, (sums + 50 * usual) / (counts + 50))

    def finish(self, place: int, attempt: Attempt, stack: Stack) -> Member | None:
        """Refit the attempt at `recipes[place]` to all the sample, if it has a weight."""
        if not stack.weights[1 + place] + stack.draw_weights[1 + place]:
            return None
        recipe, (least, most) = self.recipes[place], FINAL_STEPS
        most = most if stack.draw_weights[1 + place] else least
        steps = min(max(FINAL_CELLS // self.features.size, least), most)
        return training.improved(attempt.member, recipe, self.features, self.weights, steps)

    def mender(self, stack: Stack, *finished: Member | None) -> Mender:
        everyone = (self.plain.members[0], *finished)
        kept = [member is not None for member in everyone]
        members = tuple(member for member in everyone if member is not None)
        drawing = stack.draw_weights[kept] > 0
        drawing[0] |= self.plain.rare.any()
        radii = [
            self._zero_radii(member) if draws else self.plain.zero_radii[0]
            for member, draws in zip(members, drawing, strict=True)
        ]
        return replace(
            self.plain,
            members=members,
            weights=stack.weights[kept],
            draw_weights=stack.draw_weights[kept],
            inflation=stack.inflation,
            zero_radii=np.array(radii),
            relations=relations_of(self.features, members[0].schema, self.plain.support),
        )

    def _zero_radii(self, member: Member) -> np.ndarray:
        """Return how near to 0 a draw must be to become 0, so that as many are as in the data."""
        support, features = self.plain.support, self.features
        n_zeros, radii = (features == 0).sum(axis=0), np.zeros(features.shape[1])
        often = n_zeros > ZERO_SHARE * (features == features).sum(axis=0)
        if not (often := often & (np.diff(support.starts) == 0)).any():
            return radii
        rng = np.random.default_rng(self.seed)
        truth = features[np.arange(_n_trial_rows(features, 2 * TRIAL_ROWS)) % len(features)]
        hidden = often & (rng.random(truth.shape) < max(HIDDEN_SHARE, 1 / often.sum()))
        masked = np.where(hidden, np.nan, truth)
        drawn = support.settle(member.drawn(masked, 1e3 * self.plain.n_known, rng, rng), masked)
        tried = hidden & (truth == truth)
        n_tried, ordered = tried.sum(axis=0), np.sort(np.where(tried, abs(drawn), np.inf), axis=0)
        places = (tried & (truth == 0)).sum(axis=0) * (n_tried - 1) // np.maximum(n_tried, 1)
        np.copyto(radii, ordered[places, np.arange(len(radii))], where=n_tried > 0)
        return radii


def _n_trial_rows(features: np.ndarray, most: int) -> int:
    return min(most, max(WIDE_ROWS, FINAL_CELLS // features.shape[1]))


def _is_blind(plain: Mender, features: np.ndarray) -> bool:
    base, gaps = plain.members[0], np.isnan(features)
    _, owners, sizes = np.unique(
        base.mixture.near(base.rows(features)).likeliest, return_inverse=True, return_counts=True
    )
    seen = np.zeros((len(sizes), gaps.shape[1]))
    np.add.at(seen, owners, ~gaps)
    unseen = (seen < SEEN_SHARE * sizes[:, None]) & (sizes >= MIN_GROUP_ROWS)[:, None]
    for f, rows in plain.scope.inapplicable(features).items():
        gaps[rows, f] = False
    return bool((gaps & unseen[owners]).sum() > BLIND_SHARE * gaps.sum())


def _stacked(products: np.ndarray, chosen: list[int], ridge: float) -> np.ndarray:
    """Return the weights w ≥ 0 of the chosen, with the sum 1, that minimise wᵀ (P + ridge I) w."""
    from scipy.optimize import nnls  # which is slow to import, and which applying a model spares

    own = products[np.ix_(chosen, chosen)]
    root = np.linalg.cholesky(own + np.diag(ridge + 1e-9 * own.diagonal()))
    weights = np.zeros(len(products))
    weights[chosen] = nnls(root.T, np.linalg.solve(root, np.ones(len(chosen))))[0]
    weights[weights < 0.02 * weights.sum()] = 0
    return weights / weights.sum()


def _worthwhile(products: np.ndarray, everyone: list[int]) -> list[int]:
    """Add mixtures one at a time, the most useful first, while they gain `MIN_GAIN`."""
    chosen, least = list[int](), np.inf
    while rest := [m for m in everyone if m not in chosen]:
        errors = [(w := _stacked(products, [*chosen, m], 0)) @ products @ w for m in rest]
        if min(errors) > (1 - MIN_GAIN) * least:
            break
        chosen, least = [*chosen, rest[np.argmin(errors)]], min(errors)
    return chosen
