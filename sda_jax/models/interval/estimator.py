"""What the estimators of interval models share."""

from operator import truediv
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax
from sklearn.base import DensityMixin

from sda_jax import core
from sda_jax.models.base import SymbolicEstimator, by_batch, seed_of, weighted_totals
from sda_jax.models.interval.fitting import DISTRIBUTIONS, FitOptions
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.selection import BOUNDARY_NOTE, Choice
from sda_jax.runtime import by_rows
from sda_jax.tables.coordinates import coordinate_names, coordinates_of
from sda_jax.tables.parts import TableParts, parts_of
from sda_jax.tables.text.screen import table_text

LISTED_CANDIDATES = 8


def _log_densities(y: Any, parameters: Any, skewed: bool) -> Any:
    mean, cholesky, a, covariance = parameters
    if skewed:
        return core.skew_normal_logpdf_free(y[:, None], mean, cholesky, a)
    return core.gaussian_logpdf(y[:, None], mean, covariance)


def _most_probable(y: Any, parameters: Any, shares: Any, skewed: bool) -> Any:
    return (_log_densities(y, parameters, skewed) + jnp.log(shares)).argmax(-1)


class IntervalEstimator(SymbolicEstimator):
    """An estimator that fits one configuration, or chooses among them."""

    min_range: Any
    distribution: str

    def _search(self, parts: TableParts, *model: Any) -> FitOptions:
        """The options. A warm start needs the same variables, and the same `model`."""
        if self.distribution == "gaussian":
            return FitOptions()
        names = "n_init", "penalized", "max_iter", "tol", "progress"
        return FitOptions(
            self.distribution,
            **{name: getattr(self, name) for name in names},
            seed=seed_of(self.random_state, parts.processes),
            memory=self._memory_for(list(parts.columns), *model),
        )

    def _store(self, X: Any, choice: Choice, search: FitOptions, problem: Problem) -> None:
        self._remember_variables(X, problem.variables)
        self._fits, self._fitted_search, self.n_units_ = choice.fits, search, problem.n
        self.coordinates_ = coordinate_names(self._variables)
        self.configuration_, self.selection_ = choice.configuration, choice.table
        row = choice.table.loc[choice.best]
        self.log_likelihood_ = float(row["log_likelihood"])
        self.n_parameters_ = int(row["n_parameters"])
        self.bic_, self.aic_ = float(row["bic"]), float(row["aic"])
        self.converged_, self.at_boundary_ = bool(row["converged"]), bool(row.get("at_boundary"))
        self.penalized_ = any(fit.strength for fit in choice.fits)
        self.n_iter_ = int(max(fit.n_iter for fit in choice.fits))

    def _units(self, X: Any) -> tuple[np.ndarray, int]:
        """The padded coordinates of new units, and their number."""
        return coordinates_of(parts_of(self._same_table(X)), self.min_range)[:2]

    def _under_each_fit(self, function: Any, y: np.ndarray, n: int, *args: Any) -> np.ndarray:
        parameters = [np.vstack([fit.mean for fit in self._fits])]
        parameters += map(np.stack, zip(*(fit[1:4] for fit in self._fits), strict=True))
        skewed = self._fitted_search.distribution != "gaussian"
        return by_rows(function, y, n, parameters, *args, skewed=skewed)

    def _log_densities(self, X: Any) -> np.ndarray:
        """Each unit's log-density under each fitted mean."""
        return self._under_each_fit(_log_densities, *self._units(X))

    def _heading(self, what: str) -> str:
        model = DISTRIBUTIONS[self._fitted_search.distribution]
        if self.penalized_:
            model = f"Penalised {model}"
        return (
            f"{model} {what} for {self.n_units_:,} units, configuration {self.configuration_}\n"
            f"Log-likelihood {self.log_likelihood_:.3f} with {self.n_parameters_} parameters; "
            f"BIC {self.bic_:.3f}, AIC {self.aic_:.3f}"
        )

    def _notes(self, *tables: str) -> str:
        notes = list(tables)
        if len(self.selection_) > LISTED_CANDIDATES:
            best = self.selection_.nsmallest(LISTED_CANDIDATES, "bic").drop(columns="reason")
            notes.append(f"Best candidates\n{table_text(best.dropna().round(3))}")
        elif len(self.selection_) > 1:
            candidates, reasons = self.selection_.drop(columns="reason"), self.selection_["reason"]
            skipped = [f"{name}: {reason}" for name, reason in reasons.items() if reason]
            notes.append("\n".join(["Candidates", table_text(candidates.round(3)), *skipped]))
        if not self.converged_:
            notes.append("The fit did not converge.")
        if self.at_boundary_:
            notes.append(BOUNDARY_NOTE)
        return "\n\n".join(notes)


class Density(DensityMixin, IntervalEstimator):
    """An estimator of the units' density."""

    @by_batch
    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density of each unit's midpoints and log-ranges."""
        return self._log_densities(X)[:, 0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean of `score_samples`."""
        return truediv(*weighted_totals(X, self.score_samples, sample_weight))


class Posterior(IntervalEstimator):
    """An estimator of groups, each of which has a density and a share of the units."""

    _shares: np.ndarray

    def _log_joint(self, X: Any) -> np.ndarray:
        densities = self._log_densities(X)
        with np.errstate(divide="ignore"):
            return densities + np.log(self._shares)

    def _most_probable(self, y: Any, n: int) -> np.ndarray:
        return self._under_each_fit(_most_probable, y, n, self._shares)

    @by_batch
    def _groups(self, X: Any) -> np.ndarray:
        return self._most_probable(*self._units(X))

    @by_batch
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return log_softmax(self._log_joint(X), axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each unit's posterior probability of each of the `classes_`, or of each component."""
        return np.exp(self.predict_log_proba(X))
