"""What the estimators of interval models share."""

from typing import Any

import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.models.base import SymbolicEstimator, seed_of
from sda_jax.models.interval.fitting import DISTRIBUTIONS, Search, interval_table
from sda_jax.models.interval.selection import BOUNDARY_NOTE, Choice
from sda_jax.tables.backend import compute, pad
from sda_jax.tables.coordinates import coordinate_names, coordinates_of

_ROWS = 2**14


def _log_densities(y: Any, parameters: Any, skewed: bool) -> Any:
    mean, cholesky, a, covariance = parameters
    if skewed:
        return core.skew_normal_logpdf_free(y[:, None], mean, cholesky, a)
    return core.gaussian_logpdf(y[:, None], mean, covariance)


class IntervalEstimator(SymbolicEstimator):
    """An estimator that fits one configuration, or chooses among them."""

    min_range: Any
    distribution: str

    def _search(self) -> Search:
        if self.distribution == "gaussian":
            return Search()
        options = {name: getattr(self, name) for name in ("n_init", "penalized", "max_iter", "tol")}
        return Search(self.distribution, **options, seed=seed_of(self.random_state))

    def _store(self, X: Any, table: pd.DataFrame, choice: Choice, search: Search, n: int) -> None:
        self._remember_variables(X, list(table.columns))
        self._fits, self._fitted_search, self.n_units_ = choice.fits, search, n
        self.coordinates_ = coordinate_names(self._variables)
        self.configuration_, self.selection_ = choice.configuration, choice.table
        row = choice.table.loc[choice.configuration]
        self.log_likelihood_, self.n_parameters_ = (
            float(row["log_likelihood"]),
            int(row["n_parameters"]),
        )
        self.bic_, self.aic_ = float(row["bic"]), float(row["aic"])
        self.converged_, self.at_boundary_ = bool(row["converged"]), bool(row["at_boundary"])
        self.n_iter_ = int(max(fit.n_iter for fit in choice.fits))

    def _log_densities(self, X: Any) -> np.ndarray:
        """Each unit's log-density under each fitted mean."""
        table = interval_table(self._same_variables(X)).set_axis(pd.Index(self._variables), axis=1)
        y, n, _ = coordinates_of(table, self.min_range)
        parameters = [np.vstack([fit.mean for fit in self._fits])]
        parameters += map(np.stack, zip(*(fit[1:4] for fit in self._fits), strict=True))
        size, skewed = min(len(y), _ROWS), self._fitted_search.distribution != "gaussian"
        blocks = (pad(y[first : first + size], size) for first in range(0, n, size))
        return np.vstack([compute(_log_densities, x, parameters, skewed=skewed) for x in blocks])[
            :n
        ]

    def _heading(self, what: str) -> str:
        search = self._fitted_search
        return (
            f"{'Penalised ' * search.penalized}{DISTRIBUTIONS[search.distribution]} {what} for "
            f"{self.n_units_:,} units, configuration {self.configuration_}\n"
            f"Log-likelihood {self.log_likelihood_:.3f} with {self.n_parameters_} parameters; "
            f"BIC {self.bic_:.3f}, AIC {self.aic_:.3f}"
        )

    def _notes(self, *tables: str) -> str:
        notes = list(tables)
        if len(self.selection_) > 1:
            notes.append(f"Candidates\n{self.selection_.round(3).to_string()}")
        if not self.converged_:
            notes.append("The fit did not converge.")
        return "\n\n".join(notes + [BOUNDARY_NOTE] * self.at_boundary_)
