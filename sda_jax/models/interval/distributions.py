"""One Gaussian or Skew-Normal distribution for a whole table of intervals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import DTypeLike
from scipy.linalg import solve_triangular
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.core.likelihoods import (
    InformationSums,
    gaussian_standard_errors,
    information,
    information_sums,
    standard_errors,
)
from sda_jax.models.base import seed_of
from sda_jax.models.interval.estimator import Density
from sda_jax.models.interval.fitting import Penalized
from sda_jax.models.interval.problem import Problem, problem_of
from sda_jax.models.interval.selection import BOUNDARY_NOTE, choose
from sda_jax.models.summary import Summary
from sda_jax.runtime import UnitRows, check_count, compute, require_memory
from sda_jax.tables.arguments import PerUnit, RandomState, Table, Target
from sda_jax.tables.sources.coordinates import MinRange
from sda_jax.tables.sources.drawing import TableMaker
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.text.screen import table_text


def _information_sums(rows: UnitRows, weights: Array, fit: core.FreeParameters) -> InformationSums:
    return information_sums(rows.values, weights, fit)


class OneDistribution(Density):
    """An estimator of one mean and covariance."""

    covariance_: np.ndarray
    _maker: TableMaker

    @property
    def _free(self) -> core.FreeParameters:
        (fit,) = self._fits
        return fit.free_parameters()

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> pd.DataFrame:
        """Draw units from the fitted distribution.

        Parameters
        ----------
        n_samples : int
            The number of units.
        random_state : int, Generator or None
            The seed of the draws.

        Returns
        -------
        DataFrame
            A table with the fitted variables. A histogram gets the training cells' typical tails,
            scaled to its outer gaps.
        """
        check_is_fitted(self)
        check_count("n_samples", n_samples)
        return self._maker.drawn(self._free, n_samples, seed_of(random_state))

    def _correlations(self) -> str:
        spread, names = np.sqrt(np.diag(self.covariance_)), self.coordinates_
        matrix = pd.DataFrame(self.covariance_ / np.outer(spread, spread), names, names)
        return f"Correlations\n{table_text(matrix.round(3))}"


class IntervalDistribution(OneDistribution):
    """The methods of `IntervalGaussian` and `IntervalSkewNormal`."""

    configuration: str
    dtype: DTypeLike
    # Standard errors need the units, or else the sums that were taken while they were at hand.
    _problem: Problem | None
    _sums: InformationSums | None

    def _information_sums(self, problem: Problem) -> InformationSums:
        return problem.total(_information_sums, self._free)

    def fit(self, X: Table, y: Target | None = None, sample_weight: PerUnit | None = None) -> Self:
        """Estimate the distribution of the units' coordinates.

        The model keeps the coordinates of a table that is in memory, for standard errors and tests.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            A table of intervals and histograms, or cells of shape `(n, p)`.
        y : ignored
        sample_weight : optional
            A column's name, a Series, or an array with a weight for each unit.
            Weights are relative: criteria and standard errors count the units.

        Returns
        -------
        self
            The fitted estimator.
        """
        with open_source(X, sample_weight, dtype=self.dtype) as source:
            options, problem = self._options(source), problem_of(source, self.min_range)
            choice = choose({"": problem}, self.configuration, options)
            self._store(source, choice, options, problem)
            self._maker = TableMaker.of(source, problem.chart, self.min_range)
            skewed = self.distribution == "skew_normal"
            self._problem, self._sums = None, None
            if source.in_memory:
                self._problem = replace(problem)  # a copy holds no blocks on devices
            elif skewed:
                self._sums = self._information_sums(problem)
        (fit,) = choice.fits
        self.mean_, self.covariance_ = fit.mean[0].copy(), fit.covariance.copy()
        if skewed:
            self.skewness_, self.alpha_star_ = fit.skewness.copy(), float(np.linalg.norm(fit.a))
        choice.warn()
        return self

    def _skew_errors(self, mask: np.ndarray) -> Sequence[np.ndarray]:
        """Give the errors of the mean, covariance and skewness, or NaN if there are none."""
        entries = np.nonzero(np.tril(mask))
        size = 2 * len(mask) + int(np.tril(mask).sum())
        require_memory(8 * size**2, f"The information of {size:,} parameters", "Use C2 or C4.")
        sums = self._sums
        if self._problem is not None:
            sums = self._information_sums(replace(self._problem))
        (fit,) = self._fits
        matrix = compute(information, sums, entries, fit.a, fit.strength, heavy=size > 100)
        try:
            spread = solve_triangular(np.linalg.cholesky(matrix), np.eye(size), lower=True)
        except ValueError:  # it is not finite, or not positive definite
            return [np.array(np.nan)]
        return compute(standard_errors, spread, entries, self._free)

    def standard_errors(self) -> dict[str, pd.Series | pd.DataFrame]:
        """Compute standard errors from the observed information.

        A Skew-Normal fit on the bound of its skewness has none, and raises a `ValueError`.

        Returns
        -------
        dict
            The errors of `"mean"`, `"covariance"` and any `"skewness"`, over `coordinates_`.
        """
        check_is_fitted(self)
        names, mask = self.coordinates_, self._chart.mask(self.configuration_)
        if self.at_boundary_:
            raise ValueError(BOUNDARY_NOTE)
        if self.distribution == "gaussian":
            errors = compute(
                gaussian_standard_errors, self._fits[0].covariance, self.n_units_, mask
            )
        else:
            errors = self._skew_errors(mask)
        if not all(np.isfinite(error).all() for error in errors):
            raise ValueError(
                "The information is singular, as it is without skewness, so there are no "
                "standard errors. Use the Gaussian model."
            )
        labelled = [
            pd.Series(x, names) if x.ndim == 1 else pd.DataFrame(x, names, names) for x in errors
        ]
        return dict(zip(["mean", "covariance", "skewness"], labelled, strict=False))

    def summary(self) -> Summary:
        """Summarise the fit.

        Returns
        -------
        Summary
            Each coordinate's mean, spread and skewness, the correlations, and the candidates.
        """
        check_is_fitted(self)
        spread, notes, errors = np.sqrt(np.diag(self.covariance_)), [], {}
        if not self.at_boundary_:
            try:
                errors = self.standard_errors()
            except ValueError as reason:
                notes.append(str(reason))
        columns = {"mean": self.mean_, "mean_se": errors.get("mean"), "std": spread}
        if self.distribution == "skew_normal":
            columns |= {"skewness": self.skewness_, "skewness_se": errors.get("skewness")}
            notes.append(f"α* = {self.alpha_star_:.4g}")
        known = {name: values for name, values in columns.items() if values is not None}
        table = pd.DataFrame(known, self.coordinates_)
        return Summary(self._heading("model"), table, self._notes(self._correlations(), *notes))


class IntervalGaussian(IntervalDistribution):
    """A Gaussian for the midpoints and log-ranges of intervals (Brito and Duarte Silva, 2012).

    A histogram has five coordinates: its median, and the logarithms of the gaps between its
    quantiles at 0.05, 0.25, 0.5, 0.75 and 0.95. Configurations treat the gaps as ranges.

    Parameters
    ----------
    configuration : {"bic", "aic", "C1", "C2", "C3", "C4"}
        The pattern of zeros in the covariance matrix, or the criterion that chooses it.
    min_range : float or mapping by variable, optional
        Smaller ranges and gaps are raised to this. Without it, one of zero is an error.
    dtype : {"float64", "float32"}
        The precision of sums over the units.

    Attributes
    ----------
    mean_, covariance_ : ndarray
        Over `coordinates_`: all midpoints and medians, and then all log-ranges and log-gaps.
    configuration_, log_likelihood_, n_parameters_, bic_, aic_
        The chosen model's configuration, likelihood, size and criteria.
    selection_ : DataFrame
        Every candidate, with its criteria or the reason why it could not be fitted.

    Examples
    --------
    >>> import sda_jax as sda
    >>> weather = sda.datasets.load_weather().drop(columns="season")
    >>> IntervalGaussian().fit(weather).configuration_
    'C1'
    """

    distribution = "gaussian"

    def __init__(
        self,
        configuration: str = "bic",
        *,
        min_range: MinRange = None,
        dtype: DTypeLike = "float64",
    ) -> None:
        self.configuration = configuration
        self.min_range = min_range
        self.dtype = dtype


class IntervalSkewNormal(IntervalDistribution):
    """A Skew-Normal for the midpoints and log-ranges of intervals (Brito and Duarte Silva, 2012).

    In small samples the skewness often ends on its bound, α* = √999, and the fit then predicts new
    units badly. `penalized="auto"` prevents that. It has the attributes of `IntervalGaussian` too.

    Parameters
    ----------
    configuration, min_range, dtype
        The pattern of zeros, the least range and the precision, as in `IntervalGaussian`.
    penalized : bool or "auto"
        Whether to use the penalty of Azzalini and Arellano-Valle (2013). With "auto", it is used
        only if the fit would otherwise end on the bound, and is doubled, at most twice, while α*
        stays above 10.
    n_init, random_state
        The number of starts, and their seed. The likelihood has several maxima, so by default
        starts are added until enough agree on the highest.
    max_iter, tol
        A start stops after this many Newton steps, or when one promises less log-likelihood.
    warm_start : bool
        Whether to continue from the last fit's parameters, even if Ctrl-C stopped it.
    progress : bool
        Whether a fit that takes over four seconds shows a bar.

    Attributes
    ----------
    skewness_ : ndarray
        Each coordinate's skewness γ₁.
    location_, scale_, shape_, alpha_star_
        The direct parameters ξ, Ω and α, and the overall skewness α*.
    at_boundary_, penalized_, converged_, n_iter_
        The status of the best start.
    """

    distribution = "skew_normal"

    def __init__(
        self,
        configuration: str = "bic",
        penalized: Penalized = False,
        *,
        n_init: int | None = None,
        max_iter: int = 200,
        tol: float = 1e-8,
        min_range: MinRange = None,
        random_state: RandomState = 0,
        dtype: DTypeLike = "float64",
        warm_start: bool = False,
        progress: bool = True,
    ) -> None:
        self.configuration = configuration
        self.penalized = penalized
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.min_range = min_range
        self.random_state = random_state
        self.dtype = dtype
        self.warm_start = warm_start
        self.progress = progress

    def _direct(self) -> core.DirectParameters:
        check_is_fitted(self)
        return compute(core.free_to_direct, *self._free)

    @property
    def location_(self) -> np.ndarray:
        """The direct parameter ξ."""
        return np.array(self._direct().location)

    @property
    def scale_(self) -> np.ndarray:
        """The direct parameter Ω."""
        return np.array(self._direct().scale)

    @property
    def shape_(self) -> np.ndarray:
        """The direct parameter α."""
        return np.array(self._direct().shape)
