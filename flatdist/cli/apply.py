"""Apply a saved model to a new file: what `flatdist predict` and `flatdist mend` do."""

import warnings
from dataclasses import replace
from typing import Any

import fsspec
import numpy as np
import pandas as pd

from flatdist.cli.job import labelled, resolve
from flatdist.columns.schema import gaps_of
from flatdist.errors import FlatdistError
from flatdist.execution.table import task
from flatdist.io.readers import format_of, open_source
from flatdist.io.source import Reading, Source
from flatdist.io.writers import write_table
from flatdist.model.align import Aligned, unseen_levels
from flatdist.model.mend import mend
from flatdist.model.model import Model
from flatdist.storage.model_file import Saved, load_model

#: Rows that are searched for categories that the model has not seen.
CHECKED_ROWS = 10_000


def predict_file(model: str, table: str, out: str, reading: Reading, ids: list[str]) -> int:
    """Write each row's cluster and confidence beside its IDs. Return the number of rows."""
    saved, source = _open(model, table, out, reading)
    wanted = resolve(ids or saved.notes.get("ids", []), source.names)
    if ids and (absent := set(wanted) - set(source.names)):
        raise FlatdistError(f"There is no column {absent.pop()!r}. Check the name after --id.")
    predictions = source.table.map("predict", _aligned(saved, source, _predictions))
    write_table(labelled(source, [n for n in wanted if n in source.names], predictions), out)
    return predictions.n_rows


def mend_file(model: str, table: str, out: str, reading: Reading) -> int:
    """Write the table with its gaps filled. Return the number of rows."""
    saved, source = _open(model, table, out, reading)
    mended = source.table.map("mend", _aligned(saved, source, mend))
    if source.format != "zarr":
        decimal = source.decimal if source.format == format_of(out) == "csv" else None
        used = resolve([column.name for _, column, _ in saved.model.schema.used], source.names)
        stored = source.verbatim(source.names).blocks
        triples = zip(stored, source.table.blocks, mended.blocks, strict=True)
        blocks = (task("restore", _restored, *triple, used, decimal) for triple in triples)
        mended = replace(mended, blocks=tuple(blocks))
    write_table(mended, out, source.delimiter)
    return mended.n_rows


def _open(model: str, table: str, out: str, reading: Reading) -> tuple[Saved, Source]:
    files, path = fsspec.url_to_fs(out)
    if files.exists(path):
        raise FlatdistError(f"{out} already exists. Give a new name with --out, or delete it.")
    saved = load_model(model)
    missing = [*saved.notes.get("missing", []), *reading.missing]
    text = [column.name for column in saved.model.schema.columns if column.levels]
    return saved, open_source(table, replace(reading, missing=missing, text=text))


def _aligned(saved: Saved, source: Source, function: Any) -> Aligned:
    by_name = saved.notes["named"] and source.format != "zarr"
    if not by_name and len(source.names) != len(saved.model.schema.columns):
        raise FlatdistError(
            f"The table has {len(source.names)} columns, and the model has "
            f"{len(saved.model.schema.columns)} without names. Give the same columns in order."
        )
    aligned = Aligned.to(saved.model, source.names if by_name else None, function, function is mend)
    if any(column.levels for column in saved.model.schema.columns) and source.table.n_rows:
        sample = source.table.sample(CHECKED_ROWS, seed=0)[1]
        for name, levels in replace(aligned, function=unseen_levels, cellwise=False)(
            sample
        ).items():
            listed = ", ".join(map(repr, levels[:5]))
            warnings.warn(
                f"The model does not know {listed} in {name!r}, and ignores it.", stacklevel=1
            )
    return aligned


def _predictions(block: Any, model: Model) -> np.ndarray:
    return model.assign(block).T


def _restored(
    stored: pd.DataFrame,
    typed: pd.DataFrame,
    mended: pd.DataFrame,
    used: list[str],
    decimal: str | None,
) -> pd.DataFrame:
    """Take only the filled cells from `mended`. With a `decimal` mark, all cells stay text."""
    for name in stored:
        filled = gaps_of(typed[name]) & ~gaps_of(mended[name])
        if decimal is not None and filled.any():
            values = mended[name][filled].to_numpy()
            if values.dtype.kind == "f":
                values = np.char.replace(np.char.mod("%.10g", values), ".", decimal)
            stored.loc[filled, name] = values.astype(str)
        elif decimal is None and (name in used or filled.any()):
            cells = mended[name].reset_index(drop=True)
            stored[name] = cells.astype("string") if cells.dtype == object else cells
    return stored
