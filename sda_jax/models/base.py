"""What all estimators share: reading their arguments, and remembering their variables."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sda_jax.runtime import ALONE, Processes
from sda_jax.tables.arguments import PerUnit, RandomState, Table, Target
from sda_jax.tables.frames import as_table, require_variables, same_variables
from sda_jax.tables.parts import TableParts, parts_of, unit_weights
from sda_jax.tables.pytrees import is_pytree, pytree_shape, table_of
from sda_jax.tables.source import Source, local_source, open_source
from sda_jax.tables.targets import names_a_column, split_weights

Result = TypeVar("Result")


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
    X, sample_weight = split_weights(X, sample_weight)
    with in_parts(X) as parts:
        weights = unit_weights(parts, sample_weight)
        total, count = parts.processes.summed((weights @ values(X), weights.sum()))
    return float(total), float(count)


def seed_of(random_state: RandomState, processes: Processes = ALONE) -> int:
    """A seed for JAX, from a seed, a NumPy generator or None. All processes get the same."""
    return int(processes.first(np.random.default_rng(random_state).integers(2**31)))


def has_names(table: Table) -> bool:
    """Whether a table names its variables."""
    return isinstance(table, pd.DataFrame | TableParts) or getattr(table, "name", None) is not None


class SymbolicEstimator(BaseEstimator):
    """An estimator that matches the columns of new data to those of its fit.

    A subclass's `fit` opens a `Source` and passes it to `_remember`. Its other methods get their
    sources from `_new_units` and `_scored_units`.
    """

    _weight_column: Hashable = None

    def _split_weights(self, X: Any, sample_weight: Any) -> tuple[Any, Any]:
        """The variables and the weights of a fit. Later tables may keep any column of weights."""
        self._weight_column = sample_weight if names_a_column(sample_weight, X) else None
        return split_weights(X, sample_weight)

    def _remember_variables(self, X: Any, names: list[Any]) -> None:
        self._variables, self._named = names, not is_pytree(X)
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if self._named and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)

    def _remember(self, source: Source) -> None:
        """Keep the variables of a fit. Later tables may also have its column of weights."""
        self._remember_variables(source.data, list(source.names))
        self._weight_column = source.weight_column

    def _new_units(self, X: Table) -> Source:
        """The units of a table to predict or transform, with the fitted variables."""
        self._check_ready_for(X)
        return self._matched(local_source(X), has_names(X))

    @contextmanager
    def _scored_units(
        self,
        X: Table,
        weights: PerUnit | None,
        y: Target | None = None,
        dtype: DTypeLike = "float64",
    ) -> Iterator[Source]:
        """All units of a table to score, with the fitted variables."""
        self._check_ready_for(X)
        with open_source(X, weights, target=y, dtype=dtype) as source:
            yield self._matched(source, has_names(X))

    def _check_ready_for(self, X: Table) -> None:
        """Refuse an estimator that is not fitted, and core cells that are not a table."""
        check_is_fitted(self)
        if is_pytree(X) and len(shape := pytree_shape(X)) != 2:
            raise self._wrong_shape(shape)

    def _wrong_shape(self, shape: tuple[int, ...]) -> ValueError:
        return ValueError(
            f"X has shape {shape}, and the model takes {self.n_features_in_} features."
        )

    def _matched(self, source: Source, named: bool) -> Source:
        """The fitted variables of new units: by name if both have names, and else by position."""
        fitted, weights = pd.Index(self._variables), self._weight_column
        if named and weights is not None and weights in source.names:
            source = source.select(np.flatnonzero([name != weights for name in source.names]))
        if named and self._named:
            require_variables(source.names, fitted, "X")
            return source.select(source.names.get_indexer(fitted))
        if len(source.names) != len(fitted):
            raise self._wrong_shape((source.n_own, len(source.names)))
        return replace(source, names=fitted)

    def _memory_for(self, *problem: object) -> dict[Any, Any]:
        """Where a fit keeps its latest parameters. With `warm_start`, it holds the last fit's.

        `problem` holds what must stay the same for one fit to continue another.
        """
        if not (getattr(self, "warm_start", False) and hasattr(self, "_memory")):
            self._remembered_problem = problem
            self._memory: dict[Any, Any] = {}
        if self._remembered_problem != problem:
            raise ValueError(
                f"warm_start continues a fit of {self._remembered_problem}, and this one is of "
                f"{problem}. Make them the same, or pass warm_start=False."
            )
        return self._memory

    def _same_variables(self, X: Any) -> Any:
        """`X` with the fitted variables: by name if both have names, and else by position."""
        check_is_fitted(self)
        if names_a_column(self._weight_column, X):
            X = X.drop(columns=[self._weight_column])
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
