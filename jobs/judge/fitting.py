"""Fit the judge's weights to hearings of labelled cases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from flatdist.columns.audit import audit
from flatdist.execution.scheduler import compute, locally
from flatdist.execution.search import Search
from flatdist.execution.table import constant
from flatdist.mixture.sample import without_copies
from flatdist.model.model import encoded
from flatdist.model.pool import POOL_ROWS, Pool, surveyed
from flatdist.model.settings import Settings
from flatdist.selection import judge
from flatdist.selection.agreement import adjusted_rand
from flatdist.selection.borders import Measures
from flatdist.storage.records import Scratch
from jobs.judge.sets import Case

#: How much each group of cases counts in all. The five patterns of gaps share one.
SHARES = {"mixed": 1.5, "more": 0.5, "numeric": 1, "large": 1.2, "shapes": 1.5}
SHARES |= {"obvious": 0.5, "drawn": 1.2}
PATTERN_SHARE = 0.2
#: What the exact number of clusters is worth beside the ARI, where the answer is beyond dispute.
EXACT = 0.1
#: The penalty on the squared weights of standardised terms.
RIDGE = 3e-4
#: The loss from splitting a cloud, at which about 5% of the drawn ones are split. That from
#: missing groups is their ARI, twice over if they are real.
FALSE_ALARM = 0.2


class Heard(NamedTuple):
    """One case's candidates."""

    group: str
    name: str
    k: int
    counts: np.ndarray
    #: The ARI of each with the best accepted answer, and the (m, m) ARI between them.
    scores: np.ndarray
    agreement: np.ndarray
    terms: pd.DataFrame
    measures: list[Measures]
    tests: judge.Tests

    @property
    def rewards(self) -> np.ndarray:
        exact = (self.counts == self.k) & (self.scores >= 0.9)
        return self.scores + EXACT * exact * (self.group in ("obvious", "drawn"))

    def expected(self, weights: pd.Series) -> np.ndarray:
        return self.agreement @ softmax(self.terms[weights.index] @ weights)

    def winner(self, weights: pd.Series) -> int:
        return int(self.expected(weights).argmax())

    def signs(self, weights: pd.Series) -> dict[str, float]:
        scores = self.expected(weights)
        return judge.signs(self.measures, scores, self.agreement[scores.argmax()], self.tests)


def searched(case: Case) -> tuple[Search, np.ndarray]:
    """Search a pool's worth of rows in one round. Also return the place of each in the table."""
    rows = np.random.default_rng(0).permutation(len(case.table))[:POOL_ROWS]
    block = case.table.iloc[rows]
    pool = Pool.of(block, None, len(block), schema := audit(surveyed(block)), Settings())
    everyone = encoded(schema.read(block), schema, pool.encoding)
    sample = replace(pool.sample, rows=everyone, weights=np.ones(len(rows), np.float32))
    kept = without_copies(sample.rows)
    return Search.of(constant(sample[kept]), "dbscan", 0, Scratch()), rows[kept]


def hear(case: Case) -> Heard:
    with locally(threads=False):
        search, rows = searched(case)
        space, graph, hearing = compute([search.space, search.graph, search.hearing])
    comparisons, (labels, _, costs) = hearing.comparisons(0, 1), hearing.candidates
    terms = judge.terms(hearing.measures, comparisons, costs, space.flats.shape[-1])
    answers = [own[rows[space.numbers]] for own in case.answers]
    scores = [max(adjusted_rand(a[a > 0], own[a > 0]) for a in answers) for own in labels]
    return Heard(
        case.group,
        case.name,
        case.k,
        search.verdict.counts,
        np.array(scores),
        np.float32([own.agreement for own in comparisons]),
        pd.DataFrame(terms),
        hearing.measures,
        hearing.tests(space, graph),
    )


def case_weights(cases: Sequence[Heard]) -> np.ndarray:
    groups = pd.Series([case.group for case in cases])
    weights = groups.map(SHARES).fillna(PATTERN_SHARE) / groups.map(groups.value_counts())
    return (weights / weights.sum()).to_numpy()


def fit_weights(cases: Sequence[Heard], names: Sequence[str]) -> pd.Series:
    """Maximise the mean reward of a candidate that is drawn by the judge's probabilities."""
    cases = [case for case in cases if case.k > 1]
    terms = np.vstack([(own := case.terms[[*names]].to_numpy()) - own.mean(0) for case in cases])
    lengths, spreads = np.array([len(case.counts) for case in cases]), terms.std(axis=0)
    starts, rewards = lengths.cumsum() - lengths, np.concatenate([c.rewards for c in cases])
    terms, weights = terms / spreads, case_weights(cases)

    def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        odds = terms @ slopes
        chances = np.exp(odds - np.maximum.reduceat(odds, starts).repeat(lengths))
        chances /= np.add.reduceat(chances, starts).repeat(lengths)
        means = np.add.reduceat(chances * rewards, starts)
        rise = weights.repeat(lengths) * chances * (rewards - means.repeat(lengths))
        return RIDGE * slopes @ slopes - weights @ means, 2 * RIDGE * slopes - rise @ terms

    return pd.Series(minimize(loss, np.zeros(len(names)), jac=True).x / spreads, names)


def fit_group_weights(cases: Sequence[Heard], weights: pd.Series) -> pd.Series:
    signs, grouped = (
        pd.DataFrame(c.signs(weights) for c in cases),
        np.array([c.k > 1 for c in cases]),
    )
    losses = [
        max(c.scores[c.winner(weights)], 0) * (1 + (c.group not in ("drawn", "obvious")))
        for c in cases
    ]
    signs = signs.drop(columns="constant")
    fit = LogisticRegression(C=10).fit(
        signs / signs.std(), grouped, np.where(grouped, losses, FALSE_ALARM)
    )
    return pd.Series({"constant": fit.intercept_[0], **(fit.coef_[0] / signs.std())})


def cross_validated(cases: Sequence[Heard], names: Sequence[str], n_folds: int = 4) -> pd.Series:
    """Return each group's mean ARI of the winners, by weights fitted to tables of other names."""
    cases = [case for case in cases if case.k > 1]
    tables = [c.name if c.group == "drawn" else c.name.split()[0] for c in cases]
    folds, scores = pd.factorize(np.array(tables))[0] % n_folds, np.empty(len(cases))
    for fold in range(n_folds):
        weights = fit_weights([c for c, f in zip(cases, folds, strict=True) if f != fold], names)
        for i in np.flatnonzero(folds == fold):
            scores[i] = cases[i].scores[cases[i].winner(weights)]
    by_group = pd.Series(scores).groupby([c.group if c.group in SHARES else "gaps" for c in cases])
    return pd.Series({"all": case_weights(cases) @ scores, **by_group.mean()})
