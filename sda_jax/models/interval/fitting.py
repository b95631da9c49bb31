"""The options and the result of any fit, and the Gaussian fits of a problem or of a stack."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import jax
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from sda_jax.core.likelihoods import (
    CONFIGURATIONS,
    FreeParameters,
    GaussianFit,
    GaussianStatistics,
    MixtureFit,
    TrimmedFit,
    gaussian_statistics,
    merge_gaussian_statistics,
)
from sda_jax.models.interval.problem import Problem
from sda_jax.runtime import UnitRows, cast, check_choice, check_count, check_tolerance, compute

DISTRIBUTIONS = {"gaussian": "Gaussian", "skew_normal": "Skew-Normal"}
# Starts for the many fits of a resampling test.
QUICK_STARTS = 16
# With "auto", a Skew-Normal fit is penalised only if it would otherwise end on the bound.
Penalized = bool | Literal["auto"]


@dataclass(frozen=True)
class FitOptions:
    """The distribution to fit, and how to search for its maximum."""

    distribution: str = "gaussian"
    # With None, the search decides when it has tried enough starts.
    n_init: int | None = None
    penalized: Penalized = False
    max_iter: int = 200
    tol: float = 1e-8
    seed: int = 0
    progress: bool = False
    # A penalised fit subtracts this multiple of the published penalty.
    multiple: float = 1.0
    # The latest parameters of each model. A fit continues from any that it finds here.
    memory: dict[Hashable, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        check_choice("distribution", self.distribution, list(DISTRIBUTIONS))
        if self.n_init is not None:
            check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        check_tolerance(self.tol)
        if isinstance(self.penalized, str) and self.penalized != "auto":
            raise ValueError(f"penalized must be True, False or 'auto', not {self.penalized!r}.")

    @property
    def strength(self) -> float:
        """The multiple of the penalty that a fit subtracts."""
        return self.multiple if self.penalized else 0.0

    def kept(self, n: int) -> int:
        """Count the units that a fit uses, out of `n`."""
        return n

    def quick(self) -> Self:
        """Give the same options with fewer starts."""
        return replace(self, n_init=min(self.n_init or QUICK_STARTS, QUICK_STARTS))


class Fit(NamedTuple):
    """A fitted distribution and its status. Leading axes stack the fits of resamples.

    `mean` has a row for each group. `mean`, `cholesky` and `a` are `core.FreeParameters`, and a
    Gaussian has `a = 0`. `strength` is the multiple of the penalty that the search subtracted.
    """

    mean: Float[np.ndarray, "... groups d"]
    cholesky: Float[np.ndarray, "... d d"]
    a: Float[np.ndarray, "... d"]
    covariance: Float[np.ndarray, "... d d"]
    skewness: Float[np.ndarray, "... d"]
    log_likelihood: Float[np.ndarray, "..."]
    singular: Bool[np.ndarray, "..."]
    at_boundary: Bool[np.ndarray, "..."]
    converged: Bool[np.ndarray, "..."]
    n_iter: Int[np.ndarray, "..."]
    strength: float = 0.0

    def free_parameters(self) -> FreeParameters:
        """Give the parameters of a fit that has one mean."""
        return FreeParameters(self.mean[0], self.cholesky, self.a)


def gaussian_fit(
    mean: ArrayLike, covariance: np.ndarray, found: Fit | TrimmedFit | MixtureFit
) -> Fit:
    """Give a Gaussian the likelihood and status that a search `found`. NaN makes it singular."""
    singular = np.isnan(np.asarray(found.log_likelihood))
    return Fit(
        mean=np.atleast_2d(mean),
        cholesky=covariance if singular else np.linalg.cholesky(covariance),
        a=np.zeros(len(covariance)),
        covariance=covariance,
        skewness=np.zeros(len(covariance)),
        log_likelihood=np.asarray(found.log_likelihood),
        singular=singular,
        at_boundary=np.array(False),
        converged=np.asarray(found.converged),
        n_iter=np.asarray(found.n_iter),
    )


def each_resample[Result](fit: Callable[[UnitRows], Result], rows: UnitRows) -> Result:
    """Fit some units, or each of a stack of resamples of their values or of their groups."""
    stacked_groups = rows.groups is not None and rows.groups.ndim == 2
    axes = UnitRows(0 if rows.values.ndim == 3 else None, 0 if stacked_groups else None)
    return fit(rows) if axes == (None, None) else jax.vmap(fit, (axes,))(rows)


def _scatter(rows: UnitRows, weights: Array, n_groups: int) -> GaussianStatistics:
    return gaussian_statistics(rows.values, weights, rows.groups, n_groups)


def _stacked_gaussians(rows: UnitRows, weights: Array, masks: Array, n_groups: int) -> GaussianFit:
    return each_resample(lambda one: _scatter(one, weights, n_groups).fit(masks), rows)


def gaussian_fits(
    problem: Problem, configurations: Sequence[str] = (*CONFIGURATIONS,)
) -> dict[str, Fit]:
    """Fit a Gaussian in each configuration, from one pass over the data."""
    masks = np.stack([problem.mask(name) for name in configurations])
    if problem.stacked:
        rows = UnitRows(problem.values, problem.groups)
        found = compute(_stacked_gaussians, rows, problem.weights, masks, n_groups=problem.n_groups)
    else:
        scatter = problem.total(
            _scatter, merge=merge_gaussian_statistics, n_groups=problem.n_groups
        )
        # The precision of the sums decides whether they are singular.
        found = cast(compute(GaussianStatistics.fit, cast(scatter, problem.dtype), masks), float)
    fits = {}
    for i, name in enumerate(configurations):
        cholesky, covariance = found.cholesky[..., i, :, :], found.covariance[..., i, :, :]
        unexplained = np.diagonal(cholesky, axis1=-2, axis2=-1)
        singular = found.singular[..., i] | (unexplained <= problem.resolution).any(-1)
        fits[name] = Fit(
            mean=found.mean,
            cholesky=cholesky,
            a=np.zeros(unexplained.shape),
            covariance=covariance,
            skewness=np.zeros(unexplained.shape),
            log_likelihood=np.where(singular, np.nan, found.log_likelihood[..., i]),
            singular=singular,
            at_boundary=np.zeros(singular.shape, bool),
            converged=np.ones(singular.shape, bool),
            n_iter=np.zeros(singular.shape, int),
        )
    return fits
