"""Skew-Normal fits to one problem: in one compiled call if it is small, and else in passes."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from sda_jax import core
from sda_jax.core.likelihoods import (
    SKEW_SIZES,
    Observations,
    Regression,
    Skewness,
    SkewNewton,
    SkewStrategy,
    best_maximum,
    parameters_at,
    point_of,
    raw_sums,
    skew_fit_of,
    skew_newton,
    third_moments,
    whitening_of,
)
from sda_jax.core.numerics import Leaf, invert_lower, take_rows
from sda_jax.core.solvers import Runs, explore, finish, new_runs
from sda_jax.models.interval.fitting import Fit, FitOptions, each_resample, gaussian_fits
from sda_jax.models.interval.problem import Problem
from sda_jax.runtime import Passes, UnitRows, compute, run_jobs

# A nested model is fitted too, unless its Gaussian fit is behind by this much log-likelihood and by
# one more for each parameter that it lacks. Chance alone puts it behind by a half for each.
HOPELESS = 30
# Up to this many units a search takes less time than optimising its code would.
FEW_UNITS = 64


class _Settings(NamedTuple):
    """The options that need no compiled program of their own."""

    seed: int
    strength: float
    max_iter: int
    tol: float


class _Moments(NamedTuple):
    """The `raw_sums` of all units, and their `third_moments` under each of some masks."""

    sums: Float[Leaf, "d+m+1 d+m+1"]
    third: Float[Leaf, "masks d"]


class _Shortlist(NamedTuple):
    """A configuration's strategy, and the starts that it is to finish on all units."""

    strategy: SkewStrategy
    starts: Runs


def _observations(rows: UnitRows, n_groups: int) -> Observations:
    """Give units the design of one mean for each group."""
    y, groups = rows
    if groups is None:
        return Observations(y, jnp.ones((len(y), 1), y.dtype))
    return Observations(y, jax.nn.one_hot(groups, n_groups, dtype=y.dtype))


def _with_moments(found: core.SkewNormalFit) -> Fit:
    _, covariance, skewness = core.free_to_centered(found.mean, found.cholesky, found.a)
    return Fit(**found._asdict(), covariance=covariance, skewness=skewness)


def _settings(options: FitOptions) -> _Settings:
    return _Settings(int(options.seed), options.strength, int(options.max_iter), float(options.tol))


def _no_start(d: int) -> Skewness:
    """Give a start without skewness, which is none. It spares a program with no place for one."""
    return Skewness(np.eye(d), np.zeros(d))


def _fit_at_once(
    rows: UnitRows,
    weights: Array,
    mask: Array,
    start: Skewness,
    settings: _Settings,
    n_groups: int,
    n_init: int | None,
) -> Fit:
    def fit(rows: UnitRows) -> Fit:
        y, design = _observations(rows, n_groups)
        found = core.fit_skew_normal(
            y,
            weights,
            mask,
            design,
            key=jax.random.key(settings.seed),
            n_init=n_init,
            penalized=settings.strength,
            max_iter=settings.max_iter,
            tol=settings.tol,
            start=start,
        )
        return _with_moments(found)

    return each_resample(fit, rows)


def _moments(units: Observations, weights: Array, means: Array, choleskys: Array) -> _Moments:
    def third(cholesky: Array) -> Array:
        return third_moments(units, weights, means, invert_lower(cholesky))

    return _Moments(raw_sums(units, weights, means), lax.map(third, choleskys))


def _shortlists(
    sample: UnitRows,
    weights: Array,
    means: Array,
    moments: _Moments,
    masks: Array,
    starts: Skewness,
    settings: _Settings,
    eps: float,
    n_init: int | None,
) -> list[_Shortlist]:
    """Search a sample under each mask. Starts that have a mean are to be finished as they are."""
    regression, units = Regression(means, moments.sums), _observations(sample, len(means))

    def under(each: tuple[Array, Array, Skewness]) -> _Shortlist:
        mask, third, start = each
        whitening = whitening_of(regression, mask)
        algorithm = skew_newton(whitening, settings.strength, settings.tol, eps)
        strategy = SkewStrategy(algorithm, settings.max_iter, third, start, n_init)
        if start.mean is not None:
            return _Shortlist(strategy, new_runs(point_of(whitening, *start)[None]))
        return _Shortlist(strategy, explore(strategy, units, weights, settings.seed, sampled=True))

    found = lax.map(under, (masks, moments.third, starts))
    return [take_rows(found, i) for i in range(len(masks))]


def _best_fits(finished: list[tuple[Runs, SkewNewton]]) -> list[Fit]:
    def best_fit(each: tuple[Runs, SkewNewton]) -> Fit:
        runs, algorithm = each
        return _with_moments(skew_fit_of(best_maximum(runs, algorithm), algorithm))

    found = lax.map(best_fit, jax.tree.map(lambda *leaves: jnp.stack(leaves), *finished))
    return [take_rows(found, i) for i in range(len(finished))]


class SkewFitter:
    """Fits one problem under any configurations, from its `gaussians` if they are at hand."""

    def __init__(self, problem: Problem, gaussians: dict[str, Fit] | None = None) -> None:
        self._problem, self._known = problem, gaussians
        self._large = problem.n_units > SKEW_SIZES.most_unsampled and not problem.stacked
        self._few = problem if self._large or problem.in_memory else problem.collected()

    def contends(self, smaller: str, larger: str, options: FitOptions) -> bool:
        """Tell whether a nested configuration could beat what the search finds in a larger one."""
        if options.n_init is not None and not self._large:  # few starts may miss by any amount
            return True
        count = partial(self._problem.n_parameters, "gaussian")
        gap = self._gaussians[larger].log_likelihood - self._gaussians[smaller].log_likelihood
        return bool(gap < HOPELESS + count(larger) - count(smaller))

    def fit(self, names: Sequence[str], options: FitOptions, scope: str) -> dict[str, Fit]:
        """Fit some configurations. Each goes on from what the memory has under this `scope`."""
        memory, d = options.memory, self._problem.width
        known = [x for x in names if (scope, x) in memory and memory[scope, x].a.any()]
        fits = self._from({x: memory[scope, x] for x in known}, replace(options, n_init=1), scope)
        fits |= self._from({x: _no_start(d) for x in names if x not in known}, options, scope)
        return {name: fits[name] for name in names}

    def fit_one(self, name: str, options: FitOptions, rival: Fit | None) -> Fit:
        """Fit one configuration, with the skewness of any `rival` as a start."""
        d = self._problem.width
        start = _no_start(d) if rival is None else Skewness(rival.cholesky, rival.a)
        return self._from({name: start}, options, None)[name]

    @cached_property
    def _gaussians(self) -> dict[str, Fit]:
        return self._known or gaussian_fits(self._problem)

    @cached_property
    def _sample(self) -> Problem:
        return self._problem.sample(SKEW_SIZES.sample)

    def _from(
        self, starts: dict[str, Skewness], options: FitOptions, scope: str | None
    ) -> dict[str, Fit]:
        """Fit each configuration that has a start."""
        if not starts:
            return {}
        if self._large:
            fits = self._in_passes(starts, options, scope)
        else:
            job, threaded = partial(self._at_once, options=options), self._problem.threaded
            fits = run_jobs(job, list(starts.items()), threaded=threaded)
        return {
            name: fit._replace(strength=options.strength)
            for name, fit in zip(starts, self._problem.agreed(fits), strict=True)
        }

    def _at_once(self, job: tuple[str, Skewness], options: FitOptions) -> Fit:
        few, (name, start) = self._few, job
        return compute(
            _fit_at_once,
            UnitRows(few.values, few.groups),
            few.weights,
            few.mask(name),
            start,
            _settings(options),
            heavy=few.weights.size > FEW_UNITS or few.stacked,
            n_groups=few.n_groups,
            n_init=options.n_init,
        )

    def _in_passes(
        self, starts: dict[str, Skewness], options: FitOptions, scope: str | None
    ) -> list[Fit]:
        """Fit many units. If that is stopped, the best parameters go in the memory."""
        passes = Passes(self._problem, _observations, "Skew-Normal" if options.progress else None)
        shortlists = dict(zip(starts, self._shortlists(passes, starts, options), strict=True))
        latest = {name: deque[np.ndarray](maxlen=1) for name in starts}
        try:
            finished = [
                (
                    finish(strategy, replace(passes, keep=latest[name].append), some),
                    strategy.algorithm,
                )
                for name, (strategy, some) in shortlists.items()
            ]
        except KeyboardInterrupt:
            for name, (strategy, _) in shortlists.items():
                if scope is not None and latest[name]:
                    whitening = strategy.algorithm.whitening
                    mean, cholesky, a = compute(parameters_at, latest[name][0], whitening)
                    options.memory[scope, name] = Skewness(cholesky, a, mean)
            raise
        return compute(_best_fits, finished)

    def _shortlists(
        self, passes: Passes, starts: dict[str, Skewness], options: FitOptions
    ) -> list[_Shortlist]:
        """Find the finalists of all configurations, in one pass and one call."""
        problem, sample = self._problem, self._sample
        gaussians = [self._gaussians[name] for name in starts]
        means, choleskys = gaussians[0].mean, np.stack([fit.cholesky for fit in gaussians])
        found = compute(
            _shortlists,
            UnitRows(sample.values, sample.groups),
            sample.weights,
            means,
            passes.total(_moments, means, choleskys),
            np.stack([problem.mask(name) for name in starts]),
            jax.tree.map(lambda *leaves: np.stack(leaves), *starts.values()),
            _settings(options),
            eps=float(np.finfo(problem.dtype).eps),
            n_init=options.n_init,
        )
        return problem.agreed(found)
