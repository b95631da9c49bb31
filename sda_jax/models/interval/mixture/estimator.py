"""Model-based clustering of interval data (Brito, Duarte Silva and Dias, 2015)."""

from collections.abc import Collection
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from pandas.api.types import is_list_like
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.models.base import seed_of
from sda_jax.models.interval.estimator import Density, Posterior
from sda_jax.models.interval.fitting import Fit, FitOptions, gaussian_fit
from sda_jax.models.interval.mixture.candidates import Candidate
from sda_jax.models.interval.mixture.choice import search_mixtures
from sda_jax.models.interval.problem import problem_of
from sda_jax.models.interval.selection import CRITERIA, Choice, configurations_of
from sda_jax.models.summary import Summary, brief
from sda_jax.runtime import Units, check_count
from sda_jax.tables.arguments import PerUnit, RandomState, Table, Target, UnitArray
from sda_jax.tables.grouping import Groups
from sda_jax.tables.sources.coordinates import MinRange
from sda_jax.tables.sources.drawing import TableMaker
from sda_jax.tables.sources.opening import open_source

MOST_COMPONENTS = 1000


class IntervalMixture(ClusterMixin, Density, Posterior):
    """A mixture of Gaussians for the midpoints and log-ranges of intervals, fitted by EM.

    It takes histograms by the coordinates that `IntervalGaussian` describes.

    Parameters
    ----------
    n_components : int or iterable of int
        The number of components, or the numbers among which to choose.
    pooled : {"bic", True, False}
        Whether the components have one covariance matrix, or to try both.
    configuration : {"bic", "aic", "C1", "C2", "C3", "C4"}
        The pattern of zeros in the covariance matrices, or the criterion that chooses it. With
        `"aic"`, that criterion makes all three choices.
    min_range : float or mapping by variable, optional
        Smaller ranges and gaps are raised to this. Without it, one of zero is an error.
    n_init, random_state
        The starts for the leading candidates, and their seed. Every candidate gets at least 16.
        By default they get up to 256, and fewer if those agree or cannot win.
    max_iter, tol
        A start stops after this many steps, or when one adds less log-likelihood for each unit.
    dtype : {"float64", "float32"}
        The precision of sums over the units.
    warm_start : bool
        Whether to continue from the last fit's parameters, even if Ctrl-C stopped it.
    progress : bool
        Whether a fit that takes over four seconds shows a bar.

    Attributes
    ----------
    weights_, means_, covariances_ : ndarray
        One for each component, the heaviest first, over `coordinates_`.
    cluster_centers_ : DataFrame
        Each component's typical cells, which have its mean coordinates.
    labels_ : ndarray
        Each unit's most probable component.
    n_components_, pooled_, configuration_, log_likelihood_, n_parameters_, bic_, aic_
        The chosen model's form, likelihood, size and criteria.
    selection_ : DataFrame
        Every candidate, with its criteria or the reason why it could not be fitted.
    converged_, n_iter_
        The status of the best start.

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = sda.datasets.make_intervals(90, 2, 3, separation=8, random_state=0)
    >>> IntervalMixture().fit(table.drop(columns="group")).n_components_
    3
    """

    distribution = "gaussian"

    def __init__(
        self,
        n_components: int | Collection[int] = (1, 2, 3, 4, 5, 6, 7, 8, 9),
        pooled: bool | str = "bic",
        configuration: str = "bic",
        *,
        n_init: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-6,
        min_range: MinRange = None,
        random_state: RandomState = 0,
        dtype: DTypeLike = "float64",
        warm_start: bool = False,
        progress: bool = True,
    ) -> None:
        self.n_components = n_components
        self.pooled = pooled
        self.configuration = configuration
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.min_range = min_range
        self.random_state = random_state
        self.dtype = dtype
        self.warm_start = warm_start
        self.progress = progress

    def _candidates(self) -> list[Candidate]:
        if self.pooled not in ("bic", True, False):
            raise ValueError(f"pooled must be True, False or 'bic', not {self.pooled!r}.")
        counts: Any = self.n_components if is_list_like(self.n_components) else [self.n_components]
        if not len(counts):
            counts = [counts]  # the check refuses it, and shows what was given
        for count in counts:
            check_count("n_components", count, most=MOST_COMPONENTS)
        pooled = [False, True] if self.pooled == "bic" else [bool(self.pooled)]
        models = product(
            sorted(map(int, set(counts))), pooled, configurations_of(self.configuration)
        )
        return [Candidate(*model) for model in models]

    def fit(self, X: Table, y: Target | None = None, sample_weight: PerUnit | None = None) -> Self:
        """Fit the candidate mixtures, and keep the one that the criterion prefers.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            A table of intervals and histograms, or cells of shape `(n, p)`.
        y : ignored
        sample_weight : optional
            A column's name, a Series, or an array with a weight for each unit.
            Weights are relative: the criteria count the units.

        Returns
        -------
        self
            The fitted estimator.
        """
        with open_source(X, sample_weight, dtype=self.dtype) as source:
            options = FitOptions(
                n_init=self.n_init,
                max_iter=self.max_iter,
                tol=self.tol,
                progress=self.progress,
                seed=source.seed(self.random_state),
                memory=self._memory_for(list(source.names)),
            )
            candidates = self._candidates()
            problem = problem_of(source, self.min_range)
            criterion = self.configuration if self.configuration in CRITERIA else "bic"
            selection, fits, best = search_mixtures(problem, candidates, options, criterion)
            choice = Choice(best, selection, {best: self._components(best, fits[best])})
            self._store(source, choice, options, problem)
            self._maker = TableMaker.of(source, problem.chart, self.min_range)
            if problem.n_own == source.n_own:
                self.labels_ = self._most_probable(problem)
            else:  # units without a weight get a label too
                self.labels_ = self._per_unit(source, self._most_probable)
            components = Groups(self.labels_, pd.RangeIndex(best.n_components))
            self._sizes = source.grouped(components).group_totals()
        self.cluster_centers_ = self._maker.at(self.means_).rename_axis("component")
        choice.warn()
        return self

    def _components(self, best: Candidate, fit: core.MixtureFit) -> list[Fit]:
        """Keep the parameters, the heaviest component first, and give each as a Gaussian."""
        self.n_components_, self.pooled_ = int(best.n_components), bool(best.pooled)
        order = np.argsort(-fit.mixture.weights.round(9), kind="stable")[: best.n_components]
        self.weights_, self.means_, self.covariances_ = (np.asarray(x)[order] for x in fit.mixture)
        self._shares = self.weights_
        return [
            gaussian_fit(mean, covariance, fit)
            for mean, covariance in zip(self.means_, self.covariances_, strict=True)
        ]

    def predict(self, X: Table) -> UnitArray:
        """Assign each unit to its most probable component.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            Units with the fitted variables.

        Returns
        -------
        array of shape (n,)
            The components' numbers, of which 0 is the heaviest.
        """
        return self._for_coordinates(X, self._most_probable)

    def _log_density(self, units: Units) -> np.ndarray:
        return self._evidence(units).density

    def sample(
        self, n_samples: int = 1, random_state: RandomState = None, return_labels: bool = False
    ) -> pd.DataFrame | tuple[pd.DataFrame, np.ndarray]:
        """Draw units from the fitted mixture.

        Parameters
        ----------
        n_samples : int
            The number of units.
        random_state : int, Generator or None
            The seed of the draws.
        return_labels : bool
            Whether to give each unit's component too.

        Returns
        -------
        table : DataFrame
            A table with the fitted variables.
        labels : ndarray of shape (n_samples,)
            Each unit's component, only with `return_labels`.
        """
        check_is_fitted(self)
        check_count("n_samples", n_samples)
        rng = np.random.default_rng(random_state)
        labels, tables = rng.choice(self.n_components_, n_samples, p=self.weights_), []
        for k in np.unique(labels):
            parameters, rows = self._fits[k].free_parameters(), np.flatnonzero(labels == k)
            drawn = self._maker.drawn(parameters, len(rows), seed_of(rng))
            tables.append(drawn.set_axis(rows))
        table = pd.concat(tables).sort_index().reset_index(drop=True)
        return (table, labels) if return_labels else table

    def summary(self) -> Summary:
        """Summarise the fit.

        Returns
        -------
        Summary
            Each component's weight, units and typical cells, and the best candidates.
        """
        check_is_fitted(self)
        sizes = {"weight": self.weights_, "units": self._sizes}
        table = pd.concat([pd.DataFrame(sizes), brief(self.cluster_centers_)], axis=1)
        covariances = "one covariance" if self.pooled_ else "separate covariances"
        what = f"mixture of {self.n_components_} components with {covariances}"
        return Summary(self._heading(what), table.rename_axis("component"), self._notes())
