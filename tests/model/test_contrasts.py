import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flatdist.model import contrasts as module
from flatdist.model.contrasts import Strata, contrasts


@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(1, 30), st.sampled_from([0, 0.3, 0.9]))
def test_contrasts_are_those_of_all_pairs_of_rows(seed, k, n_values, missing):
    rng = np.random.default_rng(seed)
    places = rng.permutation(np.r_[np.arange(k), rng.integers(k, size=40)])
    X = rng.integers(n_values, size=(len(places), 5)) - 2.5
    X[rng.random(X.shape) < missing] = np.nan
    strata = Strata.of(places, rng.random(len(X)), 1 + 100 * rng.random(k), np.full(k, 1000))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "CHUNK_CELLS", 2 * len(X))
        found = contrasts(X, np.arange(5) % 2 == 0, strata)
    weights = strata.weights * strata.shares[places]
    for f, c in np.ndindex(5, k):
        own, others = (np.isfinite(X[:, f]) & rows for rows in (places == c, places != c))
        x, y, v, w = X[own, f], X[others, f], weights[own], weights[others]
        assert found.present[f, c] == pytest.approx(v.sum() / strata.shares[c])
        if not (own.any() and others.any()):
            assert np.isnan(found.shift[f, c])
            assert np.isnan(found.median[f, c]) != own.any()
            continue
        v, w = v / v.sum(), w / w.sum()
        quartiles = np.quantile(x, [0.25, 0.5, 0.75], weights=v, method="inverted_cdf")
        assert [found.lower[f, c], found.median[f, c], found.upper[f, c]] == quartiles.tolist()
        assert found.shift[f, c] == pytest.approx(v @ np.sign(x[:, None] - y) @ w, abs=1e-9)
        if f % 2 == 0:
            here, there = (u @ (z[:, None] == np.unique(x)) for z, u in ((x, v), (y, w)))
            assert found.mode[f, c] == np.unique(x)[here.argmax()]
            assert found.marker_share[f, c] == pytest.approx(v @ (x == found.marker[f, c]))
            excess = found.marker_share[f, c] - found.marker_elsewhere[f, c]
            assert excess == pytest.approx((here - there).max(), abs=1e-9)
