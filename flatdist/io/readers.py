"""Open a path, glob or URL by its format."""

import re
from pathlib import PurePosixPath
from zipfile import ZipFile

import fsspec
from dask.utils import natural_sort_key
from fsspec.core import OpenFile
from fsspec.utils import infer_compression

from flatdist.errors import FlatdistError
from flatdist.io.binary import read_parquet, read_zarr
from flatdist.io.source import Reading, Source
from flatdist.io.text import Text, read_excel, read_text

FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    ".zarr": "zarr",
}
_HIDDEN = re.compile(r"(^|/)(\.|_[^/=.]*(/|$))|/$")


def format_of(url: str) -> str:
    """Name a format by its suffix. Anything unknown is taken for delimited text."""
    return FORMATS.get(PurePosixPath(url.split("?")[0]).suffix.lower(), "csv")


def open_source(url: str, reading: Reading, scratch: str | None = None) -> Source:
    """Open a table. Several files are taken in natural order, as Dask takes them: 2 before 10.

    Parsed text that memory cannot hold goes into the folder `scratch`, which workers must see.
    """
    try:
        return _open(url, reading, scratch)
    except FlatdistError:
        raise
    except UnicodeError:
        raise FlatdistError(
            f"{url} is not {reading.encoding} text. Name its encoding, such as --encoding cp1252 "
            "or --encoding utf-16, or save it as UTF-8."
        ) from None
    except Exception as error:  # each format and file system has errors of its own
        raise FlatdistError(
            f"Cannot read {url}: {error}. Give a whole CSV, Parquet, Excel or Zarr table."
        ) from error


def _open(url: str, reading: Reading, scratch: str | None) -> Source:
    files, path = fsspec.url_to_fs(url)
    if files.exists(path):
        # A web server calls every page a folder.
        folder = "http" not in files.protocol and files.isdir(path)
        found, base = {path: folder}, path
    else:
        found = {p: own["type"] == "directory" for p, own in files.glob(path, detail=True).items()}
        base = re.split(r"[*?[]", path)[0].rpartition("/")[0]
    if not found:
        raise FlatdistError(f"There is no file {url}. Check the path.")
    paths = sorted(found, key=natural_sort_key)
    kind = format_of(paths[0])
    if found[paths[0]]:
        marks = ("zarr.json", ".zarray", ".zgroup")
        kind = "zarr" if any(files.exists(f"{paths[0]}/{mark}") for mark in marks) else "parquet"
    if kind in ("zarr", "excel"):
        if len(paths) > 1:
            raise FlatdistError(f"{url} matches {len(paths)} files. Give one workbook or array.")
        file = OpenFile(files, paths[0])
        if kind == "zarr":
            return read_zarr(file.full_name, reading)
        return read_excel(file, reading, scratch)
    if any(found.values()):
        paths = _visible([p for top in paths for p in files.find(top)], base)
        if not paths:
            raise FlatdistError(f"{url} holds no table. Check the path.")
        kind = "csv" if _is_delimited(paths[0]) else "parquet"
    elif len(paths) > 1:
        paths = _visible(paths, base) or paths
        kind = format_of(paths[0])
    if kind == "parquet":
        return read_parquet(files, paths, base, reading)
    return read_text([t for p in paths for t in _texts(files, p, reading)], reading, scratch)


def _visible(paths: list[str], base: str) -> list[str]:
    """Sort files, and leave out what writers put beside them, such as _SUCCESS and .crc files."""
    own = (path for path in paths if path != base and not _HIDDEN.search(path[len(base) :]))
    return sorted(own, key=natural_sort_key)


def _is_delimited(path: str) -> bool:
    return bool({".csv", ".tsv"}.intersection(PurePosixPath(path.lower()).suffixes))


def _texts(files: fsspec.AbstractFileSystem, path: str, reading: Reading) -> list[Text]:
    compression = infer_compression(path.lower())
    if compression != "zip":
        return [Text(OpenFile(files, path, "rb", compression), reading.encoding)]
    with (file := OpenFile(files, path)) as stream, ZipFile(stream) as archive:
        members = _visible(archive.namelist(), "")
    tables = list(filter(_is_delimited, members)) or members
    return [Text(file, reading.encoding, member) for member in tables]
