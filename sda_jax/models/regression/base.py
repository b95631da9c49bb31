"""The estimator that the regressions share: its fit, predictions, bootstrap and summary."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple, Self

import jax
import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sda_jax.core.cells import Cells
from sda_jax.core.geometry import Moments
from sda_jax.models.base import SymbolicEstimator
from sda_jax.models.interval.fitting import Fit
from sda_jax.models.regression.baseline import response_variance
from sda_jax.models.regression.checks import (
    Variable,
    check_response,
    no_spread_to_predict_from,
    precision_of,
    predictors_and_response_of,
    require_two_units,
    variables_of,
)
from sda_jax.models.regression.prediction import predicted_array, predicted_bins, predicted_cells
from sda_jax.models.regression.sums import (
    BoundErrors,
    RegressionFit,
    cell_blocks,
    moments_of_cells,
    squared_errors,
)
from sda_jax.models.summary import Summary
from sda_jax.runtime import cast, check_count, compute, launch
from sda_jax.stats.scores import explained_share
from sda_jax.tables.arguments import PerUnit, RandomState, Table, Target
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.bootstrap import Resamples, bootstrap_stacks
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.tables.text.screen import WIDTH
from sda_jax.variables import EPS, Ragged, common_grid

_NOT_FINITE = "The sums of squares are not finite. Rescale the variables."
# An error that is a smaller share of the total than this has lost most of its digits in moments.
_LEAST_ERROR_SHARE = {"float64": 1e-6, "float32": 1e-2}


class Measures(NamedTuple):
    """How a model fits its training units: Ω, the mean squared Mallows error, and the bounds'."""

    omega: float
    error: float
    bounds: BoundErrors


def _solve_each[Fit: RegressionFit](
    moments: Moments, solve: Callable[..., Fit], **options: str
) -> Fit:
    return jax.vmap(partial(solve, **options))(moments)


def formula(start: str, terms: list[str]) -> str:
    """A model's equation: on one line if it fits, and else with a line for each term."""
    line = " ".join([start, *terms])
    return line if len(line) <= WIDTH else "\n    ".join([start, *terms])


class SymbolicRegression[Fit: RegressionFit](RegressorMixin, SymbolicEstimator):
    """A linear model that is solved from the moments of its cells.

    A subclass names the core functions `_solve` and `_predict`, which take its parameters other
    than `dtype` as static options. It also fills in the private methods at the end of this class.
    """

    _solve: Callable[..., Fit]
    _predict: Callable[..., Cells]
    # Whether the model also uses the symmetric cells.
    _mirrored: ClassVar[bool] = False
    _fit: Fit
    dtype: DTypeLike

    def fit(self, X: Table, y: Target, sample_weight: PerUnit | None = None) -> Self:
        """Find the coefficients with the least squared error.

        The model keeps the training cells, for `bootstrap` and `summary`.

        Parameters
        ----------
        X
            The predictors: a table, or core cells of shape `(n, p)`.
        y
            The response: a column with the units of `X`, or core cells of shape `(n,)`.
        sample_weight
            A relative weight for each unit, or the name of the column that holds them.

        Returns
        -------
        Self
            The fitted model.
        """
        check_response(X, y)
        self._precision = precision_of(self.dtype)
        options = {name: value for name, value in self.get_params().items() if name != "dtype"}
        with open_source(X, sample_weight, target=y) as source:
            predictors, response = predictors_and_response_of(source)
            self._check_variables([*predictors, response])
            require_two_units(source)
            moments = self._moments(source)
            self._check_spread(predictors, response, moments)
            fit = cast(compute(self._solve, moments, **options), float)
            if not np.isfinite(np.hstack(self._estimates(fit))).all():
                raise ValueError(_NOT_FINITE)
            self._fit, self._options, self._response = fit, options, response
            self._source, self._training_moments = source, moments
            self._keep_measures(self._finish_fit(source, moments))
            # `r2_` can wait only for units that are sure to be at hand later.
            self._variance = None if source.in_memory else self._response_variance(source)
        self.n_iter_ = int(fit.n_iter)
        self._remember(source)
        if not fit.converged:
            warnings.warn(
                "The solver stopped before the optimum. Remove nearly collinear predictors.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _keep_measures(self, measures: Measures) -> None:
        self._error, bounds = measures.error, measures.bounds
        self.omega_ = min(float(measures.omega), 1.0)
        self.rmse_ = float(np.sqrt(measures.error))
        self.rmse_lower_ = float(np.sqrt(bounds.lower / bounds.weight))
        self.rmse_upper_ = float(np.sqrt(bounds.upper / bounds.weight))

    @property
    def r2_(self) -> float:
        """The `score` of the training units, or NaN if they have one response that the fit misses.

        It can cost more than the fit, so for a table in memory it is computed on first use.
        """
        check_is_fitted(self)
        if self._variance is None:
            self._variance = self._response_variance(self._source)
        if self._variance == 0 and self._error > 0:
            return np.nan
        return explained_share(self._error, self._variance, self._response.name)

    def predict(self, X: Table) -> pd.Series | Cells:
        """Predict the response's cell for each unit.

        Parameters
        ----------
        X
            A table whose columns are matched to those of the fit by name, or core cells.

        Returns
        -------
        Series or core cells
            A Series over the units of a table, and core cells for core cells. It holds histograms
            if any predictor does; otherwise intervals, or numbers if the response and all
            predictors do.
        """
        return self._for_each_unit(X, self._predict_table, self._predict_cells)

    def _predict_cells(self, batch: Batch) -> Cells:
        self._check_variables(variables_of(batch))
        return launch(
            predicted_cells, self._fit, batch.data, None, predict=self._predict, **self._options
        )

    def _predict_table(self, batch: Batch) -> pd.Series:
        predictors = variables_of(batch)
        self._check_variables(predictors)
        predict = partial(
            compute, predicted_cells, self._fit, predict=self._predict, **self._options
        )
        cells = [column.cells for column in batch.complete_columns()]
        bins = predicted_bins(predict, cells, self._prediction_grid(cells))
        array = predicted_array(bins, predictors, self._response)
        return pd.Series(array, batch.table.index, name=self._response.name)

    def score(self, X: Table, y: Target, sample_weight: PerUnit | None = None) -> float:
        """R²: 1 − SSE/SST in the Mallows distance, where SST is about the barycenter of this `y`.

        Parameters
        ----------
        X, y, sample_weight
            The predictors, the observed response and the units' weights, in the forms that `fit`
            takes.

        Returns
        -------
        float
            At most 1, and negative if the barycenter predicts better. On the training data it is
            `r2_`.
        """
        self._check_ready_for(X)
        check_response(X, y)
        with self._scored_units(X, sample_weight, y) as source:
            predictors, response = predictors_and_response_of(source)
            self._check_variables([*predictors, response])
            error = self._mean_squared_error(source)
            return explained_share(error, self._response_variance(source), response.name)

    def bootstrap(self, n_resamples: int = 1000, random_state: RandomState = 0) -> pd.DataFrame:
        """Refit the coefficients on resamples of the training units.

        Parameters
        ----------
        n_resamples
            How many resamples to draw, at least 2.
        random_state
            A seed, a NumPy generator, or None for other resamples in each call.

        Returns
        -------
        DataFrame
            A row for each resample, and a column for each coefficient.
        """
        check_is_fitted(self)
        check_count("The number of resamples", n_resamples, 2)
        solve = partial(launch, _solve_each, heavy=True, solve=self._solve, **self._options)
        with self._source.together():
            stacks = bootstrap_stacks(self._source, n_resamples, random_state)
            fits = [solve(self._moments(self._source, resamples)) for resamples in stacks]
        draws = np.vstack([np.column_stack(self._estimates(fit)) for fit in fits])
        return pd.DataFrame(draws[:n_resamples], columns=self._terms(), dtype=float)

    def summary(
        self, bootstrap: int = 0, level: float = 0.95, random_state: RandomState = 0
    ) -> Summary:
        """Describe the model, its coefficients and the measures of its fit.

        Parameters
        ----------
        bootstrap
            The number of resamples from which each coefficient gets a percentile interval. With 0,
            there are no intervals.
        level
            The intervals' confidence level.
        random_state
            The seed of the resamples.

        Returns
        -------
        Summary
            It prints as text, and holds the table as `coefficients`.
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
        undetermined = self._undetermined(self._training_moments)
        if undetermined.any():
            table["note"] = np.where(undetermined, "not determined", "")
            notes.append("Where a coefficient is not determined, other values fit just as well")
        heading = self._heading(f"{self._source.n_weighted:,} units")
        return Summary(heading, self._arranged(table), "\n".join(notes))

    def _named_terms(self, *coefficients: str) -> list[str]:
        """A name such as `alpha[x]` for each of these coefficients of each predictor."""
        return [f"{each}[{name}]" for each in coefficients for name in self._variables]

    def _error_from_moments(self, source: Source, moments: Moments) -> float:
        """The mean squared error from the moments, or unit by unit if its digits cancel in them."""
        error, total = self._error_and_total(moments)
        if not np.isfinite(error):
            raise ValueError(_NOT_FINITE)
        if error >= _LEAST_ERROR_SHARE[self._precision] * total:
            return float(error)
        blocks = partial(cell_blocks, mirrored=self._mirrored)
        squares, weight = source.total(
            squared_errors, self._fit, blocks=blocks, predict=self._predict, **self._options
        )
        return float(squares / weight)

    # A subclass may replace these.

    def _check_variables(self, variables: list[Variable]) -> None:
        """Refuse options and variables that the model cannot take."""

    def _moments(self, source: Source, resamples: Resamples | None = None) -> Moments:
        """The moments that `_solve` takes, of the units or of each of their resamples."""
        return moments_of_cells(source, self._mirrored, self._precision, resamples)

    def _check_spread(
        self, predictors: list[Variable], response: Variable, moments: Moments
    ) -> None:
        """Refuse to predict points for a response whose cells have a spread."""
        spread = np.sqrt(np.diag(moments.within[0]) / moments.count)
        has_spread = spread > 4 * EPS * np.abs(moments.mean[:, 0])
        if has_spread[-1] and not has_spread[:-1].any():
            raise no_spread_to_predict_from(response)

    def _mean_squared_error(self, source: Source) -> float:
        """The fitted model's mean squared Mallows error on these units."""
        return self._error_from_moments(source, self._moments(source))

    def _response_variance(self, source: Source) -> float:
        """The mean squared distance from the response to its barycenter."""
        assert source.target is not None
        return response_variance(source.target)

    def _prediction_grid(self, predictors: list[Ragged]) -> np.ndarray | None:
        """The levels of all predicted cells, or None if the predictors do not share theirs."""
        return common_grid(predictors)

    def _arranged(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table of coefficients as the summary shows it."""
        return table

    # A subclass fills in these.

    def _error_and_total(self, moments: Moments) -> tuple[float, float]:
        """The mean squared distances to the fit and to the scalar mean, for the default error."""
        raise NotImplementedError

    def _finish_fit(self, source: Source, moments: Moments) -> Measures:
        """Publish the coefficients as attributes, and measure their fit."""
        raise NotImplementedError

    def _terms(self) -> list[str]:
        """The names of the coefficients."""
        raise NotImplementedError

    def _estimates(self, fit: Fit) -> list[np.ndarray]:
        """The coefficients of a fit or of a stack of fits, in the order of `_terms`."""
        raise NotImplementedError

    def _undetermined(self, moments: Moments) -> np.ndarray:
        """Whether the data leave each coefficient open, in the order of `_terms`."""
        raise NotImplementedError

    def _heading(self, units: str) -> str:
        """The summary's heading, given the words for the number of units."""
        raise NotImplementedError
