import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from flatdist import DBSCAN, FlatClustering, FlatdistError, Flats
from flatdist.dashboard.blobs import Blobs
from jobs.synthetic import flats_through_balls

X = Blobs(6, 3).rows(600)
NAMES = list("abcdef")
CONTAINERS = {
    "list": np.ndarray.tolist,
    "float64": np.float64,
    "column-major": np.asfortranarray,
    "masked": np.ma.masked_invalid,
    "flats": Flats.from_incomplete,
    "frame": lambda X: pd.DataFrame(X, columns=NAMES),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).convert_dtypes(),
    "arrow": lambda X: pd.DataFrame(X, columns=NAMES).convert_dtypes(dtype_backend="pyarrow"),
    "dask array": lambda X: da.from_array(X, (250, 4)),
    "unknown lengths": lambda X: da.from_array(X, 250)[da.ones(len(X), chunks=250, dtype=bool)],
    "dask frame": lambda X: dd.from_pandas(pd.DataFrame(X, columns=NAMES), 3),
    "zarr": lambda X: zarr.create_array({}, data=X, chunks=(250, 6)),
    "data array": xr.DataArray,
    "dataset": lambda X: pd.DataFrame(X, columns=NAMES).to_xarray(),
}


@pytest.fixture(scope="module")
def model():
    return FlatClustering().fit(X)


def unmet(estimator):
    """Weights shape a fit, but are not more rows: copies of a row would be more evidence."""
    return (
        {"check_sample_weight_equivalence_on_dense_data": unmet.__doc__}
        if isinstance(estimator, FlatClustering)
        else {}
    )


@parametrize_with_checks([FlatClustering(), DBSCAN()], expected_failed_checks=unmet)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_answers(model, name):
    data = CONTAINERS[name](X)
    own = FlatClustering().fit(data)
    assert_array_equal(own.labels_, model.labels_)
    assert_array_equal(own.predict(data), model.labels_)
    assert_allclose(np.asarray(own.predict_proba(data)), model.predict_proba(X), atol=1e-4)
    mended = own.mend(data)
    if name not in ("list", "masked", "flats", "zarr"):
        assert type(mended) is type(data)
    values = mended.to_dataframe() if name == "dataset" else mended
    units = np.nanstd(X, axis=0)  # float32 and float64 round differently
    assert_allclose(np.asarray(values, float) / units, model.mend(X) / units, atol=1e-3)


def test_labels_fall_by_size_and_centres_have_the_data_units(model):
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()
    means = [np.nanmean(X[model.labels_ == k], axis=0) for k in range(3)]
    assert_allclose((model.cluster_centers_ - means) / np.nanstd(X, axis=0), 0, atol=0.1)


def test_lazy_input_is_not_read_until_asked(model):
    def explode(block):
        raise RuntimeError("read")

    lazy = da.from_array(X, 200).map_blocks(explode, meta=X[:0])
    assert [f(lazy).shape for f in (model.predict, model.predict_proba, model.mend)] == [
        (600,),
        (600, 3),
        X.shape,
    ]


def test_too_few_values_differ_from_an_outlier():
    rows = np.random.default_rng(0).normal(size=(800, 4))
    rows[::2, :2] += 10
    new = [
        [np.nan] * 4,
        [np.nan, np.nan, np.nan, 0.1],
        [10, np.nan, np.nan, np.nan],
        [99, -99, 0, 0],
    ]
    model = FlatClustering().fit(rows)
    assert_array_equal(model.predict(new), [-2, -2, model.labels_[0], -1])
    assert_allclose(model.predict_proba(new)[0], 0.5, atol=0.01)


def test_mending_keeps_observed_bits_types_and_the_input(people):
    table, group = people
    table = table.set_axis(table.index[::-1] * 2).astype({"ratio": "float32", "town": "category"})
    table["count"] = table["income"].round().astype("Int64")
    table["flag"] = pd.array(np.where(table["score"].isna(), None, group > 0), "boolean")
    before = table.copy()
    mended, doubt = FlatClustering().fit(table).mend(table, return_std=True)
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_series_equal(mended.dtypes, table.dtypes)
    assert mended.notna().all(axis=None)
    for name in table:
        known = table[name].notna()
        pd.testing.assert_series_equal(mended[name][known], table[name][known], check_exact=True)
    assert_array_equal(mended["town"], np.array(["Åby", "Derby"])[group])
    assert_array_equal(mended["flag"], group > 0)
    assert_array_equal(doubt[["height", "score"]] > 0, table[["height", "score"]].isna())


def test_general_flats_are_mended_to_a_point_on_them():
    flats, _ = flats_through_balls([60, 40])
    model = FlatClustering().fit(flats)
    points = model.mend(flats)
    assert np.linalg.norm(points - model.cluster_centers_[model.labels_], axis=1).max() < 1.2
    assert_array_equal(model.predict(points), model.labels_)
    assert list(model.summary()["rows"]) == [60, 40]


def test_columns_match_by_name(people):
    table, model = people[0], FlatClustering().fit(people[0])
    shuffled = table.iloc[:, ::-1].assign(extra=1).rename(columns={"height": "HEIGHT"})
    assert_array_equal(model.predict(shuffled), model.labels_)
    assert_array_equal(model.mend(shuffled)["HEIGHT"], model.mend(table)["height"])
    with pytest.warns(UserWarning, match="lacks 'income'"):
        assert_array_equal(model.predict(table.drop(columns="income")), model.labels_)


def test_categories_alone_can_make_clusters():
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    levels = np.where(rng.random((600, 8)) < 0.1, rng.integers(3, size=(600, 8)), truth[:, None])
    table = pd.DataFrame(np.array([*"xyz"])[levels]).mask(rng.random((600, 8)) < 0.2)
    assert pd.crosstab(truth, FlatClustering().fit_predict(table)).max(axis=1).min() > 190


def test_the_summary_describes_and_its_display_escapes(people):
    model = FlatClustering().fit(people[0].rename(columns={"score": "<img src=x>"}))
    summary = model.summary()
    assert summary[["rows", "town"]].to_numpy().tolist() == [[90, "Åby"], [60, "Derby"]]
    assert summary["stability"].min() > 0.95
    assert "&lt;img" in model._repr_mimebundle_()["text/html"]
    assert "<img" not in model._repr_html_()


def test_with_dask_ml_before_and_around_it(model, client):
    from dask_ml.preprocessing import StandardScaler
    from dask_ml.wrappers import ParallelPostFit

    lazy = da.from_array(X, (200, 6))
    assert_array_equal(
        make_pipeline(StandardScaler(), FlatClustering()).fit_predict(lazy), model.labels_
    )
    wrapped = ParallelPostFit(FlatClustering()).fit(X)
    assert_array_equal(wrapped.predict(lazy), model.labels_)
    assert_allclose(wrapped.predict_proba(lazy).compute(), model.predict_proba(X), atol=1e-5)


def test_a_radius_that_keeps_no_pair_gives_no_cluster():
    model = FlatClustering(radius=1e-9).fit(np.random.default_rng(0).random((100, 4)))
    assert (model.n_clusters_, set(model.labels_)) == (0, {-1})
    assert model.summary().empty


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (X[:0], {}, "0 sample"),
        (X[:1], {}, "1 sample"),
        (X[0], {}, "Reshape"),
        (np.full((50, 3), np.nan), {}, "No column"),
        (np.ones((50, 3)), {}, "No column"),
        (np.r_[X, [[0, 0, -np.inf, 0, 0, 0]]], {}, "Row 600 has an infinity in column '2'"),
        (X, {"radius": -1}, "radius must be"),
        (X, {"tau": 0.5}, "tau must be"),
        (np.zeros((2_100_000, 1)), {"tau": 10**9}, "limit"),
        (X, {"stage": "kmeans"}, "stage must be"),
        (X[:4], {"n_clusters": 5}, "Lower n_clusters"),
    ],
)
def test_bad_input_is_refused_with_its_cause(data, settings, message):
    with pytest.raises(FlatdistError, match=message):
        FlatClustering(**settings).fit(data)


COLUMNS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.normal(size=n) + 1e4 * (rng.random(n) < 0.3),
    lambda rng, n: rng.standard_cauchy(n) ** 4 * 1e30,
    lambda rng, n: rng.integers(2, size=n),
    lambda rng, n: rng.poisson(0.1, n) * rng.lognormal(size=n),
    lambda rng, n: np.ones(n),
    lambda rng, n: rng.choice([*"ab"], n),
    lambda rng, n: rng.random(n) < 0.1,
]


@settings(max_examples=100, phases=[Phase.generate])
@given(
    st.integers(0, 10**6),
    st.sampled_from([2, 3, 5, 12, 40, 300]),
    st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=6),
    st.sampled_from([0, 0.3, 0.8]),
    st.sampled_from(
        [
            {},
            {"n_clusters": 2},
            {"radius": 1},
            {"stage": "deli"},
            {"tau": 1},
            {"radius": 2, "stage": "deli"},
        ]
    ),
)
@pytest.mark.filterwarnings("ignore:Left out", "ignore:The new rows", "ignore:.* left empty")
@pytest.mark.filterwarnings("error")
def test_any_small_table_gets_a_consistent_answer_or_a_clear_error(seed, n, columns, share, choice):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({f"c{j}": make(rng, n) for j, make in enumerate(columns)})
    table = table.mask(rng.random(table.shape) < share)
    try:
        model = FlatClustering(**choice).fit(table)
    except FlatdistError as error:
        refusal = str(error)
    else:
        check_consistent(model, table)
        return
    assert refusal.startswith(("No column can tell rows apart", "Fewer than two rows"))


def check_consistent(model, table):
    assert_array_equal(model.predict(table), model.labels_)
    assert set(model.labels_) - {-1, -2} == set(range(model.n_clusters_))
    assert -2 not in model.labels_[table.notna().all(axis=1)]
    assert np.isfinite(model.predict_proba(table)).all()
    assert np.isfinite(model.score_samples(table)).all()
    assert model.mend(table, return_std=True)[0].notna().sum().sum() >= table.notna().sum().sum()
    assert len(model.summary()) == model.n_clusters_
    assert model.evidence()["suggested"].sum() == 1
