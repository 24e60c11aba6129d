"""The labelled cases that the judge is fitted to, and those that are only scored."""

import importlib
import sys
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pandas as pd

from jobs.accuracy.gaps import hide
from jobs.accuracy.tables import r_frame
from jobs.judge import drawn
from jobs.judge.tables import TABLES

#: Draws of each family of groups or clouds.
DRAWS = 40
#: By group of the corpus, the variants of each table: other gaps, fewer rows and fewer classes.
VARIANTS = {"mixed": 2, "numeric": 3, "large": 5}


class Case(NamedTuple):
    group: str
    name: str
    table: pd.DataFrame
    #: Each accepted answer, from 1. Rows marked 0 are not scored.
    answers: list[np.ndarray]

    @property
    def k(self) -> int:
        return len(set(self.answers[0]) - {0})

    @property
    def set_aside(self) -> bool:
        """A third of the names, in every group in which they stand, never inform the defaults."""
        name = self.name.split()[0].replace("/", "-")
        return self.group not in ("drawn", "clouds") and zlib.crc32(name.encode()) % 3 == 0


def open_corpus(folder: Path) -> ModuleType:
    """Import the folder's `corpus.py`, whose `GROUPS` yield cases by name."""
    sys.path.insert(0, str(folder))
    return importlib.import_module("corpus")


def of_groups(corpus: ModuleType, groups: Iterable[str]) -> Iterator[Case]:
    """Yield groups of the corpus, the "more" tables, or tables "drawn" with fresh seeds."""
    for group in groups:
        if group in corpus.GROUPS:
            yield from (Case(group, *case) for case in corpus.GROUPS[group]())
        else:
            yield from {"more": more_tables(), "drawn": drawn_tables(seed=1)}[group]


def more_tables() -> Iterator[Case]:
    for name, columns in TABLES.items():
        table, classes = r_frame(name, *columns)
        yield Case("more", name, hide(table, "20%", 0), [classes + 1])


def drawn_tables(seed: int = 0) -> Iterator[Case]:
    for number, (name, family) in enumerate((drawn.GROUPS | drawn.CLOUDS).items()):
        group = "drawn" if name in drawn.GROUPS else "clouds"
        for draw in range(seed * DRAWS, (seed + 1) * DRAWS):
            table, groups = drawn.draw(family, np.random.default_rng([number, draw]))
            yield Case(group, f"{name} {draw}", table, [groups])


def variants(corpus: ModuleType) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    loaders = corpus.MIXED | corpus.MORE_MIXED, corpus.NUMERIC, corpus.LARGE
    for (group, count), tables in zip(VARIANTS.items(), loaders, strict=True):
        for name, load in tables.items():
            values, classes = load()
            table, sizes = pd.DataFrame(values).rename(columns=str), np.bincount(classes)
            for number in range(count):
                kept = rng.permutation(np.flatnonzero(sizes > sizes.mean() / 5))
                kept = kept[: rng.integers(2, len(sizes))] if number and len(sizes) > 4 else kept
                rows = rng.permutation(np.flatnonzero(np.isin(classes, kept)))
                rows = rows[: int(np.exp(rng.uniform(np.log(400), np.log(9000))))]
                gaps = rng.choice(["0%", "10%", "25%", "50%"][: 3 + (group != "mixed")])
                if len(rows) >= 50:
                    some = hide(table.iloc[rows].reset_index(drop=True), gaps, number)
                    yield Case(group, f"{name} variant {number}", some, [classes[rows] + 1])


def to_fit(corpus: ModuleType) -> Iterator[Case]:
    cases = chain(of_groups(corpus, [*corpus.GROUPS, "more"]), variants(corpus), drawn_tables())
    return (case for case in cases if not case.set_aside)
