"""The one way in which flatdist compiles a kernel."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough to vectorise sums. The other fast-math flags would remove the tests for NaN.
_FAST_MATH = {"reassoc", "contract", "nsz"}


@cache
def _checksum(source: str) -> int:
    return zlib.crc32(Path(source).read_bytes())


def _foreign_sources(function: Callable[..., Any], seen: frozenset[str]) -> frozenset[str]:
    """Add the files of the kernels that the function's module imports, and of theirs in turn."""
    for value in list(function.__globals__.values()):
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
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
    with suppress(Exception):  # nowhere to write a cache, or Numba's internals have changed
        from flatdist.geometry.cache import KernelCache

        compiled._cache = KernelCache(function)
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
