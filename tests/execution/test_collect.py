from itertools import combinations

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from flatdist import FlatdistError, Flats, find_midpoints, midpoints
from jobs.synthetic import flats_through_balls, with_gaps

ROWS = with_gaps(np.random.default_rng(0).normal(size=(3000, 6)), 0.2)


def test_a_small_set_yields_every_close_pair_once_and_says_so():
    flats, truth = flats_through_balls([9, 7, 1])
    with pytest.warns(UserWarning, match="only 57 midpoints.* all 136 pairs"):
        found = find_midpoints(flats, radius=2.0, tau=1000)
    pairs = np.asarray(found.pairs)
    close = [(i, j) for i, j in combinations(range(17), 2) if truth[i] == truth[j]]
    assert sorted(map(tuple, pairs)) == close
    points, distances = midpoints(flats[pairs[:, 0]], flats[pairs[:, 1]])
    assert_allclose(found.points, points, atol=1e-9)
    assert_allclose(found.distances, distances, atol=1e-9)


def test_the_same_tau_midpoints_are_found_on_any_scheduler_and_blocking(scheduler):
    found = find_midpoints(Flats.from_incomplete(da.from_array(ROWS, (700, 4))), 0.25, 20_000)
    pairs = found.pairs.compute(scheduler="sync")
    with dask.config.set(scheduler="sync"):
        assert_array_equal(pairs, find_midpoints(Flats.from_incomplete(ROWS), 0.25, 20_000).pairs)
    assert len(found.slots) > 1
    assert len(np.unique(pairs, axis=0)) == 20_000
    assert np.nansum((ROWS[pairs[:, 0]] - ROWS[pairs[:, 1]]) ** 2, axis=1).max() <= 0.25**2


def test_no_close_pair_gives_empty_arrays():
    with pytest.warns(UserWarning, match="only 0 midpoints"):
        found = find_midpoints(Flats.from_incomplete([[0, 0], [9, 9]]), tau=5)
    assert np.asarray(found.points).shape == (0, 2)


def test_a_store_resumes_heals_and_refuses_other_data(tmp_path):
    flats = Flats.from_incomplete(ROWS)
    first = np.asarray(find_midpoints(flats, 0.25, 20_000, tmp_path).points)
    assert zarr.open_group(tmp_path)["slot-0"].shape[1] == 3 + 6
    written = (tmp_path / "slot-0/c/0/0").stat().st_mtime_ns
    (tmp_path / "slot-1/c/0/0").unlink()
    assert_array_equal(find_midpoints(flats, 0.25, 20_000, tmp_path).points, first)
    assert (tmp_path / "slot-0/c/0/0").stat().st_mtime_ns == written
    with pytest.raises(FlatdistError, match="other data"):
        find_midpoints(flats[1:], 0.25, 20_000, tmp_path)


def test_worker_processes_are_not_given_a_store_in_memory(client):
    with pytest.raises(FlatdistError, match="cannot see"):
        find_midpoints(Flats.from_incomplete(ROWS), store=zarr.storage.MemoryStore())
