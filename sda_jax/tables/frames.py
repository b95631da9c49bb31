"""DataFrames as checked tables of variables."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from sda_jax.variables import Column, column_of, label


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
        remedy = " This takes no table in parts: use .to_pandas()." * hasattr(table, "placement")
        raise TypeError(
            f"Expected a pandas DataFrame or Series, not {type(table).__name__}.{remedy}"
        )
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
    """As `columns_of`, for a table that may not have missing cells."""
    columns = columns_of(table, categorical)
    for column in columns:
        column.require_complete()
    return columns
