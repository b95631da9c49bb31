"""The classical regressions of intervals, as a scikit-learn estimator."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import DTypeLike

from sda_jax import core
from sda_jax.core.cells import Cells
from sda_jax.core.geometry import Moments, cell_moments, merge_moments, without_noise
from sda_jax.core.numerics import add_up
from sda_jax.core.regression import SIDES, IntervalMethod, interval_moments, solve_interval
from sda_jax.models.regression.base import Measures, SymbolicRegression
from sda_jax.models.regression.checks import Variable, no_spread_to_predict_from, refuse_histograms
from sda_jax.models.regression.identification import undetermined
from sda_jax.models.regression.sums import BoundErrors, Bounds, bound_blocks, bound_errors
from sda_jax.runtime import check_choice, compute
from sda_jax.tables.sources.bootstrap import Resamples
from sda_jax.tables.sources.source import Source


class _Residuals(NamedTuple):
    """The sums over units by which a fit is measured."""

    response: Moments
    squared_error: Array
    bounds: BoundErrors
    n_reversed: Array


def _predict(fit: core.IntervalFit, x: Cells, grid: Array | None, method: IntervalMethod) -> Cells:
    if isinstance(x, core.Intervals):
        return core.predict_interval_regression(fit, x, method)
    lower, upper = core.predict_interval_regression(fit, core.support(x), method).arrays
    return core.Histograms(lower[:, None], upper[:, None], jnp.ones((1, 1)))


def _moments(bounds: Bounds, weights: Array, method: IntervalMethod, dtype: str) -> Moments:
    return interval_moments(bounds.predictors, bounds.response, weights, method, dtype)


def _residuals(
    bounds: Bounds, weights: Array, fit: core.IntervalFit, method: IntervalMethod
) -> _Residuals:
    x, y = bounds.predictors, bounds.response
    predicted = core.predict_interval_regression(fit, x, method)
    lower, upper = core.predict_interval_regression(fit, x, method, ordered=False).arrays
    return _Residuals(
        response=cell_moments(jax.tree.map(lambda bound: bound[:, None], y), weights),
        squared_error=(weights * core.squared_mallows(predicted, y)).sum(),
        bounds=bound_errors(predicted, y, weights),
        n_reversed=(weights * (lower - upper) > 0).sum(),
    )


def _merge_residuals(a: _Residuals, b: _Residuals) -> _Residuals:
    return add_up(a, b)._replace(response=merge_moments(a.response, b.response))


def _mean_squares(response: Moments, squared_error: Array) -> Array:
    """The response's mean squared distances to its predictions and to its scalar mean."""
    total = (response.between + response.within).sum()
    return without_noise(jnp.stack([squared_error, total]) / response.count, response.mean.sum())


class IntervalRegression(SymbolicRegression[core.IntervalFit]):
    """Least squares on the midpoints, bounds or ranges of intervals. Numbers count as intervals.

    Parameters
    ----------
    method : {"constrained", "center_range", "minmax", "center"}
        `"center"` fits the midpoints and applies that fit to both bounds. `"minmax"` fits each
        bound. `"center_range"` fits midpoints and ranges, and `"constrained"` keeps the ranges'
        coefficients non-negative. Only the last cannot predict a lower bound above the upper;
        `predict` puts such bounds in order.
    dtype : {"float64", "float32"}
        The precision of sums over the units.

    Attributes
    ----------
    sides_ : tuple of str
        What each regression fits, such as `("midpoint", "range")`.
    intercept_, coef_ : ndarray
        A value and a row for each of the `sides_`.
    n_reversed_ : int
        The training units whose predicted bounds had to be exchanged.
    r2_, omega_ : float
        The explained shares of the response's variation: about its barycenter, and about its
        scalar mean.
    rmse_, rmse_lower_, rmse_upper_ : float
        Root mean square errors on the training units: in the Mallows distance, and at each bound.
    n_iter_ : int
        The solver's steps.

    Examples
    --------
    >>> import pandas as pd
    >>> import sda_jax as sda
    >>> X = pd.DataFrame({"x": sda.intervals([0, 2, 3], [1, 5, 5])})
    >>> IntervalRegression().fit(X, sda.intervals([1, 5, 7], [3, 11, 11])).coef_.round(6)
    array([[2.],
           [2.]])
    """

    _solve = staticmethod(solve_interval)
    _predict = staticmethod(_predict)

    def __init__(
        self, method: IntervalMethod = "constrained", *, dtype: DTypeLike = "float64"
    ) -> None:
        self.method = method
        self.dtype = dtype

    def _check_variables(self, variables: list[Variable]) -> None:
        check_choice("method", self.method, list(SIDES))
        remedy = "Convert it with .sda.to_intervals(), or use DSDRegression"
        refuse_histograms(variables, f"this model takes intervals or numbers. {remedy}")

    def _moments(self, source: Source, resamples: Resamples | None = None) -> Moments:
        moments = source.total(
            _moments,
            blocks=partial(bound_blocks, resamples=resamples),
            merge=merge_moments,
            method=self.method,
            dtype=self._precision,
        )
        return moments._replace(between=moments.between.astype(self._precision))

    def _check_spread(
        self, predictors: list[Variable], response: Variable, moments: Moments
    ) -> None:
        """Refuse only the method `"center"`, since the others have an intercept for the range."""
        only_numbers = all(variable.type.single_valued for variable in predictors)
        if self.method == "center" and only_numbers and not response.type.single_valued:
            raise no_spread_to_predict_from(response)

    def _undetermined(self, moments: Moments) -> np.ndarray:
        means, p = moments.mean[:, 0], self.n_features_in_
        by_side = []
        for first in range(0, len(means), p + 1):  # each side has p predictors and the response
            side = slice(first, first + p)
            sizes = np.hypot(means[side], means[:p])  # a range is as precise as its bounds
            products = moments.between[side, side] / moments.count
            by_side.append(undetermined(products, sizes, means[side]))
        return np.concatenate(by_side)

    def _residuals(self, source: Source) -> _Residuals:
        return source.total(
            _residuals, self._fit, blocks=bound_blocks, merge=_merge_residuals, **self._options
        )

    def _mean_squared_error(self, source: Source) -> float:
        residuals = self._residuals(source)
        error, _ = compute(_mean_squares, residuals.response, residuals.squared_error)
        return float(error)

    def _finish_fit(self, source: Source, moments: Moments) -> Measures:
        residuals, coefficients = self._residuals(source), self._fit.coefficients
        self.sides_, self.n_reversed_ = SIDES[self.method], int(residuals.n_reversed)
        self.intercept_, self.coef_ = np.array(coefficients[:, 0]), np.array(coefficients[:, 1:])
        error, total = compute(_mean_squares, residuals.response, residuals.squared_error)
        return Measures(1 - error / total if total else 1, float(error), residuals.bounds)

    def _estimates(self, fit: core.IntervalFit) -> list[np.ndarray]:
        return list(np.moveaxis(np.asarray(fit.coefficients), -2, 0))

    def _terms(self) -> list[str]:
        terms = []
        for side in self.sides_:
            terms += [f"{side} intercept", *self._named_terms(side)]
        return terms

    def _heading(self, units: str) -> str:
        return (
            f"Interval regression of {self._response.name} on {units}, method {self.method}\n"
            f"The predicted lower bound is above the upper for {self.n_reversed_:,} of them"
        )
