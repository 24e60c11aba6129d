import re

import numpy as np
import pandas as pd
import pytest

from flatdist import FlatClustering, Flats
from flatdist.model import tally
from flatdist.model.profiles import Profiles

SIZES = [300, 200, 100]
GROUP = np.repeat(range(3), SIZES)


def summary_of(columns, **options):
    """Describe three clear groups by some columns. Those that make the groups are left out."""
    table = pd.DataFrame(columns)
    rng = np.random.default_rng(0)
    for j in range(3):
        table[f"x{j}"] = rng.normal(size=len(GROUP)) + 30 * (j == GROUP)
    model = FlatClustering(3, column_weights=dict.fromkeys(columns, 1e-3)).fit(table, **options)
    assert np.equal(model.labels_, GROUP).mean() > 0.99 or options
    return model.summary()


def test_a_middle_group_is_said_to_lie_between():
    score = np.random.default_rng(0).normal([50, 70, 90], 2, (200, 3)).ravel()
    said = FlatClustering(3).fit(pd.DataFrame({"score": score})).summary().sort_values("score")
    found = said["description"].str.extract(r"^(\S+) score \(about (\S+)\)$")
    assert found[0].tolist() == ["low", "mid-range", "high"]
    assert found[1].astype(float).tolist() == pytest.approx([50, 70, 90], abs=0.6)


def test_a_small_group_beside_a_large_one_is_not_low_if_it_lies_between():
    size = np.random.default_rng(0).normal(np.array([40, 10, 18])[GROUP], 1)
    table = pd.DataFrame({"size": np.r_[size, size[:300] + 0.01, size[:300] - 0.01]})
    said = FlatClustering(3).fit(table).summary()["description"]
    assert said.str.split().str[0].tolist() == ["high", "low", "mid-range"]


@pytest.mark.parametrize(("known", "named"), [(7, False), (40, True)])
def test_a_trait_needs_enough_values_and_says_how_many_it_has(known, named):
    sex = np.where(GROUP > 0, "M", np.where(np.arange(600) < known, "F", None))
    run = FlatClustering(3).fit(pd.DataFrame({"sex": sex, "x": GROUP + np.arange(600) / 6e3}))._run
    said = Profiles(run.model, run.tally).table(np.ones(3)).set_index("rows")["description"][300]
    assert ("sex is F" in said) == (f"(100%; known for {known} of 300)" in said) == named


def test_a_notebook_shows_plain_numbers_whole_descriptions_and_the_outliers(people, page):
    table = people[0].drop(columns="code").assign(income=lambda own: 4 * own["income"])
    table.loc[0, "height"] = 1e4
    model = FlatClustering().fit(table.rename(columns={"ratio": "<b>"}).replace("Åby", "<b>"))
    page.set_viewport_size({"width": 500, "height": 600})
    page.set_content(model.summary()._repr_html_())
    text = page.inner_text("body")
    assert re.search(r"\b12,\d{3}\b", text)
    assert "1 outlier;" in text
    assert model.summary()["description"][0] in text
    assert page.locator("b").count() == 0
    assert page.locator(".words").first.bounding_box()["width"] > 300


def test_close_values_get_the_digits_that_tell_them_apart():
    latitude = np.random.default_rng(0).normal([51.501, 51.504], 0.0002, (200, 2)).ravel()
    said = FlatClustering(2).fit(pd.DataFrame({"latitude": latitude})).summary()["description"]
    values = said.str.extract(r"about (\S+)\)")[0].astype(float)
    assert sorted(values) == pytest.approx([51.501, 51.504], abs=1e-4)


def test_yes_or_no_is_a_share_and_a_minority_is_not_called_typical():
    order = np.arange(len(GROUP))
    animation = ((GROUP == 2) & (order % 10 < 4)).astype(int)
    race = np.where((GROUP == 1) & (order % 100 < 38), "Other", "White")
    said = summary_of({"animation": animation, "race": race}).set_index("rows")
    assert "race is more often Other (38% against 0%)" in said["description"][200]
    assert "animation is more often 1 (40% against 0%)" in said["description"][100]
    assert said["race"].eq("White").all()
    assert not said["description"].str.contains("restate").any()


def test_an_amount_that_is_mostly_zero_is_not_called_high_at_zero():
    debt = np.where((GROUP == 2) & (np.arange(600) % 10 < 4), np.arange(600) * 1.5, 0)
    said = summary_of({"debt": debt})["description"][2]
    assert float(re.search(r"often high debt \(a quarter at (\S+) or above", said)[1]) > 750


def test_row_weights_shape_shares_and_typical_values():
    size = np.linspace(0, 1, 100)[np.arange(600) % 100]
    weights = np.where(size > 0.8, 36, 1) * np.where(GROUP == 2, 10, 1)
    said = summary_of({"size": size}, sample_weight=weights)
    assert said["rows"].tolist() == [100, 300, 200]
    assert said["share"].tolist() == pytest.approx([10 / 15, 3 / 15, 2 / 15])
    assert said["size"].tolist() == pytest.approx([0.89] * 3, abs=0.01)


def test_small_samples_of_many_columns_name_few_that_do_not_differ(monkeypatch):
    monkeypatch.setattr(tally, "CLUSTER_ROWS", 20)
    X = np.random.default_rng(0).normal(size=(600, 110))
    X[:, :10] += 10 * GROUP[:, None]
    run = FlatClustering().fit(X)._run
    assert run.tally.sizes.tolist() == pytest.approx(SIZES, abs=5)
    named = Profiles(run.model, run.tally).strengths > 0
    assert named[:10].mean() > 0.6
    assert named[10:].mean() < 0.02


def test_general_flats_are_described_by_their_likeliest_points():
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0, 0, 0], [20, -20, 20, 5]])
    directions = rng.normal(size=(300, 1, 4))
    origins = (
        centres.repeat([200, 100], axis=0) + rng.normal(0, 0.3, (300, 4)) + 9 * directions[:, 0]
    )
    said = FlatClustering().fit(Flats.from_basis(origins, directions)).summary()
    assert said.iloc[:, 4:].to_numpy() == pytest.approx(centres, abs=0.3)
