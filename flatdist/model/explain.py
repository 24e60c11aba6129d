"""Why a row has its label: the runner-up, and the row's values that decide between the two."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from flatdist.columns.blocks import join_rows, take_rows
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.rows import Rows
from flatdist.model.model import OUTLIER, UNDECIDED, Model
from flatdist.model.words import cell_texts

#: The most values that are named, and the least share of the strongest one's evidence that the
#: others need.
MAX_VALUES, MIN_SHARE = 3, 0.25
#: A value decides nothing unless it is this many times as likely in one cluster as in the other.
MIN_RATIO = 1.2
#: Of an outlier's values, those are named that lie this many standard deviations from its cluster.
FAR = 3.0


def explain(block: Any, model: Model) -> pd.DataFrame:
    """Return the rows of `FlatClustering.explain` for a block."""
    parts = [_explained(take_rows(block, at), rows, model) for at, rows in model.chunks(block)]
    none = np.empty(0, np.int64)
    table = join_rows(*parts) if parts else _table(none, none, none, none, [])
    return table.set_axis(getattr(block, "index", pd.RangeIndex(len(block))))


def _table(
    labels: np.ndarray, confidence: np.ndarray, nearest: np.ndarray, second: np.ndarray, why: Any
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "cluster": labels.astype(np.int64),
            "confidence": confidence.astype(np.float32),
            "nearest": nearest,
            "runner_up": second,
            "because": pd.array(why, "string"),
        }
    )


def _explained(block: Any, rows: Rows, model: Model) -> pd.DataFrame:
    labels, confidence = model.decide(rows)
    of_component = model.label_map[model.mixture.clusters]
    first = _likeliest(model, rows, of_component >= 0)
    second = first.copy()
    for label in np.unique(labels[labels >= 0]):
        own = np.flatnonzero(labels == label)
        second[own] = _likeliest(model, rows[own], (of_component >= 0) & (of_component != label))
        if len(astray := own[of_component[first[own]] != label]):  # many small components won
            first[astray] = _likeliest(model, rows[astray], of_component == label)
    nearest, runner_up = (np.append(of_component, OUTLIER)[own] for own in (first, second))
    empty = (rows.n_told == 0) & (rows.codes == len(model.encoding.levels)).all(axis=1)
    nearest[empty] = runner_up[empty] = UNDECIDED

    why = np.full(len(rows), "", object)
    if not model.general and model.n_clusters:
        evidence = _evidence(model, rows.rough, first, second, labels == OUTLIER)
        why = _named(block, model, evidence * ((labels == OUTLIER) | (second >= 0))[:, None])
        why[(why == "") & (runner_up >= 0)] = "no single value"
    why[labels == UNDECIDED] = "too few values"
    return _table(labels, confidence, nearest, runner_up, why)


def _likeliest(model: Model, rows: Rows, among: np.ndarray) -> np.ndarray:
    """Return each row's likeliest component of those that a (K,) mask marks, or −1 for none."""
    if not len(some := np.flatnonzero(among)):
        return np.full(len(rows), -1)
    return some[replace(model.mixture[some], reach=np.inf).near(rows).likeliest]


def _evidence(
    model: Model, rows: Rows, first: np.ndarray, second: np.ndarray, outlying: np.ndarray
) -> np.ndarray:
    """Return (n, features): how far each value on its own speaks for the row's label, or 0.

    That is the log of its likelihood in the `first` component over that in the `second`. For an
    outlier it is the value's distance from the first.
    """
    mixture, encoding = model.mixture, model.encoding
    (here, distances), (there, _) = (_marginals(mixture, rows, own) for own in (first, second))
    ratios = np.nan_to_num(here - there)
    ratios *= ratios >= np.log(MIN_RATIO)
    ratios[outlying] = 0
    ratios[outlying, : rows.n_columns] = np.where(distances >= FAR, distances, 0)[outlying]
    found = np.zeros((len(model.schema.features), len(rows)), np.float32)
    np.add.at(found, np.r_[encoding.columns, encoding.coded], ratios.T)
    return found.T


def _marginals(mixture: Mixture, rows: Rows, components: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the (n, d + q) log-likelihood of each value under the row's component, up to a
    constant, and the (n, d) distances of the numbers in standard deviations."""
    spreads, dof = np.sqrt(mixture.variances[components], dtype=float), mixture.dof
    distances = abs(rows.values - mixture.factors.centres[components]) / spreads
    numbers = -np.log(spreads) - (dof + 1) / 2 * np.log1p(distances**2 / dof)
    codes = mixture.level_terms[components[:, None], rows.codes]
    return np.hstack([numbers * mixture.number_weights, codes]), distances


def _named(block: Any, model: Model, evidence: np.ndarray) -> np.ndarray:
    """Write each row's strongest values as "name = value, …"."""
    best = np.argsort(-evidence, axis=1, kind="stable")[:, :MAX_VALUES]
    strengths = np.take_along_axis(evidence, best, 1)
    best[(strengths <= 0) | (strengths < MIN_SHARE * strengths[:, :1])] = -1
    words = np.full(best.shape, "", object)
    for f in np.unique(best[best >= 0]):
        (rows, slots), (j, column) = np.nonzero(best == f), model.schema.used[f]
        texts = cell_texts(block, j, rows, exact=False)
        said = np.where(texts == "", f"{column.name} is missing", f"{column.name} = " + texts)
        words[rows, slots] = np.where(slots > 0, ", " + said, said)
    return words.sum(axis=1)
