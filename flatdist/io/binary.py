"""Parquet and Zarr, which are read lazily."""

from dataclasses import replace
from typing import Any

import pandas as pd
import zarr
from fsspec.core import OpenFile

from flatdist.errors import FlatdistError
from flatdist.execution.table import BLOCK_CELLS, Table, task
from flatdist.io.source import Reading, Source, prepared
from flatdist.storage.records import open_store


def read_parquet(files: list[OpenFile], reading: Reading) -> Source:
    """Open Parquet files, or a folder of them, from their footers alone."""
    import pyarrow.dataset

    paths = [file.path for file in files]
    dataset = pyarrow.dataset.dataset(
        paths if len(paths) > 1 else paths[0], filesystem=files[0].fs, partitioning="hive"
    )
    schema, groups, lengths = dataset.schema, [], []
    for fragment in dataset.get_fragments():
        if set(fragment.physical_schema.names) - set(schema.names):
            raise FlatdistError(f"{fragment.path} has other columns. Give files of one table.")
        run: list[int] = []
        n_rows = 0
        for group in fragment.row_groups:
            run.append(group.id)
            n_rows += group.num_rows
            if n_rows * len(schema) >= BLOCK_CELLS / 2 or group.id == fragment.num_row_groups - 1:
                groups.append(fragment.subset(row_group_ids=run))
                lengths.append(n_rows)
                run, n_rows = [], 0

    def read(names: list[str], exact: bool = True) -> Table:
        blocks = (task("read", _read_groups, group, schema, names, exact) for group in groups)
        return Table(tuple(blocks), tuple(lengths), stored=True)

    table = prepared(read(schema.names, exact=False), reading.missing)
    return Source("parquet", schema.names, table, read)


def _read_groups(fragment: Any, schema: Any, names: list[str], exact: bool) -> pd.DataFrame:
    cells = fragment.to_table(schema=schema, columns=names, use_threads=False)
    types = pd.ArrowDtype if exact else None
    return cells.to_pandas(
        ignore_metadata=True, types_mapper=types, date_as_object=False, use_threads=False
    )


def read_zarr(url: str, reading: Reading) -> Source:
    """Open a two-dimensional array, or a group that holds one. Columns are named 0, 1, …"""
    node = zarr.open(open_store(url), mode="r")
    arrays = [node] if isinstance(node, zarr.Array) else [a for _, a in node.arrays()]
    arrays = [array for array in arrays if array.ndim == 2]
    if len(arrays) != 1:
        raise FlatdistError(
            f"{url} holds {len(arrays)} two-dimensional arrays. Give the path of one of them."
        )
    table, names = Table.of(arrays[0]), [str(j) for j in range(arrays[0].shape[1])]

    def verbatim(wanted: list[str]) -> Table:
        return replace(table, blocks=tuple(task("read", _columns, b, wanted) for b in table.blocks))

    return Source("zarr", names, prepared(table, reading.missing), verbatim)


def _columns(block: Any, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(block[:, list(map(int, names))], columns=names)
