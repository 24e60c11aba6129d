import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal


@pytest.fixture
def table(cli, people):
    table = people[0].assign(note=np.where(np.arange(150) < 5, np.arange(150) / 3, np.nan))
    table.to_csv("t.csv", index=False)
    cli("cluster", "t.csv", "--out", "run")
    return table


def test_mend_says_what_it_left_and_fills_only_the_chosen_columns(cli, table):
    said = cli("mend", "run", "t.csv", "--out", "all.csv")
    assert "Gaps left empty (145): 145 in 'note', as it is nearly empty." in said
    said = cli("mend", "run", "t.csv", "--out", "some.csv", "--columns", "HEIGHT")
    assert "left" not in said
    expected = pd.read_csv("t.csv").assign(height=pd.read_csv("all.csv")["height"])
    pd.testing.assert_frame_equal(pd.read_csv("some.csv"), expected)
    assert "identifies rows" in cli(
        "mend", "run", "t.csv", "--out", "x.csv", "--columns", "code", fails=True
    )


def test_draws_are_numbered_files_that_differ_in_the_gaps(cli, table):
    assert "m-01.csv to m-10.csv" in cli("mend", "run", "t.csv", "--out", "m.csv", "--draws", 10)
    first, last = (pd.read_csv(f"m-{number}.csv")["income"] for number in ("01", "10"))
    assert_array_equal(first != last, table["income"].isna())
    os.remove("m-01.csv")
    assert "m-02.csv already exists" in cli(
        "mend", "run", "t.csv", "--out", "m.csv", "--draws", 10, fails=True
    )
    assert not os.path.exists("m-01.csv")


def test_predict_warns_when_new_rows_look_different(cli, table):
    table.assign(income=100 * table["income"]).to_csv("cents.csv", index=False)
    assert "warning" not in cli("predict", "run", "t.csv", "--out", "same.csv")
    assert "'income' lie outside" in cli("predict", "run", "cents.csv", "--out", "other.csv")
