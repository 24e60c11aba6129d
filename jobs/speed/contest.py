"""What a row of the speed benchmark is made of."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Contest:
    """One piece of work, done by flatdist and by each peer.

    A group of contests is a function of `scale`, which multiplies the rows.
    """

    name: str
    #: Provides the input, untimed.
    make: Callable[[], AbstractContextManager[Any]]
    ours: Callable[[Any], Any]
    peers: dict[str, Callable[[Any], Any]]
    #: Scores `(input, result)`, untimed.
    quality: Callable[[Any, Any], float]
    #: How many times as fast as the fastest peer flatdist aims to be.
    target: float = 2.0
