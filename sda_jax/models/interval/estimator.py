"""What the estimators of interval models share."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax
from sklearn.base import DensityMixin

from sda_jax import core
from sda_jax.models.base import SymbolicEstimator
from sda_jax.models.interval.fitting import DISTRIBUTIONS, FitOptions
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.selection import BOUNDARY_NOTE, Choice
from sda_jax.runtime import Units
from sda_jax.tables.arguments import PerUnit, Table
from sda_jax.tables.coordinates import batch_coordinates, coordinate_names
from sda_jax.tables.source import Source
from sda_jax.tables.text.screen import table_text

Rows = TypeVar("Rows")
LISTED_CANDIDATES = 8


def _log_densities(y: Any, parameters: Any, skewed: bool) -> Any:
    mean, cholesky, a, covariance = parameters
    if skewed:
        return core.skew_normal_logpdf_free(y[:, None], mean, cholesky, a)
    return core.gaussian_logpdf(y[:, None], mean, covariance)


def _most_probable(y: Any, parameters: Any, shares: Any, skewed: bool) -> Any:
    return (_log_densities(y, parameters, skewed) + jnp.log(shares)).argmax(-1)


def weighted_mean(source: Source, values: np.ndarray) -> float:
    """Give the weighted mean over all units of `values`, which are those of this process's."""
    total, weight = source.weighted_sum(np.column_stack([values, np.ones(len(values))]))
    return float(total / weight)


class IntervalEstimator(SymbolicEstimator):
    """An estimator that fits one configuration, or chooses among them."""

    min_range: Any
    distribution: str

    def _search(self, source: Source, *model: Any) -> FitOptions:
        """The options. A warm start needs the same variables, and the same `model`."""
        if self.distribution == "gaussian":
            return FitOptions()
        names = "n_init", "penalized", "max_iter", "tol", "progress"
        return FitOptions(
            self.distribution,
            **{name: getattr(self, name) for name in names},
            seed=source.seed(self.random_state),
            memory=self._memory_for(list(source.names), *model),
        )

    def _store(self, source: Source, choice: Choice, search: FitOptions, problem: Problem) -> None:
        self._remember(source)
        self._fits, self._fitted_search, self.n_units_ = choice.fits, search, problem.n_units
        self.coordinates_ = coordinate_names(self._variables)
        self.configuration_, self.selection_ = choice.configuration, choice.table
        row = choice.table.loc[choice.best]
        self.log_likelihood_ = float(row["log_likelihood"])
        self.n_parameters_ = int(row["n_parameters"])
        self.bic_, self.aic_ = float(row["bic"]), float(row["aic"])
        self.converged_, self.at_boundary_ = bool(row["converged"]), bool(row.get("at_boundary"))
        self.penalized_ = any(fit.strength for fit in choice.fits)
        self.n_iter_ = int(max(fit.n_iter for fit in choice.fits))

    def _per_unit(self, source: Source, function: Callable[[Units], Rows]) -> Rows:
        """Give the rows that a function of their coordinates has for this process's units."""
        return source.per_unit(lambda batch: function(batch_coordinates(batch, self.min_range)))

    def _under_each_fit(self, function: Any, units: Units, *args: Any) -> np.ndarray:
        parameters = [np.vstack([fit.mean for fit in self._fits])]
        parameters += map(np.stack, zip(*(fit[1:4] for fit in self._fits), strict=True))
        skewed = self._fitted_search.distribution != "gaussian"
        return units.per_unit(function, parameters, *args, skewed=skewed)

    def _log_densities(self, units: Units) -> np.ndarray:
        """Each unit's log-density under each fitted mean."""
        return self._under_each_fit(_log_densities, units)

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

    def _log_density(self, units: Units) -> np.ndarray:
        return self._log_densities(units)[:, 0]

    def score_samples(self, X: Table) -> np.ndarray:
        """The log-density of each unit's midpoints and log-ranges."""
        return self._per_unit(self._new_units(X), self._log_density)

    def score(self, X: Table, y: None = None, sample_weight: PerUnit | None = None) -> float:
        """The mean of `score_samples`."""
        with self._scored_units(X, sample_weight) as source:
            return weighted_mean(source, self._per_unit(source, self._log_density))


class Posterior(IntervalEstimator):
    """An estimator of groups, each of which has a density and a share of the units."""

    _shares: np.ndarray

    def _log_joint(self, units: Units) -> np.ndarray:
        densities = self._log_densities(units)
        with np.errstate(divide="ignore"):
            return densities + np.log(self._shares)

    def _most_probable(self, units: Units) -> np.ndarray:
        return self._under_each_fit(_most_probable, units, self._shares)

    def predict_log_proba(self, X: Table) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return self._per_unit(
            self._new_units(X), lambda units: log_softmax(self._log_joint(units), axis=1)
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each unit's posterior probability of each of the `classes_`, or of each component."""
        return np.exp(self.predict_log_proba(X))
