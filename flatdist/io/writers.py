"""Write blocks of rows to one table, which appears whole or not at all."""

from collections.abc import Callable
from functools import partial
from typing import Any

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import zarr
from fsspec.utils import infer_compression

from flatdist.errors import FlatdistError
from flatdist.execution.scheduler import compute, n_threads
from flatdist.execution.table import Table, task
from flatdist.io.readers import format_of
from flatdist.storage.atomic import staging
from flatdist.storage.records import open_store

#: What a spreadsheet would run as a formula, unless it is a number.
_FORMULA, _NUMBER = r"^\s*[=@]|^\s*[-+].|^[\t\r]", r"^\s*[-+]?[\d.,]+([eE][-+]?\d+)?%?\s*$"


def write_table(table: Table, url: str, delimiter: str = ",") -> None:
    """Write DataFrame blocks in the format that the suffix names. Arrays make one Zarr array."""
    kind = format_of(url)
    if kind == "excel":
        raise FlatdistError(f"Cannot write {url}. Name a .csv, .parquet or .zarr file.")
    with staging(url) as draft:
        if kind == "zarr":
            _write_zarr(table, draft)
        elif kind == "parquet":
            parts = [f"{draft}/part-{b:08}.parquet" for b in range(len(table.blocks))]
            places = parts if len(parts) > 1 else [draft]
            _write_each(table, _write_parquet, places)
        else:
            delimiter = "\t" if ".tsv" in url.lower() else delimiter
            blocks = [
                task("format", _as_csv, b, delimiter, not i) for i, b in enumerate(table.blocks)
            ]
            step = 4 * n_threads()
            with fsspec.open(draft, "wb", infer_compression(url), expand=False) as file:
                for start in range(0, len(blocks), step):
                    file.writelines(compute(blocks[start : start + step]))


def as_frame(block: Any) -> pd.DataFrame:
    return block if isinstance(block, pd.DataFrame) else pd.DataFrame(block).rename(columns=str)


def inert(texts: Any) -> Any:
    """Put an apostrophe before Arrow strings that a spreadsheet would run."""
    risky = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER)
    )
    return pc.if_else(risky, pc.replace_substring_regex(texts, "^", "'", max_replacements=1), texts)


def _arrow(block: Any) -> pa.Table:
    return pa.Table.from_pandas(as_frame(block), preserve_index=False, nthreads=1)


def _as_csv(block: Any, delimiter: str, header: bool) -> bytes:
    cells = _arrow(block)
    columns = [
        column if pa.types.is_primitive(column.type) else inert(column.cast(pa.string()))
        for column in cells.columns
    ]
    names = inert(pa.array(cells.column_names)).to_pylist()
    texts = (column for column in columns if column.type == pa.string())
    awkward = any(pc.any(pc.match_substring_regex(t, f'["\r\n{delimiter}]')).as_py() for t in texts)
    style, sink = (
        "needed" if awkward else "none",
        pa.BufferOutputStream(),
    )  # "needed" quotes all text
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style=style
    )
    pyarrow.csv.write_csv(pa.table(columns, names), sink, options)
    top = pd.DataFrame(columns=names).to_csv(index=False, sep=delimiter, lineterminator="\n")
    return top.encode() * header + sink.getvalue().to_pybytes()


def _write_parquet(block: Any, url: str) -> None:
    import pyarrow.parquet

    with fsspec.open(url, "wb", expand=False) as file:
        pyarrow.parquet.write_table(_arrow(block).replace_schema_metadata(), file)


def _write_zarr(table: Table, url: str) -> None:
    """Let each worker write its block as whole chunks: a group with an array for each column."""
    if len(set(table.lengths[:-1])) > 1 or table.lengths[-1] > table.lengths[0]:
        table = Table.whole(table.collect())
    store, first = open_store(url), compute([task("head", _head, table.blocks[0])])[0]
    n_rows, step = table.n_rows, max(1, table.lengths[0])
    arrays: dict[Any, Any] = {}
    for name, values in _arrays(first).items():
        shape, chunks = (n_rows, *values.shape[1:]), (step, *values.shape[1:])
        dtype = str if values.dtype == object else values.dtype
        arrays[name] = zarr.create_array(store, name=name, shape=shape, chunks=chunks, dtype=dtype)
    _write_each(table, partial(_write_chunks, arrays), table.starts[:-1].tolist())


def _write_each(table: Table, write: Callable[[Any, Any], None], places: list[Any]) -> None:
    writes = [task("write", write, *pair) for pair in zip(table.blocks, places, strict=True)]
    compute(table.batched("write", _done, writes))


def _done(*_: None) -> None:
    """Wait for writes."""


def _head(block: Any) -> Any:
    return block[:1]


def _arrays(block: Any) -> dict[Any, np.ndarray]:
    if isinstance(block, np.ndarray):
        return {None: block}
    plain = {name: isinstance(d, np.dtype) and d.kind in "fiub" for name, d in block.dtypes.items()}
    return {
        name: (cells if plain[name] else cells.astype("string").fillna("")).to_numpy()
        for name, cells in block.items()
    }


def _write_chunks(arrays: dict[Any, Any], block: Any, start: int) -> None:
    for name, values in _arrays(block).items():
        arrays[name][start : start + len(values)] = values
