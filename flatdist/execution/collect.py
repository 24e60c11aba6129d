"""DistributedFindMidpoints: workers append close pairs' midpoints to a store until there are τ."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from flatdist.errors import FlatdistError
from flatdist.execution.scheduler import compute, computing
from flatdist.execution.table import Table, constant, persist, task
from flatdist.execution.workspace import Progress, holding, open_records, quiet
from flatdist.geometry.flats import Flats, as_rows
from flatdist.model.settings import require_count, require_positive
from flatdist.pairs import slots
from flatdist.storage.records import Records

#: Arithmetic in one slot, tens of milliseconds, and the most slots before the search gives up.
SLOT_WORK, MAX_SLOTS = 2**25, 2048
#: The most flats, and cells of them, that are sampled to draw pairs from.
MAX_FLATS, MAX_CELLS = 2**16, 2**24


@dataclass(frozen=True)
class Midpoints:
    """Close pairs in a store. The three arrays are Dask arrays that read it when computed."""

    records: Records
    #: The name of each slot that holds some, and how many of its rows count.
    slots: Sequence[tuple[str, int]]
    n_dimensions: int
    n_pairs_tested: int
    #: Whether the search stopped before it had τ.
    exhausted: bool

    def __len__(self) -> int:
        return sum(length for _, length in self.slots)

    @cached_property
    def table(self) -> Table:
        """The slots' rows."""
        blocks = [task("read-slot", _head, self.records, *slot) for slot in self.slots]
        if not blocks:
            return Table((constant(np.empty((0, 3 + self.n_dimensions))),), (0,))
        return Table(tuple(blocks), tuple(length for _, length in self.slots))

    @cached_property
    def _fields(self) -> Any:
        return slots.Slot.of(self.table.to_array(np.float64, (3 + self.n_dimensions,)))

    @property
    def pairs(self) -> Any:
        """(m, 2): the numbers of the two flats, the lower first."""
        return self._fields.pairs

    @property
    def distances(self) -> Any:
        """(m,): the distance between them."""
        return self._fields.distances

    @property
    def points(self) -> Any:
        """(m, d): their midpoint."""
        return self._fields.points


def _head(records: Records, name: str, length: int) -> np.ndarray:
    return records.require(name)[:length]


def _fill_slot(records: Records, name: str, *search: Any) -> int:
    return len(records.checkpoint(name, slots.within_radius, *search))


def collect(
    sample: Delayed,
    shape: tuple[int, ...],
    radius: float,
    tau: int,
    records: Records,
    progress: Progress,
) -> Midpoints:
    """Fill slots from a delayed sample (row numbers, flats of this `shape`), in doubling waves.

    What a slot holds follows from its number alone, and the first τ in slot order count. So neither
    the number of workers nor a repeated task can change the answer.
    """
    n_pairs, step = shape[0] * (shape[0] - 1) // 2, max(1, SLOT_WORK // slots.pair_cost(shape[1:]))
    spans = [range(n_pairs)[start : start + step] for start in range(0, n_pairs, step)[:MAX_SLOTS]]
    kept: list[tuple[str, int]] = []
    n_found = n_tested = n_slots = 0
    while n_found < tau and (wave := spans[n_slots : 2 * n_slots + 2]):
        names = [f"slot-{n_slots + s}" for s in range(len(wave))]
        counts = compute(
            task("find-midpoints", _fill_slot, records, name, sample, span, radius, tau)
            for name, span in zip(names, wave, strict=True)
        )
        for name, span, count in zip(names, wave, counts, strict=True):
            n_tested += len(span) * (n_found < tau)
            if count := min(count, tau - n_found):
                kept.append((name, count))
                n_found += count
        n_slots += len(wave)
        progress("midpoints", n_found, tau)
    return Midpoints(records, kept, shape[-1], n_tested, n_found < tau)


def _shuffled(rows: np.ndarray, drawn: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
    flats, order = drawn[0], np.random.default_rng(seed).permutation(len(rows))
    return rows[order], (as_rows(flats) if flats.ndim == 2 else flats)[order]


def find_midpoints(
    flats: Flats,
    radius: float = 2.0,
    tau: int = 10_000,
    store: Any = None,
    random_state: int = 0,
) -> Midpoints:
    """Collect the midpoints of `tau` random pairs of flats that lie within `radius` of each other.

    No pair is drawn twice. If there are fewer than `tau`, a warning says so. `store` is a path, URL
    or Zarr store, from which the same call resumes.

    >>> rows = Flats.from_incomplete([[0, 0], [1, np.nan], [9, 9]])
    >>> find_midpoints(rows, radius=2.0, tau=1).points.compute()
    array([[0.5, 0. ]])
    """
    require_positive("radius", radius)
    require_count("tau", tau)
    require_count("random_state", random_state, least=0)
    array = (flats if isinstance(flats, Flats) else Flats.from_incomplete(flats)).array
    with computing():
        table, records = Table.of(array), open_records(store)
        if table.n_rows < 2:
            raise FlatdistError(f"Pairs need at least two flats, and there are {table.n_rows}.")
        size = min(MAX_FLATS, max(1024, MAX_CELLS // int(np.prod(array.shape[1:]))))
        rows, drawn = table.draw(size, random_state, checked=store is not None)
        sample, checksum = persist(
            [
                task("shuffle", _shuffled, rows, drawn, random_state),
                task("checksum", getitem, drawn, 1),
            ]
        )
        settings = {"radius": float(radius), "tau": int(tau), "seed": int(random_state)}
        job = {"data": compute([checksum])[0], "settings": settings}
        with holding(records, None if store is None else job, quiet) as progress:
            shape = (len(rows), *array.shape[1:])
            found = collect(sample, shape, float(radius), int(tau), records, progress)
    if found.exhausted:
        every = found.n_pairs_tested == table.n_rows * (table.n_rows - 1) // 2
        warnings.warn(
            f"Found only {len(found):,} midpoints, fewer than tau={tau:,}, in "
            f"{'all' if every else 'a sample of'} {found.n_pairs_tested:,} pairs. Raise radius or "
            "lower tau.",
            stacklevel=2,
        )
    return found
