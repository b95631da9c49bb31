"""What the readers and the writers of the layouts agree on."""

from typing import NamedTuple

import pandas as pd

LAYOUTS = ("rsda", "long", "bounds", "notation")
# It follows the header of a column that names the units, if nothing else would show that.
UNIT_MARK = "[unit]"


class TextColumn(NamedTuple):
    """A column of a text file. A missing field is written as an empty one."""

    header: str
    fields: pd.Series


def has_unit_mark(header: str) -> bool:
    """Whether a header says that its column names the units."""
    return header.casefold().endswith(UNIT_MARK)


def without_unit_mark(header: str) -> str:
    """A header without the mark of a column that names the units."""
    return header[: -len(UNIT_MARK)].strip() if has_unit_mark(header) else header
