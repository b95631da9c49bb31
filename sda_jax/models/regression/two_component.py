"""The two-component regression, as a scikit-learn estimator."""

from functools import partial

import numpy as np
from jax import Array
from numpy.typing import DTypeLike

from sda_jax import core
from sda_jax.core.geometry import Moments
from sda_jax.core.regression import solve_two_component, two_component_errors
from sda_jax.models.regression.base import Measures, SymbolicRegression, formula
from sda_jax.models.regression.identification import undetermined
from sda_jax.models.regression.sums import BoundErrors, Bounds, bound_blocks, bound_errors
from sda_jax.runtime import compute
from sda_jax.tables.sources.source import Source


def _bound_errors(bounds: Bounds, weights: Array, fit: core.TwoComponentFit) -> BoundErrors:
    predicted = core.predict_two_component(fit, bounds.predictors, means=bounds.means)
    return bound_errors(predicted, bounds.response, weights)


class TwoComponentRegression(SymbolicRegression[core.TwoComponentFit]):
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
        The coefficients of each predictor's mean and of its centred quantile function.
    r2_, omega_ : float
        The explained shares of the response's variation: about its barycenter, and about its
        scalar mean.
    rmse_, rmse_lower_, rmse_upper_ : float
        Root mean square errors on the training units: in the Mallows distance, and at each bound.
    n_iter_ : int
        The solver's steps.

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

    def __init__(self, *, dtype: DTypeLike = "float64") -> None:
        self.dtype = dtype

    def _error_and_total(self, moments: Moments) -> tuple[float, float]:
        return compute(two_component_errors, self._fit, moments)

    def _finish_fit(self, source: Source, moments: Moments) -> Measures:
        fit = self._fit
        self.intercept_ = float(fit.intercept)
        self.coef_mean_, self.coef_centered_ = np.array(fit.coef_mean), np.array(fit.coef_centered)
        return Measures(
            omega=float(fit.omega),
            error=self._error_from_moments(source, moments),
            bounds=source.total(_bound_errors, fit, blocks=partial(bound_blocks, with_means=True)),
        )

    def _undetermined(self, moments: Moments) -> np.ndarray:
        between = moments.between[:-1, :-1] / moments.count
        within = moments.within[0, :-1, :-1] / moments.count
        means = moments.mean[:-1, 0]
        return np.r_[undetermined(between, means, means), undetermined(within, means)]

    def _estimates(self, fit: core.TwoComponentFit) -> list[np.ndarray]:
        return [np.asarray(x) for x in (fit.intercept, fit.coef_mean, fit.coef_centered)]

    def _terms(self) -> list[str]:
        return ["intercept", *self._named_terms("mean", "centered")]

    def _heading(self, units: str) -> str:
        coefficients = zip(self._variables, self.coef_mean_, self.coef_centered_, strict=True)
        terms = [
            f"{'−' if a < 0 else '+'} {abs(a):.6g} m[{name}] + {b:.6g} (Ψ[{name}](t) − m[{name}])"
            for name, a, b in coefficients
        ]
        equation = formula(f"Ψ[{self._response.name}](t) = {self.intercept_:.6g}", terms)
        return f"Two-component regression on {units}\n\n{equation}"
