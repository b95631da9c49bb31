"""Discriminant analysis of interval data (Duarte Silva and Brito, 2015)."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from sda_jax.models.interval.estimator import Posterior, weighted_mean
from sda_jax.models.interval.fitting import FitOptions, Penalized
from sda_jax.models.interval.problem import Problem, problem_of
from sda_jax.models.interval.selection import check_group_sizes, choose
from sda_jax.models.interval.trimming import Trimming, choose_robust
from sda_jax.models.summary import Summary
from sda_jax.runtime import padded_size
from sda_jax.tables.source import Source, open_source
from sda_jax.variables import cell_namer, label, refuse

SHARED_SIZE = 4096


def _classes_of(source: Source) -> np.ndarray:
    """Give the class of each of this process's units."""
    if source.target is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    return source.target.per_unit(lambda batch: batch.table.iloc[:, 0].to_numpy())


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
    penalized : "auto" or bool
        Whether Skew-Normal fits are penalised. By default, those are that would otherwise end on
        the bound of their skewness, where a rule is sure and wrong.
    dtype, warm_start, progress
        As for `IntervalSkewNormal`.
    configuration, min_range, n_init, max_iter, tol, random_state
        As for `IntervalSkewNormal`. All groups have the same configuration.

    Attributes
    ----------
    classes_, priors_ : ndarray
    means_, covariances_, skewness_ : ndarray
        One for each class, over `coordinates_`.
    log_likelihood_ : float
        Given the groups, without the priors.
    configuration_, n_parameters_, bic_, aic_, selection_, converged_, n_iter_
        As for `IntervalSkewNormal`.
    at_boundary_, penalized_ : bool
        Whether any group's fit is so.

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
        penalized: Penalized = "auto",
        n_init: int = 64,
        max_iter: int = 200,
        tol: float = 1e-8,
        random_state: Any = 0,
        dtype: Any = "float64",
        warm_start: bool = False,
        progress: bool = True,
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
        self.dtype = dtype
        self.warm_start = warm_start
        self.progress = progress

    def _search(self, source: Source, *model: Any) -> FitOptions:
        if not self.robust:
            return super()._search(source, *model)
        if not source.in_memory:
            raise ValueError("robust=True needs a table that is in one process's memory.")
        if self.distribution != "gaussian":
            raise ValueError(
                f"robust=True needs distribution='gaussian', not {self.distribution!r}."
            )
        options = {name: getattr(self, name) for name in ("trimming", "n_init", "max_iter")}
        return Trimming(**options, seed=source.seed(self.random_state))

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

    def _parts(self, problem: Problem, codes: np.ndarray, names: np.ndarray) -> dict[str, Problem]:
        """The problems that are modelled separately."""
        if self.pooled:
            return {"": problem.grouped(codes, len(names))}
        sizes = np.bincount(codes, minlength=len(names))
        members = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
        # Small groups share one size, and in small tables so do all folds, which compiles once.
        small = problem.n_own if problem.n_own <= 256 else min(int(sizes.max()), SHARED_SIZE)
        return {
            f" in group {label(name)}": problem.select(rows, padded_size(max(len(rows), small)))
            for name, rows in zip(names, members, strict=True)
        }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table of intervals, or to core `Intervals`, and each unit's class."""
        with open_source(X, sample_weight, target=y, dtype=self.dtype) as source:
            labels = _classes_of(source)
            refuse(pd.isna(labels), cell_namer(source.index), "it has no class. Leave it out.")
            problem, source = problem_of(source, self.min_range), source.grouped_by(labels)
            assert source.groups is not None
            sizes = source.group_totals(source.weights > 0).astype(int)
            present = sizes > 0  # a class may have only units without a weight
            codes = (np.cumsum(present) - 1)[source.groups.codes[source.weights > 0]]
            names = np.array(source.groups.names, labels.dtype)[present]
            sizes, totals = sizes[present], source.group_totals(source.weights)[present]
            check_group_sizes(names, sizes)
            priors, parts = self._priors(names, totals), self._parts(problem, codes, names)
            search = self._search(source, list(names), "pooled" if self.pooled else "separate")
            if isinstance(search, Trimming):
                choice = choose_robust(parts, self.configuration, search)[0]
            else:
                choice = choose(parts, self.configuration, search)
        self._store(source, choice, search, problem)
        self.classes_, self.priors_, self._shares = names, priors, priors
        fits = choice.fits * (len(names) if self.pooled else 1)
        self.means_ = np.vstack([fit.mean for fit in choice.fits])
        self.covariances_ = np.stack([fit.covariance for fit in fits])
        self.skewness_ = np.stack([fit.skewness for fit in fits])
        choice.warn()
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each unit."""
        best = self._per_unit(self._new_units(X), self._most_probable)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of the units whose class is predicted."""
        if isinstance(y, np.ndarray | list):
            y = np.ravel(y)
        with self._scored_units(X, sample_weight, y) as source:
            given = _classes_of(source)
            predicted = self.classes_[self._per_unit(source, self._most_probable)]
            unique_labels(given, predicted)  # it refuses text against numbers
            return weighted_mean(source, predicted == given)

    def summary(self) -> Summary:
        """Each class's prior and means, and the candidates."""
        check_is_fitted(self)
        rows = ["prior", *self.coordinates_]
        table = pd.DataFrame(np.vstack([self.priors_, self.means_.T]), rows, self.classes_)
        differ = "only in location" if len(self._fits) == 1 else "in all their parameters"
        heading = self._heading("robust discriminant" if self.robust else "discriminant")
        return Summary(heading, table, self._notes(f"Groups differ {differ}."))
