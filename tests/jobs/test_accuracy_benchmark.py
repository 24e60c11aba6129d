"""The accuracy benchmark scores as it says. Held-out tables are loaded here, never clustered."""

import numpy as np
import pandas as pd
import pytest

from jobs.accuracy import __main__ as benchmark
from jobs.accuracy import large, nulls, peers, survey
from jobs.accuracy.gaps import GAPS, hide
from jobs.accuracy.scores import Answer, agreement, score
from jobs.accuracy.tables import MIXED, shapes

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def _without_umap(monkeypatch):
    """Importing UMAP compiles for minutes."""
    monkeypatch.setattr(peers, "_umap", lambda values: values[:, :2])


@pytest.mark.parametrize("chosen", benchmark.LABELLED)
def test_each_table_loads_with_a_class_for_each_row(chosen):
    for name, load in benchmark.LABELLED[chosen].items():
        table, truth = load()
        assert len(table) == len(truth), name
        assert truth.min() == 0 < truth.max(), name


@pytest.mark.parametrize("gaps", GAPS)
def test_a_frame_is_masked_and_keeps_its_other_cells(gaps):
    complete = MIXED["crx"]()[0]
    table = hide(complete, gaps, 0)
    share = float(gaps[:-1]) / 100 if gaps.endswith("%") else 0.25
    assert table.isna().mean(axis=None) == pytest.approx(share, abs=0.02)
    pd.testing.assert_frame_equal(table.fillna(complete), complete)


@pytest.mark.usefixtures("_without_umap")
def test_peers_are_cached_and_shown_beside_flatdist(tmp_path, monkeypatch, capsys):
    command = ["--set", "tuning", "--tables", "wine", "--out", str(tmp_path)]
    benchmark.main([*command, "--only", "peers", "--seeds", "1"])
    monkeypatch.delattr(peers, "of_table")
    benchmark.main([*command, "--only", "flatdist", "--seeds", "2"])
    assert "best peer, told k" in capsys.readouterr().out
    scores = pd.read_csv(tmp_path / "tuning.csv").groupby("method")
    assert list(scores.get_group("flatdist")["seed"]) == [100, 101]
    means = scores[["ARI", "two seeds", "two masks"]].mean()
    assert means.loc["flatdist, told k"].min() > 0.6
    assert means.loc[["StepMix, told k", "z, KNNImputer, KMeans, told k"], "ARI"].min() > 0.6


@pytest.mark.usefixtures("_without_umap")
def test_peers_find_clusters_that_are_in_text_alone():
    truth = np.arange(120) % 2
    table = hide(pd.DataFrame(dict.fromkeys("abcdef", np.array(["no", "yes"])[truth])), "20%", 0)
    for answer in peers.of_table(table, 2):
        if answer.told_k and "Genie" not in answer.method:
            assert agreement(truth, answer.labels) > 0.9, answer.method


def test_a_shape_scores_its_best_answer_without_the_noise(tmp_path):
    (tmp_path / "suite").mkdir()
    np.savetxt(tmp_path / "suite/a.data.gz", np.arange(12).reshape(6, 2))
    np.savetxt(tmp_path / "suite/a.labels0.gz", [1, 2, 3, 1, 2, 3], "%d")
    np.savetxt(tmp_path / "suite/a.labels1.gz", [1, 1, 0, 2, 2, 0], "%d")
    told = []

    def halves(table, k):
        told.append(k)
        yield Answer("halves", False, np.array([0, 0, 0, 1, 1, -1]))

    assert list(score(halves, "suite-a", "0%", 0, shapes(tmp_path))["ARI"]) == [1]
    assert told == [3]


def test_shapes_need_their_folder(tmp_path, capsys):
    with pytest.raises(SystemExit):
        benchmark.main(["--set", "shapes", "--shapes", str(tmp_path)])
    assert "needs --shapes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("suggested", "expected"), [([False, False, True], 3), ([True, False, False], 1)]
)
def test_one_cluster_gives_way_to_the_suggested_segments(monkeypatch, suggested, expected):
    class OneUnlessTold:
        def __init__(self, n_clusters=1, random_state=0):
            self.n_clusters_, self.labels_ = n_clusters, np.arange(12) % n_clusters

        def fit(self, table):
            return self

        def fit_predict(self, table):
            return self.labels_

        def evidence(self):
            return pd.DataFrame({"suggested": suggested}, [1, 2, 3])

    monkeypatch.setattr(benchmark, "FlatClustering", OneUnlessTold)
    answers = benchmark.ours(pd.DataFrame(), 4, segments=True)
    assert [len(set(answer.labels)) for answer in answers] == [1, expected, 4]


def test_nulls_report_the_share_that_split(monkeypatch, capsys):
    two_groups = {"two": lambda rng, n: rng.normal(size=(n, 6)) + 20 * (np.arange(n) % 2)[:, None]}
    monkeypatch.setattr(nulls, "CLOUDS", nulls.CLOUDS | two_groups)
    nulls.show(nulls.run(nulls.CLOUDS, ["20%"], range(1), sizes=[200]))
    shares = {
        line.split()[0]: line.split()[-1] for line in capsys.readouterr().out.splitlines()[2:]
    }
    assert float(shares["two"]) == 1 > float(shares["all"])


def test_the_survey_compares_each_two_seeds():
    pairs = survey.run(range(3), ours=True, theirs=True, segments=range(3, 4))
    assert list(pairs.groupby("method").size()) == [3, 3]
    assert pairs.query("method != 'flatdist'")["ARI"].min() > 0.8


def test_large_tables_are_scored_over_seeds():
    table = large.measure(1500, 2)
    assert len(table) == 5
    assert (table["worst"] <= table["mean"]).all()
    assert table.loc["texture", "mean"] > 0.5
