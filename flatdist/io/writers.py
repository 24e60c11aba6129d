"""Write blocks of rows to one table, which appears whole or not at all.

Every block must have the rows that the table counted for it, and the types of all the others.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import zarr

from flatdist.columns.blocks import distinct_names
from flatdist.errors import FlatdistError
from flatdist.execution.scheduler import compute, n_threads
from flatdist.execution.table import Table, task
from flatdist.io.compression import codec_of, suffix_of, through
from flatdist.io.readers import format_of
from flatdist.io.source import Form
from flatdist.io.spelling import inert
from flatdist.io.text import FLOATS
from flatdist.io.types import as_strings, whole
from flatdist.storage.atomic import staging
from flatdist.storage.records import open_store

#: The suffixes under which delimited text is written.
TEXT = ("", ".csv", ".tsv", ".tab", ".psv", ".txt", ".dat")


def check_writable(url: str) -> None:
    """Refuse a name that promises a format which would not be written."""
    inner = url.rpartition(".")[0] if codec_of(url) else url
    if format_of(url) not in ("parquet", "zarr") and suffix_of(inner) not in TEXT:
        raise FlatdistError(
            f"Cannot write {url}. Name a .csv, .tsv, .parquet or .zarr file. Text may add .gz, "
            ".bz2, .xz, .zst, .lz4 or .zip."
        )


def write_table(table: Table, url: str, form: Form | None = None) -> None:
    """Write Arrow or DataFrame blocks in the format that the suffix names.

    `form` says how the file that they came from looked.
    """
    check_writable(url)
    form = form or Form()
    pairs = zip(table.blocks, table.lengths, strict=True)
    table = replace(table, blocks=tuple(task("check", _counted, *pair) for pair in pairs))
    with staging(url) as draft:
        if format_of(url) == "zarr":
            _write_zarr(table, draft, form)
        elif format_of(url) == "parquet":
            parts = [f"{draft}/part-{b:08}.parquet" for b in range(len(table.blocks))]
            places = parts if len(parts) > 1 else [draft]
            _write_each(table, partial(_write_parquet, form.header), places, _one_schema)
        else:
            form = replace(form, delimiter=_delimiter(form.delimiter, url))
            blocks = [task("format", _as_csv, b, form, not i) for i, b in enumerate(table.blocks)]
            step = 4 * n_threads()
            opened = through(codec_of(url), fsspec.open(draft, "wb", expand=False))
            with opened as file, ThreadPoolExecutor(1) as writer:
                written = writer.submit(file.writelines, [])
                for start in range(0, len(blocks), step):
                    pieces = chain.from_iterable(compute(blocks[start : start + step]))
                    written.result()
                    written = writer.submit(file.writelines, pieces)
                written.result()


def _counted(block: Any, n_rows: int) -> pa.Table:
    if len(block) != n_rows:
        raise FlatdistError(
            f"A block of {n_rows:,} rows now has {len(block):,}, so nothing was written. Check "
            "that the input does not change while it is read, and run the command again."
        )
    if isinstance(block, pd.DataFrame):
        cells = pa.Table.from_pandas(block, preserve_index=False, nthreads=1)
        return cells.replace_schema_metadata()
    return block


def _write_each(
    table: Table, write: Callable[..., Any], places: list[Any], merge: Callable[..., Any]
) -> Any:
    writes = [task("write", write, *pair) for pair in zip(table.blocks, places, strict=True)]
    return merge(*compute(table.batched("write", merge, writes)))


def _delimiter(own: str, path: str) -> str:
    name = path.rpartition("/")[2].lower()
    return "\t" if ".tsv" in name else "," if own == "\t" and ".csv" in name else own


def _as_csv(block: pa.Table, form: Form, first: bool) -> list[Any]:
    columns = []
    for field, cells in zip(block.schema, block.columns, strict=True):
        number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        texts = as_strings(cells)
        columns.append(texts if number or FLOATS in (field.metadata or {}) else inert(texts))
    header = block.column_names if form.header is None else form.header
    parts = [_lines(columns, form.delimiter)] if len(block) else []
    if first and header:
        names = _quoted(inert(pa.array(header, pa.string())), form.delimiter).to_pylist()
        parts.insert(0, (form.delimiter.join(names) or '""').encode() + b"\n")
    return parts


def _lines(columns: list[Any], delimiter: str) -> pa.Buffer:
    """Arrow quotes either all text or none, so cells that need quotes get them here."""
    if len(columns) > 1:
        sink, names = pa.BufferOutputStream(), list(map(str, range(len(columns))))
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=delimiter, quoting_style="none"
        )
        try:
            pyarrow.csv.write_csv(pa.table(columns, names), sink, options)
            return sink.getvalue()
        except pa.ArrowInvalid:
            pass
    cells = [_quoted(whole(texts).fill_null(""), delimiter) for texts in columns]
    rows = pc.binary_join_element_wise(*cells, delimiter).cast(pa.large_string())
    rows = pc.replace_substring_regex(rows, "^$", '""')  # a blank line would be no row
    rows = pa.concat_arrays([rows, pa.array([""], rows.type)])
    listed = pa.LargeListArray.from_arrays([0, len(rows)], rows)
    return pc.binary_join(listed, pa.scalar("\n", rows.type))[0].as_buffer()


def _quoted(texts: pa.Array, delimiter: str) -> pa.Array:
    awkward = pc.match_substring_regex(texts, rf'["\r\n\x{ord(delimiter):02x}]')
    if not pc.any(awkward).as_py():
        return texts
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(awkward, quoted, texts)


def _write_parquet(header: Sequence[str] | None, block: pa.Table, url: str) -> pa.Schema:
    import pyarrow.parquet

    if header and len(header) == block.num_columns and list(header) != block.column_names:
        block = block.rename_columns(list(header))
    # A dictionary of floats costs much time, and seldom saves room.
    coded = [field.name for field in block.schema if not pa.types.is_floating(field.type)]
    with fsspec.open(url, "wb", expand=False) as file:
        pyarrow.parquet.write_table(block, file, use_dictionary=coded)
    return block.schema


def _one_schema(first: pa.Schema, *others: pa.Schema) -> pa.Schema:
    if not all(first.equals(other) for other in others):
        raise FlatdistError("The blocks differ in their types, so nothing was written.")
    return first


def _write_zarr(table: Table, url: str, form: Form) -> None:
    """Let each worker write whole chunks: of one array, or of an array for each column."""
    table, store = _evened(table.map("name", _with_array_names)), open_store(url)
    empty = compute([task("head", _head, table.blocks[0])])[0]
    n_rows, step = table.n_rows, max(1, table.lengths[0])
    arrays: dict[Any, Any] = {}
    for name, values in _arrays(empty, form.matrix is not None).items():
        arrays[name] = zarr.create_array(
            store,
            name=name,
            shape=(n_rows, *values.shape[1:]),
            chunks=(step, *values.shape[1:]),
            dtype=str if values.dtype == object else values.dtype,
            attributes=dict(form.matrix or {}),
        )
    starts = table.starts[:-1].tolist()
    for name in _write_each(table, partial(_write_chunks, arrays), starts, set.union):
        arrays[name].attrs["_FillValue"] = _gap_code(arrays[name].dtype)


def _with_array_names(block: pa.Table) -> pa.Table:
    """Zarr takes a slash for a path, and reserves some names. Escape those letters as URLs do."""
    awkward = r"[/\\]|^\.(?=\.*$|z(array|attrs|group)$)|^_(?=_)|(?<=^zarr)\.(?=json$)"
    names = (re.sub(awkward, lambda m: f"%{ord(m[0]):02X}", name) for name in block.column_names)
    return block.rename_columns(distinct_names(names))


def _evened(table: Table) -> Table:
    """Cut the blocks anew, so that all but the last have the same length."""
    step, starts, blocks = max(1, *table.lengths), table.starts.tolist(), []
    if set(table.lengths[:-1]) <= {step}:
        return table
    spans = [(s, min(step, table.n_rows - s)) for s in range(0, max(1, table.n_rows), step)]
    for start, length in spans:
        first = min(bisect_right(starts, start), len(table.blocks)) - 1
        needed = table.blocks[first : max(first + 1, bisect_left(starts, start + length))]
        blocks.append(task("recut", _recut, start - starts[first], length, *needed))
    return replace(table, blocks=tuple(blocks), lengths=tuple(length for _, length in spans))


def _recut(start: int, length: int, *blocks: pa.Table) -> pa.Table:
    return pa.concat_tables(blocks).slice(start, length)


def _head(block: pa.Table) -> pa.Table:
    return block.schema.empty_table()


def _gap_code(dtype: np.dtype) -> int:
    return int(np.iinfo(dtype).min or np.iinfo(dtype).max)


def _arrays(block: pa.Table, matrix: bool) -> dict[Any, np.ndarray]:
    """Zarr has no nulls: they become NaN, "", or among integers a code that `_FillValue` names."""
    if matrix:
        return {None: np.column_stack([cells.to_numpy() for cells in block.columns])}
    arrays = {}
    for name, cells in zip(block.column_names, block.columns, strict=True):
        if pa.types.is_boolean(cells.type):
            cells = cells.cast(pa.int8())
        if pa.types.is_integer(cells.type):
            cells = cells.fill_null(_gap_code(np.dtype(cells.type.to_pandas_dtype())))
        elif not pa.types.is_floating(cells.type):
            cells = as_strings(cells).fill_null("")
        arrays[name] = np.asarray(cells)
    return arrays


def _write_chunks(arrays: dict[Any, Any], block: pa.Table, start: int) -> set[str]:
    """Return the columns of integers that have nulls."""
    written = _arrays(block, None in arrays)
    for name, values in written.items():
        arrays[name][start : start + len(values)] = values
    counted = (name for name, values in written.items() if name and values.dtype.kind in "iu")
    return {name for name in counted if block[name].null_count}
