"""Apply a saved model to a new file: what `flatdist predict` and `flatdist mend` do."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import fsspec
import numpy as np

from flatdist.cli.job import aligned_to, holds_run, labelled
from flatdist.columns.blocks import distinct_names, resolve
from flatdist.errors import BadCell, FlatdistError, is_temporary
from flatdist.io.compression import CODECS
from flatdist.io.fills import with_fills
from flatdist.io.readers import format_of, open_source
from flatdist.io.source import Reading, Source
from flatdist.io.writers import check_writable, write_table
from flatdist.model.align import Aligned, unseen_levels
from flatdist.model.drift import Drift, drift
from flatdist.model.explain import explain
from flatdist.model.mend import Mend
from flatdist.model.model import Model
from flatdist.storage.model_file import Saved, load_model
from flatdist.storage.remote import patiently
from flatdist.storage.run_store import owning_file

#: Rows that are searched for categories that the model has not seen, and for drift.
CHECKED_ROWS = 10_000


class Predicted(NamedTuple):
    n_rows: int
    written: bool
    drift: Drift
    #: The model's columns that the table lacks, and by column the levels that the model lacks.
    absent_columns: list[str]
    unseen_levels: dict[str, list[str]]


def predict_file(
    model: str,
    table: str,
    out: str,
    reading: Reading,
    ids: list[str],
    fail_on_drift: bool = False,
    why: bool = False,
) -> Predicted:
    """Write each row's cluster and confidence beside its IDs, unless drift forbids it."""
    if why and format_of(out) == "zarr":
        raise FlatdistError("Zarr cannot hold what --explain writes. Give a CSV or Parquet name.")
    with _opened(model, table, out, [out], reading) as (saved, source, aligned):
        wanted = resolve(ids or saved.notes.get("ids", []), source.names)
        if ids and (absent := set(wanted) - set(source.names)):
            raise FlatdistError(f"There is no column {absent.pop()!r}. Check the name after --id.")
        unseen, found = {}, Drift(0, 0.0, {}, [])
        if source.table.n_rows:
            unseen = _unseen(aligned, sample := source.table.sample(CHECKED_ROWS, seed=0)[1])
            with suppress(BadCell):  # which the full pass names, by its own row
                found = replace(aligned, function=drift)(sample)
        if written := not (fail_on_drift and found.warning):
            if found.warning:
                warnings.warn(found.warning, stacklevel=1)
            function = explain if why else _predictions
            predictions = source.table.map("predict", replace(aligned, function=function))
            labels = labelled(source, [n for n in wanted if n in source.names], predictions)
            patiently(out, write_table, labels, out)
    present = set(aligned.present)
    lacking = [column.name for j, column in saved.model.schema.used if j not in present]
    return Predicted(source.table.n_rows, written, found, lacking, unseen)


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
    with _opened(model, table, out, outs, reading) as (saved, source, aligned):
        schema, names = saved.model.schema, source.names
        pinned = source.table.volatile and len(outs) > 1  # so that all draws are of one table
        if source.table.n_rows and (pinned or any(column.levels for column in schema.columns)):
            _unseen(aligned, source.table.sample(CHECKED_ROWS, seed=0, checked=pinned)[1])
            source = replace(source, table=source.table.unchanged())
        mend = Mend.of(saved.mender, columns and resolve(columns, schema.names))
        places = aligned.places or range(len(names))
        levels = {names[places[j]]: column.levels for j, column in schema.used if places[j] >= 0}
        for number, own in enumerate(outs):
            filler = mend if draws is None else replace(mend, draw=(saved.settings.seed, number))
            mended = source.table.map("mend", replace(aligned, function=filler, cellwise=True))
            filled = with_fills(source, mended, levels, as_text=format_of(own) == "csv")
            with nullcontext() if own == out else _new(own, [own]):
                patiently(own, write_table, filled, own, source.form)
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
    ending = rf"(?i)(\.\w+({'|'.join(map(re.escape, CODECS))})?)?/?(\?.*)?$"
    return re.sub(ending, rf"-{number:0{len(str(total))}}\g<0>", out, count=1)


@contextmanager
def _new(out: str, outs: list[str]) -> Iterator[None]:
    """Keep other jobs from the output `out`, and refuse it if any of its files exists."""
    with owning_file(out):
        for own in outs:
            files, path = fsspec.url_to_fs(own)
            files.invalidate_cache()
            if patiently(own, files.exists, path):
                raise FlatdistError(
                    f"{own} already exists. Give a new name with --out, or delete it."
                )
        yield


@contextmanager
def _opened(
    model: str, table: str, out: str, outs: list[str], reading: Reading
) -> Iterator[tuple[Saved, Source, Aligned]]:
    check_writable(out)
    saved, (files, path) = _loaded(model), fsspec.url_to_fs(out)
    columns = zip(distinct_names(saved.model.schema.names), saved.model.schema.columns, strict=True)
    text = {name: column.levels for name, column in columns if not _are_numbers(column.levels)}
    reading = replace(reading, text=text, remembered=saved.notes.get("missing", []))
    scratch = files.unstrip_protocol(files._parent(path))
    with _new(out, outs), closing(open_source(table, reading, scratch)) as source:
        yield saved, source, aligned_to(saved, source, unseen_levels)


def _loaded(model: str) -> Saved:
    try:
        return patiently(model, load_model, model)
    except FlatdistError as error:
        if error.__cause__ is None or is_temporary(error) or not holds_run(model):
            raise
        raise FlatdistError(
            f"{model} holds no whole flatdist model. Run its cluster command again, which builds "
            "the model from the store."
        ) from error


def _are_numbers(levels: Sequence[str]) -> bool:
    """Tell whether levels came from numbers, so that a file may spell 1 as 1.0."""
    try:
        return all(f"{float(level):.15g}" == level for level in levels)
    except ValueError:
        return False


def _unseen(aligned: Aligned, sample: Any) -> dict[str, list[str]]:
    """Warn of the levels that the model does not know, and return them."""
    for name, levels in (unseen := aligned(sample)).items():
        listed = ", ".join(map(repr, levels[:5]))
        warnings.warn(
            f"The model does not know {listed} in {name!r}, and ignores it.", stacklevel=1
        )
    return unseen


def _predictions(block: Any, model: Model) -> np.ndarray:
    return model.assign(block).T
