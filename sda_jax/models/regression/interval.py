"""The classical regressions of intervals, as a scikit-learn estimator."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.geometry import Moments, cell_moments, merge_moments, without_noise
from sda_jax.core.numerics import add_up
from sda_jax.core.regression import SIDES, IntervalMethod, interval_moments, solve_interval
from sda_jax.models.regression.base import (
    Measures,
    SymbolicRegression,
    bound_errors,
    no_spread_to_predict_from,
    refuse_histograms,
)
from sda_jax.models.regression.data import RegressionData, Weigher
from sda_jax.models.regression.identification import undetermined
from sda_jax.runtime import check_choice, compute
from sda_jax.variables import Kind


def _predict(fit: Any, x: Any, grid: Any, method: IntervalMethod) -> Any:
    if isinstance(x, core.Intervals):
        return core.predict_interval_regression(fit, x, method)
    lower, upper = core.predict_interval_regression(fit, core.support(x), method)
    return core.Histograms(lower[:, None], upper[:, None], jnp.ones((1, 1)))


def _moments(bounds: Any, weights: Any, method: IntervalMethod, dtype: str) -> Moments:
    return interval_moments(bounds[0], bounds[1], weights, method, dtype)


def _sums(bounds: Any, weights: Any, fit: Any, method: IntervalMethod) -> tuple[Any, ...]:
    """The response's moments, the squared errors, the errors of the bounds, and the reversals."""
    x, y = bounds
    predicted = core.predict_interval_regression(fit, x, method)
    lower, upper = core.predict_interval_regression(fit, x, method, ordered=False)
    return (
        cell_moments(jax.tree.map(lambda bound: bound[:, None], y), weights),
        (weights * core.squared_mallows(predicted, y)).sum(),
        bound_errors(predicted, y, weights),
        (weights * (lower - upper) > 0).sum(),
    )


def _merge_sums(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return merge_moments(a[0], b[0]), *add_up(a[1:], b[1:])


def _mean_squares(response: Moments, error: Any) -> Any:
    total = (response.between + response.within).sum()
    return without_noise(jnp.stack([error, total]) / response.count, response.mean.sum())


class IntervalRegression(SymbolicRegression):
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
    r2_, omega_, rmse_, rmse_lower_, rmse_upper_, n_iter_
        As for `DSDRegression`.

    Examples
    --------
    >>> import sda_jax as sda
    >>> X = pd.DataFrame({"x": sda.intervals([0, 2, 3], [1, 5, 5])})
    >>> IntervalRegression().fit(X, sda.intervals([1, 5, 7], [3, 11, 11])).coef_.round(6)
    array([[2.],
           [2.]])
    """

    _solve = staticmethod(solve_interval)
    _predict = staticmethod(_predict)

    def __init__(self, method: IntervalMethod = "constrained", *, dtype: Any = "float64") -> None:
        self.method = method
        self.dtype = dtype

    def _check_kinds(self, names: list[Any], kinds: list[Kind]) -> None:
        check_choice("method", self.method, list(SIDES))
        remedy = "Convert it with .sda.to_intervals(), or use DSDRegression"
        refuse_histograms(names, kinds, f"this model takes intervals or numbers. {remedy}")

    def _moments(self, data: RegressionData, weigh: Weigher | None = None) -> Moments:
        moments = data.over_bounds(
            _moments, weigh=weigh, merge=merge_moments, method=self.method, dtype=data.dtype
        )
        return moments._replace(between=moments.between.astype(data.dtype))

    def _check_spread(self, data: RegressionData, moments: Moments) -> None:
        """Only the method `"center"` has no intercept of its own for the range."""
        if self.method == "center" and set(data.kinds[:-1]) == {"number"} != {data.kinds[-1]}:
            raise no_spread_to_predict_from(data.names[-1])

    def _undetermined(self, moments: Moments) -> np.ndarray:
        means, q = moments.mean[:, 0], self.n_features_in_ + 1
        found = []
        for first in range(0, len(means), q):
            own = slice(first, first + q - 1)
            sizes = np.hypot(means[own], means[: q - 1])  # a range is as precise as its bounds
            found.append(undetermined(moments.between[own, own] / moments.count, sizes, means[own]))
        return np.concatenate(found)

    def _measures(self, fit: Any, data: RegressionData) -> tuple[Any, ...]:
        """The mean squared error and the total, the errors of the bounds, and the reversals."""
        sums = data.over_bounds(_sums, fit, merge=_merge_sums, **self._options)
        return *compute(_mean_squares, *sums[:2]), *sums[2:]

    def _error_on(self, data: RegressionData) -> float:
        return float(self._measures(self._fit, data)[0])

    def _store(self, fit: Any, data: RegressionData, moments: Moments) -> Measures:
        error, total, bounds, count = self._measures(fit, data)
        self.sides_, self.n_reversed_ = SIDES[self.method], int(count)
        self.intercept_, self.coef_ = fit.coefficients[:, 0].copy(), fit.coefficients[:, 1:].copy()
        return Measures(1 - error / total if total else 1, float(error), bounds)

    def _estimates(self, fit: Any) -> list[Any]:
        return list(np.moveaxis(np.asarray(fit.coefficients), -2, 0))

    def _terms(self) -> list[str]:
        return [x for side in self.sides_ for x in (f"{side} intercept", *self._named_terms(side))]

    def _describe(self, table: pd.DataFrame, units: str) -> tuple[str, pd.DataFrame]:
        return (
            f"Interval regression of {self._data.names[-1]} on {units}, method {self.method}\n"
            f"The predicted lower bound is above the upper for {self.n_reversed_:,} of them"
        ), table
