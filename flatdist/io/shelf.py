"""Keep parsed blocks for later passes: in memory while there is room, and then in files."""

from __future__ import annotations

import weakref
from contextlib import suppress
from tempfile import gettempdir
from typing import NamedTuple
from uuid import uuid4

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from flatdist.execution.memory import memory_limit
from flatdist.execution.scheduler import shares_memory
from flatdist.storage.remote import holds_objects, patiently

#: The share of the memory that parsed blocks may take.
MEMORY_SHARE = 0.1
#: Bytes of parsed blocks that are sent along with the tasks, if those run in other processes.
SENT_BYTES = 2**25
#: Starts the name of a folder of parsed blocks.
PREFIX = ".flatdist-parsed-"


def room() -> float:
    """Return the bytes of blocks that this process may hold."""
    return MEMORY_SHARE * memory_limit() if shares_memory() else SENT_BYTES


class Piece(NamedTuple):
    """A block on a shelf: the block itself, or the path of its file."""

    place: pa.Table | str
    names: list[str]
    n_rows: int


class Shelf:
    """Its files go into a folder of their own within `folder`, and last as long as it does."""

    def __init__(self, folder: str | None) -> None:
        self.files, parent = fsspec.url_to_fs(folder or gettempdir())
        if shares_memory() and not isinstance(self.files, LocalFileSystem):
            self.files, parent = fsspec.url_to_fs(gettempdir())
        self.path = f"{parent.rstrip('/')}/{PREFIX}{uuid4().hex}"
        made = isinstance(self.files, LocalFileSystem) and not self.files.exists(parent)
        self._removal = (self.files, self.path, parent if made else None)
        weakref.finalize(self, _remove, *self._removal)

    def put(self, block: pa.Table, in_memory: bool) -> Piece:
        if in_memory:
            return Piece(block, block.column_names, len(block))
        if not holds_objects(self.files):
            self.files.makedirs(self.path, exist_ok=True)
        patiently(self.path, self._write, block, path := f"{self.path}/{uuid4().hex}.arrow")
        return Piece(path, block.column_names, len(block))

    def _write(self, block: pa.Table, path: str) -> None:
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with (
            self.files.open(path, "wb") as file,
            pa.ipc.new_file(file, block.schema, options=options) as writer,
        ):
            writer.write_table(block)

    def get(self, piece: Piece, names: list[str]) -> pa.Table:
        places = {name: j for j, name in enumerate(piece.names)}
        if not isinstance(piece.place, str):
            return piece.place.select([places[name] for name in names])
        options = pa.ipc.IpcReadOptions(
            included_fields=[places[n] for n in names], use_threads=False
        )
        return patiently(self.path, self._read, piece.place, options).select(names)

    def _read(self, path: str, options: pa.ipc.IpcReadOptions) -> pa.Table:
        with self.files.open(path) as file:
            return pa.ipc.open_file(file, options=options).read_all()

    def close(self) -> None:
        _remove(*self._removal)


def remove_shelves(folder: str) -> None:
    """Remove what killed jobs left in a folder that this job now owns."""
    files, path = fsspec.url_to_fs(folder)
    files.invalidate_cache()
    for entry in files.ls(path, detail=False):
        if entry.rstrip("/").rpartition("/")[2].startswith(PREFIX):
            _remove(files, entry, None)


def _remove(files: fsspec.AbstractFileSystem, path: str, parent: str | None) -> None:
    with suppress(Exception):  # which must not mask the cause; the next job clears the folder
        files.invalidate_cache()
        if files.exists(path):
            files.rm(path, recursive=True)
            if parent is not None:
                files.rmdir(parent)  # only if it is empty
