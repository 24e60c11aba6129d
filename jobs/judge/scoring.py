"""Score a default fit on labelled cases, with all its stages or without one."""

import warnings
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import dask
import numpy as np
import pandas as pd

from flatdist import FlatClustering
from flatdist.columns.relevance import Relevance, relevance
from flatdist.selection.candidates import Candidates, Source
from jobs.accuracy.scores import agreement, singled_out
from jobs.judge.sets import Case


def _all_alike(values: np.ndarray, codes: np.ndarray) -> Relevance:
    weights = np.r_[(values == values).any(axis=0), np.ones(codes.shape[1])]
    return Relevance(weights, np.full(values.shape[1], np.nan), relevance(values, codes).related)


def _without(source: Source) -> dict[str, object]:
    build = Candidates.of

    def of(*arguments: Any) -> Candidates:
        found = build(*arguments)
        return Candidates(*(field[found.sources != source] for field in found))

    return {"selection.candidates.Candidates.of": of}


#: What turns each stage off.
STAGES: dict[str, dict[str, object]] = {
    "nothing": {},
    "relevance": {"selection.space.relevance": _all_alike},
    "jitter": {"selection.space.JITTER": 0},
    "pairing-again": {"selection.completion.PASSES": 0},
    "background": {"execution.search.background": lambda graph, _: np.zeros(len(graph), bool)},
    "density-tree": _without(Source.DENSITY),
    "communities": _without(Source.COMMUNITIES),
    "mixtures": _without(Source.MIXTURE),
    "no-groups": {"selection.judge.doubt": lambda signs: 0.0},
    "far-clusters": {"selection.judge.with_far_clusters": lambda scores, *_: scores},
    "polishing": {"execution.rounds.MAX_DRIFT": 1},
    "pieces": {"selection.components.MAX_PIECES": 1},
    "more-rounds": {"execution.rounds._wanted": lambda *_: 0},
}


def _score(case: Case, labels: np.ndarray) -> float:
    if case.k == 1:
        return float(labels.max() <= 0)
    return max(agreement(truth[truth > 0], labels[truth > 0]) for truth in case.answers)


def scored(case: Case, without: str = "nothing", thorough: bool = False) -> dict[str, object]:
    """If `thorough`, also score the top three answers, and the agreement with another seed."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(dask.config.set(scheduler="sync"))
        for name, value in STAGES[without].items():
            stack.enter_context(patch(f"flatdist.{name}", value))
        bounds = "below" if case.group == "censored" else None
        model = FlatClustering(bounds=bounds).fit(case.table)
        score = _score(case, model.labels_)
        row = {"group": case.group, "name": case.name, "set aside": case.set_aside, "ARI": score}
        row["right"] = float(score >= 0.9 and model.n_clusters_ == case.k)
        if thorough:
            top = model.evidence()["score"].nlargest(3).index
            row["top three"] = max(_score(case, model.cut(int(k)).labels_) for k in top)
        if thorough and len(case.table) > 8192:
            again = FlatClustering(random_state=1, bounds=bounds).fit_predict(case.table)
            row["two seeds"] = agreement(singled_out(model.labels_), again)
    return row


def means(rows: list[dict[str, object]]) -> pd.DataFrame:
    """Return each group's means: over all its cases, those that were fitted to, and the others."""
    scores = pd.DataFrame(rows).drop(columns="name")
    parts = scores.pop("set aside").map({False: "fitted", True: "set aside"})
    both = pd.concat([scores.assign(part="all"), scores.assign(part=parts)])
    groups = both.groupby(["group", "part"])
    return groups.mean().assign(cases=groups.size())
