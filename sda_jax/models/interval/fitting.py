"""One problem, or a stack of them, fitted under several covariance configurations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.gaussian import CONFIGURATIONS, free_entries
from sda_jax.core.skew_fit import SCREENED_UNITS, SEARCHED_UNITS
from sda_jax.tables.backend import compute, pad, padded_size
from sda_jax.tables.coordinates import coordinates_of
from sda_jax.tables.grouping import weights_of
from sda_jax.tables.validation import check_choice, check_count, check_tolerance

DISTRIBUTIONS = {"gaussian": "Gaussian", "skew_normal": "Skew-Normal"}
_NESTED = {"C1": ("C2", "C3"), "C2": ("C4",), "C3": ("C4",), "C4": ()}
_likelihood = attrgetter("log_likelihood")
# Starts for the many fits of a resampling test, and for pilot fits.
QUICK_STARTS = 16


@cache
def mask_of(configuration: str, p: int) -> np.ndarray:
    """`core.configuration_mask`, on the host."""
    return np.array(free_entries(configuration, p))


@dataclass(frozen=True)
class Problem:
    """Padded coordinates of `n` units, with one mean for each group and a common covariance.

    `y` or `groups` may have a leading axis more, which stacks resamples.
    """

    y: np.ndarray
    weights: np.ndarray
    n: int
    variables: list[Any]
    resolution: np.ndarray
    groups: np.ndarray | None = None
    n_groups: int = 1

    def mask(self, configuration: str) -> np.ndarray:
        """The free entries of the covariance matrix."""
        return mask_of(configuration, len(self.variables))

    def block(self, configuration: str) -> int:
        """The most coordinates that covary."""
        return int(self.mask(configuration).sum(1).max())

    def n_parameters(self, distribution: str, configuration: str) -> int:
        """The number of means, covariances and skewness coefficients."""
        d = self.y.shape[-1]
        covariances = (int(self.mask(configuration).sum()) + d) // 2
        return d * (self.n_groups + (distribution == "skew_normal")) + covariances

    def select(self, rows: np.ndarray, size: int | None = None) -> "Problem":
        """The units at `rows`, padded to `size`."""
        size = size or padded_size(len(rows))
        groups = None if self.groups is None else pad(self.groups[rows], size)
        y, weights = pad(self.y[rows], size, self.y[rows[0]]), pad(self.weights[rows], size)
        return replace(self, y=y, weights=weights, n=len(rows), groups=groups)

    def grouped(self, codes: np.ndarray) -> "Problem":
        """The same units, with a mean for each of the groups numbered from 0."""
        return replace(self, groups=pad(codes, len(self.weights)), n_groups=int(codes.max()) + 1)


def problem_of(
    table: pd.DataFrame, min_range: Any, sample_weight: Any = None
) -> tuple[Problem, Any]:
    """The units that have a weight, and their positions. The weights add up to their number."""
    weights, rows = weights_of(table, sample_weight, "sample_weight"), slice(None)
    if not weights.all():
        rows = np.flatnonzero(weights)  # type: ignore[assignment]
    y, n, resolution = coordinates_of(table.iloc[rows], min_range)
    weights = pad(weights[rows] / weights[rows].mean(), len(y))
    return Problem(y, weights, n, list(table.columns), resolution), rows


@dataclass(frozen=True)
class Search:
    """The distribution to fit, and how to search for its maximum."""

    distribution: str = "gaussian"
    n_init: int = 64
    penalized: bool = False
    max_iter: int = 200
    tol: float = 1e-8
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("distribution", self.distribution, list(DISTRIBUTIONS))
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        check_tolerance(self.tol)

    def kept(self, n: int) -> int:
        """How many of `n` units a fit uses."""
        return n

    def quick(self) -> Self:
        """The same search from fewer starts."""
        return replace(self, n_init=min(self.n_init, QUICK_STARTS))


class Fit(NamedTuple):
    """A fit with a row of `mean` for each group. A Gaussian has `a = 0`."""

    mean: Any
    cholesky: Any
    a: Any
    covariance: Any
    skewness: Any
    log_likelihood: Any
    singular: Any
    at_boundary: Any
    converged: Any
    n_iter: Any


def gaussian_fit(mean: Any, covariance: Any, likelihood: Any, converged: Any, n_iter: Any) -> Fit:
    """The result of a search for a Gaussian, which is singular if the likelihood is NaN."""
    zero, singular = np.zeros(len(covariance)), np.isnan(likelihood)
    cholesky = covariance if singular else np.linalg.cholesky(covariance)
    parameters = np.atleast_2d(mean), cholesky, zero, covariance, zero
    return Fit(*parameters, likelihood, singular, False, converged, n_iter)


def _stacked(fit: Callable[[Any, Any], Any], y: Any, groups: Any) -> Any:
    axes = 0 if y.ndim == 3 else None, 0 if groups is not None and groups.ndim == 2 else None
    return fit(y, groups) if axes == (None, None) else jax.vmap(fit, axes)(y, groups)


def _gaussians(y: Any, weights: Any, groups: Any, masks: Any, n_groups: int) -> Any:
    def fit(y: Any, groups: Any) -> core.GaussianFit:
        found = core.fit_gaussian(y, weights, masks, groups, n_groups)
        return found._replace(mean=found.mean.reshape(n_groups, -1))

    return _stacked(fit, y, groups)


def gaussian_fits(
    problem: Problem, configurations: Sequence[str] = (*CONFIGURATIONS,)
) -> dict[str, Fit]:
    """The Gaussian fits, from one pass over the data."""
    masks = np.stack([problem.mask(name) for name in configurations])
    data = problem.y, problem.weights, problem.groups
    found = compute(_gaussians, *data, masks, n_groups=problem.n_groups)
    fits = {}
    for i, name in enumerate(configurations):
        cholesky, covariance = found.cholesky[..., i, :, :], found.covariance[..., i, :, :]
        unexplained = np.diagonal(cholesky, axis1=-2, axis2=-1)
        singular = found.singular[..., i] | (unexplained <= problem.resolution).any(-1)
        likelihood = np.where(singular, np.nan, found.log_likelihood[..., i])
        zero, no = np.zeros(unexplained.shape), np.zeros(singular.shape, bool)
        fits[name] = Fit(
            found.mean, cholesky, zero, covariance, zero, likelihood, singular, no, ~no, no * 0
        )
    return fits


def _skew_normal(
    y: Any,
    weights: Any,
    groups: Any,
    mask: Any,
    start: Any,
    options: Any,
    n_groups: int,
    n_init: int,
) -> Fit:
    seed, penalized, max_iter, tol = options

    def fit(y: Any, groups: Any) -> Fit:
        design = jnp.ones((len(y), 1)) if groups is None else jax.nn.one_hot(groups, n_groups)
        found = core.fit_skew_normal(
            y,
            weights,
            mask,
            design,
            key=jax.random.key(seed),
            n_init=n_init,
            penalized=penalized,
            max_iter=max_iter,
            tol=tol,
            start=start,
        )
        return Fit(*found[:3], *core.free_to_centered(*found[:3])[1:], *found[3:])

    return _stacked(fit, y, groups)


def fit_one(problem: Problem, configuration: str, search: Search, start: Fit | None = None) -> Fit:
    """One model, without regard to those nested in it. `start` adds its skewness to the starts."""
    if search.distribution == "gaussian":
        return gaussian_fits(problem, [configuration])[configuration]
    d = problem.y.shape[-1]
    stacked = problem.y.ndim == 3 or getattr(problem.groups, "ndim", 1) == 2
    return compute(
        _skew_normal,
        problem.y,
        problem.weights,
        problem.groups,
        problem.mask(configuration),
        (np.eye(d), np.zeros(d)) if start is None else (start.cholesky, start.a),
        (int(search.seed), bool(search.penalized), int(search.max_iter), float(search.tol)),
        # Up to here a fit takes a tenth of a second, and optimising its code well over a second.
        heavy=problem.weights.size > 256 or stacked,
        n_groups=problem.n_groups,
        n_init=search.n_init,
    )


def _contenders(problem: Problem, search: Search) -> Callable[[str, str], bool]:
    """Whether a nested configuration could fit as well as a larger one.

    On a large table, a pilot on a sample rules out those that are behind by far more than chance.
    """
    if problem.n <= SEARCHED_UNITS:
        return lambda smaller, larger: True
    rng = np.random.default_rng(search.seed)
    rows = rng.choice(
        len(problem.weights), SCREENED_UNITS, p=problem.weights / problem.weights.sum()
    )
    sample = replace(problem.select(rows), weights=np.ones(SCREENED_UNITS))
    pilot = cache(lambda name: fit_one(sample, name, search.quick()).log_likelihood)

    def contends(smaller: str, larger: str) -> bool:
        chance = 50 + 2 * problem.n_parameters(search.distribution, larger)
        return not pilot(larger) - pilot(smaller) > chance

    return contends


def fit_configurations(
    problem: Problem, configurations: Sequence[str], search: Search, gaussians: dict[str, Fit]
) -> dict[str, Fit]:
    """The fits of configurations that are not singular. None is worse than one nested in it."""
    if search.distribution == "gaussian":
        return {name: gaussians[name] for name in configurations}
    contends, needed = _contenders(problem, search), set(configurations)
    nested = {name: () if search.penalized else inside for name, inside in _NESTED.items()}
    for name, inside in nested.items():  # from the largest down
        if name in needed:
            needed |= {
                smaller for smaller in inside if smaller in needed or contends(smaller, name)
            }
    fits: dict[str, Fit] = {}
    for name in (name for name in reversed(nested) if name in needed):
        rivals = [fits[smaller] for smaller in nested[name] if smaller in fits]
        found = fit_one(problem, name, search, max(rivals, key=_likelihood, default=None))
        fits[name] = max([found, *rivals], key=_likelihood)
    return {name: fits[name] for name in configurations}
