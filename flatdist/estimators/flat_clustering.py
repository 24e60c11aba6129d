"""The estimator for rows with gaps, and for flats."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin, clone
from sklearn.utils import estimator_html_repr

from flatdist.columns.codes import MissingCodes
from flatdist.errors import FlatdistError
from flatdist.estimators.fitted import RowEstimator, labels, seed_of
from flatdist.estimators.inputs import is_lazy, unwrap
from flatdist.execution.assign import labels_and_confidence
from flatdist.execution.coordinator import Run, cut
from flatdist.execution.explaining import explained
from flatdist.execution.mending import fit_mender
from flatdist.execution.table import Table
from flatdist.model.display import Summary, left_over
from flatdist.model.drift import drift_warning
from flatdist.model.explain import explain
from flatdist.model.mend import Mend
from flatdist.model.mending.mender import Mender
from flatdist.model.model import Model
from flatdist.model.outcomes import compare, with_outcomes
from flatdist.model.profiles import Profiles
from flatdist.model.settings import Settings, require_count
from flatdist.model.words import counted
from flatdist.storage.model_file import Saved, load_model, save_model

if TYPE_CHECKING:
    from zarr.abc.store import Store

    from flatdist.estimators.types import ByRow, TableLike


class FlatClustering(ClusterMixin, RowEstimator):
    """Cluster rows with missing values, or flats, without being told how many clusters there are.

    Parameters
    ----------
    n_clusters : int, optional
        Found from the data unless given.
    radius : float, optional
        The paper's threshold for a close pair, in the data's own units. Without it, each flat
        keeps its nearest partners, and columns are scaled.
    tau : int, optional
        Midpoints to collect in a round. Unless given, it grows until the answer stops changing.
    min_cluster_size : int or float, optional
        Rows, or below 1 a share of them. By default a twentieth of the rows, from 2 to 15.
    stage : "dbscan" or "deli"
        Whether the density stage clusters points or segments.
    store : path, URL or Zarr store, optional
        Keeps the midpoints and labels. The same fit resumes from it.
    random_state : int
        Chooses the rows that are searched. The same seed gives the same labels on any scheduler
        and any number of workers.
    kinds : dict, optional
        Overrides the column audit, such as ``{"zip": "category", "notes": "ignored"}``.
    column_weights : dict, optional
        How many times a column counts, such as ``{"income": 2}``.
    missing : list or dict, optional
        Codes for a missing value: in every column, or by column, such as ``{"age": [999]}``.
    previous : FlatClustering, optional
        A fitted model. Its clusters are fitted to the new rows and keep their numbers, unless
        those rows clearly favour other clusters.
    bounds : str, pair or dict, optional
        What is known of the gaps in columns of numbers: "below" or "above" every observed value,
        or within (low, high). One for all columns, or by column, such as ``{"lead": (None, 0.5)}``.

    Attributes
    ----------
    labels_ : (n,) int64
        From 0 by falling size; −1 for an outlier; −2 for a row with too few values to tell.
        A Dask array if the input was lazy.
    confidence_ : (n,) float32
        The probability of each row's cluster, taking the clusters as given. 0 for labels below 0.
    n_clusters_ : int
        1 means that there is no evidence of groups.
    structure_ : "separated", "overlapping", "none" or "given"
        Whether valleys part the clusters, they only fit better than one group does, there is one
        cluster, or `n_clusters` set their number.
    classes_ : (n_clusters_,) int64
        The labels, in the order of `cluster_centers_` and of the columns of `predict_proba`.
    cluster_centers_ : (n_clusters_, d) float64
        In the data's own units, and NaN for columns that are not numbers.
    columns_ : DataFrame
        Each column's kind, the reason, and whether it was used.
    new_clusters_, gone_clusters_ : int64 arrays
        With `previous`, the labels that only this model has, and that only that one has.
    moves_ : DataFrame
        With `previous`, the fitted rows counted by that model's label (down) and this one's.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 6)) + np.repeat([[0], [9]], [200, 100], axis=0)
    >>> X[rng.random(X.shape) < 0.2] = np.nan
    >>> np.bincount(FlatClustering().fit(X).labels_)
    array([200, 100])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        radius: float | None = None,
        tau: int | None = None,
        min_cluster_size: float | None = None,
        stage: str = "dbscan",
        store: str | PurePath | Store | None = None,
        random_state: int | np.random.RandomState | None = 0,
        kinds: dict[Any, str] | None = None,
        column_weights: dict[Any, float] | None = None,
        missing: Sequence[Hashable] | Mapping[Any, Sequence[Hashable]] | None = None,
        previous: FlatClustering | None = None,
        bounds: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.radius = radius
        self.tau = tau
        self.min_cluster_size = min_cluster_size
        self.stage = stage
        self.store = store
        self.random_state = random_state
        self.kinds = kinds
        self.column_weights = column_weights
        self.missing = missing
        self.previous = previous
        self.bounds = bounds

    def __sklearn_clone__(self) -> FlatClustering:
        """Keep `previous` fitted, which an ordinary clone would not."""
        twin = super().__sklearn_clone__()
        twin.previous = self.previous
        return twin

    def fit(
        self, X: TableLike, y: object = None, sample_weight: ByRow | None = None
    ) -> FlatClustering:
        """Cluster the rows of X.

        Parameters
        ----------
        X : (n, d) array, pandas or Polars frame, Dask array or frame, Zarr array, xarray or Flats
            A warning names the columns that the audit leaves out as identifiers, dates or empty.
        y : ignored
        sample_weight : (n,) array, optional
            Shapes the fit, the shares and the profiles. Only the ratios of the weights count.

        Returns
        -------
        self
        """
        choices = (self.n_clusters, self.radius, self.tau, self.min_cluster_size, self.stage)
        settings = Settings(*choices, seed_of(self.random_state), self.column_weights, self.bounds)
        if not isinstance(self.previous, FlatClustering | None):
            raise FlatdistError(
                "previous must be a fitted FlatClustering. FlatClustering.load reads one."
            )
        run = self._cluster(X, sample_weight, settings, self.store, self.previous)
        self._keep(run)
        if note := run.model.schema.left_out():
            warnings.warn(f"{note} See columns_, and overrule it with kinds.", stacklevel=2)
        for note in run.model.schema.advice():
            warnings.warn(note, stacklevel=2)
        return self

    def _keep(self, run: Run) -> None:
        self._summary: pd.DataFrame | None = None
        self._evidence: pd.DataFrame | None = None
        self.labels_, self.confidence_ = labels_and_confidence(run.predictions)
        # The predictions would hold the store.
        self._run: Run | None = replace(run, predictions=Table((), ()))
        self._left_over = left_over(run.tally)
        for name in ("moves_", "new_clusters_", "gone_clusters_"):
            self.__dict__.pop(name, None)
        if self.previous is not None:
            self.moves_ = run.moves
            self.new_clusters_ = np.setdiff1d(self.classes_, self.previous.classes_)
            self.gone_clusters_ = np.setdiff1d(self.previous.classes_, self.classes_)

    def cut(self, n_clusters: int) -> FlatClustering:
        """Give the best answer with another number of clusters, from the same search.

        It reads the fitted table once to label it, so that must not have changed.

        Parameters
        ----------
        n_clusters : int
            Any number. `evidence` scores those that the search has already proposed.

        Returns
        -------
        FlatClustering, a fitted copy, as `fit` would give with this `n_clusters`
        """
        self._fitted()
        require_count("n_clusters", n_clusters)
        if self._run is None or self._run.evidence.answers.source is None:
            raise FlatdistError(
                "A loaded or copied model has no rows to cut. Fit the table again, with "
                f"n_clusters={n_clusters}."
            )
        settings = replace(self._settings, n_clusters=n_clusters)
        run, twin = cut(self._run, settings, self._earlier), clone(self)
        twin.set_params(n_clusters=n_clusters, store=None)._earlier = self._earlier
        twin._adopt(run.model, settings, hasattr(self, "feature_names_in_"))
        twin._keep(run)
        return twin

    def _adopt(self, model: Model, settings: Settings, named: bool) -> None:
        super()._adopt(model, settings, named)
        self._mender: Mender | None = None
        self.n_clusters_, self.structure_ = model.n_clusters, model.structure
        self.classes_, self.cluster_centers_ = model.classes, model.centres

    def predict(self, X: TableLike) -> ByRow:
        """Label new rows from their observed values.

        Parameters
        ----------
        X : table
            A frame's columns match by name. If its rows are in memory and no longer look like the
            fitted ones, a warning says how.

        Returns
        -------
        (n,) int64, a Dask array if X is lazy
        """
        found, data = self._by_row(X, labels), unwrap(X)
        if not is_lazy(data):
            with warnings.catch_warnings(action="ignore"):  # of absent columns, as just now
                note = self._aligned(data, drift_warning)(data)
            if note:
                warnings.warn(note, stacklevel=2)
        return found

    def predict_proba(self, X: TableLike) -> ByRow:
        """Give the probability of each cluster.

        Parameters
        ----------
        X : table

        Returns
        -------
        (n, n_clusters_) float64, in the order of `classes_`, a Dask array if X is lazy
        """
        return self._by_row(X, _probabilities)

    def explain(self, X: TableLike) -> pd.DataFrame:
        """Say why each row has its label.

        Parameters
        ----------
        X : table

        Returns
        -------
        DataFrame with a row for each of X, a Dask one if X is lazy
            `cluster` and `confidence` are as in `labels_` and `confidence_`. `nearest` is the
            likeliest cluster, which an outlier has too. `runner_up` is the likeliest other than
            `cluster`, or −1 if there is none. `because` names up to three of the row's values that
            favour `cluster` over `runner_up`, each taken on its own, the strongest first.
        """
        self._fitted()
        data = unwrap(X)
        return explained(data, self._aligned(data, explain), is_lazy(data))

    def score_samples(self, X: TableLike) -> ByRow:
        """Give the log-density of each row's observed values, in the data's own units.

        Parameters
        ----------
        X : table

        Returns
        -------
        (n,) float64, a Dask array if X is lazy
        """
        return self._by_row(X, _log_density)

    def score(self, X: TableLike, y: object = None, sample_weight: ByRow | None = None) -> float:
        """Give the mean of `score_samples`, which cross-validation and grid search compare.

        Parameters
        ----------
        X : table
        y : ignored
        sample_weight : (n,) array, optional

        Returns
        -------
        float, the higher the better
        """
        densities = self.score_samples(X)
        if sample_weight is None:
            return float(densities.mean())
        return float(np.average(np.asarray(densities), weights=np.asarray(sample_weight)))

    def mend(
        self, X: TableLike, return_std: bool = False, *, columns: Sequence[Hashable] | None = None
    ) -> TableLike | tuple[TableLike, TableLike]:
        """Fill gaps with values that their columns can hold. Observed values stay bit for bit.

        A gap stays empty if no comparable row has a value, or if its column identifies rows, holds
        dates or is nearly empty. A warning says how many and why. The first call fits the model
        that mends. For statistics on the filled table, use `FlatImputer.draws`.

        Parameters
        ----------
        X : table or Flats
            A frame's columns match by name. General flats give their best points.
        return_std : bool
            Also return each cell's uncertainty: a standard deviation, or for a category the chance
            that it is wrong. It is 0 where the value was observed, and NaN where a gap is left.
        columns : list of names, optional
            Fill only these. The others still inform the fills.

        Returns
        -------
        table of the same kind as X, lazy if X is; or two of them
        """
        if np.ndim(return_std) or isinstance(return_std, str):
            raise FlatdistError(
                "return_std is True or False. Name columns as mend(X, columns=[…])."
            )
        mend = replace(Mend.of(self._fitted_mender(), columns), return_std=bool(return_std))
        return self._by_cell(X, mend, warn=True)

    def _fitted_mender(self) -> Mender:
        model = self._fitted()
        if self._mender is None:
            assert self._run is not None
            self._mender = fit_mender(
                model, self._run.sample, self._run.weights, self._settings.seed
            )
        return self._mender

    def evidence(self) -> pd.DataFrame:
        """Compare the numbers of clusters. It is computed at the first call.

        Returns
        -------
        DataFrame indexed by n_clusters
            Each row is about the answer that `cut` gives. `score` is the judge's estimate of its
            adjusted Rand index with the right answer, and for one cluster the probability that
            there are no groups. `stability` is its adjusted Rand index with searches of half of
            the rows. With one normal for each cluster, `separation` is the distance between the
            two closest, in standard deviations, `held_out_log_likelihood` is the mean for a row
            that they were not fitted to, and a lower `bic` is better. `smallest_share` is that of
            the smallest cluster, and `suggested` is true in one row.
        """
        self._fitted()
        if self._evidence is None:
            if self._run is None:
                raise FlatdistError(
                    "This model was saved without its evidence, by flatdist 0.1. Fit it again."
                )
            self._evidence = self._run.evidence.table
        return self._evidence.copy()

    def summary(self, outcomes: str | Sequence[Hashable] | TableLike | None = None) -> pd.DataFrame:
        """Describe each cluster, and compare the clusters on columns that did not shape them.

        Parameters
        ----------
        outcomes : column names, Series or DataFrame, optional
            Names of columns of X that were kept out of the fit, as by ``kinds={name: "ignored"}``.
            Or values for the fitted rows, in their order. Values after an unweighted fit are
            compared on all rows; otherwise the sample that describes each cluster serves.

        Returns
        -------
        DataFrame indexed by cluster
            `rows`; `share`, by weight; `stability`, the mean overlap with the best match in
            halves of the rows; and a `description`, which also says if they restate one column.
            Then, for an outcome x, "x mean" or "x share", its 95% interval "x low" and "x high",
            and the "x rows" behind it. Levels are named as "x=level". Last comes each used
            column's median or commonest level. The description and these come from a random
            sample of each cluster, of up to 2,000 rows. Row weights count throughout. In an
            outcome, a row also counts by its confidence.
        """
        model = self._fitted()
        if self._summary is None:
            assert self._run is not None
            self._summary = Profiles(model, self._run.tally).table(self._run.evidence.stability)
        if outcomes is None:
            return Summary.of(self._summary, self._left_over)
        if self._run is None:
            raise FlatdistError(
                "A loaded model has no rows to compare. Fit it again, or group the outcomes by "
                "what predict gives."
            )
        labels = self.labels_ if self._run.weights is None else None
        estimates = compare(outcomes, model, self._run.tally, labels, self.confidence_)
        return Summary.of(with_outcomes(self._summary, estimates), self._left_over)

    def _repr_html_(self) -> str:
        if not hasattr(self, "n_clusters_"):
            return estimator_html_repr(self)
        found = f"{counted(self.n_clusters_, 'cluster')}, {self.structure_}"
        if self.structure_ == "none":
            limited = self.min_cluster_size or self.radius or not self.n_clusters_
            found = counted(self.n_clusters_, "cluster") if limited else "no cluster structure"
        return f"<div><b>FlatClustering: {found}</b>{self.summary()._repr_html_()}</div>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def save(self, path: str | PurePath) -> None:
        """Write the model, its summary and its evidence to a file that holds no pickle.

        Parameters
        ----------
        path : file, folder or URL
        """
        clusters, evidence = (
            self.summary(),
            self._evidence if self._run is None else self.evidence(),
        )
        notes = {
            "named": hasattr(self, "feature_names_in_"),
            "kinds": self.kinds and {str(name): str(kind) for name, kind in self.kinds.items()},
            "missing": self._codes.spelt(),
            "left_over": self._left_over,
        }
        save_model(
            path,
            Saved(self._model, self._settings, clusters, evidence, notes, self._fitted_mender()),
        )

    @classmethod
    def load(cls, path: str | PurePath) -> FlatClustering:
        """Read a saved model.

        Parameters
        ----------
        path : file, URL, or the folder of a run

        Returns
        -------
        FlatClustering, fitted, without `labels_` and `confidence_`
        """
        model, settings, clusters, evidence, notes, mender = load_model(path)
        arguments, names = asdict(settings), model.schema.names
        everywhere, own = MissingCodes.from_spelt(notes.get("missing", []), names)
        missing = (
            {n: codes for n in names if (codes := everywhere + own.get(n, []))}
            if own
            else everywhere or None
        )
        estimator = cls(
            random_state=arguments.pop("seed"),
            kinds=notes.get("kinds"),
            missing=missing,
            **arguments,
        )
        estimator._adopt(model, settings, notes["named"])
        estimator._run, estimator._summary, estimator._evidence = None, clusters, evidence
        estimator._mender, estimator._left_over = mender, notes.get("left_over", "")
        return estimator


def _probabilities(block: Any, model: Model) -> np.ndarray:
    return model.probabilities(block)


def _log_density(block: Any, model: Model) -> np.ndarray:
    return model.log_density(block)
