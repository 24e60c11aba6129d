"""The generated tables are what the benchmarks say they are."""

import numpy as np
import pandas as pd
import pytest

from jobs.accuracy.tables import TUNING
from jobs.synthetic import class_gaussians, correlated


def test_correlated_clusters_are_far_apart_and_each_has_its_own_shape():
    X, truth = correlated(6000, 11, 3, seed=1)
    assert X.dtype == np.float32
    assert np.isnan(X).mean() == pytest.approx(0.25, abs=0.01)
    groups = pd.DataFrame(X).groupby(truth)
    offsets = (X[:, None] - groups.mean().to_numpy()) / groups.std().to_numpy()
    assert np.mean(np.nansum(offsets**2, axis=2).argmin(axis=1) == truth) > 0.999
    first, second, _ = groups.corr().to_numpy().reshape(3, 11, 11)
    assert abs(first - second).max() > 0.5


def test_class_gaussians_keep_the_moments_of_each_class():
    X, truth = class_gaussians("iris", 60_000, seed=1)
    values, classes = TUNING["iris"]()
    drawn, real = pd.DataFrame(X).groupby(truth), pd.DataFrame(values).groupby(classes)
    np.testing.assert_allclose(drawn.mean(), real.mean(), atol=0.02)
    np.testing.assert_allclose(drawn.cov(), real.cov(), atol=0.02)
