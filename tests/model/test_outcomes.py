import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from flatdist import FlatClustering, FlatdistError
from flatdist.model.outcomes import Outcomes


def estimates(frame, labels, weights=None, cut=0):
    outcomes, parts = Outcomes.of(frame, np.unique(labels[labels >= 0])), []
    for rows in (slice(cut), slice(cut, None)):
        parts.append(
            outcomes.sums(frame[rows], labels[rows], None if weights is None else weights[rows])
        )
    return {own.name: own for own in outcomes.estimates(sum(parts))}


def test_intervals_are_students_and_wilsons_in_any_blocks():
    rng = np.random.default_rng(0)
    labels = rng.choice([-2, -1, 3, 7], 200)
    frame = pd.DataFrame({"t": 1e9 + rng.normal(size=200), "dead": rng.random(200) < 0.2})
    frame["arm"] = rng.choice(["a", "b", None], 200)
    frame.loc[::7, "t"] = np.nan
    found = estimates(frame, labels, cut=77)
    assert [own.measure for own in found.values()] == ["mean", "share", "share", "share"]
    for place, label in enumerate([3, 7]):
        own = frame[labels == label]
        expected = {
            "t": stats.ttest_1samp(own["t"].dropna(), 0).confidence_interval(),
            "dead": stats.binomtest(own["dead"].sum(), len(own)).proportion_ci(method="wilson"),
            "arm=b": stats.binomtest((own["arm"] == "b").sum(), own["arm"].count()).proportion_ci(
                method="wilson"
            ),
        }
        for name, ends in expected.items():
            ours = found[name].low[place], found[name].high[place]
            assert ours == pytest.approx(ends, abs=1e-5, rel=0)
        assert found["t"].rows[place] == own["t"].count()


def test_weighted_intervals_hold_the_truth_95_times_in_100():
    rng, labels = np.random.default_rng(0), np.arange(2000).repeat(150)
    # A stratum that is 80% of the population and half of the sample has four times the weight.
    common = rng.random(len(labels)) < 0.5
    frame = pd.DataFrame(
        {"x": rng.normal(2 * common), "y": rng.random(len(labels)) < 0.1 + 0.3 * common}
    )
    found = estimates(frame, labels, np.where(common, 4.0, 1.0))
    for name, truth in (("x", 1.6), ("y", 0.34)):
        assert 0.925 < ((found[name].low < truth) & (truth < found[name].high)).mean() < 0.975


@pytest.fixture
def fitted(people):
    table = people[0].drop(columns="code").assign(stay=np.arange(150) % 7 + 3.5 * people[1])
    table.index = table.index[::-1]
    return table, FlatClustering(kinds={"stay": "ignored"}).fit(table)


def test_outcomes_come_by_name_or_by_row(fitted):
    table, model = fitted
    named = model.summary(["stay"])
    assert list(named)[3:9] == [
        "description",
        "stay mean",
        "stay low",
        "stay high",
        "stay rows",
        "height",
    ]
    assert named["stay mean"].tolist() == pytest.approx(table["stay"].groupby(model.labels_).mean())
    plain = table["stay"].reset_index(drop=True)
    for outcomes in ("stay", table["stay"], table[["stay"]]):
        pd.testing.assert_frame_equal(model.summary(outcomes), named)
    assert model.summary(plain.to_numpy())["outcome mean"].equals(named["stay mean"])
    assert "stay mean" not in model.summary()


def test_a_guess_counts_by_its_confidence():
    rng, group = np.random.default_rng(0), np.arange(900) % 2
    table = pd.DataFrame(rng.normal(size=(900, 6)) + 5 * group[:, None] * [1, 1, 1, 1, 0, 0])
    table.iloc[:300, :4] = np.nan
    model = FlatClustering(2).fit(table)
    found = model.summary(group.astype(float))["outcome share"]
    own = [model.labels_ == label for label in (0, 1)]
    weighed = [np.average(group[rows], weights=model.confidence_[rows]) for rows in own]
    assert found.tolist() == pytest.approx(weighed)
    assert np.ptp(found) > np.ptp([group[rows].mean() for rows in own]) + 0.05


def test_a_large_lazy_fit_compares_all_rows():
    rng, group = np.random.default_rng(0), np.arange(9000) % 3 // 2
    frame = pd.DataFrame(rng.normal(size=(9000, 4)) + 9 * group[:, None], columns=list("abcy"))
    lazy = dd.from_pandas(frame, npartitions=3)
    model = FlatClustering().fit(lazy[list("abc")])
    labels = np.asarray(model.labels_)
    expected = frame["y"].groupby(labels).agg(["mean", "count"]).loc[0:]
    assert model.summary(lazy["y"])[["y mean", "y rows"]].to_numpy() == pytest.approx(
        expected.to_numpy()
    )


def test_row_weights_count_in_outcomes(fitted):
    table, model = fitted
    weights = 1 + np.arange(150) % 7
    model.fit(table, sample_weight=weights)
    expected = np.bincount(model.labels_, weights * table["stay"]) / np.bincount(
        model.labels_, weights
    )
    for outcomes in ("stay", table["stay"]):
        assert model.summary(outcomes)["stay mean"].tolist() == pytest.approx(expected)


def test_what_cannot_be_compared_is_refused(fitted, tmp_path):
    table, model = fitted
    for outcomes, message in [
        ("nope", "no column 'nope'.*'stay'"),
        (["height"], "shaped the clusters"),
        (table["stay"][:9], "has 9 rows, and 150 were fitted"),
        (table["stay"].sort_values(), "another order"),
        (np.datetime64("2020") + np.arange(150), "neither numbers nor levels"),
        (np.full(150, np.inf), "infinity"),
    ]:
        with pytest.raises(FlatdistError, match=message):
            model.summary(outcomes)
    model.save(tmp_path / "m.npz")
    with pytest.raises(FlatdistError, match="loaded model has no rows"):
        FlatClustering.load(tmp_path / "m.npz").summary("stay")
