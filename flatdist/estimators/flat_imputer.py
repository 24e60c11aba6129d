"""The scikit-learn transformer that fills gaps, once or many times."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from flatdist.columns.audit import audit
from flatdist.columns.schema import ASKED, Column, Kind, Schema, cells_of
from flatdist.errors import FlatdistError
from flatdist.estimators.fitted import RowEstimator, seed_of
from flatdist.estimators.inputs import n_columns
from flatdist.execution.mending import fit_to_table
from flatdist.execution.weights import weights_for
from flatdist.geometry.flats import Flats
from flatdist.model.align import Aligned
from flatdist.model.mend import Mend
from flatdist.model.settings import Settings, require_count

if TYPE_CHECKING:
    from flatdist.estimators.types import ByRow, TableLike


class FlatImputer(OneToOneFeatureMixin, TransformerMixin, RowEstimator):
    """Fill every gap with its expected value, or draw completed tables for multiple imputation.

    Unlike `FlatClustering.mend`, it also fills sparse columns and gaps that do not seem to apply,
    and gives a column with no value at all 0. Only ignored columns, a frame's identifiers, and
    dates that are not numbers keep their gaps.

    Parameters
    ----------
    random_state : int
        Chooses the rows that are fitted, and the draws.
    kinds : dict, optional
        Overrides the column audit, such as ``{"stage": "category", "notes": "ignored"}``.
    missing : list or dict, optional
        Codes for a missing value: in every column, or by column, such as ``{"age": [999]}``.
    bounds : str, pair or dict, optional
        What is known of the gaps in columns of numbers: "below" or "above" every observed value,
        or within (low, high). One for all columns, or by column, such as ``{"lead": (None, 0.5)}``.

    Attributes
    ----------
    columns_ : DataFrame
        Each column's kind, the reason, and whether it was used.

    Examples
    --------
    >>> X = np.repeat([[0.0, 1.0], [9.0, 5.0]], 50, axis=0)
    >>> FlatImputer().fit(X).transform([[9.0, np.nan]])
    array([[9., 5.]])
    """

    def __init__(
        self,
        random_state: int | np.random.RandomState | None = 0,
        kinds: dict[Any, str] | None = None,
        missing: Sequence[Hashable] | Mapping[Any, Sequence[Hashable]] | None = None,
        bounds: Any = None,
    ) -> None:
        self.random_state = random_state
        self.kinds = kinds
        self.missing = missing
        self.bounds = bounds

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _describe(self, sample: Any) -> Schema:
        """Model sparse columns too, and numbers that only their name or order kept out."""
        columns, doubted = list(super()._describe(sample).columns), {Kind.NEARLY_EMPTY, Kind.DATE}
        if isinstance(sample, np.ndarray):
            doubted.add(Kind.IDENTIFIER)
        for j, column in enumerate(columns):
            if column.kind in doubted and column.reason != ASKED:
                columns[j] = _by_content(column, cells_of(sample, j).dropna())
        return Schema(tuple(columns))

    def fit(
        self, X: TableLike, y: object = None, sample_weight: ByRow | None = None
    ) -> FlatImputer:
        """Learn the joint distribution of the columns.

        Parameters
        ----------
        X : (n, d) array, pandas or Polars frame, Dask array or frame, Zarr array or xarray
            For multiple imputation, it must hold every column of the analysis, the outcome too.
        y : ignored
        sample_weight : (n,) array, optional
            Only the ratios of the weights count.

        Returns
        -------
        self
        """
        if isinstance(X, Flats):
            raise FlatdistError(
                "Flats have no cells to fill. FlatClustering.mend gives their points."
            )
        settings = Settings(seed=seed_of(self.random_state), bounds=self.bounds)
        data, table = self._table(X)
        weights = weights_for(table, sample_weight)
        model, mender = fit_to_table(table, n_columns(data), weights, settings, self._describe)
        self._adopt(model, settings, named=hasattr(data, "columns"))
        self._mend = replace(Mend.of(mender), everywhere=True, replacing=True)
        for note in model.schema.advice():
            warnings.warn(note, stacklevel=2)
        return self

    def transform(self, X: TableLike) -> TableLike:
        """Fill each gap with the possible value nearest to its mean, or with the likeliest level.

        Parameters
        ----------
        X : table
            A frame's columns match by name. If it has just the fitted ones, they come back in the
            fitted order.

        Returns
        -------
        table of the same kind as X, lazy if X is
        """
        self._fitted()
        filled, fitted = self._by_cell(X, self._mend), getattr(self, "feature_names_in_", None)
        if fitted is None or not hasattr(filled, "columns"):
            return filled
        # The next step of a Pipeline, and `set_output`, take the columns by their place.
        with warnings.catch_warnings(action="ignore"):
            places = Aligned.to(self._model, filled.columns, self._mend).places
        if places and len(places) == len(filled.columns):
            if min(places) < 0:
                raise FlatdistError(
                    f"X has another column in place of {fitted[places.index(-1)]!r}. Give it that "
                    "name, or drop it."
                )
            return filled[[filled.columns[j] for j in places]]
        return filled

    def draws(self, X: TableLike, m: int) -> list[TableLike]:
        """Draw completed tables, whose analyses are pooled by Rubin's rules.

        They differ by the spread of each gap, and by the uncertainty of the model itself. The same
        rows in the same blocks give the same draws.

        Parameters
        ----------
        X : table
        m : int
            The number of tables.

        Returns
        -------
        list of m tables of the same kind as X, lazy if X is
        """
        self._fitted()
        require_count("m", m)
        seed = self._settings.seed
        return [self._by_cell(X, replace(self._mend, draw=(seed, number))) for number in range(m)]


def _by_content(column: Column, cells: pd.Series) -> Column:
    """Audit a column's known cells again, under a name that says nothing."""
    if cells.empty:
        return column
    # The audit refuses a table of which it uses nothing.
    alone = cells.to_frame("x").assign(y=np.arange(len(cells)) + 0.5)
    own = replace(audit(alone, {"y": "measurement"}).columns[0], name=column.name)
    if own.kind == Kind.IDENTIFIER and cells.dtype.kind in "iuf":
        return replace(own, kind=Kind.MEASUREMENT, reason="numbers")
    return own
