"""Each stage of a search on its own."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from flatdist.execution.rounds import BUNCHED
from flatdist.pairs.partners import nearest_points
from flatdist.selection import candidates, completion
from flatdist.selection.asymmetry import asymmetry
from flatdist.selection.background import background, bunching
from flatdist.selection.components import fitted
from flatdist.selection.space import Space
from jobs.synthetic import correlated, graph_of, sample_of, with_gaps


@pytest.mark.parametrize("d", [2, 5, 20])
@pytest.mark.parametrize("share", [0, 0.05, 0.3, 0.7])
def test_background_is_told_from_clusters_at_any_share(share, d):
    def holds(seed):
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(2000, d)) + rng.choice([-12, 12], (4, d))[np.arange(2000) % 4]
        strays = rng.random(2000) < share
        points[strays] = rng.uniform(-30, 30, (strays.sum(), d))
        found = background(graph_of(points), points)
        return found[~strays].mean() < 0.05 and found[strays].sum() >= 0.8 * strays.sum()

    assert np.mean([holds(seed) for seed in range(10)]) >= 0.9


@pytest.mark.parametrize("d", [1, 2, 6])
def test_a_box_is_no_background(d):
    boxes = (np.random.default_rng(seed).random((1000, d)) for seed in range(20))
    assert np.mean([background(graph_of(box), box).mean() > 0.05 for box in boxes]) <= 0.05


@pytest.mark.parametrize(("k", "bunched"), [(1, False), (20, False), (1000, True)])
def test_rows_bunch_only_if_their_clusters_are_smaller_than_their_lists(k, bunched):
    for seed in range(5):
        values = correlated(4000, 16, k, seed, hidden=0)[0]
        lengths = nearest_points(values / values.std(axis=0)).lengths
        assert (bunching(lengths) > 1 + BUNCHED) == bunched


def test_a_fill_follows_the_columns_that_vary_with_it():
    rng = np.random.default_rng(0)
    positions = np.float32(10 * rng.normal(size=(2000, 6)))
    points = positions + rng.normal(size=(2000, 1)) + 0.1 * rng.normal(size=(2000, 6))
    flats = np.float32(with_gaps(points, 0.2))
    errors = completion.points_near(flats, positions) - points
    assert errors[np.isnan(flats)].std() < 0.15 > 1e-5 > abs(errors[flats == flats]).max()


COPULAS = {
    "normal": lambda rng, z: z,
    "skewed": lambda rng, z: np.exp(z),
    "heavy": lambda rng, z: z / rng.gamma(1.5, 1, (len(z), 1)) ** 0.5,
    "rounded": lambda rng, z: np.digitize(z, [-2, -1, 0, 1.5]) * 1.0,
}


@pytest.mark.parametrize("n", [100, 2000])
@pytest.mark.parametrize("cloud", COPULAS)
def test_the_asymmetry_of_a_copula_is_near_a_standard_deviate(cloud, n):
    def statistic(rng):
        z = rng.normal(size=(n, 8)) + rng.normal(size=(n, 1))
        return asymmetry(sample_of(with_gaps(COPULAS[cloud](rng, z), 0.2)))

    found = [statistic(np.random.default_rng(seed)) for seed in range(40)]
    assert abs(np.mean(found)) < 0.8
    assert 0.6 < np.std(found) < 1.4


def test_groups_with_unlike_correlations_are_asymmetric():
    def statistic(rng):
        own = np.arange(300)[:, None] % 2 * (2 + rng.normal(size=(300, 1)) * ([1, -1] * 3))
        return asymmetry(sample_of(with_gaps(rng.normal(size=(300, 6)) + own, 0.1)))

    assert np.mean([statistic(np.random.default_rng(seed)) > 3 for seed in range(20)]) >= 0.9


def test_a_bent_cluster_gets_several_components_and_a_round_one_gets_one():
    rng, truth = np.random.default_rng(0), np.int32(np.arange(1500) % 3)
    ring = (1 + truth) * np.exp(2j * np.pi * rng.random(1500))
    points = np.c_[ring.real, ring.imag] + 0.05 * rng.normal(size=(1500, 2))
    points[truth == 2] = rng.normal([30, 0], 0.3, (500, 2))
    space = Space.of(sample_of(points / 7))
    mixture = fitted(space, space.flats, truth, True, space.whole[:0]).mixture
    counts, found = np.bincount(mixture.clusters), mixture.near(space.whole.rows).likeliest
    assert counts[2] == 1 < counts[:2].min()
    assert np.mean(mixture.clusters[found] == truth) > 0.995


def test_a_mixture_proposes_a_tight_cluster_in_a_wide_one_and_gives_it_the_best_bic():
    def score(seed):
        rng, truth = np.random.default_rng(seed), np.arange(600) % 2
        points = rng.normal(size=(600, 6)) * (0.25 + 0.75 * truth[:, None])
        space = Space.of(sample_of(points))
        labels, _, costs = candidates.by_mixtures(graph_of(space.flats), space, 2)
        return adjusted_rand_score(truth, labels[costs.argmin()])

    assert np.mean([score(seed) for seed in range(10)]) > 0.8
