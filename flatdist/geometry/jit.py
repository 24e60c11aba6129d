"""The one way in which flatdist compiles a kernel."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.extending import _Intrinsic, is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough to vectorise sums. The other fast-math flags would remove the tests for NaN.
_FAST_MATH = {"reassoc", "contract", "nsz"}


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


class _Cache(FunctionCache):
    """A cache that only ever saves time: what it cannot read or keep is compiled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _Entries(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(Exception):  # a damaged pickle can raise anything
            return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)


@cache
def _checksum(source: str) -> int:
    return zlib.crc32(Path(source).read_bytes())


def _foreign_sources(function: Callable[..., Any], seen: frozenset[str]) -> frozenset[str]:
    """Add the files of the kernels that the function's module imports, and of theirs in turn."""
    for value in list(function.__globals__.values()):
        if is_jitted(value) or isinstance(value, _Intrinsic):
            original = inspect.unwrap(value)
            if (source := inspect.getfile(original)) not in seen:
                seen = _foreign_sources(original, seen | {source})
    return seen


def _compile(function: Function, **options: Any) -> Function:
    # Numba names a cache entry by __qualname__ and notices edits to the kernel's own file only.
    sources = _foreign_sources(function, frozenset([inspect.getfile(function)]))
    function.__qualname__ += f"_{sum(map(_checksum, sources)):x}" if len(sources) > 1 else ""
    compiled = numba.njit(
        function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options
    )
    with suppress(RuntimeError):  # nowhere to write a cache
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a serial, cached kernel that releases the GIL; Dask is the parallelism.

    Sums may be reordered. Import kernels of other files by name, so that edits to them are noticed.
    """
    return _compile(function, fastmath=_FAST_MATH)


def inner_kernel(function: Function) -> Function:
    """Compile like `kernel`, to be written into the kernels that call it. It cannot make arrays.

    So it need not count references, an atomic step for each array in each call.
    """
    return _compile(function, fastmath={"contract"}, _nrt=False, forceinline=True)


def exact_kernel(function: Function) -> Function:
    """Compile like `kernel`, but keep the order of arithmetic, for comparisons that may tie."""
    return _compile(function, fastmath=False)
