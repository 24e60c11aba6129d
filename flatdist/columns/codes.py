"""Codes that stand for a missing value in an array or a frame, such as −999."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flatdist.columns.cells import is_numeric
from flatdist.errors import FlatdistError


class MissingCodes(NamedTuple):
    everywhere: list[Any]
    #: By column name.
    own: dict[str, list[Any]]

    @classmethod
    def of(cls, missing: Any) -> MissingCodes:
        """Take None, a list of codes, or a dict of such lists by column."""

        def listed(codes: Any) -> list[Any]:
            plain = [] if codes is None else [codes] if np.isscalar(codes) else codes
            return [code.item() if isinstance(code, np.generic) else code for code in plain]

        if isinstance(missing, Mapping):
            return cls([], {str(name): listed(codes) for name, codes in missing.items()})
        return cls(listed(missing), {})

    def check(self, names: Sequence[str]) -> None:
        if unknown := [name for name in self.own if name not in names]:
            shown = ", ".join(map(repr, names[:30]))
            raise FlatdistError(f"missing names no column {unknown[0]!r}. The columns are {shown}.")

    def spelt(self) -> list[str]:
        """Write the codes as the command line does."""
        shared = [f"={code}" if "=" in str(code) else str(code) for code in self.everywhere]
        return shared + [f"{name}={code}" for name, codes in self.own.items() for code in codes]

    @classmethod
    def from_spelt(cls, entries: Sequence[str], names: Sequence[str]) -> MissingCodes:
        """Invert `spelt`."""
        codes, folded = cls([], {}), {name.casefold(): name for name in names}
        for entry in entries:
            head, _, tail = entry.rpartition("=")
            if head and head.casefold() in folded:
                codes.own.setdefault(folded[head.casefold()], []).append(tail)
            else:
                codes.everywhere.append(entry.removeprefix("="))
        return codes

    def blank(self, block: Any) -> Any:
        """Return a block with nulls in place of the codes. Each matches as text or number."""
        if not (self.everywhere or self.own) or block.ndim == 3:
            return block
        frame = pd.DataFrame(block).copy(deep=False)
        for j, name in enumerate(frame.columns):
            if codes := self.everywhere + self.own.get(str(name), []):
                cells = frame.iloc[:, j]
                numbers = pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce").dropna()
                if is_numeric(cells):
                    own = getattr(cells.dtype, "numpy_dtype", cells.dtype)
                    found = cells.isin(numbers.astype(own) if own.kind == "f" else numbers)
                    cells = cells.convert_dtypes() if own.kind in "iu" and found.any() else cells
                else:
                    found = cells.isin([*codes, *map(str, codes), *numbers])
                frame.isetitem(j, cells.mask(found))
        if isinstance(block, pd.DataFrame):
            return frame
        return frame.to_numpy(float if block.dtype.kind in "iu" else block.dtype, na_value=np.nan)
