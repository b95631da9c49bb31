"""What the regressions share: the fit measures, predictions, the bootstrap and the summary."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.core.moments import Moments
from sda_jax.models.base import Summary, SymbolicEstimator, by_batch, is_pytree, seed_of
from sda_jax.models.regression.data import (
    RegressionData,
    Weigher,
    pytree_kind,
    regression_data,
)
from sda_jax.tables.backend import compute, launch
from sda_jax.tables.columns import Kind, array_of, complete_columns, wrong_kind
from sda_jax.tables.convert import batches, common_grid, tidy
from sda_jax.tables.placement import cast
from sda_jax.tables.ragged import Ragged
from sda_jax.tables.validation import check_count, label

_NOT_FINITE = "The sums of squares are not finite. Remove cells with NaN, infinity or no weight."


def _solve_each(moments: Moments, solve: Callable[..., Any], **options: Any) -> Any:
    return jax.vmap(partial(solve, **options))(moments)


def _predict(fit: Any, cells: Any, grid: Any, predict: Callable[..., Any], **options: Any) -> Any:
    predicted = predict(fit, cast(cells, float), grid, **options)
    return type(predicted)(*jnp.broadcast_arrays(*predicted))


def bound_errors(predicted: core.Intervals, y: core.Intervals, weights: Array) -> Array:
    """The sums of squared errors of the lower and of the upper bounds, and that of the weights."""
    errors = jnp.stack(predicted) - jnp.stack(y)
    return jnp.append((weights * errors**2).sum(-1), weights.sum())


def refuse_histograms(names: list[Any], kinds: list[Kind], why: str) -> None:
    """Name the first variable that holds histograms, if there is one."""
    if "histogram" in kinds:
        raise wrong_kind(names[kinds.index("histogram")], "histogram", why)


class SymbolicRegression(RegressorMixin, SymbolicEstimator):
    """A linear model that is solved from the moments of its cells.

    A subclass names its core functions, which take its other parameters as static options.
    """

    _solve: ClassVar[Any]
    _predict: ClassVar[Any]
    dtype: Any

    def _check_kinds(self, names: list[Any], kinds: list[Kind]) -> None:
        """Refuse options and columns that the model cannot take."""

    def _moments(self, data: RegressionData, weigh: Weigher | None = None) -> Moments:
        return data.moments(weigh, mirrored=False)

    def _rounded_moments(self, data: RegressionData, weigh: Weigher | None = None) -> Moments:
        """The solvers must know the moments' precision, to tell which predictors are redundant."""
        return cast(self._moments(data, weigh), data.where.dtype)

    def _errors(self, fit: Any, data: RegressionData) -> tuple[Any, Any]:
        """Mean squared distances from the response to the fit, and to its scalar mean."""
        raise NotImplementedError

    def _store(self, fit: Any, data: RegressionData) -> tuple[Any, Any, Any]:
        """Keep the coefficients. Give Ω, the mean squared error and the `bound_errors`."""
        raise NotImplementedError

    def _estimates(self, fit: Any) -> list[Any]:
        """The coefficients of a fit or of a stack of them, in the order of `_terms`."""
        raise NotImplementedError

    def _terms(self) -> list[str]:
        raise NotImplementedError

    def _describe(self, table: pd.DataFrame, units: str) -> tuple[str, pd.DataFrame]:
        """The summary's heading, and its table."""
        raise NotImplementedError

    def _grid(self, cells: list[Ragged]) -> np.ndarray | None:
        return common_grid(cells)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table and a column, or to core pytrees of shapes `(n, p)` and `(n,)`.

        `sample_weight` is relative. The model keeps the training cells, for `summary`.
        """
        with regression_data(X, y, sample_weight, self.dtype) as data:
            self._check_kinds(data.names, data.kinds)
            if data.n_units < 2:
                raise ValueError(
                    "A regression needs at least 2 units with a weight, and has 1 sample."
                )
            options = {name: value for name, value in self.get_params().items() if name != "dtype"}
            fit = cast(compute(self._solve, self._rounded_moments(data), **options), float)
            if not np.isfinite(np.hstack(self._estimates(fit))).all():
                raise ValueError(_NOT_FINITE)
            self._fit, self._data, self._options = fit, data, options
            omega, error, bounds = self._store(fit, data)
        self.omega_, self.rmse_ = min(float(omega), 1.0), float(np.sqrt(error))
        self.rmse_lower_, self.rmse_upper_ = np.sqrt(bounds[:2] / bounds[2]).tolist()
        self.n_iter_ = int(fit.n_iter)
        self._remember_variables(X, data.names[:-1])
        if not fit.converged:
            warnings.warn(
                "The solver stopped before the optimum. Remove nearly collinear predictors.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    @by_batch
    def predict(self, X: Any) -> Any:
        """The predicted cells, as a Series over the units of `X`, or as a pytree for a pytree.

        They are histograms if any predictor is; otherwise intervals, or numbers if the response
        and all predictors are. Columns are matched by name.
        """
        X = self._same_variables(X)
        names, response_kind = self._data.names, self._data.kinds[-1]
        predict = partial(compute, _predict, self._fit, predict=self._predict, **self._options)
        if is_pytree(X):
            self._check_kinds(names, [pytree_kind(X)])
            return predict(X, None)
        columns = complete_columns(X)
        kinds, cells = [column.kind for column in columns], [column.cells for column in columns]
        self._check_kinds(names, kinds)
        grid, rows, parts = self._grid(cells), [], []
        for batch in batches(cells, shared=grid is not None):
            leaves = predict(batch.cells, grid)
            parts.append(tidy(Ragged.of_blocks(*(leaf[: len(batch.rows)] for leaf in leaves))))
            rows.append(batch.rows)
        kind: Kind = "histogram" if "histogram" in kinds else "interval"
        if {*kinds, response_kind} == {"number"}:
            kind = "number"
        predicted = Ragged.concatenate(parts).spread(np.concatenate(rows), len(X))
        return pd.Series(array_of(predicted, kind), X.index, name=names[-1])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """1 − SSE/SST in the Mallows distance, where SST is about the scalar mean of this `y`.

        On the training data it is `omega_`. On new data it may be negative.
        """
        with regression_data(self._same_variables(X), y, sample_weight, self.dtype) as data:
            self._check_kinds(data.names, data.kinds)
            error, total = self._errors(self._fit, data)
        if not np.isfinite(error):
            raise ValueError(_NOT_FINITE)
        if total == 0 and error > 0:
            raise ValueError(
                f"The response {label(data.names[-1])} is one constant number here, so the score "
                "is not defined. Score units that differ, or use larger folds."
            )
        return float(1 - error / total) if total else 1.0

    def bootstrap(self, n_resamples: int = 1000, random_state: Any = 0) -> pd.DataFrame:
        """The coefficients refitted on resamples of the training units, one row for each."""
        check_is_fitted(self)
        check_count("The number of resamples", n_resamples, 2)
        solve = partial(launch, _solve_each, heavy=True, solve=self._solve, **self._options)
        data, processes = self._data, self._data.where.processes
        with processes.together():
            weighers = data.resamplers(n_resamples, seed_of(random_state, processes))
            fits = [solve(self._rounded_moments(data, weigh)) for weigh in weighers]
        draws = np.vstack([np.column_stack(self._estimates(fit)) for fit in fits])
        return pd.DataFrame(draws[:n_resamples], columns=self._terms(), dtype=float)

    def summary(self, bootstrap: int = 0, level: float = 0.95, random_state: Any = 0) -> Summary:
        """The model, its coefficients and the measures of fit.

        With `bootstrap` resamples, each coefficient gets a percentile interval at `level`.
        """
        check_is_fitted(self)
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
        table = pd.DataFrame({"estimate": np.hstack(self._estimates(self._fit))}, self._terms())
        notes = [
            f"Ω = {self.omega_:.5f}",
            f"Root mean square error: Mallows {self.rmse_:.6g}, lower bound "
            f"{self.rmse_lower_:.6g}, upper bound {self.rmse_upper_:.6g}",
        ]
        if bootstrap:
            tails = [(1 - level) / 2, (1 + level) / 2]
            limits = np.quantile(self.bootstrap(bootstrap, random_state), tails, axis=0)
            table[[f"{100 * tail:g}%" for tail in tails]] = limits.T
            notes.append(
                f"Percentile intervals from {bootstrap:,} bootstrap resamples of the units"
            )
        units = f"{self._data.n_units:,} units"
        return Summary(*self._describe(table, units), "\n".join(notes))

    def _named_terms(self, *parts: str) -> list[str]:
        return [f"{part}[{name}]" for part in parts for name in self._data.names[:-1]]
