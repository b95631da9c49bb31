"""Robust estimates and outliers for interval data (Duarte Silva, Filzmoser and Brito, 2018)."""

from typing import NamedTuple, Self

import jax
import numpy as np
import pandas as pd
from jax import Array
from scipy.stats import chi2
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.core.likelihoods import blame
from sda_jax.models.base import has_names
from sda_jax.models.interval.distributions import OneDistribution
from sda_jax.models.interval.problem import problem_of
from sda_jax.models.interval.robust_selection import choose_robust
from sda_jax.models.interval.trimming import TrimmingOptions
from sda_jax.models.summary import Summary
from sda_jax.runtime import Units, by_rows
from sda_jax.tables.arguments import PerUnit, RandomState, Table, Target, UnitArray
from sda_jax.tables.sources.coordinates import MinRange
from sda_jax.tables.sources.drawing import TableMaker
from sda_jax.tables.sources.whole import whole_source
from sda_jax.tables.text.screen import table_text

LISTED_OUTLIERS = 10


class _Outliers(NamedTuple):
    """The coordinates and the names of flagged units."""

    coordinates: np.ndarray
    names: pd.Index


def _blame(y: Array, mean: Array, covariance: Array, members: Array) -> tuple[Array, Array, Array]:
    return jax.vmap(blame, (0, None, None))(y - mean, covariance, members)


def _rows_of(units: Units, chosen: np.ndarray) -> np.ndarray:
    """Give the coordinates of the `chosen` units, on the host."""
    some = units.select(np.flatnonzero(chosen))
    return some.host_values[: some.n_own]


class RobustIntervalGaussian(OutlierMixin, OneDistribution):
    """A Gaussian for intervals that outliers do not move, and the outliers that it shows.

    It maximises the likelihood of the most likely units, refits to all units that are near that
    fit, and corrects both covariances so that they are right for clean Gaussian data. It
    takes histograms by the coordinates that `IntervalGaussian` describes.

    Parameters
    ----------
    configuration : {"bic", "aic", "C1", "C2", "C3", "C4"}
        The pattern of zeros in the covariance matrix, or the criterion that chooses it.
    trimming : float
        The share of units to trim, from 0 to 0.5. It must exceed the share of outliers.
    level : float
        The share of clean Gaussian units that is flagged. In a small table it is that of new units,
        and fewer of its own are flagged.
    n_init, max_iter, random_state
        The number of starts, the most concentration steps for each, and their seed.
    min_range : float or mapping by variable, optional
        Smaller ranges and gaps are raised to this. Without it, one of zero is an error.

    Attributes
    ----------
    mean_, covariance_, raw_mean_, raw_covariance_ : ndarray
        The reweighted and the trimmed estimates, over `coordinates_`.
    distances_, threshold_, outliers_
        Each unit's robust distance, the limit, and whether the unit is beyond it.
    configuration_, log_likelihood_, n_parameters_, bic_, aic_, selection_
        The chosen model and its rivals, judged on the units that are not far outliers.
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
        min_range: MinRange = None,
        random_state: RandomState = 0,
    ) -> None:
        self.configuration = configuration
        self.trimming = trimming
        self.level = level
        self.n_init = n_init
        self.max_iter = max_iter
        self.min_range = min_range
        self.random_state = random_state

    def fit(self, X: Table, y: Target | None = None, sample_weight: PerUnit | None = None) -> Self:
        """Estimate the mean and covariance robustly, and flag the outliers.

        Parameters
        ----------
        X : DataFrame or core cells
            A table of intervals and histograms in memory, or cells of shape `(n, p)`.
        y : ignored
        sample_weight : optional
            A column's name, a Series, or an array with a weight for each unit.
            `trimming` is then a share of the weights.

        Returns
        -------
        self
            The fitted estimator.
        """
        source = whole_source(X, sample_weight)
        options = TrimmingOptions(
            trimming=self.trimming,
            level=self.level,
            n_init=self.n_init,
            max_iter=self.max_iter,
            seed=source.seed(self.random_state),
        )
        problem = problem_of(source, self.min_range)
        choice, (estimates,) = choose_robust({"": problem}, self.configuration, options)
        raw, fit = estimates.raw, estimates.reweighted
        self._store(source, choice, options, problem)
        self._maker = TableMaker.of(source, problem.chart, self.min_range)
        self.mean_, self.covariance_ = fit.mean[0].copy(), fit.covariance.copy()
        self.raw_mean_, self.raw_covariance_ = raw.mean[0].copy(), raw.covariance
        self.trimmed_log_likelihood_ = float(raw.log_likelihood)
        self.threshold_ = float(np.sqrt(estimates.threshold))
        units: Units = problem
        if problem.n_own < source.n_own:  # units without a weight get a distance too
            units = self._coordinates(next(source.batches()))
        self.distances_ = self._distances(units)
        self.outliers_ = self.distances_ > self.threshold_
        self._flagged = _Outliers(_rows_of(units, self.outliers_), source.index[self.outliers_])
        choice.warn()
        return self

    def _distances(self, units: Units) -> np.ndarray:
        return units.per_unit(core.squared_mahalanobis, self.mean_, self.covariance_) ** 0.5

    def distances(self, X: Table) -> UnitArray:
        """Measure how far each unit is from the robust fit.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            Units with the fitted variables.

        Returns
        -------
        array of shape (n,)
            The Mahalanobis distances.
        """
        return self._for_coordinates(X, self._distances)

    def decision_function(self, X: Table) -> UnitArray:
        """Measure how far each unit is within the threshold.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            Units with the fitted variables.

        Returns
        -------
        array of shape (n,)
            `threshold_` less each unit's distance, which is negative for outliers.
        """
        return self._for_coordinates(X, lambda units: self.threshold_ - self._distances(units))

    def predict(self, X: Table) -> UnitArray:
        """Tell which units are outliers.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            Units with the fitted variables.

        Returns
        -------
        array of shape (n,)
            −1 for an outlier and 1 for any other unit, as in scikit-learn.
        """
        return self._for_coordinates(
            X, lambda units: 1 - 2 * (self._distances(units) > self.threshold_)
        )

    def explain(self, X: Table | None = None) -> pd.DataFrame:
        """List the outliers, and say what makes each one.

        Parameters
        ----------
        X : DataFrame or core cells, optional
            Units with the fitted variables. The default is the training units.

        Returns
        -------
        DataFrame
            A row for each outlier, from the greatest `distance`. `variables` are those without
            which the unit would be no outlier, with the worst first. `cause` says how each differs
            from what the unit's other values predict.
        """
        check_is_fitted(self)
        y, names = self._flagged if X is None else self._outliers_of(X)
        chart, fit = self._chart, (self.mean_, self.covariance_)
        worst, high, squares = by_rows(_blame, y, len(y), *fit, chart.members)
        # Variables are left out one by one, for as long as the rest still make an outlier.
        sizes = np.bincount(chart.owners)[chart.owners[worst]]
        limits = chi2.isf(self.level, np.arange(chart.width, 0, -1))
        n_left_out = sizes.cumsum(axis=1) - sizes
        still_far = squares > limits[n_left_out] / limits[0] * self.threshold_**2
        still_far[:, 0] = True
        blamed = np.logical_and.accumulate(still_far, axis=1)
        table = self._causes(np.where(blamed, 2 * worst + high, -1)).set_axis(names)
        table.insert(0, "distance", np.sqrt(squares[:, 0]))
        return table.sort_values("distance", ascending=False, kind="stable")

    def _outliers_of(self, X: Table) -> _Outliers:
        """Find the outliers among new units, which must be in memory."""
        self._check_ready_for(X)
        source = self._matched(whole_source(X), has_names(X))
        units = self._coordinates(next(source.batches()))
        far = self._distances(units) > self.threshold_
        return _Outliers(_rows_of(units, far), source.index[far])

    def _causes(self, codes: np.ndarray) -> pd.DataFrame:
        """Put each row of `codes` into words.

        A code is twice the position of a coordinate, plus 1 if it is too high. Rows end in −1s.
        """
        names = pd.Series(self._variables).to_numpy(object)
        causes = [f"{name}: {word}" for name, x in self._chart.words for word in (x.low, x.high)]
        patterns, pattern_of = np.unique(codes, axis=0, return_inverse=True)
        rows = []
        for pattern in patterns:
            found = pattern[pattern >= 0]
            variables = tuple(names[self._chart.owners[found // 2]])
            rows.append((variables, "; ".join(causes[code] for code in found)))
        return pd.DataFrame(rows, columns=["variables", "cause"]).take(pattern_of)

    def summary(self) -> Summary:
        """Summarise the fit.

        Returns
        -------
        Summary
            Each coordinate's mean and spread, the correlations, and the furthest outliers.
        """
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
