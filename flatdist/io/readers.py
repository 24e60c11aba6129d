"""Open a path, glob or URL by its format."""

import os
import re
from pathlib import PurePosixPath
from typing import Any
from zipfile import ZipFile

import fsspec
from dask.utils import natural_sort_key
from fsspec.core import OpenFile
from fsspec.implementations.local import LocalFileSystem

from flatdist.errors import FlatdistError, is_temporary
from flatdist.io.binary import read_parquet
from flatdist.io.compression import codec_of
from flatdist.io.lakes import is_delta, read_delta, refuse_lakes
from flatdist.io.matrix import read_zarr
from flatdist.io.source import Reading, Source
from flatdist.io.text import Text, read_text
from flatdist.io.workbook import read_excel
from flatdist.storage.remote import patiently, require_version, version_of

FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    ".zarr": "zarr",
}
_HIDDEN = re.compile(r"(^|/)(\.|_[^/=.]*(/|$))|/$")
#: Files that describe a table, such as _manifest.json, and lie among its parts.
_NOTES = re.compile(r"(\.(json|ya?ml|md|crc)|(^|/)_[^/]*\.(txt|log|xml))$", re.IGNORECASE)


def format_of(url: str) -> str:
    """Name a format by its suffix. Anything unknown is taken for delimited text."""
    return FORMATS.get(PurePosixPath(url.split("?")[0]).suffix.lower(), "csv")


def open_source(url: str, reading: Reading, scratch: str | None = None) -> Source:
    """Open a table. Several files are taken in natural order, as Dask takes them: 2 before 10.

    Parsed text that memory cannot hold goes into the folder `scratch`, which workers must see.
    """
    try:
        return patiently(url, _open, url, reading, scratch)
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
    files.invalidate_cache()
    if _exists(files, path):
        # A web server calls every page a folder.
        folder = "http" not in files.protocol and files.isdir(path)
        if folder and is_delta(files, path):
            return read_delta(files, path, reading)
        found, base = {path: folder}, path
    else:
        found = {p: _is_folder(own) for p, own in files.glob(path, detail=True).items()}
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
        paths = _files_in(files, paths, {})
    if paths != [base] and "http" not in files.protocol:
        refuse_lakes(files, base, paths)
    if any(found.values()):
        paths = _visible(paths, base)
        if not paths:
            raise FlatdistError(f"{url} holds no table. Check the path.")
        kind = "csv" if _is_delimited(paths[0]) else "parquet"
    elif len(paths) > 1:
        paths = _visible(paths, base) or paths
        kind = format_of(paths[0])
    if kind == "parquet":
        return read_parquet(files, paths, base, reading)
    versions = {path: version_of(files, path) for path in paths}
    try:
        return read_text([t for p in paths for t in _texts(files, p, reading)], reading, scratch)
    finally:  # from now on, the parsed copy is read
        for path, version in versions.items():
            require_version(files, path, version)


def _exists(files: fsspec.AbstractFileSystem, path: str) -> bool:
    """fsspec's own `exists` says no if a web server is down."""
    try:
        return bool(files.info(path))
    except (FileNotFoundError, NotADirectoryError) as error:
        if is_temporary(error):
            raise
        return False


def _is_folder(entry: dict[str, Any]) -> bool:
    return entry["type"] == "directory" or bool(
        entry.get("islink") and os.path.isdir(entry["name"])
    )


def _files_in(files: fsspec.AbstractFileSystem, tops: list[str], seen: dict[str, str]) -> list[str]:
    """List the files below some folders. Local links are followed, but never to a place twice."""
    paths = [path for top in tops for path in files.find(top)]
    if not isinstance(files, LocalFileSystem):
        return paths
    for path in (path for path in paths if not path.rpartition("/")[2].startswith((".", "_"))):
        if (first := seen.setdefault(os.path.realpath(path), path)) != path:
            raise FlatdistError(
                f"{path} is {first} again, through a link, so its rows would count twice. Remove "
                "the link, or choose the files with a glob."
            )
    linked = [path for path in paths if os.path.isdir(path)]
    inside = [f"{link}/{name}" for link in linked for name in os.listdir(link)]
    return sorted(set(paths) - set(linked)) + (_files_in(files, inside, seen) if inside else [])


def _visible(paths: list[str], base: str) -> list[str]:
    """Sort files, and leave out what writers put beside them, such as _SUCCESS and .crc files."""
    own = (path for path in paths if path != base and not _HIDDEN.search(path[len(base) :]))
    return sorted((path for path in own if not _NOTES.search(path)), key=natural_sort_key)


def _is_delimited(path: str) -> bool:
    return bool({".csv", ".tsv"}.intersection(PurePosixPath(path.lower()).suffixes))


def _texts(files: fsspec.AbstractFileSystem, path: str, reading: Reading) -> list[Text]:
    if codec_of(path) != "zip":
        return [Text(OpenFile(files, path), reading.encoding)]
    with (file := OpenFile(files, path)) as stream, ZipFile(stream) as archive:
        members = _visible(archive.namelist(), "")
    tables = list(filter(_is_delimited, members)) or members
    return [Text(file, reading.encoding, member) for member in tables]
