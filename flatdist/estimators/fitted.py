"""What the estimators for rows with gaps share: fitting a table, and applying the model to one."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from flatdist.columns.audit import audit
from flatdist.columns.blocks import join_rows
from flatdist.columns.codes import MissingCodes
from flatdist.columns.schema import Schema
from flatdist.errors import FlatdistError
from flatdist.estimators.dtypes import has_awkward_types, in_plain_types, in_types_of
from flatdist.estimators.inputs import is_lazy, n_columns, rewrap, unwrap
from flatdist.execution.coordinator import Previous, Run, cluster
from flatdist.execution.scheduler import compute, computing, locally
from flatdist.execution.table import Table, is_instance
from flatdist.execution.weights import weights_for
from flatdist.model.align import Aligned
from flatdist.model.mend import Mend
from flatdist.model.model import Model
from flatdist.model.settings import Settings


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return check_random_state(random_state).randint(2**31)
    return random_state


class RowEstimator(BaseEstimator):
    """Subclasses have the parameters `kinds` and `missing`."""

    kinds: dict[Any, str] | None
    missing: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, balanced: bool = True) -> tuple[Any, Table]:
        """Return what holds the rows of X, and its blocks without the codes for missing."""
        data, codes = unwrap(X), MissingCodes.of(self.missing)
        codes.check([str(name) for name in getattr(data, "columns", range(n_columns(data)))])
        table = Table.of(data, balanced)
        table = table.map("convert", in_plain_types) if has_awkward_types(data) else table
        return data, table.map("blank", codes.blank) if any(codes) else table

    def _cluster(
        self,
        X: Any,
        sample_weight: Any,
        settings: Settings,
        store: Any = None,
        previous: RowEstimator | None = None,
    ) -> Run:
        data, table = self._table(X, balanced=store is None)
        describe = _coordinates if data.ndim == 3 else self._describe
        row_shape = data.shape[1:] if data.ndim == 3 else (n_columns(data),)
        self._earlier = (
            None
            if previous is None
            else Previous(previous._fitted(), previous._aligned(data, labels))
        )
        run = cluster(
            table,
            row_shape,
            settings,
            store,
            describe,
            weights=weights_for(table, sample_weight),
            previous=self._earlier,
        )
        self._adopt(run.model, settings, named=hasattr(data, "columns"))
        return run

    def _describe(self, sample: Any) -> Schema:
        return audit(sample, self.kinds)

    def _adopt(self, model: Model, settings: Settings, named: bool) -> None:
        self._model, self._settings, self._codes = model, settings, MissingCodes.of(self.missing)
        self.n_features_in_, self.columns_ = len(model.schema.columns), model.schema.table()
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(model.schema.names, object)

    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    def _aligned(
        self, data: Any, function: Callable[[Any, Model], Any], cellwise: bool = False
    ) -> partial[Any]:
        """Return `function` for blocks of this table, whose columns may stand in another order."""
        model = self._fitted()
        by_name = hasattr(self, "feature_names_in_") and hasattr(data, "columns")
        if not by_name and n_columns(data) != self.n_features_in_:
            raise FlatdistError(
                f"X has {n_columns(data)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if data.ndim == 3 and not model.general:
            raise FlatdistError("This model was fitted to rows with gaps. Give it such rows.")
        aligned = Aligned.to(model, data.columns if by_name else None, function, cellwise)
        return partial(_blanked, self._codes, aligned)

    def _by_row(self, X: Any, function: Callable[[Any, Model], Any]) -> Any:
        """Apply `function(block, model)` to every block of X, lazily if X is."""
        self._fitted()
        data = unwrap(X)
        return mapped(data, self._aligned(data, function))

    def _by_cell(self, X: Any, mend: Mend, warn: bool = False) -> Any:
        """Return X mended, in its own kind of container. With `warn`, tell of gaps left."""
        data = unwrap(X, ordered=False)
        apply = self._aligned(data, mend, cellwise=True)
        found = mapped(data, apply, paired=mend.return_std)
        if warn and mend.reasons() and data.ndim == 2:
            counting = replace(apply.args[1], function=mend.count_left, cellwise=False)
            if is_lazy(data):
                note = mend.forecast(counting.present)
            else:
                counts = mapped(data, partial(_blanked, self._codes, counting)).sum(axis=0)
                note = mend.note({j: counts[j] for j in counting.present})
            if note:
                warnings.warn(note, stacklevel=3)
        if mend.return_std:
            return rewrap(X, found[0], data), rewrap(X, found[1])
        return rewrap(X, found, data)


def mapped(data: Any, apply: Callable[[Any], Any], paired: bool = False) -> Any:
    """Apply a function that keeps the rows to every block of a table, lazily if the table is.

    If it is `paired`, it returns two blocks, and this returns two tables.
    """
    if is_instance(data, "dask.dataframe", "DataFrame"):
        meta = apply(data._meta)
        found = data.map_partitions(apply, meta=meta[0] if paired else meta, enforce_metadata=False)
        if not paired:
            return found
        return [
            found.map_partitions(itemgetter(i), meta=own, enforce_metadata=False)
            for i, own in enumerate(meta)
        ]
    if not is_lazy(data):
        with locally(), computing():
            blocks = compute(Table.of(data).map("apply", apply).blocks)
        parts = zip(*blocks, strict=True) if paired else [blocks]
        joined = [own[0] if len(own) == 1 else join_rows(*own) for own in parts]
        return joined if paired else joined[0]
    import dask.array as da

    array = (data if isinstance(data, da.Array) else da.from_zarr(data)).rechunk({1: -1})
    metas = apply(np.empty((0, array.shape[1]), array.dtype))
    meta = metas[0] if paired else metas
    chunks, dropped = (array.chunks[0], *meta.shape[1:]), [1] * (meta.ndim == 1)
    found = array.map_blocks(apply, meta=meta, dtype=meta.dtype, chunks=chunks, drop_axis=dropped)
    if not paired:
        return found
    return [
        found.map_blocks(itemgetter(i), meta=own, dtype=own.dtype) for i, own in enumerate(metas)
    ]


def _blanked(codes: MissingCodes, apply: Aligned, block: Any) -> Any:
    if not has_awkward_types(block):
        return apply(codes.blank(block))
    found = apply(codes.blank(plain := in_plain_types(block)))
    if not apply.cellwise:
        return found
    if isinstance(found, tuple):
        return in_types_of(block, plain, found[0]), found[1]
    return in_types_of(block, plain, found)


def _coordinates(flats: np.ndarray) -> Schema:
    return Schema.plain(flats.shape[-1])


def labels(block: Any, model: Model) -> np.ndarray:
    return model.assign(block)[0].astype(np.int64)
