"""Named arrays in a Zarr store, each of which is either whole or absent."""

from __future__ import annotations

import asyncio
import json
import os
import zlib
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import fsspec
import numpy as np
import zarr
from zarr.abc.buffer import Buffer
from zarr.abc.store import Store
from zarr.buffer import default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore, MemoryStore

from flatdist.errors import FlatdistError, TryAgain, without_secrets
from flatdist.storage.remote import patiently, require_bucket

Result = TypeVar("Result")


class Form(NamedTuple, Generic[Result]):
    """How something is stored as an array."""

    pack: Callable[[Result], np.ndarray]
    unpack: Callable[[np.ndarray], Result]


@dataclass(frozen=True)
class Records:
    """A folder of records. Zarr reads an absent chunk as zeros, so each carries a checksum."""

    store: Store
    folder: str = ""
    #: Keeps a temporary store's directory alive. It stays behind when records go to a worker.
    keeper: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store, self.folder)

    def __truediv__(self, name: str) -> Records:
        return replace(self, folder=f"{self.folder}{name}/")

    def __str__(self) -> str:
        place = getattr(self.store, "root", None) or getattr(self.store, "path", "in memory")
        return without_secrets(str(place))

    def write(self, name: str, array: np.ndarray) -> None:
        """Store an array. The same task run twice writes the same bytes."""
        array = np.ascontiguousarray(array)
        self._attempt(
            lambda: zarr.create_array(
                self.store,
                name=self.folder + name,
                data=array,
                chunks=tuple(max(1, length) for length in array.shape),
                compressors=None,
                attributes={"crc32": zlib.crc32(array.reshape(-1).data)},
                overwrite=True,
                config={"write_empty_chunks": True},
            )
        )

    def read(self, name: str) -> np.ndarray | None:
        """Return an array, or None if it is absent, cut short or changed."""

        def load() -> np.ndarray | None:
            try:
                stored = zarr.open_array(
                    self.store, path=self.folder + name, mode="r", zarr_format=3
                )
                array = np.ascontiguousarray(stored[...])
            except (FileNotFoundError, ValueError, TypeError, KeyError):
                return None
            return (
                array if stored.attrs.get("crc32") == zlib.crc32(array.reshape(-1).data) else None
            )

        return self._attempt(load)

    def require(self, name: str) -> np.ndarray:
        """Return an array that was written earlier."""
        if (array := self.read(name)) is None:
            raise FlatdistError(
                f"{self.folder}{name} is missing or damaged in the store {self}. Run the same job "
                "again to recompute it."
            )
        return array

    def checkpoint(
        self, name: str, function: Callable[..., np.ndarray], *arguments: Any
    ) -> np.ndarray:
        """Return the array of this name, computing and storing it unless it is there, whole."""
        if (array := self.read(name)) is None:
            self.write(name, array := function(*arguments))
        return array

    def checkpoint_as(
        self, form: Form[Result], name: str, function: Callable[[], Result]
    ) -> Result:
        """`checkpoint` what is no array."""
        return form.unpack(self.checkpoint(name, lambda: form.pack(function())))

    def note(self, name: str, content: Any, exclusive: bool = False) -> None:
        """Store a small JSON document, if `exclusive` only where there is none.

        An exclusive one may be seen empty while it is written.
        """
        value = default_buffer_prototype().buffer.from_bytes(json.dumps(content).encode())
        setter = self.store.set_if_not_exists if exclusive else self.store.set
        self._attempt(lambda: sync(setter(self.folder + name, value)))

    def noted(self, name: str) -> Any:
        """Return a JSON document, or None if it is absent or cut short."""
        prototype = default_buffer_prototype()
        value = self._attempt(lambda: sync(self.store.get(self.folder + name, prototype)))
        try:
            return None if value is None else json.loads(value.to_bytes())
        except ValueError:
            return None

    def names(self) -> list[str]:
        """List what the folder holds."""

        async def listing() -> list[str]:
            return [name async for name in self.store.list_dir(self.folder)]

        try:
            return self._attempt(lambda: sync(listing()))
        except FlatdistError as error:
            if isinstance(error.__cause__, FileNotFoundError):
                return []
            raise

    def remove(self, name: str) -> None:
        self._attempt(lambda: sync(self.store.delete(self.folder + name)))

    def clear(self) -> None:
        self._attempt(lambda: sync(self.store.delete_dir(self.folder)))

    def _attempt(self, action: Callable[[], Result]) -> Result:
        try:
            return patiently(f"the store {self}", action)
        except TryAgain:
            raise
        except Exception as error:
            raise FlatdistError(
                f"The store {self} failed: {without_secrets(str(error))}. Check that it can be "
                "reached and has room, then run the same job again to resume."
            ) from error


def sync(call: Coroutine[Any, Any, Result]) -> Result:
    """Run a call to a store on Zarr's event loop, to which a remote store's connections belong."""
    return asyncio.run_coroutine_threadsafe(call, _event_loop(os.getpid())).result()


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """Zarr has no public name for its loop, but a store can see where it is called."""
    loops = []

    class Witness(MemoryStore):
        async def get(self, *_: Any, **__: Any) -> None:
            loops.append(asyncio.get_running_loop())

    with suppress(FileNotFoundError):
        zarr.open_group(Witness(read_only=True), mode="r", zarr_format=3)
    return loops[0]


@dataclass(frozen=True)
class Scratch(Records):
    """Arrays that only this process will read, and so need no encoding and no checksum."""

    store: Any = field(default_factory=dict)

    def write(self, name: str, array: np.ndarray) -> None:
        self.store[self.folder + name] = array

    def read(self, name: str) -> np.ndarray | None:
        return self.store.get(self.folder + name)

    def checkpoint_as(self, form: Any, name: str, function: Callable[[], Any]) -> Any:
        return self.checkpoint(name, function)

    def noted(self, name: str) -> Any:
        return None


class _Folder(LocalStore):
    """A local store that needs no hard links, which SMB, FAT and most FUSE mounts lack."""

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        (path := self.root / key).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(value.to_bytes())


class _Remote(FsspecStore):
    """A remote store that trusts no cached listing, and never takes a key for a pattern."""

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        try:
            await self.fs._pipe_file(f"{self.path}/{key}", value.to_bytes(), mode="create")
        except OSError:  # servers differ in how they say that the condition failed
            if not await self.exists(key):
                raise

    async def exists(self, key: str) -> bool:
        self.fs.invalidate_cache()
        return await super().exists(key)

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        self.fs.invalidate_cache()
        async for name in super().list_dir(prefix):
            if name:  # a folder's marker is an object with no name of its own
                yield name

    async def delete(self, key: str) -> None:
        if self.read_only:
            raise ValueError("it is read-only")
        with suppress(FileNotFoundError):
            await self.fs._rm_file(f"{self.path}/{key}")

    async def delete_dir(self, prefix: str) -> None:
        self.fs.invalidate_cache()
        paths = await self.fs._find(f"{self.path}/{prefix}")
        await asyncio.gather(*(self.delete(path.removeprefix(f"{self.path}/")) for path in paths))


def open_store(place: Any) -> Store:
    """Turn a path or URL into a Zarr store. A Zarr store keeps its place and its settings."""
    if type(place) is LocalStore:
        return _Folder(place.root, read_only=place.read_only)
    if type(place) is FsspecStore:
        return _Remote(place.fs, place.read_only, place.path, place.allowed_exceptions)
    if isinstance(place, Store):
        return place
    if "://" not in (text := str(place).removeprefix("file://")):
        return _Folder(Path(text).expanduser().absolute())
    try:
        files, path = fsspec.url_to_fs(text)
    except (ImportError, ValueError) as error:
        raise FlatdistError(
            without_secrets(f"Cannot open {text}: {error}. S3 needs the extra flatdist[s3].")
        ) from None
    require_bucket(files, path)
    return _Remote.from_url(text)
