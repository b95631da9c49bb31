"""Discriminant analysis of interval data (Duarte Silva and Brito, 2015)."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from sda_jax.models.base import Summary, seed_of, table_of, target_of
from sda_jax.models.interval.estimator import Posterior
from sda_jax.models.interval.fitting import Search, problem_of
from sda_jax.models.interval.selection import check_group_sizes, choose
from sda_jax.models.interval.trimming import Trimming, choose_robust
from sda_jax.tables.backend import padded_size
from sda_jax.tables.grouping import Groups
from sda_jax.tables.validation import label, place, refuse


class IntervalDiscriminant(ClassifierMixin, Posterior):
    """Assign units to the group with the highest prior times density.

    Parameters
    ----------
    distribution : {"gaussian", "skew_normal"}
    pooled : bool
        Whether groups differ only in location. That gives the linear rule (10) or the location
        rule (12) of Brito (2018); otherwise the quadratic rule (11) or the general rule (13).
    priors : array in the order of `classes_`, or mapping by class, optional
        Relative prior probabilities. The default is each class's share of the weights.
    robust, trimming
        Whether Gaussian rules use the estimates of `RobustIntervalGaussian`, and its `trimming`.
    configuration, min_range, penalized, n_init, max_iter, tol, random_state
        As for `IntervalSkewNormal`. All groups have the same configuration.

    Attributes
    ----------
    classes_, priors_ : ndarray
    means_, covariances_, skewness_ : ndarray
        One for each class, over `coordinates_`.
    log_likelihood_ : float
        Given the groups, without the priors.
    configuration_, n_parameters_, bic_, aic_, selection_, at_boundary_, converged_, n_iter_
        As for `IntervalSkewNormal`.

    Examples
    --------
    >>> import sda_jax as sda
    >>> weather = sda.datasets.load_weather()
    >>> X, season = weather.drop(columns="season"), weather["season"]
    >>> IntervalDiscriminant().fit(X, season).predict(X.iloc[:1]).tolist()
    ['winter']
    """

    def __init__(
        self,
        distribution: str = "gaussian",
        pooled: bool = True,
        configuration: str = "bic",
        *,
        priors: Any = None,
        robust: bool = False,
        trimming: float = 0.25,
        min_range: Any = None,
        penalized: bool = False,
        n_init: int = 64,
        max_iter: int = 200,
        tol: float = 1e-8,
        random_state: Any = 0,
    ) -> None:
        self.distribution = distribution
        self.pooled = pooled
        self.configuration = configuration
        self.priors = priors
        self.robust = robust
        self.trimming = trimming
        self.min_range = min_range
        self.penalized = penalized
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _search(self) -> Search:
        if not self.robust:
            return super()._search()
        if self.distribution != "gaussian":
            raise ValueError(
                f"robust=True needs distribution='gaussian', not {self.distribution!r}."
            )
        options = {name: getattr(self, name) for name in ("trimming", "n_init", "max_iter")}
        return Trimming(**options, seed=seed_of(self.random_state))

    def _priors(self, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
        given = totals if self.priors is None else self.priors
        if isinstance(given, Mapping | pd.Series):
            given = [given.get(name, np.nan) for name in classes]
        priors = np.asarray(given, float)
        if priors.shape != classes.shape or not ((priors >= 0).all() and 0 < priors.sum() < np.inf):
            raise ValueError(
                f"priors needs a number of at least 0 for each of the classes {classes.tolist()}, "
                f"and not all 0. It is {self.priors!r}."
            )
        return priors / priors.sum()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table of intervals, or to core `Intervals`, and each unit's class."""
        table, search = table_of(X), self._search()
        labels = target_of(y, table.index)
        refuse(labels.isna().to_numpy(), place(table.index), "it has no class. Leave it out.")
        problem, rows = problem_of(table, self.min_range, sample_weight)
        codes, names = pd.factorize(labels.to_numpy()[rows], sort=True)
        check_group_sizes(Groups(codes, pd.Index(names)))
        priors = self._priors(names, np.bincount(codes, problem.weights[: problem.n]))
        if self.pooled:
            parts = {"": problem.grouped(codes)}
        else:  # one size for all groups, and in small tables for all folds, compiles once
            size = padded_size(problem.n if problem.n <= 256 else int(np.bincount(codes).max()))
            parts = {
                f" in group {label(name)}": problem.select(np.flatnonzero(codes == g), size)
                for g, name in enumerate(names)
            }
        if isinstance(search, Trimming):
            choice = choose_robust(parts, self.configuration, search)[0]
        else:
            choice = choose(parts, self.configuration, search)
        self._store(X, table, choice, search, problem.n)
        self.classes_, self.priors_, self._shares = names, priors, priors
        fits = choice.fits * (len(names) if self.pooled else 1)
        self.means_ = np.vstack([fit.mean for fit in choice.fits])
        self.covariances_ = np.stack([fit.covariance for fit in fits])
        self.skewness_ = np.stack([fit.skewness for fit in fits])
        choice.warn()
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each unit."""
        best = self._most_probable(*self._units(X))
        return self.classes_[best]

    def summary(self) -> Summary:
        """Each class's prior and means, and the candidates."""
        check_is_fitted(self)
        rows = ["prior", *self.coordinates_]
        table = pd.DataFrame(np.vstack([self.priors_, self.means_.T]), rows, self.classes_)
        differ = "only in location" if len(self._fits) == 1 else "in all their parameters"
        return Summary(
            self._heading("robust " * self.robust + "discriminant"),
            table,
            self._notes(f"Groups differ {differ}."),
        )
