"""Keep compiled kernels on disk. This builds on Numba's internals, so `jit` can do without it."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


class _Entries(IndexDataCacheFile):
    """A file for each compiled signature, which says what it holds.

    Numba numbers its files in an index with no lock, so that processes which share a cache can
    give two signatures one number, and then run each other's machine code.
    """

    def _name(self, key: Any) -> str:
        return self._data_name(zlib.crc32(repr(key).encode()))

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), ((self._version, self._source_stamp, key), data))

    def load(self, key: Any) -> Any:
        label, data = self._load_data(self._name(key))
        return data if label == (self._version, self._source_stamp, key) else None


class KernelCache(FunctionCache):
    """A cache that only ever saves time: what it cannot read or keep is compiled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _Entries(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(Exception):  # a damaged pickle can raise anything
            return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):  # a full disk, or a Numba that keeps its files otherwise
            super().save_overload(*arguments)
