"""Tables of results as text that fits a screen."""

from collections.abc import Hashable

import pandas as pd

WIDTH = 120
LONGEST_NAME = 40


def _shortened(name: Hashable) -> str:
    """A name as text. A long one loses its middle, since similar names differ at an end."""
    text, half = str(name), LONGEST_NAME // 2
    return text if len(text) <= LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def table_text(table: pd.DataFrame) -> str:
    """Every row and column in lines of at most `WIDTH`. Columns that do not fit continue below."""
    table = table.rename(index=_shortened, columns=_shortened)
    # pandas may go over its limit by the mark that says that a table continues.
    return table.to_string(
        float_format="{:.6g}".format,
        line_width=WIDTH - 3,
        max_colwidth=WIDTH - LONGEST_NAME - 10,
    )
