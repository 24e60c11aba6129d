from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from flatdist import FlatdistError
from flatdist.dashboard.experiment import adjusted_rand_index, count_pairs
from flatdist.dashboard.plan import whole_numbers


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("1,500", (1500,)),
        (" 1,500, 30,000; 300,000 ", (1500, 30_000, 300_000)),
        ("1000,3000,", (1000, 3000)),
        ("500, 800", (500, 800)),
    ],
)
def test_values_of_tau_as_people_type_them(text, numbers):
    assert whole_numbers(text, "τ", thousands=True) == numbers


@pytest.mark.parametrize("text", ["500,800", "1.500", "30 000", "1,000,3000", "-1", "²"])
def test_what_could_be_misread_is_refused(text):
    with pytest.raises(FlatdistError, match="τ"):
        whole_numbers(text, "τ", thousands=True)


def test_a_comma_always_parts_worker_counts():
    assert whole_numbers("64,128", "Workers") == (64, 128)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-2, 2)), min_size=2), st.integers(1, 2))
def test_the_score_of_blocks_is_that_of_the_whole_table(pairs, n_blocks):
    counts = [count_pairs(*block.T) for block in np.array_split(pairs, n_blocks)]
    expected = adjusted_rand_score(*np.transpose(pairs))
    assert adjusted_rand_index(sum(counts, Counter())) == pytest.approx(expected)
