"""A model's summary, as text that fits a screen."""

import textwrap
from dataclasses import dataclass

import pandas as pd

from sda_jax.tables.screen import WIDTH, table_text
from sda_jax.variables import RaggedArray, rounder


def _interval_text(cell: pd.Interval) -> str:
    bound = rounder(max(abs(cell.left), abs(cell.right)), cell.length, 4)
    return f"[{bound(cell.left)}, {bound(cell.right)}]"


def brief(table: pd.DataFrame) -> pd.DataFrame:
    """Symbolic cells as short text, for a summary."""
    table = table.copy(deep=False)
    for j, (_, series) in enumerate(table.items()):
        if isinstance(series.array, RaggedArray):
            table.isetitem(j, series.astype(object).map(series.array.in_brief(), "ignore"))
        elif isinstance(series.dtype, pd.IntervalDtype):
            table.isetitem(j, series.astype(object).map(_interval_text, "ignore"))
    return table


@dataclass(frozen=True)
class Summary:
    """A model's summary. It prints as text, and `coefficients` is its main table."""

    heading: str
    coefficients: pd.DataFrame
    notes: str

    def __repr__(self) -> str:
        text = f"{self.heading}\n\n{table_text(self.coefficients)}\n\n{self.notes}"
        return "\n".join(
            line if len(line) <= WIDTH else textwrap.fill(line, WIDTH, subsequent_indent="    ")
            for line in text.splitlines()
        )
