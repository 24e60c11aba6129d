"""What the density engine needs to know of a kind of item: its neighbour test."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np


class Boxes(NamedTuple):
    """Where items lie: j can be in N(i) only if box j is within `reach[i]` of box i.

    `low` and `high` are (n, d) float64, and may be infinite. `reach` is (n,), and allows for the
    rounding of the neighbour test.
    """

    low: np.ndarray
    high: np.ndarray
    reach: np.ndarray


class Neighbourhood(Protocol):
    """A reflexive relation "j is in N(i)" on items, tested between two indexed sets a and b.

    A block of items is anything with `len(items)` and `items[row_numbers]`. Arrays by item follow
    the order that `index` returns. The sets are the same object or share no item, and
    are never empty. Methods run in parallel tasks, and change no argument but `parent`.
    """

    @property
    def symmetric(self) -> bool:
        """Whether j in N(i) implies i in N(j), which spares half of the calls to `link`."""

    def boxes(self, items: Any) -> Boxes:
        """Bound each item and its neighbourhood."""

    def join(self, blocks: Sequence[Any]) -> Any:
        """Concatenate blocks of items."""

    def index(self, items: Any) -> tuple[Any, np.ndarray]:
        """Prepare items for the three searches below: (index, the item at each place in it)."""

    def count(self, a: Any, b: Any, need: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Sum, for each i of a, the `weights` of the items of b in N(i).

        The sum may stop once it reaches `need[i]`, so it may skip items that need 0 or less.
        """

    def link(
        self, a: Any, b: Any, nodes_a: np.ndarray, nodes_b: np.ndarray, parent: np.ndarray
    ) -> None:
        """Call `union(parent, nodes_a[i], nodes_b[j])` for each i of a and j of b in N(i).

        Items that are not core have node -1, and are left out.
        """

    def claim(
        self, a: Any, b: Any, wanted: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Choose, for each wanted i of a, among the j of b with `labels[j] >= 0` and i in N(j).

        Returns the chosen j's label, or -1, and an (n, k) float cost, where k may be 0. Of several
        claims the least cost wins, compared column by column, and then the least label.
        """


class Grouped(Neighbourhood, Protocol):
    """A neighbour test whose `count` is of the different groups in N(i), such as tracks.

    Counts in two sets do not add up, since a group may have items in both.
    """

    def groups(self, a: Any, b: Any, need: np.ndarray) -> np.ndarray:
        """List what `count` counts, as (m, 2) pairs of an item of a and a group."""
