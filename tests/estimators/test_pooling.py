from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from flatdist import FlatdistError, pool


def test_pooling_follows_barnard_and_rubin():
    rng, m, complete = np.random.default_rng(0), 5, 28
    estimates, variances = rng.normal(size=(m, 2)), rng.uniform(1, 2, (m, 2))
    between, within = 1.2 * estimates.var(axis=0, ddof=1), variances.mean(axis=0)
    old = (m - 1) * (1 + within / between) ** 2
    observed = (complete + 1) / (complete + 3) * complete * within / (within + between)
    dof = old * observed / (old + observed)
    results = [
        SimpleNamespace(params=pd.Series(q, [*"ab"]), bse=pd.Series(u**0.5, [*"ab"]), df_resid=28)
        for q, u in zip(estimates, variances, strict=True)
    ]
    found = pool(results)
    assert [*found.index] == [*"ab"]
    assert_allclose(found["dof"], dof)
    interval = stats.t.interval(0.95, dof, estimates.mean(axis=0), np.sqrt(within + between))
    assert_allclose(found[["low", "high"]].T, interval)
    ratio = between / within
    assert_allclose(found["missing_information"], (ratio + 2 / (dof + 3)) / (ratio + 1))
    assert_allclose(pool((estimates, variances), dof=complete), found)
    assert_allclose(pool((estimates, variances))["dof"], old)


def test_an_estimate_that_no_gap_touches_keeps_its_interval():
    found = pool(([3.0, 3.0], [4.0, 4.0])).iloc[0]
    assert_allclose(found[["high", "missing_information"]], [3 + 2 * 1.959964, 0], atol=1e-6)


@pytest.mark.parametrize("bad", [[], [1, 2, 3], ([1.0], [1.0]), ([1, 2], [1]), ([1, 2], [1, -1])])
def test_what_cannot_be_pooled_is_refused(bad):
    with pytest.raises(FlatdistError, match="pool"):
        pool(bad)
