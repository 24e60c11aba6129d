import numpy as np
import pandas as pd
import pytest

from jobs.imputation import coverage, errors
from jobs.imputation.__main__ import main


def test_a_gap_that_is_left_counts_as_the_usual_value():
    complete = pd.DataFrame({"x": [0.0, 2, 0, 2], "y": [*"aaab"]})
    table = complete.mask(np.arange(4)[:, None] >= [2, 2])
    assert errors.errors(complete, table, table) == {"numbers": 1, "categories": 0.5}
    assert errors.errors(complete, table, complete) == {"numbers": 0, "categories": 0}


def test_pooling_adds_the_spread_between_tables():
    rng = np.random.default_rng(0)
    tables = [pd.DataFrame(rng.normal(size=(400, 2))) for _ in range(300)]
    assert coverage.pooled(tables)[1] == pytest.approx(1.96 * np.sqrt(2 / 400), rel=0.08)


def test_the_suites_run_beside_their_peers():
    fills = main(["mixed", "--peers", "--only", "penguins"]).loc["mean"]
    assert fills["numbers", "flatdist"] < fills["numbers", "miceforest"] < 1
    intervals = main(["coverage", "--seeds", "2", "--only", "bodies"])
    assert intervals.loc["mean", ("coverage", "flatdist")] >= 0.5
