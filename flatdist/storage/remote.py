"""Servers that restart, files that are replaced, and buckets that do not exist."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from fsspec import AbstractFileSystem

from flatdist.errors import FlatdistError, TryAgain, is_temporary, without_secrets

Result = TypeVar("Result")

#: Seconds to wait before each new try, which outlasts a restart of a server.
PAUSES = (1, 2, 4, 8, 15, 30)
#: What file systems say of a file that differs once it is written again.
_VERSION_KEYS = ("size", "mtime", "ETag", "etag", "generation")


def patiently(place: Any, action: Callable[..., Result], *arguments: Any) -> Result:
    """Call `action`, and again for a minute while the server of `place` does not answer."""
    pauses = iter(PAUSES)
    while True:
        try:
            return action(*arguments)
        except Exception as error:
            if isinstance(error, TryAgain) or not is_temporary(error):
                raise
            shown = without_secrets(str(place))
            if (pause := next(pauses, None)) is None:
                raise TryAgain(
                    f"Cannot reach {shown}: {without_secrets(str(error))}. Check that its server "
                    "is running, then run the same job again."
                ) from error
        logging.getLogger(__name__).info("%s does not answer; trying again in %s s", shown, pause)
        time.sleep(pause)


def holds_objects(files: AbstractFileSystem) -> bool:
    """Tell S3 and its like, which fsspec reaches asynchronously, from those that rename."""
    return files.async_impl


def require_bucket(files: AbstractFileSystem, path: str) -> None:
    """Refuse a path in a bucket that does not exist, which a write would otherwise create."""
    if not holds_objects(files) or "http" in files.protocol:
        return
    bucket = path.partition("/")[0]
    try:
        with suppress(PermissionError):  # of a user who may see only a part of the bucket
            patiently(files.unstrip_protocol(bucket), files.info, bucket)
    except FileNotFoundError:
        raise FlatdistError(
            f"There is no bucket {bucket!r}. Check its name, or create it first."
        ) from None


def version_of(files: AbstractFileSystem, path: str) -> tuple[Any, ...]:
    """Return what tells this content of a file from a later one."""
    files.invalidate_cache(path)
    return tuple(map(files.info(path).get, _VERSION_KEYS))


def require_version(files: AbstractFileSystem, path: str, version: tuple[Any, ...]) -> None:
    """Refuse a file that was changed or removed since `version_of` was asked."""
    try:
        if version_of(files, path) == version:
            return
    except FileNotFoundError as error:
        if is_temporary(error):  # as fsspec reports a web server that is down
            raise
    raise FlatdistError(
        f"{path} changed while it was being read, so nothing was written. Wait until nothing "
        "writes to it, then start afresh."
    )
