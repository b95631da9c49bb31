"""Which covariates matter: the path of their allowances, its stability, and the choice of τ."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax
from numpy.typing import ArrayLike

from sda_jax.core.numerics import at_once
from sda_jax.core.regression import (
    FrechetFit,
    SelectionData,
    allowance_path,
    linear_prediction,
    scaled,
    shrunken_fit,
    squared_norms,
)
from sda_jax.models.regression.checks import require_response
from sda_jax.models.regression.frechet.dependence import Dependence
from sda_jax.models.regression.frechet.design import Design
from sda_jax.runtime import check_count, compute, pad, padded_size, run_jobs
from sda_jax.tables.arguments import Keys, PerUnit, RandomState, Table, Target
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.variables import Limits, checked_limits

type Tau = float | Literal["cv"]

# The values that cross-validation and stability selection try by default.
DEFAULT_TAUS = np.round(np.geomspace(0.1, 100, 19), 3)
# An allowance that shrinks nothing, and still gives a fit if there are more covariates than units.
UNSHRUNKEN = 1e8
# On a CPU, one compiled call takes so many half-samples.
_HALVES_IN_TURN = 5


class Problem(NamedTuple):
    """Padded units to select on, their weights, and which of them depend on each other."""

    data: SelectionData
    weights: np.ndarray
    dependence: Dependence

    @classmethod
    def of(cls, source: Source, design: Design) -> "Problem":
        """Read the units of a source."""
        why = "selection takes numbers and categories. Replace it by numbers, such as .sda.mean()."
        design.refuse_kind("distributions", why)
        units = design.units(source, "Selection")
        if not np.ptp(units.x, axis=0).any():
            raise ValueError("All covariates are constant, so there is nothing to select.")
        size = padded_size(len(units.x))
        membership = (design.owners[:, None] == np.arange(len(design.predictors))).astype(float)
        x, response = pad(units.x, size, units.x[0]), pad(units.response, size)
        data = SelectionData(x, response, membership, design.grid.levels, design.limits)
        return cls(data, pad(units.weights, size), Dependence.of(source))

    def weights_of(self, members: np.ndarray) -> np.ndarray:
        """The weights of the units that are `members`, and 0 for the others."""
        return self.weights * pad(members, len(self.weights))


def _whole_path(data: SelectionData, weights: Array, taus: Array) -> Array:
    return allowance_path(scaled(data, weights), taus)


def _path(problem: Problem, weights: np.ndarray, taus: np.ndarray) -> np.ndarray:
    return compute(_whole_path, problem.data, weights, taus, heavy=True)


def _paths_of_samples(data: SelectionData, rows: Array, weights: Array, taus: Array) -> Array:
    """The path of each sample: a row of `rows`, with that row of `weights`.

    On a GPU they run under one `vmap`. A CPU takes them in turn, so that none waits for another.
    """

    def path(sample: tuple[Array, Array]) -> Array:
        own, weights = sample
        return _whole_path(data._replace(x=data.x[own], response=data.response[own]), weights, taus)

    return lax.map(path, (rows, weights), batch_size=at_once(_numbers_in_use(data)))


def _numbers_in_use(data: SelectionData) -> int:
    """About how many numbers one path holds at a time."""
    return 8 * (data.response.size + data.x.shape[1] ** 2)


def _fit(data: SelectionData, weights: Array, allowances: Array) -> FrechetFit:
    return shrunken_fit(scaled(data, weights), allowances)


def _errors_of_refits(data: SelectionData, weights: Array, selected: Array) -> Array:
    """Each unit's squared error under the unshrunken fit of each row of `selected` covariates."""
    units = scaled(data, weights)

    def errors(chosen: Array) -> Array:
        curves = linear_prediction(shrunken_fit(units, UNSHRUNKEN * chosen), data.x, None)
        return squared_norms(curves - data.response, jnp.diff(data.grid))

    return lax.map(errors, selected)


def _cross_validated(problem: Problem) -> tuple[float, np.ndarray]:
    """The least τ whose covariates, refitted, predict within a standard error of the best.

    It comes with its allowances, and is 0 if no covariate helps.
    """
    folds = problem.dependence.folds()

    def held_out_errors(fold: int) -> np.ndarray:
        weights = problem.weights_of(folds != fold)
        selected = np.pad(_path(problem, weights, DEFAULT_TAUS) > 0, [(1, 0), (0, 0)])
        errors = compute(_errors_of_refits, problem.data, weights, selected)
        return errors @ problem.weights_of(folds == fold)

    errors = np.array(run_jobs(held_out_errors, np.unique(folds).tolist()))
    excess = errors - errors[:, [errors.sum(0).argmin()]]
    margin = excess.std(0, ddof=1) / np.sqrt(len(errors)) + 1e-9 * errors[:, 0].mean()
    good = np.flatnonzero(excess.mean(0) <= margin)
    if good[0] == 0:
        return 0.0, np.zeros(problem.data.membership.shape[1])
    return DEFAULT_TAUS[good[0] - 1], _path(problem, problem.weights, DEFAULT_TAUS)[good[0] - 1]


def fit_selection(problem: Problem, tau: Tau) -> tuple[FrechetFit, float, np.ndarray]:
    """The coefficients, τ and the allowances. Cross-validation refits what it selects."""
    if isinstance(tau, str) and tau == "cv":
        tau, allowances = _cross_validated(problem)
        used = UNSHRUNKEN * (allowances > 0)
    else:
        if np.ndim(tau):
            raise ValueError("tau must be one number or 'cv'. For several, use sda.frechet_path.")
        used = allowances = _path(problem, problem.weights, _checked_taus(tau, "tau"))[0]
    return compute(_fit, problem.data, problem.weights, used), float(tau), allowances


def _checked_taus(taus: ArrayLike, name: str = "taus") -> np.ndarray:
    values = np.atleast_1d(taus)
    is_usable = values.ndim == 1 and len(values) and values.dtype.kind in "fiu"
    if not (is_usable and ((values > 0) & (values <= UNSHRUNKEN)).all()):
        raise ValueError(f"{name} must be above 0 and at most {UNSHRUNKEN:g}, not {taus!r}.")
    return values.astype(float)


@contextmanager
def _opened(
    X: Table, y: Target, bounds: Limits | None, weights: PerUnit | None, groups: Keys | None
) -> Iterator[tuple[Problem, pd.Index]]:
    require_response(y)
    with open_source(X, weights, target=y, by=groups) as source:
        yield Problem.of(source, Design.of(source, checked_limits(bounds))), source.names


def frechet_path(
    X: Table,
    y: Target,
    taus: ArrayLike = DEFAULT_TAUS,
    *,
    bounds: Limits | None = None,
    sample_weight: PerUnit | None = None,
) -> pd.DataFrame:
    """Share each total allowance τ among the covariates (Tucker, Wu and Müller, 2023).

    A covariate's allowance λ is the inverse of its ridge penalty, and one with λ = 0 is out.

    Parameters
    ----------
    X
        Numbers, booleans and categories. There may be more of them than units.
    y
        A column of histograms or intervals.
    taus
        Positive totals. By default there are 19, from 0.1 to 100.
    bounds
        The `(lowest, highest)` values of the response. Either may be None.
    sample_weight
        A relative weight for each unit, or the name of the column that holds them.

    Returns
    -------
    DataFrame
        A row of λ for each τ, with a column for each covariate.

    Examples
    --------
    >>> import sda_jax as sda
    >>> X = pd.DataFrame({"dose": [1, 2, 3, 4, 5], "noise": [1, 0, 1, 0, 1]})
    >>> frechet_path(X, sda.intervals(X["dose"], 2 * X["dose"]), [1.0])
         dose  noise
    tau
    1.0   1.0    0.0
    """
    taus = _checked_taus(taus)
    increasing, position = np.unique(taus, return_inverse=True)
    with _opened(X, y, bounds, sample_weight, None) as (problem, names):
        path = _path(problem, problem.weights, increasing)
    return pd.DataFrame(path[position], pd.Index(taus, name="tau"), names)


def stability_selection(
    X: Table,
    y: Target,
    taus: ArrayLike = DEFAULT_TAUS,
    *,
    bounds: Limits | None = None,
    sample_weight: PerUnit | None = None,
    groups: Keys | None = None,
    n_pairs: int = 50,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """How often `frechet_path` selects each covariate on a random half of the units.

    The halves come in complementary pairs (Shah and Samworth, 2013).

    Parameters
    ----------
    X, y, taus, bounds, sample_weight
        As for `frechet_path`.
    groups
        Labels of units that stay in one half, or the name of their column or index level.
    n_pairs
        How many times the units are split in two.
    random_state
        A seed, a NumPy generator, or None for other halves in each call.

    Returns
    -------
    DataFrame
        For each τ and covariate, the share of the halves in which λ > 0.
    """
    check_count("n_pairs", n_pairs, 1, 10**4)
    taus = _checked_taus(taus)
    increasing, position = np.unique(taus, return_inverse=True)
    with _opened(X, y, bounds, sample_weight, groups) as (problem, names):
        halves = problem.dependence.halves(n_pairs, np.random.default_rng(random_state))
    size = min(at_once(_numbers_in_use(problem.data)) or _HALVES_IN_TURN, len(halves))
    n_rows = min(padded_size(int(halves.sum(1).max())), halves.shape[1])

    def count_selections(first: int) -> np.ndarray:
        stack = halves[first : first + size]
        members = pad(stack, size, stack[0])
        rows = np.argsort(~members, axis=1, kind="stable")[:, :n_rows]
        weights = problem.weights[rows] * np.take_along_axis(members, rows, 1)
        paths = compute(_paths_of_samples, problem.data, rows, weights, increasing, heavy=True)
        return (paths[: len(stack)] > 0).sum(0)

    counts = run_jobs(count_selections, range(0, len(halves), size), "Half-samples")
    shares = np.sum(counts, axis=0) / len(halves)
    return pd.DataFrame(shares[position], pd.Index(taus, name="tau"), names)
