"""Discriminant analysis of interval data (Duarte Silva and Brito, 2015)."""

from collections.abc import Hashable, Mapping
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from sda_jax.models.interval.estimator import Posterior, weighted_mean
from sda_jax.models.interval.fitting import FitOptions, Penalized
from sda_jax.models.interval.problem import Problem, problem_of
from sda_jax.models.interval.robust_selection import choose_robust
from sda_jax.models.interval.selection import Problems, check_group_sizes, choose
from sda_jax.models.interval.trimming import TrimmingOptions
from sda_jax.models.summary import Summary
from sda_jax.runtime import Units, padded_size
from sda_jax.tables.arguments import PerUnit, RandomState, Table, Target, UnitArray
from sda_jax.tables.sources.coordinates import MinRange
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.variables import cell_namer, label, refuse

# Groups are padded to the size of their table if it is this small, and else to that of the largest
# group, up to `SHARED_SIZE`. Groups and folds of one size compile once.
SMALL_TABLE = 256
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
        The distribution of the coordinates in each group.
    pooled : bool
        Whether groups differ only in location. That gives the linear rule (10) or the location
        rule (12) of Brito (2018); otherwise the quadratic rule (11) or the general rule (13).
    priors : array in the order of `classes_`, or mapping by class, optional
        Relative prior probabilities. The default is each class's share of the weights.
    robust, trimming
        Whether Gaussian rules use the estimates of `RobustIntervalGaussian`, and its `trimming`.
    penalized : "auto" or bool
        Whether Skew-Normal fits are penalised. By default, only those that would otherwise end on
        the bound of their skewness, where a rule is sure and wrong.
    configuration : {"bic", "aic", "C1", "C2", "C3", "C4"}
        The pattern of zeros in all groups' covariances, or the criterion that chooses it.
    min_range : float or mapping by variable, optional
        Smaller ranges and gaps are raised to this. Without it, one of zero is an error.
    n_init, max_iter, tol, random_state, dtype, warm_start, progress
        The settings of the search, which `IntervalSkewNormal` describes.

    Attributes
    ----------
    classes_, priors_ : ndarray
        The sorted classes, and their prior probabilities.
    means_, covariances_, skewness_ : ndarray
        One for each class, over `coordinates_`.
    log_likelihood_ : float
        The likelihood given the groups, without the priors.
    configuration_, n_parameters_, bic_, aic_, selection_, converged_, n_iter_
        The chosen model, its rivals and its status, as in `IntervalSkewNormal`.
    at_boundary_, penalized_ : bool
        Whether any group's fit is on the bound of its skewness, and whether any is penalised.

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
        priors: ArrayLike | Mapping[Hashable, float] | None = None,
        robust: bool = False,
        trimming: float = 0.25,
        min_range: MinRange = None,
        penalized: Penalized = "auto",
        n_init: int | None = None,
        max_iter: int = 200,
        tol: float = 1e-8,
        random_state: RandomState = 0,
        dtype: DTypeLike = "float64",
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

    def _options(self, source: Source, *model: object) -> FitOptions:
        if not self.robust:
            return super()._options(source, *model)
        if not source.in_memory:
            raise ValueError("robust=True needs a table that is in one process's memory.")
        if self.distribution != "gaussian":
            raise ValueError(
                f"robust=True needs distribution='gaussian', not {self.distribution!r}."
            )
        return TrimmingOptions(
            trimming=self.trimming,
            n_init=self.n_init,
            max_iter=self.max_iter,
            seed=source.seed(self.random_state),
        )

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

    def _problems(self, problem: Problem, codes: np.ndarray, names: np.ndarray) -> Problems:
        """Give one problem with a mean for each class if `pooled`, and else one for each class."""
        if self.pooled:
            return {"": problem.grouped(codes, len(names))}
        sizes = np.bincount(codes, minlength=len(names))
        members = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
        least = min(int(sizes.max()), SHARED_SIZE)
        if problem.n_own <= SMALL_TABLE:
            least = problem.n_own
        return {
            f" in group {label(name)}": problem.select(rows, padded_size(max(len(rows), least)))
            for name, rows in zip(names, members, strict=True)
        }

    def fit(self, X: Table, y: Target, sample_weight: PerUnit | None = None) -> Self:
        """Estimate each class's distribution and prior probability.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            A table of intervals and histograms, or cells of shape `(n, p)`.
        y : Series or array
            Each unit's class.
        sample_weight : optional
            A column's name, a Series, or an array with a weight for each unit.

        Returns
        -------
        self
            The fitted estimator.
        """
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
            priors, problems = self._priors(names, totals), self._problems(problem, codes, names)
            options = self._options(source, list(names), "pooled" if self.pooled else "separate")
            if isinstance(options, TrimmingOptions):
                choice = choose_robust(problems, self.configuration, options).choice
            else:
                choice = choose(problems, self.configuration, options)
        self._store(source, choice, options, problem)
        self.classes_, self.priors_, self._shares = names, priors, priors
        fits = choice.fits * len(names) if self.pooled else choice.fits
        self.means_ = np.vstack([fit.mean for fit in choice.fits])
        self.covariances_ = np.stack([fit.covariance for fit in fits])
        self.skewness_ = np.stack([fit.skewness for fit in fits])
        choice.warn()
        return self

    def predict(self, X: Table) -> UnitArray:
        """Assign each unit to its most probable class.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            Units with the fitted variables.

        Returns
        -------
        array of shape (n,)
            One of the `classes_` for each unit.
        """
        check_is_fitted(self)
        if self.classes_.dtype.kind not in "biuf":  # a JAX array cannot hold them
            return self.classes_[self._per_unit(self._new_units(X), self._most_probable)]

        def classes(units: Units) -> UnitArray:
            best = self._most_probable(units)
            return best.__array_namespace__().asarray(self.classes_)[best]

        return self._for_coordinates(X, classes)

    def score(self, X: Table, y: Target, sample_weight: PerUnit | None = None) -> float:
        """Compute the accuracy of the predictions.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            Units with the fitted variables.
        y : Series or array
            Each unit's class.
        sample_weight : optional
            A column's name, a Series, or an array with a weight for each unit.

        Returns
        -------
        float
            The weighted share of the units whose class is predicted.
        """
        if isinstance(y, np.ndarray | list):
            y = np.ravel(y)
        with self._scored_units(X, sample_weight, y) as source:
            given = _classes_of(source)
            predicted = self.classes_[self._per_unit(source, self._most_probable)]
            unique_labels(given, predicted)  # it refuses text against numbers
            return weighted_mean(source, predicted == given)

    def summary(self) -> Summary:
        """Summarise the fit.

        Returns
        -------
        Summary
            Each class's prior and means, and the candidates.
        """
        check_is_fitted(self)
        rows = ["prior", *self.coordinates_]
        table = pd.DataFrame(np.vstack([self.priors_, self.means_.T]), rows, self.classes_)
        differ = "only in location" if len(self._fits) == 1 else "in all their parameters"
        heading = self._heading("robust discriminant" if self.robust else "discriminant")
        return Summary(heading, table, self._notes(f"Groups differ {differ}."))
