"""Flats: the affine subspaces on which incompletely known points lie."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from flatdist.errors import FlatdistError
from flatdist.geometry.pairs import RANK_TOLERANCE, across, meet

#: Dependent equations contradict each other when they miss by this share of their size.
CONSISTENCY_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False, repr=False)
class Flats:
    """A set of flats in one space. Build it with the class methods.

    `a + b` holds the flats of both, whatever their dimensions, and `a[rows]` selects some.

    >>> Flats.from_incomplete([[1, np.nan, 3]]) + Flats.from_equations([[[1, 1, 1]]], [[3]])
    <Flats: 2 in 3 dimensions>
    >>> _.dimensions
    array([1, 2])
    """

    #: In one of the two forms of `flatdist.geometry.pairs`.
    array: Any

    @classmethod
    def from_incomplete(cls, X: Any) -> Flats:
        """Make each row of X, (n, d), the flat that is free along the columns that hold NaN.

        A Dask or Zarr array is not read until it is needed.
        """
        if hasattr(X, "chunks") and X.ndim == 2:
            return cls(X)
        return cls(as_rows(X))

    @classmethod
    def from_basis(cls, origin: Any, basis: Any) -> Flats:
        """Make the flats through `origin`, (n, d), that are spanned by `basis`, (n, k, d).

        Directions need not be orthonormal or independent, and k may differ from flat to flat.
        """
        origin = _finite(as_rows(origin, "origin"), "origin")
        basis = _padded(basis, "basis", origin.shape[1])
        if basis.shape[::2] != origin.shape:
            raise FlatdistError(
                f"origin has shape {origin.shape} and basis has {basis.shape}. They must be "
                "(n, d) and (n, k, d)."
            )
        _, sizes, directions = np.linalg.svd(basis / _lengths(basis), full_matrices=False)
        return cls(_pack(origin, directions * (sizes > RANK_TOLERANCE)[..., None]))

    @classmethod
    def from_equations(cls, E: Any, e: Any) -> Flats:
        """Make the flats {x: E x = e} from E, (n, d − k, d), and e, (n, d − k).

        The number of equations may differ from flat to flat. Equations that follow from the
        others add nothing; ones that contradict the others are refused.
        """
        E, e = _padded(E, "E"), _padded(e, "e")
        if E.ndim != 3 or e.shape != E.shape[:2]:
            raise FlatdistError(
                f"E has shape {E.shape} and e has {e.shape}. They must be (n, d - k, d) and "
                "(n, d - k)."
            )
        E, e = E / _lengths(E), e[..., None] / _lengths(E)
        left, sizes, right = np.linalg.svd(E)
        rank, used = sizes.shape[1], sizes > RANK_TOLERANCE
        inverse = np.divide(1, sizes, out=np.zeros_like(sizes), where=used)
        origin = (e.mT @ left[..., :rank] * inverse[:, None]) @ right[:, :rank]
        misses = np.linalg.norm(E @ origin.mT - e, axis=(1, 2))
        wrong = misses > CONSISTENCY_TOLERANCE * np.linalg.norm(origin, axis=(1, 2))
        if wrong.any():
            raise FlatdistError(
                f"The equations of flat {wrong.argmax()} are rank-deficient and contradict each "
                "other, so no point solves them. Remove the dependent equations."
            )
        right[:, :rank][used] = 0
        return cls(_pack(origin[:, 0], right[:, ::-1]))

    @property
    def n_dimensions(self) -> int:
        """The dimension d of the space."""
        return self.array.shape[-1]

    @property
    def dimensions(self) -> np.ndarray:
        """The dimension k of each flat."""
        if self.array.ndim == 2:
            return np.isnan(as_rows(self.array)).sum(axis=1)
        return self.array[:, 1:].any(axis=2).sum(axis=1)

    def __len__(self) -> int:
        return self.array.shape[0]

    def __getitem__(self, rows: Any) -> Flats:
        return Flats(self.array[np.atleast_1d(np.arange(len(self))[rows])])

    def __add__(self, other: Flats) -> Flats:
        if not isinstance(other, Flats):
            return NotImplemented
        a, b = _alike(self, other)
        return Flats(np.concatenate([a, b]) if a.ndim == 2 else _padded([*a, *b], "flats"))

    def __repr__(self) -> str:
        return f"<Flats: {len(self)} in {self.n_dimensions} dimensions>"


def midpoints(a: Flats, b: Flats) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, d) midpoints and the (n,) distances of the pairs `a[i]`, `b[i]`.

    The midpoint halves the shortest segment between two flats. If there are many, it is the one of
    least norm, except that a column missing from two incomplete rows stays NaN.

    >>> a = Flats.from_incomplete([[0, np.nan, 0]])
    >>> midpoints(a, Flats.from_incomplete([[np.nan, 5, 2]]))
    (array([[0., 5., 1.]]), array([2.]))
    """
    if not (isinstance(a, Flats) and isinstance(b, Flats)):
        raise FlatdistError("midpoints takes two Flats. Wrap rows in Flats.from_incomplete.")
    if len(a) != len(b):
        raise FlatdistError(f"a has {len(a)} flats and b has {len(b)}. Give one of each per pair.")
    return meet(*_alike(a, b), np.arange(len(a)).repeat(2).reshape(-1, 2))


def as_rows(values: Any, name: str = "X") -> np.ndarray:
    """Convert to (n, d) float64, with NaN for whatever marks a missing value."""
    try:
        if hasattr(values, "iloc"):
            values = values.astype("float64")
        rows: np.ndarray = np.ma.filled(np.ma.asarray(values, "float64"), np.nan)
    except (TypeError, ValueError) as error:
        raise FlatdistError(f"{name} must hold numbers only, in equal rows: {error}") from error
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise FlatdistError(f"{name} has shape {rows.shape}. Give it rows and columns: (n, d).")
    if np.isinf(rows).any():
        row, column = np.argwhere(np.isinf(rows))[0]
        raise FlatdistError(
            f"{name} has an infinity in row {row}, column {column}. Give a finite value."
        )
    return np.ascontiguousarray(rows)


def _finite(values: np.ndarray, name: str) -> np.ndarray:
    if not np.isfinite(values).all():
        raise FlatdistError(
            f"{name} has NaN or infinity for flat {np.argwhere(~np.isfinite(values))[0, 0]}. "
            "Give finite numbers, or use Flats.from_incomplete for rows with gaps."
        )
    return values


def _padded(parts: Any, name: str, d: int | None = None) -> np.ndarray:
    """Stack one array for each flat, filling up the shorter ones with zeros."""
    try:
        if isinstance(parts, list | tuple) and parts:
            parts = [np.asarray(part, "float64") for part in parts]
            longest = max(parts, key=len)
            stacked = np.zeros((len(parts), len(longest), *([d] if d else longest.shape[1:])))
            for place, part in zip(stacked, parts, strict=True):
                place[: len(part)] = part.reshape(len(part), *stacked.shape[2:])
            parts = stacked
        return _finite(np.asarray(parts, "float64"), name)
    except FlatdistError:
        raise
    except (TypeError, ValueError) as error:
        raise FlatdistError(
            f"{name} must hold one array of numbers for each flat, all in one space: {error}"
        ) from error


def _lengths(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.where(lengths > 0, lengths, 1)


def _pack(origin: np.ndarray, directions: np.ndarray) -> np.ndarray:
    directions = directions[:, directions.any(axis=(0, 2))]
    return np.hstack([across(origin[:, None], directions), directions]).copy(order="C")


def generalised(flats: np.ndarray) -> np.ndarray:
    """Write flats of either form in the general one."""
    if flats.ndim == 3:
        return flats
    free = np.isnan(flats)
    rows, axes = np.nonzero(free)
    general = np.zeros((len(flats), 1 + free.sum(axis=1).max(initial=0), flats.shape[1]))
    general[:, 0] = np.nan_to_num(flats)
    general[rows, free.cumsum(axis=1)[rows, axes], axes] = 1
    return general


def _alike(a: Flats, b: Flats) -> tuple[np.ndarray, np.ndarray]:
    if a.n_dimensions != b.n_dimensions:
        raise FlatdistError(
            f"The flats lie in {a.n_dimensions} and in {b.n_dimensions} dimensions. Give both the "
            "same columns."
        )
    x, y = (as_rows(f.array) if f.array.ndim == 2 else f.array for f in (a, b))
    return (x, y) if x.ndim == y.ndim else (generalised(x), generalised(y))
