"""Compressed text, which is known by its suffix."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
from fsspec.core import OpenFile

CODECS = {
    **{".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".xz": "xz", ".lzma": "lzma", ".zip": "zip"},
    **{".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4"},
}
#: Arrow has these built in, while fsspec knows them only if other packages are installed.
_ARROWS = ("zstd", "lz4")


def suffix_of(url: str) -> str:
    return PurePosixPath(url.split("?")[0] if "://" in url else url).suffix.lower()


def codec_of(url: str) -> str | None:
    return CODECS.get(suffix_of(url))


@contextmanager
def through(codec: str | None, file: OpenFile) -> Iterator[Any]:
    """Open a binary file through a codec, or through none."""
    with OpenFile(file.fs, file.path, file.mode, None if codec in _ARROWS else codec) as stream:
        if codec not in _ARROWS:
            yield stream
            return
        wrap = pa.CompressedInputStream if "r" in file.mode else pa.CompressedOutputStream
        with wrap(pa.PythonFile(stream, file.mode[0]), codec) as wrapped:
            yield wrapped
