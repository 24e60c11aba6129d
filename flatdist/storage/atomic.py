"""Files that appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import fsspec

from flatdist.errors import FlatdistError, without_secrets

#: Ends the name of a file or folder until it is whole.
PARTIAL = ".partial"


@contextmanager
def staging(url: str) -> Iterator[str]:
    """Yield a place to write a file or folder, which is moved to `url` if all goes well."""
    files, path = fsspec.url_to_fs(url)

    def clear(place: str) -> None:
        files.invalidate_cache()
        if files.exists(place):
            files.rm(place, recursive=True)

    try:
        files.makedirs(files._parent(path), exist_ok=True)
        clear(path + PARTIAL)
        yield url + PARTIAL
        files.invalidate_cache()
        if folder := files.isdir(path + PARTIAL):
            clear(path)
        files.mv(path + PARTIAL, path, recursive=folder)
    except OSError as error:
        raise FlatdistError(
            without_secrets(f"Cannot write {url}: {error.strerror or error}. ")
            + "Check the place and that it has room, then run the command again."
        ) from error
    finally:
        with suppress(OSError):
            clear(path + PARTIAL)


@contextmanager
def writing(url: str) -> Iterator[IO[bytes]]:
    """Open a file that appears at `url` once it is closed without an error."""
    with staging(url) as partial, fsspec.open(partial, "wb", expand=False) as file:
        yield file
