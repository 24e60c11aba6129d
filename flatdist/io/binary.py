"""Parquet and Zarr, which are read lazily."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import zarr
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from flatdist.columns.blocks import distinct_names
from flatdist.errors import FlatdistError
from flatdist.execution.collections import fill_values
from flatdist.execution.scheduler import shares_memory
from flatdist.execution.table import BLOCK_CELLS, Table, persist, task
from flatdist.io.shelf import room
from flatdist.io.source import Form, Reading, Source, prepared
from flatdist.io.types import as_frame, decoded, is_text
from flatdist.storage.records import open_store

#: What pandas and Dask call an index with no name.
_INDEX = re.compile(r"__null_dask_index__|__index_level_\d+__")


class _Part(NamedTuple):
    """Some row groups of a file. It holds nothing that is opened when it is pickled."""

    path: str
    groups: list[int]
    #: The values that the names of its folders give, as in "day=7/".
    keys: dict[str, str | None]


def read_parquet(
    files: AbstractFileSystem, paths: list[str], base: str, reading: Reading
) -> Source:
    """Open Parquet files from their footers. Folders below `base` may name a column's value."""
    schemas, parts, lengths, n_bytes = {}, [], [], 0
    for path in paths:
        with _opened(files, path) as file:
            schemas[path], footer = file.schema_arrow, file.metadata
        keys, groups, n_rows = _keys(path, base), [], 0
        for number in range(footer.num_row_groups):
            groups.append(number)
            n_rows += footer.row_group(number).num_rows
            n_bytes += footer.row_group(number).total_byte_size
            if (
                n_rows * footer.num_columns >= BLOCK_CELLS / 2
                or number == footer.num_row_groups - 1
            ):
                parts += [_Part(path, groups, keys)] * (n_rows > 0)
                lengths += [n_rows] * (n_rows > 0)
                groups, n_rows = [], 0
    schema, header = _unified(schemas), schemas[paths[0]].names
    for name in dict.fromkeys(name for part in parts for name in part.keys):
        if name not in schema.names:
            values = {part.keys.get(name) or "0" for part in parts}
            counted = all(re.fullmatch(r"0|-?[1-9]\d{0,8}", value) for value in values)
            schema = schema.append(pa.field(name, pa.int32() if counted else pa.string()))
            header.append(name)

    def stored(names: list[str]) -> Table:
        wanted = pa.schema(map(schema.field, names), schema.metadata)
        if not parts:
            return Table.whole(wanted.empty_table())
        blocks = (task("read", _read_part, files, part, wanted) for part in parts)
        return Table(tuple(blocks), tuple(lengths), stored=True)

    table = prepared(stored(schema.names).map("frame", as_frame), reading.codes(schema.names))
    texts = any(is_text(kind) for kind in schema.types)
    if shares_memory() and texts * n_bytes + 8 * table.n_rows * len(schema) < room():
        table = replace(table, blocks=tuple(persist(table.blocks)))
    index = [name for name in schema.names if _INDEX.fullmatch(name)]
    return Source("parquet", schema, table, stored, Form(header), index)


@contextmanager
def _opened(files: AbstractFileSystem, path: str) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with pa.OSFile(path) if isinstance(files, LocalFileSystem) else files.open(path) as file:
        yield ParquetFile(file)


def _keys(path: str, base: str) -> dict[str, str | None]:
    folders = [unquote(name) for name in path.removeprefix(base).split("/")[:-1] if "=" in name]
    pairs = (name.split("=", 1) for name in folders)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _renamed(schema: pa.Schema) -> dict[str, pa.Field]:
    pairs = zip(distinct_names(schema.names), schema, strict=True)
    return {name: field.with_name(name) for name, field in pairs}


def _unified(schemas: dict[str, pa.Schema]) -> pa.Schema:
    """Return the types that hold the cells of every file."""
    (first_path, first), *others = schemas.items()
    fields, metadata = _renamed(first), first.metadata
    for path, schema in others:
        if schema.equals(first):
            continue
        own, metadata = _renamed(schema), None  # which would tell pandas the first file's types
        if own.keys() - fields.keys():
            raise FlatdistError(
                f"{path} has other columns than {first_path}. Give files of one table."
            )
        for name, field in fields.items():
            other = own.get(name, pa.field(name, pa.null()))
            if (common := _common(field, other)) is None:
                raise FlatdistError(
                    f"Column {name!r} is {other.type} in {path}, and {field.type} in the files "
                    "before it. Save them with one type for it."
                )
            fields[name] = common
    return pa.schema(fields.values(), metadata)


def _common(*fields: pa.Field) -> pa.Field | None:
    plain = [f.with_type(f.type.value_type) if _coded(f) else f for f in fields]
    for pair in (fields, plain):
        try:
            return pa.unify_schemas([pa.schema([f]) for f in pair], promote_options="permissive")[0]
        except pa.ArrowException:
            continue
    return None


def _coded(field: pa.Field) -> bool:
    return pa.types.is_dictionary(field.type)


def _read_part(files: AbstractFileSystem, part: _Part, schema: pa.Schema) -> pa.Table:
    try:
        with _opened(files, part.path) as file:
            header = file.schema_arrow.names
            # Arrow finds columns by name, and takes a dot for a step into a record.
            simple = (names := distinct_names(header)) == header and "." not in "".join(header)
            if simple:
                names = sorted(set(names).intersection(schema.names))
            cells = file.read_row_groups(part.groups, names if simple else None, use_threads=False)
            n_rows = sum(file.metadata.row_group(number).num_rows for number in part.groups)
    except (OSError, pa.ArrowException) as error:
        raise FlatdistError(f"Cannot read {part.path}: {error}. Give whole files.") from None
    found, columns = dict(zip(names, cells.columns, strict=True)), []
    for field in schema:
        own = found.get(field.name)
        if own is None:
            value = part.keys.get(field.name)
            own = pa.nulls(n_rows, field.type) if value is None else pa.repeat(value, n_rows)
        try:
            columns.append(own if own.type == field.type else _widened(own, field.type))
        except pa.ArrowException as error:
            raise FlatdistError(
                f"Column {field.name!r} of {part.path} does not fit {field.type}, which the other "
                f"files need: {error}. Save them with one type for it."
            ) from None
    return pa.table(columns, schema=schema)


def _widened(cells: Any, kind: pa.DataType) -> Any:
    if pa.types.is_null(cells.type):
        return pa.nulls(len(cells), kind)
    return (cells if pa.types.is_dictionary(kind) else decoded(cells)).cast(kind)


def read_zarr(url: str, reading: Reading) -> Source:
    """Open a two-dimensional array, or a group that holds one. Columns are named 0, 1, …"""
    node = zarr.open(open_store(url), mode="r")
    arrays = [node] if isinstance(node, zarr.Array) else [a for _, a in node.arrays()]
    arrays = [array for array in arrays if array.ndim == 2]
    if len(arrays) != 1:
        raise FlatdistError(
            f"{url} holds {len(arrays)} two-dimensional arrays. Give the path of one of them."
        )
    array, gaps = arrays[0], fill_values(arrays[0])
    table, names = Table.of(array), [str(j) for j in range(array.shape[1])]
    schema = pa.schema(pa.field(name, pa.from_numpy_dtype(array.dtype)) for name in names)
    codes = replace(reading, remembered=[*reading.remembered, *map(repr, gaps)]).codes(names)

    def stored(wanted: list[str]) -> Table:
        return table.map("columns", _columns, wanted)

    attributes: dict[str, Any] = {"missing_value": gaps[0]} if gaps else {}
    kept = ("scale_factor", "add_offset", "units", "long_name")
    attributes |= {key: array.attrs[key] for key in kept if key in array.attrs}
    return Source("zarr", schema, prepared(table, codes), stored, Form(matrix=attributes))


def _columns(block: np.ndarray, names: list[str]) -> pa.Table:
    columns = np.ascontiguousarray(block.T[list(map(int, names))], block.dtype.newbyteorder("="))
    return pa.table(list(columns), names)
