"""The script that fits and scores the judge, on a few drawn tables."""

import numpy as np
import pandas as pd
import pytest

from flatdist.selection import judge
from jobs.judge import drawn, fitting, scoring
from jobs.judge.sets import Case


def cases(families, group, n):
    for number, (name, family) in enumerate(families.items()):
        table, groups = drawn.draw(family, np.random.default_rng(number), n)
        yield Case(group, name, table, [groups])


def test_fitted_weights_choose_better_than_none_and_tell_groups_from_clouds():
    both = [*cases(drawn.GROUPS, "drawn", 500), *cases(drawn.CLOUDS, "clouds", 500)]
    heard = [fitting.hear(case) for case in both]
    weights, grouped = fitting.fit_weights(heard, [*judge.WEIGHTS]), [h for h in heard if h.k > 1]
    fitted, blind = (
        np.mean([h.scores[h.winner(w)] for h in grouped]) for w in (weights, 0 * weights)
    )
    assert fitted > blind + 0.1
    signs = fitting.fit_group_weights(heard, weights)
    assert list(signs.index) == [*judge.GROUP_WEIGHTS]
    odds = pd.DataFrame(h.signs(weights) for h in heard) @ signs
    assert np.mean((odds > 0) == [h.k > 1 for h in heard]) > 0.8


@pytest.mark.parametrize("stage", scoring.STAGES)
def test_far_groups_are_found_without_any_one_stage(stage):
    truth = np.arange(300) % 3
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)) + 9 * np.eye(4)[truth])
    row = scoring.scored(Case("drawn", "far", table, [truth + 1]), stage, stage == "nothing")
    assert scoring.means([row]).loc[("drawn", "all"), "right"] == 1
