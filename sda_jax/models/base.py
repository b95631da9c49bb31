"""What all estimators share: reading their arguments, remembering variables, and summaries."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.models.summary import Summary, brief  # noqa: F401
from sda_jax.tables.backend import compute
from sda_jax.tables.columns import as_table, complete_columns, same_variables
from sda_jax.tables.constructors import intervals
from sda_jax.tables.convert import padded_cells
from sda_jax.tables.histogram import HistogramArray
from sda_jax.tables.parts import TableParts, parts_of, unit_weights
from sda_jax.tables.processes import ALONE, Processes
from sda_jax.tables.ragged import Ragged
from sda_jax.tables.targets import target_of  # noqa: F401
from sda_jax.tables.validation import LARGEST, clean, place

Result = TypeVar("Result")


def is_pytree(x: Any) -> bool:
    """Whether `x` holds cells in the core's form."""
    return isinstance(x, core.Histograms | core.Intervals)


def pytree_shape(cells: Any) -> tuple[int, ...]:
    """The leading shape of core cells."""
    return cells.lower.shape[:-1] if isinstance(cells, core.Histograms) else cells.lower.shape


def table_of(X: Any, names: list[str] | None = None) -> pd.DataFrame:
    """A table, or core cells of shape `(n, p)` with these `names` or x0, x1, …, as a DataFrame."""
    if not is_pytree(X):
        return as_table(X)
    if len(shape := pytree_shape(X)) != 2:
        raise ValueError(f"Core cells must have the shape (n, p), not {shape}.")
    leaves, columns = np.broadcast_arrays(*(np.asarray(leaf) for leaf in X)), {}
    for j, name in enumerate(names or [f"x{j}" for j in range(shape[1])]):
        fields = [leaf[:, j].astype(float) for leaf in leaves]
        if isinstance(X, core.Intervals):
            columns[name] = intervals(pd.Series(fields[0], name=name), fields[1])
        else:
            bins = Ragged.of_blocks(*fields)
            bins = clean(bins.filter(bins.fields[2] != 0), place(None, name))
            columns[name] = HistogramArray(bins)
    return pd.DataFrame(columns)


def _all_valid(cells: core.Histograms | core.Intervals) -> jax.Array:
    """Whether all cells have a weight, and bounds that are finite and in order."""
    if isinstance(cells, core.Intervals):
        cells = core.Histograms(cells.lower[..., None], cells.upper[..., None], 1)
    lower, upper, weight = (leaf.astype(float) for leaf in jnp.broadcast_arrays(*cells))
    reached = jax.lax.cummax(jnp.where(weight == 0, -jnp.inf, upper), axis=lower.ndim - 1)
    rounding = 4 * jnp.finfo(jnp.result_type(cells.lower, 1.0)).eps * jnp.abs(lower)
    in_order = (weight[..., 1:] == 0) | (reached[..., :-1] <= (lower + rounding)[..., 1:])
    sound = (lower >= -LARGEST) & (lower <= upper + rounding) & (upper <= LARGEST)
    sound = (weight == 0) | (sound & (weight > 0) & (weight <= LARGEST))
    return sound.all() & in_order.all() & (weight > 0).any(-1).all()


def checked_cells(cells: Any, name: str | None = None) -> Any:
    """Core cells of shape `(n, p)`, or those of the one variable `name`, checked as tables are.

    Valid cells stay on their device. Any others go through a table, which sorts bins and names a
    bad cell.
    """
    if compute(_all_valid, cells):
        return cells
    if name is not None:
        cells = type(cells)(*(leaf[:, None] for leaf in np.broadcast_arrays(*cells)))
    columns = complete_columns(table_of(cells, None if name is None else [name]))
    found = padded_cells([column.cells for column in columns], cells.lower.shape[-1])
    return found if name is None else core.Histograms(*(leaf[:, 0] for leaf in found))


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
