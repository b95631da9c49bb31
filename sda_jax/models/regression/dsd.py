"""The Distribution and Symmetric Distribution regression, as a scikit-learn estimator."""

from typing import Any

import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.geometry import Moments
from sda_jax.core.regression import SPREAD, Within, dsd_errors, solve_dsd
from sda_jax.models.regression.base import (
    Measures,
    SymbolicRegression,
    bound_errors,
    formula,
    refuse_histograms,
)
from sda_jax.models.regression.data import RegressionData
from sda_jax.models.regression.identification import undetermined
from sda_jax.runtime import check_choice, compute
from sda_jax.variables import EPS, Kind, Ragged, common_grid


def _predict(fit: core.DSDFit, cells: Any, grid: Any, within: Within) -> Any:
    return core.predict_dsd(fit, cells, grid, prune=True)


def _bound_errors(bounds: Any, weights: Any, fit: core.DSDFit) -> Any:
    return bound_errors(core.predict_dsd(fit, bounds[0]), bounds[1], weights)


class DSDRegression(SymbolicRegression):
    """Linear regression between distributions (Dias and Brito, 2015 and 2017).

    The predicted quantile function is `intercept + Σ alpha·Ψ + beta·Ψ̃`, where Ψ is a predictor's
    quantile function and Ψ̃(t) = −Ψ(1 − t) its symmetric one. It minimises the squared Mallows
    distances over `alpha, beta ≥ 0`. Columns may be any mix of histograms, intervals and numbers,
    but numbers alone cannot predict a spread.

    Parameters
    ----------
    within : {"uniform", "triangular"}
        The distribution within intervals. The symmetric triangular one allows no histograms.
    dtype : {"float64", "float32"}
        The precision of sums over the units.

    Attributes
    ----------
    intercept_ : float
    alpha_, beta_ : ndarray of shape (n_features_in_,)
    r2_ : float
        The share of the response's variation about its barycenter that the model explains.
    omega_ : float
        The paper's Ω: the same about the scalar mean, and so high for any model of wide cells.
    rmse_, rmse_lower_, rmse_upper_ : float
        Root mean square errors on the training units: in the Mallows distance, and at the lowest
        and the highest value of each cell.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set when the columns' names are all strings.

    Examples
    --------
    >>> import sda_jax as sda
    >>> blood = sda.datasets.load_hematocrit()
    >>> model = DSDRegression().fit(blood[["hemoglobin"]], blood["hematocrit"])
    >>> round(model.intercept_, 3), round(model.omega_, 2)
    (-1.953, 0.96)
    """

    _solve = staticmethod(solve_dsd)
    _predict = staticmethod(_predict)
    _mirrored = True

    def __init__(self, within: Within = "uniform", *, dtype: Any = "float64") -> None:
        self.within = within
        self.dtype = dtype

    def _check_kinds(self, names: list[Any], kinds: list[Kind]) -> None:
        check_choice("within", self.within, list(SPREAD))
        if self.within == "triangular":
            why = "within='triangular' needs intervals or numbers. Use within='uniform'"
            refuse_histograms(names, kinds, why)

    def _errors(self, fit: Any, moments: Moments) -> tuple[Any, Any]:
        return compute(dsd_errors, fit, moments, **self._options)

    def _store(self, fit: Any, data: RegressionData, moments: Moments) -> Measures:
        self.intercept_ = float(fit.intercept)
        self.alpha_, self.beta_ = fit.alpha.copy(), fit.beta.copy()
        error = self._mean_squared_error(fit, data, moments)
        return Measures(fit.omega, error, data.over_bounds(_bound_errors, fit))

    def _response_variance(self, data: RegressionData) -> float:
        """Within intervals that are not uniform, differences of their ranges count for less."""
        variance, spread = data.response_variance(), SPREAD[self._options["within"]]
        if spread == 1:
            return variance
        moments = self._training_moments if data is self._data else self._moments(data)
        position = float(moments.between[-1, -1] / moments.count)
        return position + spread * max(variance - position, 0) if variance else 0.0

    def _undetermined(self, moments: Moments) -> np.ndarray:
        """The data fix α − β through position and asymmetry, and α + β through the spread.

        A number has no spread, and by convention one of its α and β is 0.
        """
        plain, mirrored = moments.within[:, :-1, :-1] / moments.count
        between, means = moments.between[:-1, :-1] / moments.count, moments.mean[:-1, 0]
        asymmetry = (plain - mirrored) / 2
        noise = np.diag(asymmetry) <= 64 * np.finfo(self._data.dtype).eps * np.diag(plain)
        asymmetry[noise] = asymmetry[:, noise] = 0
        intercept, *differences = undetermined(between + asymmetry, means, means)
        has_spread = np.sqrt(np.diag(plain)) > 4 * EPS * np.abs(means)
        either = np.array(differences) | (undetermined(plain + mirrored, means) & has_spread)
        return np.r_[intercept, either, either]

    def _grid(self, cells: list[Ragged]) -> np.ndarray | None:
        if common_grid(cells, mirrored=True) is None:
            return None
        return common_grid(cells, self.beta_ > 0, self.alpha_ > 0)  # a term of 0 cuts no bins

    def _estimates(self, fit: Any) -> list[Any]:
        return list(fit[:3])

    def _terms(self) -> list[str]:
        return ["intercept", *self._named_terms("alpha", "beta")]

    def _describe(self, table: pd.DataFrame, units: str) -> tuple[str, pd.DataFrame]:
        """A relation is direct if `alpha > beta`, and inverse if `alpha < beta`."""
        *names, response = self._data.names
        relations = [
            "none" if np.isclose(a, b, rtol=1e-9, atol=0) else "direct" if a > b else "inverse"
            for a, b in zip(self.alpha_, self.beta_, strict=True)
        ]
        table["relation"] = ["", *relations, *[""] * len(names)]
        terms = [
            f"+ {a:.6g} Ψ[{name}](t) − {b:.6g} Ψ[{name}](1 − t)"
            for name, a, b in zip(names, self.alpha_, self.beta_, strict=True)
        ]
        equation = formula(f"Ψ[{response}](t) = {self.intercept_:.6g}", terms)
        heading = f"DSD regression on {units}, {self.within} within bins\n\n{equation}"
        paired = [0, *(1 + j + len(names) * side for j in range(len(names)) for side in (0, 1))]
        return heading, table.iloc[paired]
