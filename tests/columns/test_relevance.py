"""Which columns count. Each test is a rate over seeds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2_contingency

from flatdist.columns import relevance as module
from flatdist.columns.relevance import relevance, without_copied_columns
from jobs.synthetic import with_gaps

N = 1500


def related(rng, d=4):
    return rng.normal(size=(N, d)) + 3 * rng.integers(2, size=(N, 1))


def rate(holds):
    return np.mean([holds(np.random.default_rng(seed)) for seed in range(30)])


def test_the_strength_is_pearsons_chi_squared_beyond_chance():
    rng = np.random.default_rng(0)
    a = rng.integers(3, size=N)
    b = np.where(rng.random(N) < 0.5, a, rng.integers(4, size=N))
    test = chi2_contingency(np.histogram2d(a, b, (3, 4))[0])
    found = module._tests([a * 1.0, b * 1.0], np.arange(2)).found
    assert_allclose(found, (test.statistic - test.dof) / N, rtol=1e-4)


@pytest.mark.parametrize("dummies", [False, True])
def test_an_unrelated_category_does_not_count_and_a_related_one_does(dummies):
    def holds(rng):
        values, shop = related(rng), rng.integers(4, size=(N, 1))
        codes = np.c_[values[:, 0] > 1.5, shop == np.arange(4) if dummies else shop]
        weights = relevance(with_gaps(values, 0.2), codes * 1.0).weights
        return weights[:5].min() > 0.5 and not weights[5:].any()

    assert rate(holds) >= 0.9


def test_noise_does_not_count_but_a_lone_column_with_a_valley_does():
    def holds(rng):
        values = rng.normal(size=(N, 20))
        values[:, 0] += 6 * rng.integers(2, size=N)
        return np.flatnonzero(relevance(values, np.empty((N, 0))).weights).tolist() == [0]

    assert rate(holds) >= 0.9


def test_zeros_are_gaps_only_where_they_tell_nothing():
    def holds(rng):
        values = related(rng)
        values[rng.random(N) < 0.4, 0] = values[values[:, 3] < 1, 1] = 0
        blanks = relevance(np.float32(values), np.empty((N, 0))).blanks
        return blanks[0] == 0 and np.isnan(blanks[1:]).all()

    assert rate(holds) >= 0.9


def test_columns_count_while_there_are_too_few_rows_to_tell():
    def holds(rng):
        values = np.c_[related(rng), rng.normal(size=(N, 9))][:60]
        return relevance(values, np.empty((60, 0))).weights.all()

    assert rate(holds) >= 0.9


def test_a_column_in_other_units_fills_the_first_and_is_blanked():
    values = related(np.random.default_rng(0))
    table = with_gaps(np.c_[values, 1.8 * values[:, 1] + 32], 0.2)
    found = without_copied_columns(table, 1000)
    known = ~np.isnan(table[:, [1, 4]]).all(axis=1)
    assert np.isnan(found[:, 4]).all()
    assert_allclose(found[known, 1], values[known, 1], atol=1e-4)
    assert_allclose(found[:, [0, 2, 3]], table[:, [0, 2, 3]])


def test_no_column_of_a_box_is_singled_out_for_a_valley():
    boxes = (np.random.default_rng(seed).random((4096, 10)) for seed in range(30))
    assert np.mean([relevance(box, box[:, :0]).weights.min() == 1 for box in boxes]) >= 0.9
