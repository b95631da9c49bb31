"""Robust estimates and outliers for interval data (Duarte Silva, Filzmoser and Brito, 2018)."""

from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from scipy.stats import chi2
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.core.likelihoods import blame
from sda_jax.models.interval.distributions import OneDistribution
from sda_jax.models.interval.problem import in_memory_table, problem_of
from sda_jax.models.interval.trimming import Trimming, choose_robust
from sda_jax.models.summary import Summary
from sda_jax.runtime import Units, by_rows
from sda_jax.tables.coordinates import batch_coordinates
from sda_jax.tables.source import open_source
from sda_jax.tables.text.screen import table_text

LISTED_OUTLIERS = 10


def _blame(y: Any, mean: Any, covariance: Any) -> Any:
    return jax.vmap(blame, (0, None))(y - mean, covariance)


def _rows_of(units: Units, chosen: np.ndarray) -> np.ndarray:
    """Give the coordinates of the `chosen` units, on the host."""
    some = units.select(np.flatnonzero(chosen))
    return some.host_values[: some.n_own]


class RobustIntervalGaussian(OutlierMixin, OneDistribution):
    """A Gaussian for intervals that outliers do not move, and the outliers that it shows.

    It maximises the likelihood of the most likely units, refits to all units that are near that
    fit, and corrects both covariances so that they are right for clean Gaussian data.

    Parameters
    ----------
    configuration, min_range
        As for `IntervalGaussian`.
    trimming : float
        The share of units to trim, from 0 to 0.5. It must exceed the share of outliers.
    level : float
        The share of clean Gaussian units that is flagged. In a small table it is that of new units,
        and fewer of its own are flagged.
    n_init, max_iter, random_state
        The number of starts, the most concentration steps for each, and their seed.

    Attributes
    ----------
    mean_, covariance_, raw_mean_, raw_covariance_ : ndarray
        The reweighted and the trimmed estimates, over `coordinates_`.
    distances_, threshold_, outliers_
        Each unit's robust distance, the limit, and whether the unit is beyond it.
    configuration_, log_likelihood_, n_parameters_, bic_, aic_, selection_
        As for `IntervalGaussian`, on the units that are not far outliers.
    trimmed_log_likelihood_, converged_, n_iter_
        The maximum that the search found, and its status.

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = sda.datasets.make_intervals(2000, 2, random_state=0)
    >>> table.loc[7, "x1"] = pd.Interval(20.0, 21.0, "both")
    >>> RobustIntervalGaussian().fit(table).explain().loc[7, "cause"]
    'x1: high midpoint'
    """

    distribution = "gaussian"

    def __init__(
        self,
        configuration: str = "bic",
        trimming: float = 0.25,
        *,
        level: float = 0.025,
        n_init: int = 256,
        max_iter: int = 200,
        min_range: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.configuration = configuration
        self.trimming = trimming
        self.level = level
        self.n_init = n_init
        self.max_iter = max_iter
        self.min_range = min_range
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table of intervals, or to core `Intervals` of shape `(n, p)`.

        With `sample_weight`, `trimming` is a share of the weights.
        """
        options = {
            name: getattr(self, name) for name in ("trimming", "level", "n_init", "max_iter")
        }
        with open_source(in_memory_table(X), sample_weight) as source:
            search = Trimming(**options, seed=source.seed(self.random_state))
            problem = problem_of(source, self.min_range)
        choice, ((raw, fit, threshold),) = choose_robust({"": problem}, self.configuration, search)
        self._store(source, choice, search, problem)
        self.mean_, self.covariance_ = fit.mean[0].copy(), fit.covariance.copy()
        self.raw_mean_, self.raw_covariance_ = raw.mean[0].copy(), raw.covariance
        self.trimmed_log_likelihood_ = float(raw.log_likelihood)
        self.threshold_ = float(np.sqrt(threshold))
        every = problem.n_own == source.n_own
        units = problem if every else batch_coordinates(next(source.batches()), self.min_range)
        self.distances_ = self._distances(units)
        self.outliers_ = self.distances_ > self.threshold_
        self._flagged = _rows_of(units, self.outliers_), source.index[self.outliers_]
        choice.warn()
        return self

    def _distances(self, units: Units) -> np.ndarray:
        return np.sqrt(units.per_unit(core.squared_mahalanobis, self.mean_, self.covariance_))

    def distances(self, X: Any) -> np.ndarray:
        """Each unit's Mahalanobis distance from the robust fit."""
        return self._per_unit(self._new_units(X), self._distances)

    def decision_function(self, X: Any) -> np.ndarray:
        """`threshold_` less each unit's distance, which is negative for outliers."""
        distances = self.distances(X)
        return self.threshold_ - distances

    def predict(self, X: Any) -> np.ndarray:
        """−1 for an outlier and 1 for any other unit, as in scikit-learn."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: Any = None) -> pd.DataFrame:
        """The outliers of `X`, or of the training units, from the furthest.

        `variables` are those without which the unit would be no outlier, with the worst first.
        `cause` says how each differs from what the unit's other values predict.
        """
        check_is_fitted(self)
        y, units = self._flagged
        if X is not None:
            source = self._new_units(in_memory_table(X))
            new = batch_coordinates(next(source.batches()), self.min_range)
            far = self._distances(new) > self.threshold_
            y, units = _rows_of(new, far), source.index[far]
        p, names = len(self._variables), pd.Series(self._variables).to_numpy(object)
        worst, high, squares = by_rows(_blame, y, len(y), self.mean_, self.covariance_)
        limits = chi2.isf(self.level, np.arange(2 * p, 0, -2))
        guilty = squares > limits / limits[0] * self.threshold_**2
        guilty[:, 0] = True
        codes = np.where(np.logical_and.accumulate(guilty, axis=1), 2 * worst + high, -1)
        patterns, which = np.unique(codes, axis=0, return_inverse=True)
        words = [("low midpoint", "high midpoint"), ("narrow range", "wide range")]
        causes = [f"{name}: {word}" for pair in words for name in names for word in pair]
        rows = [
            (tuple(names[found // 2 % p]), "; ".join(causes[code] for code in found))
            for found in (pattern[pattern >= 0] for pattern in patterns)
        ]
        table = pd.DataFrame(rows, columns=["variables", "cause"]).take(which).set_axis(units)
        table.insert(0, "distance", np.sqrt(squares[:, 0]))
        return table.sort_values("distance", ascending=False, kind="stable")

    def summary(self) -> Summary:
        """Each coordinate's mean and spread, the correlations, and the furthest outliers."""
        outliers = self.explain().drop(columns="variables")
        count = (
            f"{len(outliers):,} outliers beyond the distance {self.threshold_:.4g}, which "
            f"about {100 * self.level:g}% of clean units exceed"
        )
        if len(outliers):
            count += f"\n{table_text(outliers.head(LISTED_OUTLIERS).round(2))}"
        columns = {"mean": self.mean_, "std": np.sqrt(np.diag(self.covariance_))}
        heading = self._heading(f"model, trimmed by {100 * self.trimming:g}%,")
        table = pd.DataFrame(columns, self.coordinates_)
        return Summary(heading, table, self._notes(self._correlations(), count))
