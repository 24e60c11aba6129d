"""Put filled cells into a table as it is stored. No other cell passes through the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flatdist.columns.cells import is_numeric, sides_of, unit_of
from flatdist.columns.schema import gaps_of
from flatdist.execution.table import Table, constant, task
from flatdist.io.source import Source
from flatdist.io.text import DECIMAL, FLOATS
from flatdist.io.types import converted, decoded, is_nested, is_text, spelt, whole


def with_fills(
    source: Source, mended: Table, levels: Mapping[str, Sequence[str]], as_text: bool
) -> Table:
    """Return Arrow blocks of the source's cells, and in its gaps those of `mended`.

    `levels` has the columns that the model uses, with no levels for one of numbers. Unless the
    result is written `as_text`, those of a text file become floats if no cell is lost by that.
    """
    fields = [_holding(field, levels.get(field.name), as_text) for field in source.schema]
    schema = constant(pa.schema(fields, source.schema.metadata))
    stored = source.stored(source.names)
    triples = zip(stored.blocks, source.table.blocks, mended.blocks, strict=True)
    return replace(stored, blocks=tuple(task("fill", _fill, *t, schema) for t in triples))


def _holding(field: pa.Field, levels: Sequence[str] | None, as_text: bool) -> pa.Field:
    """Keep a column's type, unless it cannot hold its fills, as in a batch where all are gaps."""
    if levels is None:
        return field
    if FLOATS in (field.metadata or {}) and not as_text:
        return pa.field(field.name, pa.float64())
    truths = bool(levels) and set(levels) <= {"True", "False"}
    words = not truths and pd.to_numeric(pd.Series(levels, dtype=object), "coerce").isna().any()
    if pa.types.is_null(field.type):
        return field.with_type(pa.bool_() if truths else pa.string() if words else pa.float64())
    number = pa.types.is_floating(field.type) or pa.types.is_integer(field.type)
    return field.with_type(pa.string()) if words and number else field


def _fill(stored: pa.Table, typed: Any, mended: Any, schema: pa.Schema) -> pa.Table:
    pairs = zip(pd.DataFrame(typed).items(), pd.DataFrame(mended).items(), strict=True)
    columns = []
    for cells, field, ((_, before), (_, after)) in zip(stored.columns, schema, pairs, strict=True):
        if cells.type == pa.string() and field.type == pa.float64():
            cells = pa.array(before, pa.float64(), from_pandas=True)
        elif cells.type != field.type:
            cells = cells.cast(field.type)
        if not is_nested(field.type) and (filled := _filled(before, after)).size:
            values = pd.Series(after.array[filled], copy=False)
            if is_text(field.type):
                values = _written(values, before, (field.metadata or {}).get(DECIMAL, b"").decode())
            cells = _put(whole(cells), filled, values)
        columns.append(cells)
    return pa.table(columns, schema=schema)


def _filled(before: pd.Series, after: pd.Series) -> np.ndarray:
    """Return the rows where a gap, or a bound such as "<0.5", became a value."""
    return np.flatnonzero(gaps_of(before) & ~gaps_of(after) | (sides_of(before) != sides_of(after)))


def _written(values: pd.Series, column: pd.Series, decimal: str) -> pa.Array:
    """Spell the numbers among fills like the column's others: with its decimal mark and unit."""
    unit = "" if is_numeric(column) else unit_of(column)
    if values.dtype.kind == "f" and not unit:
        return spelt(values.to_numpy(), decimal or ".")
    texts = converted(values, pa.string())
    if not (unit or decimal):
        return texts
    bare = values.astype(str).str.removesuffix(unit) if unit else values
    numbers = np.asarray(pd.to_numeric(bare, errors="coerce"), np.float64)
    own = spelt(np.nan_to_num(numbers), decimal or ".")
    return pc.if_else(np.isnan(numbers), texts, pc.binary_join_element_wise(own, unit, ""))


def _put(cells: pa.Array, where: np.ndarray, values: Any) -> pa.Array:
    kind = cells.type
    if pa.types.is_dictionary(kind):
        new = converted(values, kind.value_type)
        levels = pa.concat_arrays([cells.dictionary, new]).unique()
        places = pc.index_in(_put(decoded(cells), where, new), levels).cast(kind.index_type)
        return pa.DictionaryArray.from_arrays(places, levels, ordered=kind.ordered)
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(_put(cells.storage, where, values))
    new = values.cast(kind) if isinstance(values, pa.Array) else converted(values, kind)
    places = np.arange(len(cells))
    places[where] = np.arange(len(cells), len(cells) + len(new))
    joined = pa.concat_arrays([cells, new])
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):  # which `take` lacks
        return joined.cast(pa.large_binary()).take(places).cast(kind)
    return joined.take(places)
