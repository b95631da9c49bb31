"""What all estimators share: reading their arguments, and remembering their variables."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import PyTree
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sda_jax.runtime import in_float64
from sda_jax.tables.arguments import PerUnit, RandomState, Table, Target
from sda_jax.tables.callers import for_caller
from sda_jax.tables.frames import require_variables
from sda_jax.tables.pytrees import is_pytree
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.opening import local_source, open_source
from sda_jax.tables.sources.source import Source


def seed_of(random_state: RandomState) -> int:
    """Draw a seed for JAX from a seed, a NumPy generator or None."""
    return int(np.random.default_rng(random_state).integers(2**31))


def has_names(table: Table) -> bool:
    """Tell whether a table names its variables, as arrays and core cells do not."""
    return hasattr(table, "columns") or getattr(table, "name", None) is not None


class SymbolicEstimator(BaseEstimator):
    """An estimator that matches the columns of new data to those of its fit.

    A subclass's `fit` opens a `Source` and passes it to `_remember`. Its other methods get their
    sources from `_new_units` and `_scored_units`.
    """

    _weight_column: Hashable = None

    def _remember(self, source: Source) -> None:
        """Keep the variables of a fit. Later tables may also have its column of weights."""
        self._variables, self._named = list(source.names), not source.is_pytree
        self._weight_column = source.weight_column
        self.n_features_in_ = len(self._variables)
        self.__dict__.pop("feature_names_in_", None)
        if self._named and all(isinstance(name, str) for name in self._variables):
            self.feature_names_in_ = np.array(self._variables, object)

    def _new_units(self, X: Table) -> Source:
        """Open a table to predict or transform, with the fitted variables."""
        self._check_ready_for(X)
        return self._matched(local_source(X), has_names(X))

    def _for_each_unit[Rows](
        self, X: Table, of_table: Callable[[Batch], Rows], of_cells: Callable[[Batch], PyTree]
    ) -> Rows:
        """Give a row for each new unit: `of_table` for any table, and JAX arrays for core cells."""
        source = self._new_units(X)
        if not source.is_pytree:
            return source.per_unit(of_table)
        with in_float64():
            rows = source.per_unit(of_cells)
        return for_caller(rows, X)

    @contextmanager
    def _scored_units(
        self,
        X: Table,
        weights: PerUnit | None,
        y: Target | None = None,
        dtype: DTypeLike = "float64",
    ) -> Iterator[Source]:
        """Open all units of a table to score, with the fitted variables."""
        self._check_ready_for(X)
        with open_source(X, weights, target=y, dtype=dtype) as source:
            yield self._matched(source, has_names(X))

    def _check_ready_for(self, X: Table) -> None:
        """Refuse an estimator that is not fitted, and core cells that are not a table."""
        check_is_fitted(self)
        if is_pytree(X) and X.ndim not in (1, 2):
            raise self._wrong_shape(X.shape)

    def _wrong_shape(self, shape: tuple[int, ...]) -> ValueError:
        return ValueError(
            f"X has shape {shape}, and the model takes {self.n_features_in_} features."
        )

    def _matched(self, source: Source, named: bool) -> Source:
        """Select the fitted variables: by name if both tables have names, and else by position."""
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
        """Give the store for a fit's latest parameters. With `warm_start`, it has the last fit's.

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
