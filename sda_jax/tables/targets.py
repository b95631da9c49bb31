"""A response or other values for the units of a table, matched to them by index."""

import jax
import numpy as np
import pandas as pd

from sda_jax.tables.arguments import Keys, Table, Target
from sda_jax.tables.frames import as_series
from sda_jax.tables.sources.parts import TableParts
from sda_jax.variables import label


def one_variable(values: Keys | None) -> Keys | None:
    """A value for each of this process's units on the host, from wherever they were given."""
    if isinstance(values, jax.Array):
        return np.asarray(values)
    if not isinstance(values, TableParts):
        return values
    if len(values.columns) != 1:
        raise ValueError(f"Expected one variable, not {list(values.columns)}.")
    return values.to_pandas().iloc[:, 0]


def like_the_table[Values](values: Values, table: Table) -> Values:
    """`values`, numbered by position if the `table` is an array or a pytree and so has no index."""
    indexed = isinstance(table, pd.DataFrame | pd.Series | TableParts)
    if isinstance(values, pd.Series | pd.DataFrame) and not indexed:
        return values.reset_index(drop=True)
    return values


def target_of(y: Target | None, units: pd.Index, names: tuple[str, str] = ("X", "y")) -> pd.Series:
    """`y` as a Series over the `units`. If it has an index, that must be theirs.

    `names` are those of the table and of `y`, for errors.
    """
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    table, target = names
    values = one_variable(y)
    series = as_series(values)
    if len(series) != len(units):
        raise ValueError(
            f"{table} has {len(units):,} units and {target} has {len(series):,}. They must match."
        )
    if not isinstance(values, pd.Series | pd.DataFrame):
        series = series.set_axis(units)
    elif not series.index.equals(units):
        own, wanted = (index.to_flat_index().astype(object) for index in (series.index, units))
        differs = (own != wanted) & ~(own.isna() & wanted.isna())
        if differs.any():
            i = int(np.argmax(differs))
            raise ValueError(
                f"Row {i} is unit {label(units[i])} in {table} but {label(series.index[i])} in "
                f"{target}. Align their index with {target}.loc[{table}.index], or pass "
                f"{target}.array to pair them by position."
            )
    return series.rename(target) if series.name is None else series
