"""Values that users give for each row of a table."""

from typing import Any

import pandas as pd
from pandas.api.types import is_hashable, is_list_like

from sda_jax.variables.errors import label


def is_name(key: object) -> bool:
    """Whether `key` can only be the name of a column or of an index level."""
    return is_hashable(key) and not isinstance(key, pd.Grouper | range)


def per_row(frame: pd.DataFrame, values: Any, what: str) -> pd.Series:
    """A value for each row, from a column or level's name, a Series by index, or an array."""
    if is_name(values):
        if values in frame.columns:
            column = frame[values]
            if isinstance(column, pd.DataFrame):
                raise ValueError(f"{what}: several columns are named {label(values)}. Rename them.")
            return column
        if values is not None and values in frame.index.names:
            return pd.Series(frame.index.get_level_values(values), frame.index)
        raise ValueError(f"{what}: there is no column {label(values)} among {list(frame.columns)}.")
    if isinstance(values, pd.Series) and not values.index.equals(frame.index):
        if not values.index.is_unique or not frame.index.isin(values.index).all():
            raise ValueError(
                f"{what}: the Series' index does not name each unit once. Align it, or pass "
                "its .to_numpy() to match by position."
            )
        return values.reindex(frame.index)
    if not is_list_like(values) or getattr(values, "ndim", 1) != 1 or len(values) != len(frame):
        raise ValueError(f"{what} needs one value for each of the {len(frame):,} rows.")
    return values if isinstance(values, pd.Series) else pd.Series(values, frame.index, copy=False)
