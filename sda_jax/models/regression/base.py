"""What the regressions share: the fit measures, predictions, the bootstrap and the summary."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.core.geometry import Moments, without_noise
from sda_jax.core.regression import SPREAD
from sda_jax.models.base import SymbolicEstimator, by_batch, seed_of
from sda_jax.models.regression.data import RegressionData, Weigher, pytree_kind, regression_data
from sda_jax.models.summary import Summary
from sda_jax.runtime import cast, check_count, compute, launch
from sda_jax.stats.scores import explained_share
from sda_jax.tables.frames import complete_columns
from sda_jax.tables.pytrees import checked_cells, is_pytree
from sda_jax.tables.screen import WIDTH
from sda_jax.tables.targets import like_the_table, split_weights
from sda_jax.variables import (
    EPS,
    Kind,
    Ragged,
    array_of,
    common_grid,
    label,
    padded_batches,
    tidy,
    wrong_kind,
)

_NOT_FINITE = "The sums of squares are not finite. Rescale the variables."


def _solve_each(moments: Moments, solve: Callable[..., Any], **options: Any) -> Any:
    return jax.vmap(partial(solve, **options))(moments)


def _predict(fit: Any, cells: Any, grid: Any, predict: Callable[..., Any], **options: Any) -> Any:
    predicted = predict(fit, cast(cells, float), grid, **options)
    return type(predicted)(*jnp.broadcast_arrays(*predicted))


def _summed_squares(
    cells: Any, weights: Array, grid: Any, fit: Any, predict: Callable[..., Any], **options: Any
) -> tuple[Array, Array]:
    """The weighted sum of each unit's squared distance from its prediction, and of the weights."""
    if isinstance(cells, list):
        x, y = cells
    else:
        x, y = (core.Histograms(*(leaf[:, j] for leaf in cells)) for j in (slice(-1), -1))
    predicted, size = predict(fit, x, grid, **options), core.support(y)
    position = (core.mean(predicted) - core.mean(y)) ** 2
    shape = SPREAD[options.get("within", "uniform")] * (
        core.squared_mallows(predicted, y) - position
    )
    squares = without_noise(position + shape, jnp.abs(size.lower) + jnp.abs(size.upper))
    return (weights * squares).sum(), weights.sum()


def formula(start: str, terms: list[str]) -> str:
    """A model's equation: on one line if it fits, and else with a line for each term."""
    line = " ".join([start, *terms])
    return line if len(line) <= WIDTH else "\n    ".join([start, *terms])


def bound_errors(predicted: core.Intervals, y: core.Intervals, weights: Array) -> Array:
    """The sums of squared errors of the lower and of the upper bounds, and that of the weights."""
    errors = jnp.stack(predicted) - jnp.stack(y)
    return jnp.append((weights * errors**2).sum(-1), weights.sum())


def refuse_histograms(names: list[Any], kinds: list[Kind], why: str) -> None:
    """Name the first variable that holds histograms, if there is one."""
    if "histogram" in kinds:
        raise wrong_kind(names[kinds.index("histogram")], "histogram", why)


def no_spread_to_predict_from(response: Any) -> ValueError:
    """The error for a response with a spread, where the model could only predict points."""
    return ValueError(
        f"The cells of {label(response)} have a spread, and the predictors are only numbers. "
        "Numbers cannot predict a spread in this model. Add an interval or a histogram as a "
        "predictor, or regress a number such as y.sda.mean()."
    )


class Measures(NamedTuple):
    """Ω, the mean squared Mallows error, and the `bound_errors` of the training units."""

    omega: float
    error: float
    bounds: np.ndarray


class SymbolicRegression(RegressorMixin, SymbolicEstimator):
    """A linear model that is solved from the moments of its cells.

    A subclass names its core functions, which take its other parameters as static options.
    """

    _solve: ClassVar[Any]
    _predict: ClassVar[Any]
    # Whether the model also uses the symmetric cells.
    _mirrored: ClassVar[bool] = False
    dtype: Any

    def _check_kinds(self, names: list[Any], kinds: list[Kind]) -> None:
        """Refuse options and columns that the model cannot take."""

    def _moments(self, data: RegressionData, weigh: Weigher | None = None) -> Moments:
        return data.moments(weigh, self._mirrored)

    def _check_spread(self, data: RegressionData, moments: Moments) -> None:
        """Refuse to predict points for a response whose cells have a spread."""
        spread = np.sqrt(np.diag(moments.within[0]) / moments.count)
        has_spread = spread > 4 * EPS * np.abs(moments.mean[:, 0])
        if has_spread[-1] and not has_spread[:-1].any():
            raise no_spread_to_predict_from(data.names[-1])

    def _errors(self, fit: Any, moments: Moments) -> tuple[Any, Any]:
        """From `moments`: the mean squared distances to the fit, and to the scalar mean."""
        raise NotImplementedError

    def _mean_squared_error(self, fit: Any, data: RegressionData, moments: Moments) -> float:
        """The error from the moments, or unit by unit if most of its digits cancel in those."""
        error, total = self._errors(fit, moments)
        if not np.isfinite(error):
            raise ValueError(_NOT_FINITE)
        if error >= (1e-6 if data.dtype == "float64" else 1e-2) * total:
            return float(error)
        blocks = data.blocks(data.own_weights, self._mirrored)
        squares, weight = data.where.total(
            _summed_squares, blocks, fit, predict=self._predict, **self._options
        )
        return float(squares / weight)

    def _response_variance(self, data: RegressionData) -> float:
        """The mean squared distance from the response to its barycenter."""
        return data.response_variance()

    def _undetermined(self, moments: Moments) -> np.ndarray:
        """Whether the data leave each coefficient open, in the order of `_terms`."""
        raise NotImplementedError

    def _store(self, fit: Any, data: RegressionData, moments: Moments) -> Measures:
        """Keep the coefficients, and measure their fit."""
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
        X, sample_weight = self._split_weights(X, sample_weight)
        with regression_data(X, y, sample_weight, self.dtype) as data:
            self._check_kinds(data.names, data.kinds)
            if data.n_units < 2:
                raise ValueError(
                    "A regression needs at least 2 units with a weight, and has 1 sample."
                )
            options = {name: value for name, value in self.get_params().items() if name != "dtype"}
            self._check_spread(data, moments := self._moments(data))
            fit = cast(compute(self._solve, moments, **options), float)
            if not np.isfinite(np.hstack(self._estimates(fit))).all():
                raise ValueError(_NOT_FINITE)
            self._fit, self._data, self._options = fit, data, options
            self._training_moments = moments
            omega, error, bounds = self._store(fit, data, moments)
            # Files may go, and other processes take no part in a later call.
            self._variance = None if data.whole else self._response_variance(data)
        self._error = error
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

    @property
    def r2_(self) -> float:
        """The `score` of the training units, or NaN if they have one response that the fit misses.

        It can cost more than the fit, so for a table in memory it is computed on first use.
        """
        check_is_fitted(self)
        if self._variance is None:
            self._variance = self._response_variance(self._data)
        if self._variance == 0 and self._error > 0:
            return np.nan
        return explained_share(self._error, self._variance, self._data.names[-1])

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
            return predict(checked_cells(X), None)
        columns = complete_columns(X)
        kinds, cells = [column.kind for column in columns], [column.cells for column in columns]
        self._check_kinds(names, kinds)
        grid, rows, parts = self._grid(cells), [], []
        for batch in padded_batches(cells, shared=grid is not None):
            leaves = predict(batch.cells, grid)
            parts.append(tidy(Ragged.of_blocks(*(leaf[: len(batch.rows)] for leaf in leaves))))
            rows.append(batch.rows)
        kind: Kind = "histogram" if "histogram" in kinds else "interval"
        if {*kinds, response_kind} == {"number"}:
            kind = "number"
        predicted = Ragged.concatenate(parts).spread(np.concatenate(rows), len(X))
        return pd.Series(array_of(predicted, kind), X.index, name=names[-1])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²: 1 − SSE/SST in the Mallows distance, where SST is about the barycenter of this `y`.

        On the training data it is `r2_`. It is negative if that barycenter predicts better.
        """
        y, (X, sample_weight) = like_the_table(y, X), split_weights(X, sample_weight)
        with regression_data(self._same_variables(X), y, sample_weight, self.dtype) as data:
            self._check_kinds(data.names, data.kinds)
            error = self._error_on(data)
            return explained_share(error, self._response_variance(data), data.names[-1])

    def _error_on(self, data: RegressionData) -> float:
        """The fitted model's mean squared error on these units."""
        return self._mean_squared_error(self._fit, data, self._moments(data))

    def bootstrap(self, n_resamples: int = 1000, random_state: Any = 0) -> pd.DataFrame:
        """The coefficients refitted on resamples of the training units, one row for each."""
        check_is_fitted(self)
        check_count("The number of resamples", n_resamples, 2)
        solve = partial(launch, _solve_each, heavy=True, solve=self._solve, **self._options)
        data, processes = self._data, self._data.where.processes
        with processes.together():
            weighers = data.resamplers(n_resamples, seed_of(random_state, processes))
            fits = [solve(self._moments(data, weigh)) for weigh in weighers]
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
            f"R² = {self.r2_:.6f}, against the barycenter",
            f"Ω = {self.omega_:.6f}, against one number",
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
        if (undetermined := self._undetermined(self._training_moments)).any():
            table["note"] = np.where(undetermined, "not determined", "")
            notes.append("Where a coefficient is not determined, other values fit just as well")
        units = f"{self._data.n_units:,} units"
        return Summary(*self._describe(table, units), "\n".join(notes))

    def _named_terms(self, *parts: str) -> list[str]:
        return [f"{part}[{name}]" for part in parts for name in self._data.names[:-1]]
