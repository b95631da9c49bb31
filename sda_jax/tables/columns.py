"""Any numeric column, whether of histograms, intervals or numbers, as checked bins."""

from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.types import infer_dtype

from sda_jax.tables.constructors import interval_array, one_bin_each
from sda_jax.tables.histogram import Histogram, HistogramArray, bins_of_scalars
from sda_jax.tables.ragged import Ragged
from sda_jax.tables.validation import (
    LARGEST,
    Place,
    clean,
    label,
    numbers,
    place,
    refuse,
    too_large,
)

Kind = Literal["number", "interval", "histogram"]


class Column(NamedTuple):
    """One variable of a table."""

    name: Hashable
    units: pd.Index
    kind: Kind
    cells: Ragged

    @property
    def where(self) -> Place:
        """A function that names a cell of this column."""
        return place(self.units, self.name)

    @property
    def present(self) -> np.ndarray:
        """Whether each unit has a cell."""
        return self.cells.lengths > 0

    def require_complete(self) -> None:
        """Refuse missing cells."""
        refuse(
            ~self.present,
            self.where,
            "the cell is missing. Drop such units with table.dropna(), or fill them in.",
        )


def kind_of(series: pd.Series) -> Kind | None:
    """What a column holds, or None if it is not numeric."""
    dtype = series.dtype
    if isinstance(series.array, HistogramArray):
        return "histogram"
    if isinstance(dtype, pd.IntervalDtype):
        return "interval" if dtype.subtype.kind in "fiu" else None
    if dtype.kind in "fiub":
        return "number"
    if dtype != np.dtype(object):
        return None
    # pandas falls back on objects when it joins intervals closed on different sides, for example.
    types = set(map(type, series.dropna()))
    if str in types:
        return None
    if Histogram in types:
        return "histogram"
    if pd.Interval in types:
        return "interval"
    numeric = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
    return "number" if infer_dtype(series) in numeric else None


def column_of(series: pd.Series) -> Column:
    """The checked cells of a Series."""
    kind, array, where = kind_of(series), series.array, place(series.index, series.name)
    if kind is None:
        raise TypeError(
            f"Variable {label(series.name)} holds {series.dtype} values, not histograms, intervals "
            "or numbers. Leave it out, or read cells that are in notation with sda.parse."
        )
    if isinstance(array, HistogramArray):
        return Column(series.name, series.index, kind, array.rows)
    if kind == "number":
        cells = one_bin_each(values := numbers(series, where), values)
    elif isinstance(array, pd.arrays.IntervalArray):
        cells = one_bin_each(np.array(array.left, float), np.array(array.right, float))
    else:
        cells = bins_of_scalars(array, where)
    if (large := too_large(cells)).any():
        refuse(
            cells.reduce(np.logical_or, large),
            where,
            f"the cell is infinite or beyond ±{LARGEST}. Make it missing, rescale the variable, or "
            "close open ends with sda.intervals(column, bounds=(lowest, highest)).",
        )
    return Column(
        series.name, series.index, kind, clean(cells, where) if kind == "histogram" else cells
    )


def as_series(column: Any) -> pd.Series:
    """One column as a Series."""
    if isinstance(column, pd.DataFrame) and column.shape[1] == 1:
        return column.iloc[:, 0]
    if getattr(column, "ndim", 1) != 1:
        raise ValueError(f"Expected one column, not an array of shape {column.shape}.")
    return column if isinstance(column, pd.Series) else pd.Series(column)


def as_table(table: Any) -> pd.DataFrame:
    """A table, a single column or an array as a DataFrame whose variables have distinct names."""
    if isinstance(table, pd.Series | ExtensionArray) or getattr(table, "ndim", 0) == 1:
        table = as_series(table).to_frame()
    elif isinstance(table, np.ndarray | list):
        table = pd.DataFrame(table)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected a pandas DataFrame or Series, not {type(table).__name__}.")
    if not table.columns.is_unique:
        name = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"Several variables are named {label(name)}. Rename them.")
    return table


def same_variables(table: pd.DataFrame, names: pd.Index, what: str) -> pd.DataFrame:
    """`table` with its columns in the order of `names`, which must be exactly its columns."""
    if table.columns.equals(names):
        return table
    missing = [name for name in names if name not in table.columns]
    extra = [name for name in table.columns if name not in names]
    if missing or extra:
        faults = [f"lacks {missing}"] * bool(missing) + [f"has the extra {extra}"] * bool(extra)
        raise ValueError(f"{what} {' and '.join(faults)}. Select the variables {list(names)}.")
    return table[names]


def check_not_empty(table: pd.DataFrame) -> None:
    """Refuse a table without units or without variables."""
    if table.empty:
        lacking = "variables" if len(table) else "units"
        raise ValueError(f"The table is empty: it has no {lacking}. Check how it was selected.")


def columns_of(table: pd.DataFrame) -> list[Column]:
    """The checked variables of a table that is not empty."""
    check_not_empty(table)
    return [column_of(series) for _, series in table.items()]


def complete_columns(table: pd.DataFrame) -> list[Column]:
    """As `columns_of`, for a table that may not have missing cells."""
    columns = columns_of(table)
    for column in columns:
        column.require_complete()
    return columns


def array_of(cells: Ragged, kind: Kind) -> Any:
    """Cells as the pandas array of their kind."""
    if kind == "histogram":
        return HistogramArray(cells)
    array = interval_array(cells)
    return array if kind == "interval" else array.left.to_numpy(copy=True)
