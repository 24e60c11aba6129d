"""Parquet, which is read lazily, and only as long as its files stay as they were."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from flatdist.columns.blocks import distinct_names
from flatdist.errors import FlatdistError
from flatdist.execution.scheduler import shares_memory
from flatdist.execution.table import BLOCK_CELLS, Table, persist, task
from flatdist.io.shelf import room
from flatdist.io.source import Form, Reading, Source, prepared
from flatdist.io.types import as_frame, decoded, is_text
from flatdist.storage.remote import patiently, require_version, version_of

#: What pandas and Dask call an index with no name.
_INDEX = re.compile(r"__null_dask_index__|__index_level_\d+__")
#: For each type of view, a type that Arrow can unify with others.
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


class Member(NamedTuple):
    """A file of a table."""

    path: str
    #: The columns that are not stored in it: one value for all rows, or a range.
    keys: dict[str, Any]
    #: The ascending numbers of its rows that do not count.
    deleted: Any = ()


class _Part(NamedTuple):
    """Some row groups of a file. It holds nothing that is opened when it is pickled."""

    #: With the ranges and the deleted rows counted from the first of these groups.
    member: Member
    version: tuple[Any, ...]
    groups: list[int]
    n_rows: int


def read_parquet(
    files: AbstractFileSystem, paths: list[str], base: str, reading: Reading
) -> Source:
    """Open Parquet files. Folders below `base` may name a column's value, as in "day=7/"."""
    return read_members(files, [Member(path, _keys(path, base)) for path in paths], reading)


def read_members(
    files: AbstractFileSystem,
    members: Sequence[Member],
    reading: Reading,
    schema: pa.Schema | None = None,
) -> Source:
    """Open files from their footers, which also give the `schema` unless it is known."""
    schemas, parts, n_bytes, ranged = {}, list[_Part](), 0, set[str]()
    for member in members:
        version = version_of(files, member.path)
        with _opened(files, member.path) as file:
            own, footer = file.schema_arrow, file.metadata
        schemas[member.path], ranges = _with_named_range(own, footer.num_rows)
        ranged.update(ranges)
        parts += _parts(member._replace(keys=member.keys | ranges), version, footer)
        n_bytes += sum(footer.row_group(g).total_byte_size for g in range(footer.num_row_groups))
    header = None
    if schema is None:
        schema, first = _with_keys(_unified(schemas), parts), schemas[members[0].path].names
        header = first + schema.names[len(first) :]
    lengths = tuple(part.n_rows - len(part.member.deleted) for part in parts)

    def stored(names: list[str]) -> Table:
        wanted = pa.schema(map(schema.field, names), schema.metadata)
        if not parts:
            return Table.whole(wanted.empty_table())
        blocks = (task("read", patiently, p.member.path, _read, files, p, wanted) for p in parts)
        return Table(tuple(blocks), lengths, stored=True)

    table = prepared(stored(schema.names).map("frame", as_frame), reading.codes(schema.names))
    texts = any(is_text(kind) for kind in schema.types)
    if shares_memory() and texts * n_bytes + 8 * table.n_rows * len(schema) < room():
        table = replace(table, blocks=tuple(persist(table.blocks)))
    index = [name for name in schema.names if _INDEX.fullmatch(name) or name in ranged]
    return Source("parquet", schema, table, stored, Form(header), index)


def _parts(member: Member, version: tuple[Any, ...], footer: Any) -> Iterator[_Part]:
    """Gather a file's row groups into blocks."""
    groups, start, stop, deleted = [], 0, 0, np.asarray(member.deleted, np.int64)
    for number in range(footer.num_row_groups):
        groups.append(number)
        stop += footer.row_group(number).num_rows
        full = (stop - start) * footer.num_columns >= BLOCK_CELLS / 2
        if full or number == footer.num_row_groups - 1:
            keys = {n: v[start:stop] if isinstance(v, range) else v for n, v in member.keys.items()}
            gone = deleted[slice(*deleted.searchsorted([start, stop]))] - start
            if stop - start > len(gone):
                yield _Part(Member(member.path, keys, gone), version, groups, stop - start)
            groups, start = [], stop


def _with_named_range(schema: pa.Schema, n_rows: int) -> tuple[pa.Schema, dict[str, range]]:
    """Make a column of a RangeIndex that has a name. pandas stores only its ends, as metadata."""
    about = schema.pandas_metadata or {}
    index = next(iter(about.get("index_columns", ())), None)
    if not isinstance(index, dict) or index.get("name") is None:
        return schema, {}
    name, values = str(index["name"]), range(index["start"], index["stop"], index["step"])
    if name in schema.names or len(values) != n_rows:  # or stale, in a file cut from another
        return schema, {}
    column = {"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64"}
    about |= {"index_columns": [name], "columns": [*about["columns"], column | {"metadata": None}]}
    metadata = schema.metadata | {b"pandas": json.dumps(about)}
    return schema.append(pa.field(name, pa.int64())).with_metadata(metadata), {name: values}


def _with_keys(schema: pa.Schema, parts: list[_Part]) -> pa.Schema:
    for name in dict.fromkeys(name for part in parts for name in part.member.keys):
        if name not in schema.names:
            values = {part.member.keys.get(name) or "0" for part in parts}
            counted = all(re.fullmatch(r"0|-?[1-9]\d{0,8}", value) for value in values)
            schema = schema.append(pa.field(name, pa.int32() if counted else pa.string()))
    return schema


@contextmanager
def _opened(files: AbstractFileSystem, path: str) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with pa.OSFile(path) if isinstance(files, LocalFileSystem) else files.open(path) as file:
        # In nanoseconds, which is the default, years past 2262 would overflow without a word.
        yield ParquetFile(file, coerce_int96_timestamp_unit="us")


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
    originals = set(fields)
    for path, schema in others:
        if schema.equals(first):
            continue
        own, metadata = _renamed(schema), None  # which would tell pandas the first file's types
        if own.keys() - originals and originals - own.keys():
            raise FlatdistError(
                f"{path} has other columns than {first_path}: it lacks some, and adds some. Give "
                "files of one table."
            )
        for name in fields | own:
            field, other = (side.get(name, pa.field(name, pa.null())) for side in (fields, own))
            if (common := _common(field, other)) is None:
                raise FlatdistError(
                    f"Column {name!r} is {other.type} in {path}, and {field.type} in the files "
                    "before it. Save them with one type for it."
                )
            fields[name] = common
    return pa.schema(fields.values(), metadata)


def _common(*fields: pa.Field) -> pa.Field | None:
    plain = [f.with_type(f.type.value_type) if _coded(f) else f for f in fields]
    plain = [f.with_type(_VIEWS[f.type]) if _is_view(f) else f for f in plain]
    for pair in (fields, plain):
        try:
            return pa.unify_schemas([pa.schema([f]) for f in pair], promote_options="permissive")[0]
        except pa.ArrowException:
            continue
    return None


def _is_view(field: pa.Field) -> bool:
    return pa.types.is_string_view(field.type) or pa.types.is_binary_view(field.type)


def _coded(field: pa.Field) -> bool:
    return pa.types.is_dictionary(field.type)


def _read(files: AbstractFileSystem, part: _Part, schema: pa.Schema) -> pa.Table:
    path, keys, deleted = part.member
    try:
        with _opened(files, path) as file:
            header = file.schema_arrow.names
            # Arrow finds columns by name, and takes a dot for a step into a record.
            simple = (names := distinct_names(header)) == header and "." not in "".join(header)
            if simple:
                names = sorted(set(names).intersection(schema.names))
            cells = file.read_row_groups(part.groups, names if simple else None, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise FlatdistError(f"Cannot read {path}: {error}. Give whole files.") from error
    finally:
        require_version(files, path, part.version)  # which is then the cause of any other error
    found, columns = dict(zip(names, cells.columns, strict=True)), []
    for field in schema:
        if (own := found.get(field.name)) is None:
            own = _unstored(keys.get(field.name), part.n_rows)
        try:
            columns.append(own if own.type == field.type else _widened(own, field.type))
        except pa.ArrowException as error:
            raise FlatdistError(
                f"Column {field.name!r} of {path} does not fit {field.type}, which the other "
                f"files need: {error}. Save them with one type for it."
            ) from None
    block = pa.table(columns, schema=schema)
    return block.take(np.delete(np.arange(part.n_rows), deleted)) if len(deleted) else block


def _unstored(value: Any, n_rows: int) -> pa.Array:
    if isinstance(value, range):
        return pa.array(np.arange(value.start, value.stop, value.step, dtype=np.int64))
    return pa.nulls(n_rows) if value is None else pa.repeat(value, n_rows)


def _widened(cells: Any, kind: pa.DataType) -> Any:
    if pa.types.is_null(cells.type):
        return pa.nulls(len(cells), kind)
    return (cells if pa.types.is_dictionary(kind) else decoded(cells)).cast(kind)
