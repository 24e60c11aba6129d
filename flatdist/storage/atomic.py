"""Files and folders that appear whole or not at all."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from errno import EISDIR
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from flatdist.errors import FlatdistError, without_secrets
from flatdist.storage.remote import holds_objects, require_bucket

#: Ends the name of a file or folder until it is whole.
PARTIAL = ".partial"
#: Lies in a folder of an object store while its parts arrive, so that Parquet readers refuse it.
GUARD = "incomplete.parquet"
#: Copies or deletions that an object store is asked for at once.
REQUESTS = 32


@contextmanager
def staging(url: str) -> Iterator[str]:
    """Yield an absolute place to write a file or folder, which becomes `url` if all goes well."""
    files, path = fsspec.url_to_fs(url)
    draft = path + PARTIAL
    require_bucket(files, path)
    try:
        if not holds_objects(files):
            files.makedirs(files._parent(path), exist_ok=True)
        _remove(files, draft)
        yield draft if isinstance(files, LocalFileSystem) else url.rstrip("/") + PARTIAL
        (_copy if holds_objects(files) else _rename)(files, draft, path)
    except OSError as error:
        raise FlatdistError(
            without_secrets(f"Cannot write {url}: {error.strerror or error}. ")
            + "Check the place and that it has room, then run the command again."
        ) from error
    finally:
        with suppress(Exception):  # which must not mask the cause; the next write clears the draft
            _remove(files, draft)


@contextmanager
def writing(url: str) -> Iterator[IO[bytes]]:
    """Open a file that appears at `url` once it is closed without an error."""
    with staging(url) as partial, fsspec.open(partial, "wb", expand=False) as file:
        yield file


@contextmanager
def leaving_no_empty_folders(url: str) -> Iterator[None]:
    """Remove the local folders down to `url` that the enclosed work made and left empty."""
    files, path = fsspec.url_to_fs(url)
    folders = [Path(path), *Path(path).parents] if isinstance(files, LocalFileSystem) else []
    new = [folder for folder in folders if not folder.exists()]
    try:
        yield
    finally:
        for folder in new:
            with suppress(OSError):
                folder.rmdir()


def _rename(files: AbstractFileSystem, draft: str, path: str) -> None:
    if folder := files.isdir(draft):
        _remove(files, path)
    elif files.isdir(path):
        raise OSError(EISDIR, os.strerror(EISDIR))
    if isinstance(files, LocalFileSystem):
        os.replace(draft, path)  # on Windows, `mv` copies over a file that exists
    else:
        files.mv(draft, path, recursive=folder)


def _copy(files: AbstractFileSystem, draft: str, path: str) -> None:
    """Commit on the server, object by object, so that no reader takes a part for the whole.

    Zarr opens nothing without a `zarr.json`, so those go first and come back last.
    """
    names = [key.removeprefix(draft) for key in _keys(files, draft) if not key.endswith("/")]
    if names in ([""], []):  # one file, or nothing, for which the copy fails
        files.cp_file(draft, path)
        return
    guard, old = f"{path}/{GUARD}", _keys(files, path)
    if path in old:
        files.rm_file(path)
    files.pipe_file(guard, b"This folder is not whole. Delete it and run flatdist again.\n")
    for keys in _metadata_and_data(key for key in old if key not in (path, guard)):
        _each(files.rm_file, keys)
    for some in reversed(_metadata_and_data(names)):
        _each(lambda name: files.cp_file(draft + name, path + name), some)
    files.rm_file(guard)


def _metadata_and_data(keys: Iterable[str]) -> tuple[list[str], list[str]]:
    metadata: list[str] = []
    data: list[str] = []
    for key in keys:
        (metadata if key.endswith("/zarr.json") else data).append(key)
    return metadata, data


def _keys(files: AbstractFileSystem, path: str) -> list[str]:
    files.invalidate_cache()  # workers have written since it was filled
    return files.find(path)


def _remove(files: AbstractFileSystem, path: str) -> None:
    if holds_objects(files):
        _each(files.rm_file, _keys(files, path))  # `rm` would take [, ? and * for a pattern
        files.invalidate_cache()
    elif files.exists(path):
        files.rm(path, recursive=True)


def _each(request: Callable[[str], Any], keys: list[str]) -> None:
    with ThreadPoolExecutor(REQUESTS) as pool:
        list(pool.map(request, keys))
