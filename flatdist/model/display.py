"""The summary as a notebook shows it."""

from html import escape
from typing import Any, ClassVar

import pandas as pd

from flatdist.model.tally import SURE, Tally
from flatdist.model.words import percent, short, unplaced

_STYLE = (
    "<style>.flatdist-summary { overflow-x: auto } "
    ".flatdist-summary table { table-layout: auto } "
    ".flatdist-summary td, .flatdist-summary th { white-space: nowrap } "
    ".flatdist-summary .words { width: 24em; white-space: normal; text-align: left; "
    "overflow-wrap: anywhere }</style>"
)


class Summary(pd.DataFrame):
    """A DataFrame that shows its descriptions whole. What is derived from it is a plain one."""

    _metadata: ClassVar[list[str]] = ["note"]
    #: What to say of the rows that are in no cluster, or not surely.
    note = ""

    @classmethod
    def of(cls, table: pd.DataFrame, note: str) -> pd.DataFrame:
        summary = cls(table.copy())
        summary.note = note
        return summary

    def _repr_html_(self) -> str:
        shown = pd.DataFrame(self).map(_cell).rename(columns=lambda name: escape(str(name)))
        for j in (j for j, name in enumerate(shown) if name == "description"):
            shown.isetitem(j, '<div class="words">' + shown.iloc[:, j].astype(str) + "</div>")
        with pd.option_context("display.max_colwidth", None):
            table = shown.to_html(max_rows=60, max_cols=30, escape=False)
        plain = "tex2jax_ignore mathjax_ignore"  # or dollar signs in the cells would start formulas
        note = f"<p>{escape(self.note)}</p>" * bool(self.note)
        return f'{_STYLE}<div class="flatdist-summary {plain}">{table}{note}</div>'


def left_over(tally: Tally) -> str:
    """Say how many rows are in no cluster, and how many of the others are not sure."""
    note = unplaced(tally.n_outliers, tally.n_undecided)
    if len(tally.sizes) < 2:
        return note
    share = percent(tally.sure.sum() / tally.sizes.sum())
    return f"{share} of the clustered rows have a confidence of {SURE} or more. {note}"


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "–"
    return short(value, abs(value) / 100) if isinstance(value, float) else escape(str(value))
