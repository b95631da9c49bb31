"""What all estimators share: reading their arguments, remembering variables, and summaries."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.tables.columns import as_series, as_table, same_variables
from sda_jax.tables.constructors import intervals
from sda_jax.tables.histogram import HistogramArray
from sda_jax.tables.parts import TableParts, in_memory, parts_of, unit_weights
from sda_jax.tables.processes import ALONE, Processes
from sda_jax.tables.ragged import Ragged
from sda_jax.tables.validation import clean, label, place

Result = TypeVar("Result")


def is_pytree(x: Any) -> bool:
    """Whether `x` holds cells in the core's form."""
    return isinstance(x, core.Histograms | core.Intervals)


def pytree_shape(cells: Any) -> tuple[int, ...]:
    """The leading shape of core cells."""
    return cells.lower.shape[:-1] if isinstance(cells, core.Histograms) else cells.lower.shape


def table_of(X: Any) -> pd.DataFrame:
    """A table, or core cells of shape `(n, p)`, as a DataFrame."""
    if not is_pytree(X):
        return as_table(X)
    if len(shape := pytree_shape(X)) != 2:
        raise ValueError(f"Core cells must have the shape (n, p), not {shape}.")
    leaves, columns = np.broadcast_arrays(*(np.asarray(leaf) for leaf in X)), {}
    for j in range(shape[1]):
        fields = [leaf[:, j].astype(float) for leaf in leaves]
        if isinstance(X, core.Intervals):
            columns[f"x{j}"] = intervals(*fields)
        else:
            bins = Ragged.of_blocks(*fields)
            bins = clean(bins.filter(bins.fields[2] != 0), place(None, f"x{j}"))
            columns[f"x{j}"] = HistogramArray(bins)
    return pd.DataFrame(columns)


@contextmanager
def in_parts(X: Any, dtype: Any = "float64") -> Iterator[TableParts]:
    """Any table, or core cells, for work in which all its processes take part."""
    parts = parts_of(X if isinstance(X, TableParts) else table_of(X))
    with parts.processes.together():
        yield replace(parts, placement=parts.placement.with_dtype(dtype))


def by_batch(method: Callable[[Any, Any], Result]) -> Callable[[Any, Any], Result]:
    """Let a method with a result for each unit take `TableParts`, for this process's units."""

    @wraps(method)
    def on_any_table(self: Any, X: Any) -> Any:
        if not isinstance(X, TableParts):
            return method(self, X)
        results: list[Any] = [method(self, batch) for batch in parts_of(X).batches()]
        return pd.concat(results) if isinstance(results[0], pd.Series) else np.concatenate(results)

    return on_any_table


def weighted_totals(
    X: Any, values: Callable[[Any], Any], sample_weight: Any
) -> tuple[float, float]:
    """The weighted sum of the units' `values(X)`, and their weight, over all processes."""
    with in_parts(X) as parts:
        weights = unit_weights(parts, sample_weight)
        total, count = parts.processes.summed((weights @ values(X), weights.sum()))
    return float(total), float(count)


def seed_of(random_state: Any, processes: Processes = ALONE) -> int:
    """A seed for JAX, from a seed, a NumPy generator or None. All processes get the same."""
    return int(processes.first(np.random.default_rng(random_state).integers(2**31)))


def target_of(y: Any, units: pd.Index) -> pd.Series:
    """`y` as a Series with one value for each of the `units`, in their order."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    series = as_series(y := in_memory(y))
    if len(series) != len(units):
        raise ValueError(f"X has {len(units):,} units and y has {len(series):,}. They must match.")
    if not isinstance(y, pd.Series | pd.DataFrame):
        series = series.set_axis(units)
    elif not series.index.equals(units):
        positional = any(i.equals(pd.RangeIndex(len(units))) for i in (series.index, units))
        if not positional or series.index.isin(units).all():
            i = int(np.argmax(series.index.to_flat_index() != units.to_flat_index()))
            raise ValueError(
                f"Row {i} is unit {label(units[i])} in X but {label(series.index[i])} in y. "
                "Align them with y.loc[X.index], or pass y.array to pair them by position."
            )
    return series.rename("y") if series.name is None else series


class SymbolicEstimator(BaseEstimator):
    """An estimator that matches the columns of new data to those of its fit."""

    def _remember_variables(self, X: Any, names: list[Any]) -> None:
        self._variables, self._named = names, not is_pytree(X)
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if self._named and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)

    def _memory_for(self, *problem: Any) -> dict[Any, Any]:
        """Where a fit keeps its latest parameters. With `warm_start`, it holds the last fit's."""
        if not (getattr(self, "warm_start", False) and hasattr(self, "_memory")):
            self._memory: tuple[Any, dict[Any, Any]] = problem, {}
        if self._memory[0] != problem:
            raise ValueError(
                f"warm_start continues a fit of {self._memory[0]}, and this one is of {problem}. "
                "Make them the same, or pass warm_start=False."
            )
        return self._memory[1]

    def _same_variables(self, X: Any) -> Any:
        """`X` with the fitted variables: by name if both have names, and else by position."""
        check_is_fitted(self)
        if isinstance(X, TableParts):
            if self._named:
                return same_variables(X, pd.Index(self._variables), "X")
            shape: tuple[int, ...] = len(X), len(X.columns)
        elif is_pytree(X):
            shape = pytree_shape(X)
        else:
            named = isinstance(X, pd.DataFrame) or getattr(X, "name", None) is not None
            X = as_table(X)
            if named and self._named:
                return same_variables(X, pd.Index(self._variables), "X")
            shape = X.shape
        if len(shape) != 2 or shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has shape {shape}, and the model takes {self.n_features_in_} features."
            )
        return X.set_axis(pd.Index(self._variables), axis=1) if isinstance(X, pd.DataFrame) else X

    def _same_table(self, X: Any) -> pd.DataFrame:
        """As `_same_variables`, with core cells as a table too."""
        return table_of(self._same_variables(X)).set_axis(pd.Index(self._variables), axis=1)


def brief(table: pd.DataFrame) -> pd.DataFrame:
    """The cells as short text, for a summary."""

    def text(cell: Any) -> str:
        return (
            f"[{cell.left:.5g}, {cell.right:.5g}]" if isinstance(cell, pd.Interval) else repr(cell)
        )

    return table.astype(object).map(text)


@dataclass(frozen=True)
class Summary:
    """A model's summary. It prints as text, and `coefficients` is its main table."""

    heading: str
    coefficients: pd.DataFrame
    notes: str

    def __repr__(self) -> str:
        table = self.coefficients.to_string(float_format="{:.6g}".format)
        return f"{self.heading}\n\n{table}\n\n{self.notes}"
