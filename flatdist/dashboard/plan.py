"""What a scaling experiment will do, checked before anything starts."""

import re
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from flatdist.errors import FlatdistError, without_secrets
from flatdist.execution.memory import memory_limit
from flatdist.model.settings import Settings, require_count

#: About what an idle worker process takes.
WORKER_BYTES = 2**28
#: Blocks for each worker, at least, so that they can share the rows evenly.
BLOCKS_PER_WORKER = 4


class Trial(NamedTuple):
    #: "strong" keeps the rows, "weak" keeps the rows per worker, and "tau" varies τ.
    series: str
    workers: int
    tau: int


@dataclass(frozen=True, eq=False)
class Plan:
    #: The size and the missing share of a generated table.
    rows: int = 1_000_000
    dimensions: int = 32
    missing: float = 0.25
    #: The largest serves the scaling runs.
    taus: tuple[int, ...] = (1000, 3000, 10_000, 30_000)
    workers: tuple[int, ...] = (1, 2)
    #: A scheduler's address, or None to start a local cluster.
    address: str | None = None
    #: A folder or URL that all workers see, if they are on other machines.
    store: str | None = None
    #: The user's own rows instead: a path or URL, or anything that `FlatClustering` takes.
    table: Any = None

    @classmethod
    def of(cls, **given: Any) -> "Plan":
        """Take settings as people give them: 1e6 for a count, and one number or text for a list."""
        if unknown := sorted(set(given) - set(known := [field.name for field in fields(cls)])):
            raise FlatdistError(f"Dashboard has no setting {unknown[0]!r}. Use {', '.join(known)}.")
        for name in {"rows", "dimensions"} & set(given):
            given[name] = _whole(given[name], name.title())
        for name, title in (("taus", "τ"), ("workers", "Workers")):
            if isinstance(given.get(name), str):
                given[name] = whole_numbers(given[name], title, thousands=name == "taus")
            elif name in given:
                given[name] = tuple(
                    _whole(value, title) for value in np.ravel(given[name]).tolist()
                )
        if not isinstance(missing := given.get("missing", 0), Real):
            raise FlatdistError(f"Missing is a share from 0 to below 1, not {missing!r}.")
        for name in {"address", "store"} & set(given):
            if not isinstance(given[name], str | PurePath | None):
                raise FlatdistError(f"{name} must be text, not {type(given[name]).__name__}.")
            given[name] = given[name] and str(given[name])
        return cls(**given)

    def check(self) -> None:
        """Refuse what would fail in any trial, as far as that shows without reading a table."""
        for name, values in (("τ", self.taus), ("worker count", self.workers)):
            if not len(values):
                raise FlatdistError(f"Give at least one {name}.")
            for value in values:
                require_count(f"Each {name}", value)
        if self.address is not None and ":" not in self.address:
            raise FlatdistError(
                f"{self.address} is no scheduler's address. Write it like tcp://127.0.0.1:8786, "
                "or leave it empty for a local cluster."
            )
        needed = WORKER_BYTES * max(self.workers)
        if self.table is None:
            require_count("Dimensions", self.dimensions)
            require_count("Rows", self.rows)
            if not 0 <= self.missing < 1:
                raise FlatdistError(f"Missing is a share from 0 to below 1, not {self.missing}.")
            self.check_rows(self.rows)
            needed += 4 * self.rows * self.dimensions
        if self.address is None and needed > (limit := memory_limit()):
            raise FlatdistError(
                f"The workers and the table need {needed / 1e9:,.1f} GB, and this machine has "
                f"{limit / 1e9:,.1f} GB. Ask for fewer workers or rows, or give a scheduler."
            )

    def check_rows(self, n_rows: int) -> None:
        """Refuse a table that is too small to share out, or too large for one of the τ."""
        if n_rows < (least := max(100, 2 * BLOCKS_PER_WORKER * max(self.workers))):
            raise FlatdistError(
                f"{n_rows:,} rows are too few to share out. For these workers, give at least "
                f"{least:,}."
            )
        Settings(tau=max(self.taus)).check(n_rows)

    def trials(self) -> list[Trial]:
        """List the trials. The first has every row and the largest τ."""
        return [
            *(Trial(kind, n, max(self.taus)) for kind in ("strong", "weak") for n in self.workers),
            *(Trial("tau", max(self.workers), tau) for tau in self.taus),
        ]

    @property
    def from_file(self) -> bool:
        return isinstance(self.table, str | PurePath)

    def describe(self) -> dict[str, Any]:
        """Return the settings that are kept with the results, without secrets."""
        if self.table is None:
            table = f"generated, {self.missing * 100:g}% missing"
        else:
            table = str(self.table) if self.from_file else f"your {type(self.table).__name__}"
        return {
            "table": without_secrets(table),
            "generated": self.table is None,
            "taus": list(map(int, self.taus)),
            "workers": list(map(int, self.workers)),
            "cluster": without_secrets(self.address or "local"),
        }


def _whole(value: Any, name: str) -> int:
    if isinstance(value, str) and len(numbers := whole_numbers(value, name, thousands=True)) == 1:
        return numbers[0]
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value).is_integer():
        raise FlatdistError(f"{name} takes whole numbers, not {value!r}.")
    return int(float(value))


def whole_numbers(text: str, name: str, thousands: bool = False) -> tuple[int, ...]:
    """Read a list as people type it. With `thousands`, a comma may also group a number's digits.

    >>> whole_numbers("1,500, 30,000 200,4000 1e5", "τ", thousands=True)
    (1500, 30000, 200, 4000, 100000)
    """
    numbers: list[str] = []
    for word in re.split(r"[,;]*\s+|;", text):
        if thousands and re.fullmatch(r"[1-9]\d\d(,[1-9]\d\d)+", word):
            raise FlatdistError(
                f"{word} in {name} may be one number or several. Write {word.replace(',', '')}, "
                f"or {word.replace(',', ' ')}."
            )
        grouped = thousands and re.fullmatch(r"\d{1,3}(,\d{3})+", word)
        numbers += [word.replace(",", "")] if grouped else filter(None, word.split(","))
    for number in numbers:
        if not re.fullmatch(r"[1-9]\d{0,14}([eE]\+?\d\d?)?", number):
            raise FlatdistError(
                f"{name} takes positive whole numbers with spaces between them, not {number!r}."
            )
    return tuple(int(float(number)) for number in numbers)
