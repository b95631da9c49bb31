"""What the estimators of interval models share."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int, PyTree
from sklearn.base import DensityMixin

from sda_jax import core
from sda_jax.core.numerics import Leaf
from sda_jax.models.base import SymbolicEstimator
from sda_jax.models.interval.fitting import DISTRIBUTIONS, FitOptions
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.selection import BOUNDARY_NOTE, Choice
from sda_jax.runtime import Units
from sda_jax.tables.arguments import PerUnit, Table, UnitArray
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.chart import Chart
from sda_jax.tables.sources.coordinates import MinRange, batch_coordinates
from sda_jax.tables.sources.source import Source
from sda_jax.tables.text.screen import table_text

LISTED_CANDIDATES = 8


class _Densities(NamedTuple):
    """The parameters of several fitted distributions, stacked along the first axis."""

    mean: Float[Leaf, "k d"]
    cholesky: Float[Leaf, "k d d"]
    a: Float[Leaf, "k d"]
    covariance: Float[Leaf, "k d d"]


def _log_densities(y: Float[Array, "n d"], fits: _Densities, skewed: bool) -> Float[Array, "n k"]:
    if skewed:
        return core.skew_normal_logpdf_free(y[:, None], fits.mean, fits.cholesky, fits.a)
    return core.gaussian_logpdf(y[:, None], fits.mean, fits.covariance)


def _most_probable(
    y: Float[Array, "n d"], fits: _Densities, shares: Float[Array, " k"], skewed: bool
) -> Int[Array, " n"]:
    return (_log_densities(y, fits, skewed) + jnp.log(shares)).argmax(-1)


class Evidence(NamedTuple):
    """The logarithms of each unit's posterior probabilities, and of its density in all groups."""

    posterior: Float[Leaf, "n k"]
    density: Float[Leaf, " n"]


def _evidence(
    y: Float[Array, "n d"], fits: _Densities, shares: Float[Array, " k"], skewed: bool
) -> Evidence:
    joint = _log_densities(y, fits, skewed) + jnp.log(shares)
    return Evidence(jax.nn.log_softmax(joint), jax.nn.logsumexp(joint, -1))


def weighted_mean(source: Source, values: np.ndarray) -> float:
    """Give the weighted mean over all units of `values`, given for this process's units."""
    total, weight = source.weighted_sum(np.column_stack([values, np.ones(len(values))]))
    return float(total / weight)


class IntervalEstimator(SymbolicEstimator):
    """An estimator that fits one configuration, or chooses among them."""

    min_range: MinRange
    distribution: str
    _chart: Chart

    def _options(self, source: Source, *model: object) -> FitOptions:
        """Check the options of a fit. A warm start needs the same variables and `model`."""
        if self.distribution == "gaussian":
            return FitOptions()
        return FitOptions(
            self.distribution,
            n_init=self.n_init,
            penalized=self.penalized,
            max_iter=self.max_iter,
            tol=self.tol,
            progress=self.progress,
            seed=source.seed(self.random_state),
            memory=self._memory_for(list(source.names), *model),
        )

    def _store(self, source: Source, choice: Choice, options: FitOptions, problem: Problem) -> None:
        """Keep the chosen fits, and set the attributes that all interval models have."""
        self._remember(source)
        self._fits, self._fitted_options, self.n_units_ = choice.fits, options, problem.n_units
        self._chart, self.coordinates_ = problem.chart, problem.chart.names
        self.configuration_, self.selection_ = choice.configuration, choice.table
        row = choice.table.loc[choice.best]
        self.log_likelihood_ = float(row["log_likelihood"])
        self.n_parameters_ = int(row["n_parameters"])
        self.bic_, self.aic_ = float(row["bic"]), float(row["aic"])
        self.converged_, self.at_boundary_ = bool(row["converged"]), bool(row.get("at_boundary"))
        self.penalized_ = any(fit.strength for fit in choice.fits)
        self.n_iter_ = int(max(fit.n_iter for fit in choice.fits))

    def _coordinates(self, batch: Batch) -> Units:
        """Give the coordinates of every unit of a batch, as the fit had them."""
        return batch_coordinates(batch, self._chart, self.min_range)

    def _per_unit[Rows](self, source: Source, function: Callable[[Units], Rows]) -> Rows:
        """Give the rows that a function of their coordinates has for this process's units."""
        return source.per_unit(lambda batch: function(self._coordinates(batch)))

    def _for_coordinates[Rows](self, X: Table, function: Callable[[Units], Rows]) -> Rows:
        """Give the rows that a function of their coordinates has for new units."""

        def rows(batch: Batch) -> Rows:
            units = self._coordinates(batch)
            return function(replace(units, rows_stay=batch.is_pytree))

        return self._for_each_unit(X, rows, rows)

    def _under_each_fit(
        self, function: Callable[..., PyTree], units: Units, *args: np.ndarray
    ) -> PyTree:
        """Give each unit's row of `function(y, fits, *args, skewed)`."""
        fits = _Densities(
            mean=np.vstack([fit.mean for fit in self._fits]),
            cholesky=np.stack([fit.cholesky for fit in self._fits]),
            a=np.stack([fit.a for fit in self._fits]),
            covariance=np.stack([fit.covariance for fit in self._fits]),
        )
        skewed = self._fitted_options.distribution != "gaussian"
        return units.per_unit(function, fits, *args, skewed=skewed)

    def _log_densities(self, units: Units) -> np.ndarray:
        """Give each unit's log-density under each fitted mean."""
        return self._under_each_fit(_log_densities, units)

    def _heading(self, what: str) -> str:
        """Write the first lines of a summary, which call the model `what`."""
        model = DISTRIBUTIONS[self._fitted_options.distribution]
        if self.penalized_:
            model = f"Penalised {model}"
        return (
            f"{model} {what} for {self.n_units_:,} units, configuration {self.configuration_}\n"
            f"{self._criteria()}"
        )

    def _criteria(self) -> str:
        return (
            f"Log-likelihood {self.log_likelihood_:.3f} with {self.n_parameters_} parameters; "
            f"BIC {self.bic_:.3f}, AIC {self.aic_:.3f}"
        )

    def _notes(self, *tables: str) -> str:
        """Write the end of a summary: these `tables`, the candidates, and any warnings."""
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

    def score_samples(self, X: Table) -> UnitArray:
        """Compute the log-density of each unit's coordinates.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            Units with the fitted variables.

        Returns
        -------
        array of shape (n,)
            The log-densities.
        """
        return self._for_coordinates(X, self._log_density)

    def score(self, X: Table, y: None = None, sample_weight: PerUnit | None = None) -> float:
        """Compute the mean log-density of the units' coordinates.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            Units with the fitted variables.
        y : ignored
        sample_weight : optional
            A column's name, a Series, or an array with a weight for each unit.

        Returns
        -------
        float
            The weighted mean of `score_samples`.
        """
        with self._scored_units(X, sample_weight) as source:
            return weighted_mean(source, self._per_unit(source, self._log_density))


class Posterior(IntervalEstimator):
    """An estimator of groups, each of which has a density and a share of the units."""

    _shares: np.ndarray

    def _evidence(self, units: Units) -> Evidence:
        return self._under_each_fit(_evidence, units, self._shares)

    def _most_probable(self, units: Units) -> np.ndarray:
        return self._under_each_fit(_most_probable, units, self._shares)

    def predict_log_proba(self, X: Table) -> UnitArray:
        """Compute the logarithms of each unit's posterior probabilities.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            Units with the fitted variables.

        Returns
        -------
        array of shape (n, k)
            A column for each of the `classes_`, or for each component.
        """
        return self._for_coordinates(X, lambda units: self._evidence(units).posterior)

    def predict_proba(self, X: Table) -> UnitArray:
        """Compute each unit's posterior probabilities.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            Units with the fitted variables.

        Returns
        -------
        array of shape (n, k)
            A column for each of the `classes_`, or for each component.
        """

        def probabilities(units: Units) -> UnitArray:
            logs = self._evidence(units).posterior
            return logs.__array_namespace__().exp(logs)

        return self._for_coordinates(X, probabilities)
