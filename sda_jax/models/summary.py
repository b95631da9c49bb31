"""A model's summary, as text that fits a screen."""

import textwrap
from dataclasses import dataclass

import pandas as pd

from sda_jax.tables.text.screen import WIDTH, table_text
from sda_jax.variables import type_of


def brief(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its symbolic cells as short text, for a summary."""
    table = table.copy(deep=False)
    for j, (_, series) in enumerate(table.items()):
        variable_type = type_of(series)
        show = None if variable_type is None else variable_type.in_brief(series)
        if show is not None:
            table.isetitem(j, series.astype(object).map(show, na_action="ignore"))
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
