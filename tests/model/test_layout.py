import numpy as np
from sklearn.datasets import load_digits

from flatdist.model import layout
from flatdist.model.alternatives import most_distinct
from flatdist.model.plane import plane


def test_digits_are_drawn_apart_though_the_labels_move_no_point():
    X, digits = (own[:900] for own in load_digits(return_X_y=True))
    flat = plane(X, digits, np.ones(900))
    places = layout.clearer(X, flat, digits)
    assert layout.purity(flat, digits) < 0.75 < 0.9 < layout.purity(places, digits)
    assert layout.clearer(X, flat, np.random.default_rng(0).permutation(digits)) is None


def test_a_plane_that_shows_the_clusters_is_kept():
    labels = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 5)) + 9 * np.eye(5)[labels]
    assert layout.clearer(X, plane(X, labels, np.ones(300)), labels) is None


def test_near_copies_of_the_answer_make_way_for_other_answers():
    rows = np.arange(1000)
    labels = {10: rows // 100, 11: (rows + 100) // 100 * (rows > 9), 5: rows // 200, 9: rows % 9}
    assert most_distinct(10, labels, {11: 0.9, 5: 0.6, 9: 0.3}) == [5, 9]
