"""The table that the SODAS formats describe, in their text or their XML."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sda_jax.io.reading import ReadOptions, assemble
from sda_jax.variables import CategorySetArray, ModalArray, cell_namer, intervals, label

# A value that is not known, and one that does not apply.
ABSENT = ("NA", "NU")
_KINDS = {
    "continue": "number",
    "continu": "number",
    "inter_continue": "interval",
    "inter_cont": "interval",
    "nominal": "category",
    "mult_nominal": "set",
    "mult_nominal_modif": "modal",
    "text": "text",
}


class Named(NamedTuple):
    """A unit, a variable or a category. A variable has a `kind`, and may have `categories`."""

    number: str
    code: str
    label: str
    kind: str = ""
    categories: Sequence["Named"] = ()


def _names(things: Sequence[Named]) -> list[str]:
    """Their labels, with their numbers where labels repeat."""
    counts = Counter(labels := [x.label or x.code for x in things])
    return [
        x if counts[x] == 1 else f"{x} ({y.number})" for x, y in zip(labels, things, strict=True)
    ]


def _column(
    variable: Named, name: str, cells: list[Any], units: pd.Index, options: ReadOptions
) -> Any:
    kind, where = _KINDS.get(variable.kind.lower().replace("-", "_")), cell_namer(units, name)
    if kind is None:
        raise ValueError(f"variable {label(name)} has the unknown type {variable.kind!r}.")
    categories = dict(
        zip((int(x.number) for x in variable.categories), _names(variable.categories), strict=True)
    )
    readers: dict[str, Callable[[Any], Any]] = {
        "number": lambda x: float(*_only(x)),
        "text": lambda x: str(*_only(x)),
        "interval": lambda x: (float(_only(x)[0]), float(_only(x)[-1])),
        "category": lambda x: categories[int(*_only(x))],
        "set": lambda x: [categories[int(number)] for number, *_ in x],
        "modal": lambda x: {categories[int(a)]: float(b) for a, b in x},
    }
    values = []
    for i, cell in enumerate(cells):
        try:
            values.append(None if cell in ABSENT else readers[kind](cell))
        except (ValueError, TypeError, KeyError, IndexError):
            raise ValueError(f"{where(i)}: {cell} is no {kind} of this variable.") from None
    if kind == "interval":
        lower, upper = np.reshape([x or (np.nan, np.nan) for x in values], (-1, 2)).T
        return intervals(pd.Series(lower, units, name=name), upper, **options.repairs(name))
    if kind in ("set", "modal"):
        array = ModalArray if kind == "modal" else CategorySetArray
        return array(array.rows_from(values, where))
    if kind == "category":
        return pd.Categorical(values, list(categories.values()))
    return np.array(values, float) if kind == "number" else pd.array(values, "str")


def _only(cell: list[list[str]]) -> list[str]:
    (entry,) = cell
    return entry


def sodas_table(
    units: Sequence[Named],
    variables: Sequence[Named],
    rows: Sequence[Sequence[Any]],
    notes: dict[str, Any],
    options: ReadOptions,
) -> pd.DataFrame:
    """A cell of `rows` is one of `ABSENT`, or a list of entries that are lists of text.

    `notes` hold what has no place in a table, and go in its `attrs`.
    """
    index = pd.Index([unit.label or unit.code for unit in units], "str")
    if len(rows) != len(units):
        raise ValueError(f"it names {len(units):,} units, and has {len(rows):,} rows of values.")
    for unit, row in zip(index, rows, strict=True):
        if len(row) != len(variables):
            raise ValueError(
                f"unit {label(unit)} has {len(row)} values for {len(variables)} variables."
            )
    columns, inapplicable = [], {}
    for j, (variable, name) in enumerate(zip(variables, _names(variables), strict=True)):
        cells = [row[j] for row in rows]
        columns.append((name, partial(_column, variable, name, cells, index, options)))
        if "NU" in cells:
            inapplicable[name] = [unit for unit, x in zip(index, cells, strict=True) if x == "NU"]
    table = assemble(columns, index)
    table.attrs["sodas"] = notes | ({"not_applicable": inapplicable} if inapplicable else {})
    return table
