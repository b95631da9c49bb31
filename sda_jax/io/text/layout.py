"""What the readers and the writers of the layouts agree on."""

from typing import NamedTuple

import pandas as pd

from sda_jax.variables import VariableType, type_of

LAYOUTS = ("rsda", "long", "bounds", "notation")
# It follows the header of a column that names the units, if nothing else would show that.
UNIT_MARK = "[unit]"


class TextColumn(NamedTuple):
    """A column of a text file. A missing field is written as an empty one."""

    header: str
    fields: pd.Series


def type_for_layout(series: pd.Series) -> VariableType | None:
    """A column's type, or None if its cells are loose objects outside their type's own array."""
    found = type_of(series)
    if found is not None and found.array_class is not None and series.dtype == object:
        return None
    return found


def has_unit_mark(header: str) -> bool:
    """Whether a header says that its column names the units."""
    return header.casefold().endswith(UNIT_MARK)


def without_unit_mark(header: str) -> str:
    """A header without the mark of a column that names the units."""
    return header[: -len(UNIT_MARK)].strip() if has_unit_mark(header) else header
