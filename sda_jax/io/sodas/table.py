"""The table that the SODAS formats describe, in their text or their XML."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from sda_jax.io.reading import ColumnArray, ReadOptions, VariableReader, assemble
from sda_jax.variables import CategorySetArray, ModalArray, cell_namer, intervals, label

# A value that is not known, and one that does not apply.
UNKNOWN, NOT_APPLICABLE = "NA", "NU"
ABSENT = (UNKNOWN, NOT_APPLICABLE)
# One of `ABSENT`, or a list of entries that are lists of words.
type RawCell = str | list[list[str]]
# What each of SODAS's types of variable holds.
_CONTENTS = {
    "continue": "number",
    "continu": "number",
    "inter_continue": "interval",
    "inter_cont": "interval",
    "nominal": "category",
    "mult_nominal": "set",
    "mult_nominal_modif": "modal",
    "text": "text",
}


class Declaration(NamedTuple):
    """A unit, a variable or a category, as the file lists it.

    A variable has the name of its type in SODAS, and may have `categories`.
    """

    number: str
    code: str
    label: str
    sodas_type: str = ""
    categories: Sequence["Declaration"] = ()

    @property
    def name(self) -> str:
        """The label, or the code if there is none."""
        return self.label or self.code


def _distinct_names(declarations: Sequence[Declaration]) -> list[str]:
    """The names of variables or categories, with their numbers where names repeat."""
    counts = Counter(x.name for x in declarations)
    return [x.name if counts[x.name] == 1 else f"{x.name} ({x.number})" for x in declarations]


def _value(entries: list[list[str]], content: str, categories: Mapping[int, str]) -> object:
    """One cell as a Python value. It fails in some way if the entries do not fit the `content`."""
    if content == "set":
        return [categories[int(number)] for number, *_ in entries]
    if content == "modal":
        return {categories[int(number)]: float(weight) for number, weight in entries}
    (words,) = entries
    if content == "interval":
        return float(words[0]), float(words[-1])
    if content == "category":
        (number,) = words
        return categories[int(number)]
    if content == "number":
        (number,) = words
        return float(number)
    return str(*words)


def _read_variable(
    variable: Declaration, name: str, cells: list[RawCell], units: pd.Index, options: ReadOptions
) -> ColumnArray:
    """One variable's cells as the array that suits its type."""
    content = _CONTENTS.get(variable.sodas_type.lower().replace("-", "_"))
    if content is None:
        raise ValueError(f"variable {label(name)} has the unknown type {variable.sodas_type!r}.")
    numbers = [int(category.number) for category in variable.categories]
    categories = dict(zip(numbers, _distinct_names(variable.categories), strict=True))
    where = cell_namer(units, name)
    values = []
    for i, cell in enumerate(cells):
        try:
            values.append(None if isinstance(cell, str) else _value(cell, content, categories))
        except ValueError, TypeError, KeyError, IndexError:
            raise ValueError(f"{where(i)}: {cell} is no {content} of this variable.") from None
    if content == "interval":
        lower, upper = np.array([x or (np.nan, np.nan) for x in values]).reshape(-1, 2).T
        return intervals(pd.Series(lower, units, name=name), upper, **options.repairs(name))
    if content == "modal":
        return ModalArray(ModalArray.rows_from(values, where))
    if content == "set":
        return CategorySetArray(CategorySetArray.rows_from(values, where))
    if content == "category":
        return pd.Categorical(values, list(categories.values()))
    return np.array(values, float) if content == "number" else pd.array(values, "str")


def sodas_table(
    units: Sequence[Declaration],
    variables: Sequence[Declaration],
    rows: Sequence[Sequence[RawCell]],
    notes: Mapping[str, str],
    options: ReadOptions,
) -> pd.DataFrame:
    """The table that has these rows of cells.

    `notes` hold what has no place in a table. They go in its `attrs`, as do the names of the units
    to which a variable does not apply.
    """
    index = pd.Index([unit.name for unit in units], "str")
    if len(rows) != len(units):
        raise ValueError(f"it names {len(units):,} units, and has {len(rows):,} rows of values.")
    for unit, row in zip(index, rows, strict=True):
        if len(row) != len(variables):
            raise ValueError(
                f"unit {label(unit)} has {len(row)} values for {len(variables)} variables."
            )
    readers, inapplicable = [], {}
    for j, (variable, name) in enumerate(zip(variables, _distinct_names(variables), strict=True)):
        cells = [row[j] for row in rows]
        read = partial(_read_variable, variable, name, cells, index, options)
        readers.append(VariableReader(name, read))
        if NOT_APPLICABLE in cells:
            inapplicable[name] = [index[i] for i, x in enumerate(cells) if x == NOT_APPLICABLE]
    table = assemble(readers, index)
    table.attrs["sodas"] = dict(notes)
    if inapplicable:
        table.attrs["sodas"]["not_applicable"] = inapplicable
    return table
