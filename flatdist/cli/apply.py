"""Apply a saved model to a new file: what `flatdist predict` and `flatdist mend` do."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import fsspec
import numpy as np

from flatdist.cli.job import aligned_to, labelled
from flatdist.columns.blocks import distinct_names, resolve
from flatdist.errors import BadCell, FlatdistError
from flatdist.io.fills import with_fills
from flatdist.io.readers import format_of, open_source
from flatdist.io.source import Reading, Source
from flatdist.io.writers import check_writable, write_table
from flatdist.model.align import Aligned, unseen_levels
from flatdist.model.drift import drift_warning
from flatdist.model.mend import Mend
from flatdist.model.model import Model
from flatdist.storage.model_file import Saved, load_model

#: Rows that are searched for categories that the model has not seen, and for drift.
CHECKED_ROWS = 10_000


def predict_file(model: str, table: str, out: str, reading: Reading, ids: list[str]) -> int:
    """Write each row's cluster and confidence beside its IDs. Return the number of rows."""
    with _opened(model, table, [out], reading, drift=True) as (saved, source, aligned):
        wanted = resolve(ids or saved.notes.get("ids", []), source.names)
        if ids and (absent := set(wanted) - set(source.names)):
            raise FlatdistError(f"There is no column {absent.pop()!r}. Check the name after --id.")
        predictions = source.table.map("predict", replace(aligned, function=_predictions))
        write_table(labelled(source, [n for n in wanted if n in source.names], predictions), out)
    return predictions.n_rows


def mend_file(
    model: str,
    table: str,
    out: str,
    reading: Reading,
    columns: Sequence[str] | None = None,
    draws: int | None = None,
) -> tuple[int, list[str]]:
    """Write the table with its gaps filled, or `draws` tables. Return the rows and the files."""
    outs = [out] if draws is None else [_numbered(out, n + 1, draws) for n in range(draws)]
    with _opened(model, table, outs, reading) as (saved, source, aligned):
        schema, names = saved.model.schema, source.names
        mend = Mend.of(saved.mender, columns and resolve(columns, schema.names))
        places = aligned.places or range(len(names))
        levels = {names[places[j]]: column.levels for j, column in schema.used if places[j] >= 0}
        for number, own in enumerate(outs):
            filler = mend if draws is None else replace(mend, draw=(saved.settings.seed, number))
            mended = source.table.map("mend", replace(aligned, function=filler, cellwise=True))
            filled = with_fills(source, mended, levels, as_text=format_of(own) == "csv")
            write_table(filled, own, source.form)
        if set(mend.reasons()) & set(aligned.present):
            counts = source.table.map("count", replace(aligned, function=mend.count_left)).collect()
            if note := mend.note({j: counts[:, j].sum() for j in aligned.present}):
                warnings.warn(note, stacklevel=1)
    return source.table.n_rows, outs


def _numbered(out: str, number: int, total: int) -> str:
    """Put a number before a file's suffix, with leading zeros so that the files sort.

    >>> _numbered("s3://a.b/t.csv", 3, 20)
    's3://a.b/t-03.csv'
    """
    ending = r"(\.\w+(\.(gz|bz2|xz|zst))?)?/?(\?.*)?$"
    return re.sub(ending, rf"-{number:0{len(str(total))}}\g<0>", out, count=1)


@contextmanager
def _opened(
    model: str, table: str, outs: list[str], reading: Reading, drift: bool = False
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
        yield saved, source, _aligned(saved, source, drift)


def _are_numbers(levels: Sequence[str]) -> bool:
    """Tell whether levels came from numbers, so that a file may spell 1 as 1.0."""
    try:
        return all(f"{float(level):.15g}" == level for level in levels)
    except ValueError:
        return False


def _aligned(saved: Saved, source: Source, drift: bool) -> Aligned:
    """Match the columns to the model's. Warn of levels that it does not know, and of `drift`."""
    aligned = aligned_to(saved, source, unseen_levels)
    if source.table.n_rows and (drift or any(c.levels for c in saved.model.schema.columns)):
        sample = source.table.sample(CHECKED_ROWS, seed=0)[1]
        for name, levels in aligned(sample).items():
            listed = ", ".join(map(repr, levels[:5]))
            warnings.warn(
                f"The model does not know {listed} in {name!r}, and ignores it.", stacklevel=1
            )
        with suppress(BadCell):  # which the full pass names, by its own row
            if drift and (note := replace(aligned, function=drift_warning)(sample)):
                warnings.warn(note, stacklevel=1)
    return aligned


def _predictions(block: Any, model: Model) -> np.ndarray:
    return model.assign(block).T
