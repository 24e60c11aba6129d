"""Apply a saved model to a new file: what `flatdist predict` and `flatdist mend` do."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import fsspec
import numpy as np

from flatdist.cli.job import labelled
from flatdist.columns.blocks import distinct_names, resolve
from flatdist.errors import FlatdistError
from flatdist.io.fills import with_fills
from flatdist.io.readers import format_of, open_source
from flatdist.io.source import Reading, Source
from flatdist.io.writers import check_writable, write_table
from flatdist.model.align import Aligned, unseen_levels
from flatdist.model.mend import mend
from flatdist.model.model import Model
from flatdist.storage.model_file import Saved, load_model

#: Rows that are searched for categories that the model has not seen.
CHECKED_ROWS = 10_000


def predict_file(model: str, table: str, out: str, reading: Reading, ids: list[str]) -> int:
    """Write each row's cluster and confidence beside its IDs. Return the number of rows."""
    with _opened(model, table, [out], reading) as (saved, source, aligned):
        wanted = resolve(ids or saved.notes.get("ids", []), source.names)
        if ids and (absent := set(wanted) - set(source.names)):
            raise FlatdistError(f"There is no column {absent.pop()!r}. Check the name after --id.")
        predictions = source.table.map("predict", replace(aligned, function=_predictions))
        write_table(labelled(source, [n for n in wanted if n in source.names], predictions), out)
    return predictions.n_rows


def mend_file(model: str, table: str, out: str, reading: Reading) -> int:
    """Write the table with its gaps filled. Return the number of rows."""
    return fill_files(model, table, {out: mend}, reading)


def fill_files(
    model: str, table: str, fillers: dict[str, Callable[[Any, Model], Any]], reading: Reading
) -> int:
    """Read a table once, and write a copy for each URL with the fills of `filler(block, model)`."""
    with _opened(model, table, list(fillers), reading) as (saved, source, aligned):
        names, places = source.names, aligned.places or range(len(source.names))
        used = ((places[j], column) for j, column in saved.model.schema.used)
        levels = {names[place]: column.levels for place, column in used if place >= 0}
        for out, filler in fillers.items():
            mended = source.table.map("mend", replace(aligned, function=filler, cellwise=True))
            filled = with_fills(source, mended, levels, as_text=format_of(out) == "csv")
            write_table(filled, out, source.form)
    return source.table.n_rows


@contextmanager
def _opened(
    model: str, table: str, outs: list[str], reading: Reading
) -> Iterator[tuple[Saved, Source, Aligned]]:
    for out in outs:
        check_writable(out)
        files, path = fsspec.url_to_fs(out)
        if files.exists(path):
            raise FlatdistError(f"{out} already exists. Give a new name with --out, or delete it.")
    saved = load_model(model)
    columns = zip(distinct_names(saved.model.schema.names), saved.model.schema.columns, strict=True)
    text = {name: column.levels for name, column in columns if not _are_numbers(column.levels)}
    reading = replace(reading, text=text, remembered=saved.notes.get("missing", []))
    with closing(
        open_source(table, reading, files.unstrip_protocol(files._parent(path)))
    ) as source:
        yield saved, source, _aligned(saved, source)


def _are_numbers(levels: Sequence[str]) -> bool:
    """Tell whether levels came from numbers, so that a file may spell 1 as 1.0."""
    try:
        return all(f"{float(level):.15g}" == level for level in levels)
    except ValueError:
        return False


def _aligned(saved: Saved, source: Source) -> Aligned:
    """Match the columns to the model's, and warn of levels that it does not know."""
    by_name = saved.notes["named"] and source.format != "zarr"
    if not by_name and len(source.names) != len(saved.model.schema.columns):
        raise FlatdistError(
            f"The table has {len(source.names)} columns, and the model has "
            f"{len(saved.model.schema.columns)} without names. Give the same columns in order."
        )
    aligned = Aligned.to(saved.model, source.names if by_name else None, unseen_levels)
    if any(column.levels for column in saved.model.schema.columns) and source.table.n_rows:
        for name, levels in aligned(source.table.sample(CHECKED_ROWS, seed=0)[1]).items():
            listed = ", ".join(map(repr, levels[:5]))
            warnings.warn(
                f"The model does not know {listed} in {name!r}, and ignores it.", stacklevel=1
            )
    return aligned


def _predictions(block: Any, model: Model) -> np.ndarray:
    return model.assign(block).T
