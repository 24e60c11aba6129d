"""CSV and its relatives. Arrow parses each file once, as a stream, into blocks of strings."""

import codecs
import csv
import io
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from fsspec.core import OpenFile
from fsspec.implementations.local import LocalFileSystem

from flatdist.errors import FlatdistError
from flatdist.execution.scheduler import compute, locally, n_threads, shares_memory
from flatdist.execution.table import Table, task
from flatdist.io.census import Count, Rule, census, decide
from flatdist.io.compression import codec_of, through
from flatdist.io.layout import Layout, find_layout, same_layout
from flatdist.io.shelf import Piece, Shelf, room
from flatdist.io.source import Form, Reading, Source, prepared
from flatdist.io.spelling import is_missing, plain, without_guard

#: Bytes in a block, and the most in one row.
BLOCK_BYTES = MAX_ROW_BYTES = 2**23
#: A wide table's blocks have at least this many bytes for each column, which costs calls.
COLUMN_BYTES = 2**11
#: The lines that decide the layout: so many, or fewer if they have this many characters.
HEAD_LINES, HEAD_SIZE = 300, 2**19
#: In the metadata of a column of numbers: its decimal mark, and a flag if all are floats.
DECIMAL, FLOATS = b"decimal", b"floats"


@dataclass(frozen=True)
class Text:
    """A text file, a member of a zip archive, or text in memory."""

    file: OpenFile | bytes
    encoding: str = "utf-8"
    member: str | None = None

    def __str__(self) -> str:
        return "The sheet" if isinstance(self.file, bytes) else self.member or self.file.path

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Yield a stream of UTF-8."""
        with ExitStack() as stack:
            if isinstance(file := self.file, bytes):
                stream = pa.BufferReader(file)
            elif isinstance(file.fs, LocalFileSystem) and not codec_of(file.path):
                stream = pa.OSFile(file.path)
            else:
                raw = stack.enter_context(
                    through(None if self.member else codec_of(file.path), file)
                )
                if self.member is not None:
                    raw = stack.enter_context(ZipFile(raw).open(self.member))
                stream = pa.PythonFile(raw, "r")
            if codecs.lookup(self.encoding).name not in ("utf-8", "utf-8-sig"):
                stream = pa.transcoding_input_stream(stream, self.encoding, "utf-8")
            yield stream

    def lines(self) -> Iterator[str]:
        with self.open() as stream:
            text = io.TextIOWrapper(stream, "utf-8", newline="")
            while line := text.readline(MAX_ROW_BYTES + 1):
                if len(line) > MAX_ROW_BYTES:
                    raise _too_long()
                yield line


class _File(NamedTuple):
    text: Text
    layout: Layout
    #: Bytes above the first row of data.
    offset: int


def read_text(
    texts: list[Text], reading: Reading, scratch: str | None, marks: Sequence[str] = ()
) -> Source:
    """Read text files that have the same columns. What memory cannot hold goes into `scratch`.

    `marks` gives each column's decimal mark, if those are known.
    """
    files = _laid_out(texts, reading)
    layout, shelf = files[0].layout, Shelf(scratch)
    codes = reading.codes(layout.names)
    own_codes = [codes.get(name, ()) for name in layout.names]
    try:
        if len(files) > 1 and not shares_memory() and _size(texts) > room():
            parses = (task("parse", _parse, [f], layout, own_codes, shelf, 0, 1) for f in files)
            parsed = [block for blocks in compute(parses) for block in blocks]
        else:
            parsed = _parse(files, layout, own_codes, shelf, room(), n_threads())
        pieces, counts = zip(*parsed, strict=True)
        total = reduce(np.add, counts)
        rules = decide(total, layout.names, layout.delimiter, reading, codes, marks)
    except BaseException:
        shelf.close()
        raise
    schema = pa.schema(
        pa.field(name, pa.string(), metadata=_metadata(rule))
        for name, rule in zip(layout.names, rules, strict=True)
    )
    lengths = tuple(piece.n_rows for piece in pieces)
    on_disk = all(isinstance(piece.place, str) for piece in pieces)
    places = {name: j for j, name in enumerate(layout.names)}

    def read(function: Any, *arguments: Any) -> Table:
        blocks = (task("read", function, shelf, piece, *arguments) for piece in pieces)
        return Table(tuple(blocks), lengths, stored=on_disk)

    def stored(names: list[str]) -> Table:
        wanted = [places[name] for name in names]
        return read(_stored, wanted, pa.schema(schema.field(j) for j in wanted))

    table = prepared(read(_typed, layout.names, rules), codes)
    form = Form(layout.header, layout.delimiter)
    return Source("csv", schema, table, stored, form, close=shelf.close)


def _size(texts: list[Text]) -> int:
    return sum(t.file.fs.size(t.file.path) or 0 for t in texts if not isinstance(t.file, bytes))


def _metadata(rule: Rule) -> dict[bytes, str] | None:
    return {DECIMAL: rule.decimal} | ({FLOATS: ""} if rule.floats else {}) if rule.decimal else None


def _laid_out(texts: list[Text], reading: Reading) -> list[_File]:
    """Find where the rows of each file begin. Empty files add nothing."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    files: list[_File] = []
    for text in texts:
        head = _head(text, reading.skip or 0)
        lines = [head[0].removeprefix("\ufeff"), *head[1:]] if head else []
        if not any(map(str.strip, lines)) and len(lines) < HEAD_LINES:
            continue
        first = files[0] if files else None
        layout = same_layout(lines, first.layout, reading) if first else find_layout(lines, reading)
        if layout is None:
            raise FlatdistError(
                f"{text} has other columns than {files[0].text}. Give files of one table."
            )
        files.append(_File(text, layout, len("".join(head[: layout.n_above]).encode())))
    if not files:
        raise FlatdistError("The file is empty. Give a table with a header and rows.")
    return files


def _head(text: Text, skip: int) -> list[str]:
    lines, size = [], 0
    for line in islice(text.lines(), skip + HEAD_LINES):
        lines.append(line)
        if (size := size + len(line)) > HEAD_SIZE and len(lines) > skip + 5:
            break
    return lines


def _parse(
    files: list[_File],
    layout: Layout,
    codes: list[Sequence[str]],
    shelf: Shelf,
    room: float,
    n_at_once: int,
) -> list[tuple[Piece, np.ndarray]]:
    """Shelve and count the blocks of some files, a few at a time, while Arrow reads ahead."""
    blocks = (block.select(layout.names) for file in files for block in _blocks(file))
    parsed: list[tuple[Piece, np.ndarray]] = []
    with locally(threads=n_at_once > 1), ThreadPoolExecutor(1) as reader:
        coming = reader.submit(lambda: list(islice(blocks, n_at_once)))
        while wave := coming.result():
            coming = reader.submit(lambda: list(islice(blocks, n_at_once)))
            # A float beside each string.
            room -= sum(b.get_total_buffer_size() + 8 * len(b) * b.num_columns for b in wave)
            parsed += compute(task("census", _shelve, b, codes, shelf, room > 0) for b in wave)
    if not parsed:
        empty = pa.record_batch([pa.array([], pa.string())] * len(codes), layout.names)
        parsed.append((_shelve(empty, codes, shelf, True)[0], np.zeros((len(Count), len(codes)))))
    return parsed


def _shelve(
    block: pa.RecordBatch, codes: list[Sequence[str]], shelf: Shelf, in_memory: bool
) -> tuple[Piece, np.ndarray]:
    counts, floats = census(columns := block.columns, codes)
    texts = {f"text {j}": cells for j, cells in enumerate(columns)}
    return shelf.put(pa.table(texts | floats), in_memory), counts


def _blocks(file: _File) -> Iterator[pa.RecordBatch]:
    """Yield a file's rows as strings, with a null for an empty cell."""
    names, delimiter = file.layout.names, file.layout.delimiter
    odd: list[Any] = []

    def skip_if_blank(row: Any) -> str:
        if not row.text.strip(" \t" + delimiter):
            return "skip"
        odd.append(row)
        return "error"

    options = (
        pyarrow.csv.ReadOptions(
            column_names=names, block_size=max(BLOCK_BYTES, COLUMN_BYTES * len(names))
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    suspect = False
    try:
        with file.text.open() as stream:
            stream.read(file.offset)
            for block in pyarrow.csv.open_csv(stream, *options):
                suspect = suspect or _may_hide_rows(block, delimiter)
                if len(block):
                    yield block
    except pa.ArrowInvalid as error:
        if "Empty CSV file" not in str(error):
            _explain(error, file, odd)
    if suspect:
        _check_quotes(file)


def _may_hide_rows(block: pa.RecordBatch, delimiter: str) -> bool:
    """Arrow lets a quote that is never closed run on. Look for a cell that could hold a row."""
    for cells in block.columns:
        letters = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
        if letters.min(initial=255) <= ord("\r"):
            broken = cells.filter(pc.match_substring_regex(cells, "[\r\n]"))
            most = pc.max(pc.count_substring(broken, delimiter)).as_py()
            if most is not None and most >= block.num_columns - 1:
                return True
    return False


def _check_quotes(file: _File) -> None:
    """Refuse a quoted cell that runs over several lines and does not end as one should."""
    lines = islice(file.text.lines(), file.layout.n_above, None)
    reader = csv.reader(lines, delimiter=file.layout.delimiter, strict=True)
    while True:
        start = reader.line_num
        try:
            next(reader)
        except StopIteration:
            return
        except csv.Error:
            if reader.line_num > start + 1:
                raise FlatdistError(
                    f"{file.text} opens a quote on line {file.layout.n_above + start + 1:,} and "
                    "does not close it. Close the quote or remove it."
                ) from None


def _explain(error: pa.ArrowInvalid, file: _File, odd: list[Any]) -> None:
    if "UTF8" in str(error):
        raise UnicodeError from error
    if not odd or len(odd[0].text.splitlines()) > 1:
        _check_quotes(file)
    if odd:
        raise FlatdistError(
            f"The line {odd[0].text[:60]!r} has {odd[0].actual_columns} cells, and not "
            f"{len(file.layout.names)}. Remove or complete that line, or check its quotes."
        ) from None
    raise _too_long() if "straddl" in str(error) else error


def _too_long() -> FlatdistError:
    return FlatdistError(
        f"A row is longer than the limit of {MAX_ROW_BYTES // 2**20} MB. Shorten its cells."
    )


def _stored(shelf: Shelf, piece: Piece, places: list[int], schema: pa.Schema) -> pa.Table:
    return pa.table(shelf.get(piece, [f"text {j}" for j in places]).columns, schema=schema)


def _typed(shelf: Shelf, piece: Piece, names: list[str], rules: list[Rule]) -> pd.DataFrame:
    """A column of numbers with a stray word stays text, for the audit or the pass to name."""
    present, keys = set(piece.names), []
    for j, rule in enumerate(rules):
        ready = present.intersection([f"{j}", f"{j}{rule.decimal}"]) if rule.floats else None
        keys.append(ready.pop() if ready else f"text {j}")
    columns = [
        _read(cells.combine_chunks(), rule) if cells.type == pa.string() else cells
        for cells, rule in zip(shelf.get(piece, keys).columns, rules, strict=True)
    ]
    return pa.table(columns, names).to_pandas(use_threads=False)


def _read(cells: pa.Array, rule: Rule) -> pa.Array:
    encoded = cells.dictionary_encode()
    texts = without_guard(encoded.dictionary)
    gaps = is_missing(texts, rule.codes)
    if rule.values:
        gaps = pc.and_not(gaps, pc.is_in(pc.utf8_trim_whitespace(texts), pa.array(rule.values)))
    texts = pc.if_else(gaps, None, texts)
    if rule.decimal is not None:
        texts = plain(texts, rule.decimal)
    return (texts.cast(pa.float64()) if rule.floats else texts).take(encoded.indices)
