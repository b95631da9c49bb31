"""The Distribution and Symmetric Distribution regression, as a scikit-learn estimator."""

import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import DTypeLike

from sda_jax import core
from sda_jax.core.cells import Histograms, Intervals
from sda_jax.core.geometry import Moments
from sda_jax.core.regression import RELATIVE_VARIANCE, WithinDistribution, dsd_errors, solve_dsd
from sda_jax.models.regression.base import Measures, SymbolicRegression, formula
from sda_jax.models.regression.checks import Variable, refuse_histograms
from sda_jax.models.regression.identification import undetermined
from sda_jax.models.regression.sums import BoundErrors, Bounds, bound_blocks, bound_errors
from sda_jax.runtime import check_choice, compute
from sda_jax.tables.sources.source import Source
from sda_jax.variables import EPS, Ragged, common_grid


def _predict[SameCells: (Histograms, Intervals)](
    fit: core.DSDFit, cells: SameCells, grid: Array | None, within: WithinDistribution
) -> SameCells:
    return core.predict_dsd(fit, cells, grid, prune=True)


def _bound_errors(bounds: Bounds, weights: Array, fit: core.DSDFit) -> BoundErrors:
    return bound_errors(core.predict_dsd(fit, bounds.predictors), bounds.response, weights)


def _relation(alpha: float, beta: float) -> str:
    """Whether the response rises with a predictor, falls with it, or does neither."""
    if np.isclose(alpha, beta, rtol=1e-9, atol=0):
        return "none"
    return "direct" if alpha > beta else "inverse"


class DSDRegression(SymbolicRegression[core.DSDFit]):
    """Linear regression between distributions (Dias and Brito, 2015 and 2017).

    The predicted quantile function is `intercept + Σ alpha·Ψ + beta·Ψ̃`, where Ψ is a predictor's
    quantile function and Ψ̃(t) = −Ψ(1 − t) its symmetric one. It minimises the squared Mallows
    distances over `alpha, beta ≥ 0`. Columns may be any mix of histograms, intervals and numbers,
    but numbers alone cannot predict a spread: that is the job of `FrechetRegression`.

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
        The coefficients of each predictor's quantile function and of its symmetric one.
    r2_ : float
        The share of the response's variation about its barycenter that the model explains.
    omega_ : float
        The paper's Ω: the share explained about the scalar mean. Any model of wide cells has a
        high one.
    rmse_, rmse_lower_, rmse_upper_ : float
        Root mean square errors on the training units: in the Mallows distance, and at the lowest
        and the highest value of each cell.
    n_iter_ : int
        The solver's steps.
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

    def __init__(
        self, within: WithinDistribution = "uniform", *, dtype: DTypeLike = "float64"
    ) -> None:
        self.within = within
        self.dtype = dtype

    def _check_variables(self, variables: list[Variable]) -> None:
        check_choice("within", self.within, list(RELATIVE_VARIANCE))
        if self.within == "triangular":
            why = "within='triangular' needs intervals or numbers. Use within='uniform'"
            refuse_histograms(variables, why)

    def _error_and_total(self, moments: Moments) -> tuple[float, float]:
        return compute(dsd_errors, self._fit, moments, **self._options)

    def _finish_fit(self, source: Source, moments: Moments) -> Measures:
        fit = self._fit
        self.intercept_ = float(fit.intercept)
        self.alpha_, self.beta_ = np.array(fit.alpha), np.array(fit.beta)
        return Measures(
            omega=float(fit.omega),
            error=self._error_from_moments(source, moments),
            bounds=source.total(_bound_errors, fit, blocks=bound_blocks),
        )

    def _response_variance(self, source: Source) -> float:
        """The response's variance, in which ranges count for less if they are not uniform."""
        variance, spread = (
            super()._response_variance(source),
            RELATIVE_VARIANCE[self._options["within"]],
        )
        if spread == 1 or variance == 0:
            return variance
        moments = self._training_moments if source is self._source else self._moments(source)
        position = float(moments.between[-1, -1] / moments.count)
        return position + spread * max(variance - position, 0)

    def _undetermined(self, moments: Moments) -> np.ndarray:
        """The data fix α − β through position and asymmetry, and α + β through the spread.

        A number has no spread, and by convention one of its α and β is 0.
        """
        plain, mirrored = np.asarray(moments.within[:, :-1, :-1] / moments.count)
        between, means = moments.between[:-1, :-1] / moments.count, moments.mean[:-1, 0]
        asymmetry = (plain - mirrored) / 2
        noise = np.diag(asymmetry) <= 64 * np.finfo(self._precision).eps * np.diag(plain)
        asymmetry[noise] = asymmetry[:, noise] = 0
        open_intercept, *open_differences = undetermined(between + asymmetry, means, means)
        has_spread = np.sqrt(np.diag(plain)) > 4 * EPS * np.abs(means)
        open_sums = undetermined(plain + mirrored, means) & has_spread
        open_pairs = np.array(open_differences) | open_sums
        return np.r_[open_intercept, open_pairs, open_pairs]

    def _prediction_grid(self, predictors: list[Ragged]) -> np.ndarray | None:
        if common_grid(predictors, mirrored=True) is None:
            return None
        # A term whose coefficient is 0 cuts no bins.
        return common_grid(predictors, mirrored=self.beta_ > 0, plain=self.alpha_ > 0)

    def _estimates(self, fit: core.DSDFit) -> list[np.ndarray]:
        return [np.asarray(x) for x in (fit.intercept, fit.alpha, fit.beta)]

    def _terms(self) -> list[str]:
        return ["intercept", *self._named_terms("alpha", "beta")]

    def _heading(self, units: str) -> str:
        terms = [
            f"+ {alpha:.6g} Ψ[{name}](t) − {beta:.6g} Ψ[{name}](1 − t)"
            for name, alpha, beta in zip(self._variables, self.alpha_, self.beta_, strict=True)
        ]
        equation = formula(f"Ψ[{self._response.name}](t) = {self.intercept_:.6g}", terms)
        return f"DSD regression on {units}, {self.within} within bins\n\n{equation}"

    def _arranged(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with each predictor's relation, and with its α and β next to each other."""
        p = self.n_features_in_
        table["relation"] = ["", *map(_relation, self.alpha_, self.beta_, strict=True), *[""] * p]
        alphas = 1 + np.arange(p)
        return table.iloc[[0, *np.column_stack([alphas, alphas + p]).ravel()]]
