"""The cache of compiled kernels saves time, and can do no harm."""

import errno
import importlib.util
import os
import sys
from pathlib import Path

import pytest
from numba import config

SOURCE = "from flatdist.geometry.jit import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Import one kernel anew, as another process would."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernels.py").write_text(SOURCE)

    def load():
        spec = importlib.util.spec_from_file_location("kernels", tmp_path / "kernels.py")
        monkeypatch.setitem(sys.modules, "kernels", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.twice

    return load


def test_a_kernel_is_cached_until_its_source_changes(fresh, tmp_path):
    assert fresh()(2) == 4
    assert (again := fresh())(2) == 4
    assert again.stats.cache_hits
    (tmp_path / "kernels.py").write_text(SOURCE.replace("2 *", "30 *"))
    assert fresh()(2) == 60


def test_a_full_cache_costs_only_time(fresh, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    twice = fresh()
    monkeypatch.setattr(os, "replace", full)
    assert twice(2) == 4


@pytest.mark.parametrize("damage", ["cut", "swapped"])
def test_entries_that_are_damaged_or_another_signatures_are_compiled_anew(fresh, tmp_path, damage):
    twice = fresh()
    assert (twice(2), twice(0.25)) == (4, 0.5)
    files = sorted(tmp_path.glob("cache/**/*.nbc"))
    contents = list(map(Path.read_bytes, files))
    assert len(files) == 2
    for file, other in zip(files, reversed(contents), strict=True):
        file.write_bytes(other[:99] if damage == "cut" else other)
    twice = fresh()
    assert (twice(2), twice(0.25)) == (4, 0.5)
    assert not twice.stats.cache_hits


@pytest.mark.parametrize("gone", ["FunctionCache", "IndexDataCacheFile._data_name"])
def test_kernels_run_if_numbas_internals_change(fresh, monkeypatch, gone):
    monkeypatch.delitem(sys.modules, "flatdist.geometry.cache", raising=False)
    monkeypatch.delattr(f"numba.core.caching.{gone}")
    assert fresh()(2) == 4
