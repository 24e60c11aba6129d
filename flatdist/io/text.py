"""CSV and its relatives, cut into blocks that tasks parse."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from dask.delayed import Delayed
from fsspec.core import OpenFile

from flatdist.columns.cells import MISSING
from flatdist.errors import FlatdistError
from flatdist.execution.table import Table, constant, persist, task
from flatdist.io.layout import GROUPED, Layout, find_layout, undressed
from flatdist.io.source import Reading, Source, prepared

#: Bytes in a block, and the most in one row.
BLOCK_BYTES, MAX_ROW_BYTES = 2**24, 2**23
#: Parsed blocks are kept if the text is less than this share of the memory, and else parsed anew.
MEMORY_SHARE = 0.1

_NULLS = sorted({f(word) for word in MISSING for f in (str.lower, str.upper, str.title)} | {"NaN"})


def read_text(files: list[OpenFile], reading: Reading) -> Source:
    """Open text files that have the same columns. Large ones of plain UTF-8 are read lazily."""
    pieces: list[tuple[Delayed, Layout]] = []
    n_bytes = 0
    for file in files:
        # Not every web server can send a part of a file.
        plain = file.compression is None and reading.encoding == "utf-8"
        lazy = plain and "http" not in file.fs.protocol and file.fs.size(file.path) > BLOCK_BYTES
        with file as stream:
            text = stream if lazy else _recoded(stream, reading.encoding)
            layout = layout_of(text)
            for start, block in _blocks(text):
                n_bytes += len(block)
                read = task("read", file.fs.cat_file, file.path, start, start + len(block))
                pieces.append((read if lazy else constant(block), layout))
        if set(layout.names) != set(pieces[0][1].names):
            raise FlatdistError(
                f"{file.path} has other columns than {files[0].path}. Give files of one table."
            )
    return _source(pieces, n_bytes, reading)


def read_excel(file: OpenFile, reading: Reading) -> Source:
    """Open a workbook's one table, through the same steps as text."""
    with file as stream:
        sheets = pd.read_excel(
            stream, None, header=None, dtype=object, engine="calamine", na_filter=False
        )
    tables = [name for name, cells in sheets.items() if len(cells) > 2 and cells.shape[1] > 1]
    name = reading.sheet or (tables or list(sheets))[0]
    if name not in sheets or (len(tables) > 1 and not reading.sheet):
        listed = ", ".join(map(repr, sheets))
        raise FlatdistError(f"The workbook has the sheets {listed}. Choose one with --sheet.")
    text = io.BytesIO(sheets[name].to_csv(header=False, index=False).encode())
    layout = layout_of(text)
    pieces = [(constant(block), layout) for _, block in _blocks(text)]
    return _source(pieces, 0, reading)


def _recoded(stream: IO[bytes], encoding: str) -> IO[bytes]:
    return io.BytesIO(stream.read().decode(encoding).encode())


def layout_of(text: IO[bytes]) -> Layout:
    """Find the layout, and move to the first row of data."""
    head = text.read(2**18) + _line(text) + _line(text)
    layout = find_layout(decoded := head.decode("utf-8-sig"))
    text.seek(len(head) - len(decoded.encode()) + layout.offset)
    return layout


def _line(text: IO[bytes]) -> bytes:
    line = b""
    while not line.endswith(b"\n") and (more := text.read(2**16)):
        end = more.find(b"\n") + 1 or more.find(b"\r") + 1
        line += more[: end or None]
        if end:
            text.seek(end - len(more), io.SEEK_CUR)
            break
        if len(line) > MAX_ROW_BYTES:
            raise FlatdistError(
                f"A row is longer than the limit of {MAX_ROW_BYTES // 2**20} MB. Shorten its cells."
            )
    return line


def _blocks(text: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield (offset, whole rows), at least once. A row ends at a line's end outside quotes."""
    while True:
        start, block = text.tell(), text.read(BLOCK_BYTES)
        rest = [_line(text)]
        quotes = (block.count(b'"') if b'"' in block else 0) + rest[0].count(b'"')
        # A quote that never closes is an inch mark, and no reason to read on.
        while quotes % 2 and rest[-1] and len(rest) < 1000:
            rest.append(_line(text))
            quotes += rest[-1].count(b'"')
        yield start, block + b"".join(rest)
        if not rest[-1]:
            return


def _source(pieces: list[tuple[Delayed, Layout]], n_bytes: int, reading: Reading) -> Source:
    first = pieces[0][1]
    blocks = [task("parse", _typed, *piece, first.names, reading) for piece in pieces]
    small = n_bytes < MEMORY_SHARE * psutil.virtual_memory().total
    table = Table.of_blocks(persist(blocks) if small else blocks)

    def verbatim(names: list[str]) -> Table:
        return replace(table, blocks=tuple(task("parse", _verbatim, *p, names) for p in pieces))

    typed = prepared(table, reading.missing)
    delimiter = first.delimiter if first.decimal == "," else ","
    return Source("csv", first.names, typed, verbatim, delimiter, first.decimal)


def _parse(block: bytes, layout: Layout, names: list[str], nulls: list[str]) -> pa.Table:
    odd: list[Any] = []

    def skip_if_blank(row: Any) -> str:
        odd.append(row)
        return "error" if row.text.strip(" \t" + layout.delimiter) else "skip"

    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block or b"\n"),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(block) + 2, column_names=layout.names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(layout.names, pa.string()),
                null_values=nulls,
                strings_can_be_null=True,
                include_columns=names,
            ),
        )
    except pa.ArrowInvalid:
        block.decode()
        if not odd:
            raise
        raise FlatdistError(
            f"The line {odd[-1].text[:60]!r} has {odd[-1].actual_columns} cells, and not "
            f"{len(layout.names)}. Remove or complete that line, or check its quotes."
        ) from None


def _verbatim(block: bytes, layout: Layout, names: list[str]) -> pd.DataFrame:
    return _parse(block, layout, names, [""]).to_pandas(types_mapper=pd.ArrowDtype)


def _typed(block: bytes, layout: Layout, names: list[str], reading: Reading) -> pd.DataFrame:
    """Parse a block. A column with a stray word stays text, for the audit or the pass to name."""
    cells = _parse(block, layout, names, [*_NULLS, *reading.missing])
    numeric = layout.numeric - set(reading.text)
    columns = [_numbers(cells[n], layout.decimal) if n in numeric else cells[n] for n in names]
    return pa.table(columns, names).to_pandas(use_threads=False)


def _numbers(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
    bare = undressed(cells)
    joined = pc.replace_substring_regex(bare, rf"[^-+\d{decimal}]", "")
    plain = pc.if_else(pc.match_substring_regex(bare, GROUPED[decimal]), joined, bare)
    plain = pc.replace_substring(plain, ",", ".") if decimal == "," else plain
    plain = pc.if_else(pc.is_in(pc.utf8_lower(plain), pa.array(MISSING)), None, plain)
    with suppress(pa.ArrowInvalid):
        return plain.cast(pa.float64())
    return plain
