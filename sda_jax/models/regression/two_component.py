"""The two-component regression, as a scikit-learn estimator."""

from typing import Any

import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.geometry import Moments
from sda_jax.core.regression import solve_two_component, two_component_errors
from sda_jax.models.regression.base import Measures, SymbolicRegression, bound_errors, formula
from sda_jax.models.regression.data import RegressionData
from sda_jax.models.regression.identification import undetermined
from sda_jax.runtime import compute


def _bound_errors(bounds: Any, weights: Any, fit: Any) -> Any:
    x, y, means = bounds
    return bound_errors(core.predict_two_component(fit, x, None, means), y, weights)


class TwoComponentRegression(SymbolicRegression):
    """Linear regression of means on means, and of shapes on shapes (Irpino and Verde, 2015).

    The predicted quantile function is `intercept + Σ coef_mean·m + coef_centered·(Ψ − m)`, where m
    is a predictor's mean. It minimises the squared Mallows distances over `coef_centered ≥ 0`.
    Columns may be any mix of histograms, intervals and numbers, but numbers alone cannot predict
    a spread.

    Parameters
    ----------
    dtype : {"float64", "float32"}
        The precision of sums over the units.

    Attributes
    ----------
    intercept_ : float
    coef_mean_, coef_centered_ : ndarray of shape (n_features_in_,)
    r2_, omega_, rmse_, rmse_lower_, rmse_upper_, n_iter_
        As for `DSDRegression`.

    Examples
    --------
    >>> import sda_jax as sda
    >>> blood = sda.datasets.load_hematocrit()
    >>> model = TwoComponentRegression().fit(blood[["hemoglobin"]], blood["hematocrit"])
    >>> round(model.omega_, 2)
    0.96
    """

    _solve = staticmethod(solve_two_component)
    _predict = staticmethod(core.predict_two_component)

    def __init__(self, *, dtype: Any = "float64") -> None:
        self.dtype = dtype

    def _errors(self, fit: Any, moments: Moments) -> tuple[Any, Any]:
        return compute(two_component_errors, fit, moments)

    def _store(self, fit: Any, data: RegressionData, moments: Moments) -> Measures:
        self.intercept_ = float(fit.intercept)
        self.coef_mean_, self.coef_centered_ = fit.coef_mean.copy(), fit.coef_centered.copy()
        error = self._mean_squared_error(fit, data, moments)
        return Measures(fit.omega, error, data.over_bounds(_bound_errors, fit, with_means=True))

    def _undetermined(self, moments: Moments) -> np.ndarray:
        between, within = (
            x[:-1, :-1] / moments.count for x in (moments.between, moments.within[0])
        )
        means = moments.mean[:-1, 0]
        return np.r_[undetermined(between, means, means), undetermined(within, means)]

    def _estimates(self, fit: Any) -> list[Any]:
        return list(fit[:3])

    def _terms(self) -> list[str]:
        return ["intercept", *self._named_terms("mean", "centered")]

    def _describe(self, table: pd.DataFrame, units: str) -> tuple[str, pd.DataFrame]:
        *names, response = self._data.names
        terms = [
            f"{'−' if a < 0 else '+'} {abs(a):.6g} m[{name}] + {b:.6g} (Ψ[{name}](t) − m[{name}])"
            for name, a, b in zip(names, self.coef_mean_, self.coef_centered_, strict=True)
        ]
        equation = formula(f"Ψ[{response}](t) = {self.intercept_:.6g}", terms)
        return f"Two-component regression on {units}\n\n{equation}", table
