"""The Distribution and Symmetric Distribution regression, as a scikit-learn estimator."""

import warnings
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.core.dsd import SPREAD, Within, dsd_errors, solve_dsd
from sda_jax.core.moments import Moments
from sda_jax.models.base import Summary, SymbolicEstimator, check_count, is_pytree
from sda_jax.models.regression import (
    RegressionData,
    in_float64,
    pytree_kind,
    regression_data,
)
from sda_jax.tables.backend import compute, launch, pad, padded_size
from sda_jax.tables.columns import Kind, array_of, as_table, complete_columns
from sda_jax.tables.convert import batches, common_grid, tidy
from sda_jax.tables.ragged import Ragged
from sda_jax.tables.validation import check_choice, label

_NOT_FINITE = "The sums of squares are not finite. Remove cells with NaN, infinity or no weight."


def _predict(fit: core.DSDFit, cells: Any, grid: Any = None) -> Any:
    predicted = core.predict_dsd(fit, in_float64(cells), grid, prune=True)
    return type(predicted)(*jnp.broadcast_arrays(*predicted))


def _solve_each(moments: Moments, within: Within) -> core.DSDFit:
    return jax.vmap(partial(solve_dsd, within=within))(moments)


def _bound_errors(fit: core.DSDFit, x: core.Intervals, y: core.Intervals, weights: Array) -> Array:
    errors = jnp.stack(core.predict_dsd(fit, x)) - jnp.stack(y)
    return jnp.sqrt((weights * errors**2).sum(-1) / weights.sum())


class DSDRegression(RegressorMixin, SymbolicEstimator):
    """Linear regression between distributions (Dias and Brito, 2015 and 2017).

    The predicted quantile function is `intercept + Σ alpha·Ψ + beta·Ψ̃`, where Ψ is a predictor's
    quantile function and Ψ̃(t) = −Ψ(1 − t) its symmetric one. It minimises the squared Mallows
    distances over `alpha, beta ≥ 0`. Columns may be any mix of histograms, intervals and numbers.

    Parameters
    ----------
    within : {"uniform", "triangular"}
        The distribution within intervals. The symmetric triangular one allows no histograms.

    Attributes
    ----------
    intercept_ : float
    alpha_, beta_ : ndarray of shape (n_features_in_,)
    omega_ : float
        The share of the response's variation about its scalar mean that the model explains.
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

    def __init__(self, within: Within = "uniform") -> None:
        self.within = within

    def _check_kinds(self, names: list[Any], kinds: list[Kind]) -> None:
        check_choice("within", self.within, list(SPREAD))
        if self.within == "triangular" and "histogram" in kinds:
            raise TypeError(
                f"Variable {label(names[kinds.index('histogram')])} holds histograms, and "
                "within='triangular' needs intervals or numbers. Use within='uniform'."
            )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table and a column, or to core pytrees of shapes `(n, p)` and `(n,)`.

        `sample_weight` is relative. The model keeps the training cells, for `summary`.
        """
        data = regression_data(X if is_pytree(X) else as_table(X), y, sample_weight)
        self._check_kinds(data.names, data.kinds)
        if np.count_nonzero(data.weights) < 2:
            raise ValueError("A regression needs at least 2 units with a weight, and has 1 sample.")
        fit = compute(solve_dsd, data.moments(), within=self.within)
        if not np.isfinite(fit.intercept):
            raise ValueError(_NOT_FINITE)
        if not fit.converged:
            warnings.warn(
                "The solver stopped before the optimum. Remove nearly collinear predictors.",
                ConvergenceWarning,
                stacklevel=2,
            )
        size = padded_size(len(data.weights))
        padded = jax.tree.map(partial(pad, size=size), (*data.supports(), data.weights))
        self.rmse_lower_, self.rmse_upper_ = compute(_bound_errors, fit, *padded).tolist()
        self._fit, self._data = fit, data
        self.intercept_, self.omega_ = float(fit.intercept), min(float(fit.omega), 1.0)
        self.alpha_, self.beta_ = fit.alpha.copy(), fit.beta.copy()
        self.rmse_, self.n_iter_ = float(np.sqrt(fit.squared_error)), int(fit.n_iter)
        self._remember_variables(X, data.names[:-1])
        return self

    def predict(self, X: Any) -> Any:
        """The predicted cells, as a Series over the units of `X`, or as a pytree for a pytree.

        They are histograms if any predictor is; otherwise intervals, or numbers if the response
        and all predictors are. Columns are matched by name.
        """
        X = self._same_variables(X)
        names, response_kind = self._data.names, self._data.kinds[-1]
        if is_pytree(X):
            self._check_kinds(names, [pytree_kind(X)])
            return compute(_predict, self._fit, X)
        columns = complete_columns(X)
        kinds, cells = [column.kind for column in columns], [column.cells for column in columns]
        self._check_kinds(names, kinds)
        grid = common_grid(cells, mirrored=True)
        if grid is not None:  # a term without a coefficient cuts no bins
            grid = common_grid(cells, self.beta_ > 0, self.alpha_ > 0)
        rows, parts = [], []
        for batch in batches(cells, shared=grid is not None):
            leaves = compute(_predict, self._fit, batch.cells, grid)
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
        data = regression_data(self._same_variables(X), y, sample_weight)
        self._check_kinds(data.names, data.kinds)
        error, total = compute(dsd_errors, self._fit, data.moments(), within=self.within)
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
        stacks = self._data.resampled_moments(n_resamples, np.random.default_rng(random_state))
        fits = [launch(_solve_each, moments, heavy=True, within=self.within) for moments in stacks]
        draws = np.vstack([np.column_stack([f.intercept, f.alpha, f.beta]) for f in fits])
        return pd.DataFrame(draws[:n_resamples], columns=_terms(self._data))

    def summary(self, bootstrap: int = 0, level: float = 0.95, random_state: Any = 0) -> Summary:
        """The model as a formula, its coefficients, each predictor's relation, and the fit.

        A relation is direct if `alpha > beta` and inverse if `alpha < beta`. With `bootstrap`
        resamples, each coefficient gets a percentile confidence interval at `level`.
        """
        check_is_fitted(self)
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
        *names, response = self._data.names
        estimates = np.r_[self.intercept_, self.alpha_, self.beta_]
        table = pd.DataFrame({"estimate": estimates}, _terms(self._data))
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
        relations = [
            "none" if np.isclose(a, b, rtol=1e-9, atol=0) else "direct" if a > b else "inverse"
            for a, b in zip(self.alpha_, self.beta_, strict=True)
        ]
        table["relation"] = ["", *relations, *[""] * len(names)]
        formula = "".join(
            f" + {a:.6g} Ψ[{name}](t) − {b:.6g} Ψ[{name}](1 − t)"
            for name, a, b in zip(names, self.alpha_, self.beta_, strict=True)
        )
        heading = (
            f"DSD regression on {np.count_nonzero(self._data.weights):,} units, {self.within} "
            f"within bins\n\nΨ[{response}](t) = {self.intercept_:.6g}{formula}"
        )
        paired = [0, *(1 + j + len(names) * side for j in range(len(names)) for side in (0, 1))]
        return Summary(heading, table.iloc[paired], "\n".join(notes))


def _terms(data: RegressionData) -> list[str]:
    names = data.names[:-1]
    return ["intercept", *(f"{part}[{name}]" for part in ("alpha", "beta") for name in names)]
