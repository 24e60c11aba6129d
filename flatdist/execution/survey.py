"""Describe a table's columns from a sample, but call none constant until all rows are seen."""

from collections.abc import Callable
from typing import Any

import numpy as np

from flatdist.columns.blocks import join_rows, take_rows
from flatdist.columns.cells import as_text, read_numbers
from flatdist.columns.schema import ASKED, Kind, Schema, cells_of
from flatdist.execution.table import Table
from flatdist.model.pool import surveyed


def described(table: Table, sample: Any, describe: Callable[[Any], Schema]) -> Schema:
    """Audit part of the sample. If a column is constant there, read the table once more."""
    schema = describe(survey := surveyed(sample))
    usual = {
        j: column.usual
        for j, column in enumerate(schema.columns)
        if column.kind == Kind.CONSTANT and column.reason != ASKED and not column.blanks
    }
    if not usual or len(survey) >= table.n_rows:
        return schema
    if not len(
        others := table.unchanged().map("other-values", _with_other_values, usual).collect()
    ):
        return schema
    again = describe(join_rows(survey, others)).columns
    return Schema(tuple(again[j] if j in usual else own for j, own in enumerate(schema.columns)))


def _with_other_values(block: Any, usual: dict[int, Any]) -> Any:
    """Return, for each column, the first row that has another value than the usual one."""
    rows = []
    for j, value in usual.items():
        cells = cells_of(block, j)
        if isinstance(value, str):
            codes, texts = as_text(cells)
            other = np.append(texts.str.casefold() != value.casefold(), False)[codes]
        else:
            other = abs(read_numbers(cells)[0] - value) > 0
        rows += np.flatnonzero(other)[:1].tolist()
    return take_rows(block, np.unique(np.array(rows, int)))
