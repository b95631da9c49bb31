"""DataFrames as checked tables of variables."""

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from sda_jax.tables.arguments import Table
from sda_jax.variables import Column, column_of, label


def as_series(column: Table) -> pd.Series:
    """One column as a Series."""
    if isinstance(column, pd.DataFrame) and column.shape[1] == 1:
        return column.iloc[:, 0]
    if getattr(column, "ndim", 1) != 1:
        shape = getattr(column, "shape", ())
        raise ValueError(f"Expected one column, not an array of shape {shape}.")
    return column if isinstance(column, pd.Series) else pd.Series(column)


def as_table(table: Table) -> pd.DataFrame:
    """A table, a single column or an array as a DataFrame whose variables have distinct names."""
    if isinstance(table, pd.Series | ExtensionArray) or getattr(table, "ndim", 0) == 1:
        table = as_series(table).to_frame()
    elif isinstance(table, np.ndarray | list):
        table = pd.DataFrame(table)
    if not isinstance(table, pd.DataFrame):
        message = f"Expected a pandas DataFrame or Series, not {type(table).__name__}."
        if hasattr(table, "batches"):
            message += " This takes no table in parts: use .to_pandas()."
        raise TypeError(message)
    if not table.columns.is_unique:
        name = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"Several variables are named {label(name)}. Rename them.")
    return table


def require_variables(found: pd.Index, wanted: pd.Index, what: str) -> None:
    """Refuse a table, called `what`, unless it has exactly the `wanted` variables, in any order."""
    if found.equals(wanted):
        return
    faults = []
    if missing := [name for name in wanted if name not in found]:
        faults.append(f"lacks {missing}")
    if extra := [name for name in found if name not in wanted]:
        faults.append(f"has the extra {extra}")
    if faults:
        raise ValueError(f"{what} {' and '.join(faults)}. Select the variables {list(wanted)}.")


def check_not_empty(n_units: int, n_variables: int) -> None:
    """Refuse a table without units or without variables."""
    if not (n_units and n_variables):
        lacking = "variables" if n_units else "units"
        raise ValueError(f"The table is empty: it has no {lacking}. Check how it was selected.")


def columns_of(table: pd.DataFrame, categorical: bool = False) -> list[Column]:
    """The checked variables of a table that is not empty."""
    check_not_empty(*table.shape)
    return [column_of(series, categorical) for _, series in table.items()]


def complete_columns(table: pd.DataFrame, categorical: bool = False) -> list[Column]:
    """The checked variables of a table, in which a missing cell is an error."""
    columns = columns_of(table, categorical)
    for column in columns:
        column.require_complete()
    return columns
