"""Skew-Normal fits to one problem: in one compiled call if it is small, and else in passes."""

from collections import deque
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sda_jax import core
from sda_jax.core.likelihoods import (
    SKEW_SIZES,
    Observations,
    Regression,
    Skewness,
    SkewNewton,
    SkewStrategy,
    Whitening,
    best_maximum,
    gaussian_regression,
    parameters_at,
    point_of,
    skew_fit_of,
    skew_newton,
    third_moments,
    whitening_of,
)
from sda_jax.core.solvers import Runs, finish, new_runs, search
from sda_jax.models.interval.fitting import Fit, FitOptions, each_resample
from sda_jax.models.interval.problem import Problem
from sda_jax.runtime import Passes, Sample, UnitRows, compute, held_sample

# A pilot only has to tell a close contest from a hopeless one.
PILOT_STEPS = 12


def _observations(rows: UnitRows, n_groups: int) -> Observations:
    """Give units the design of one mean for each group."""
    y, groups = rows
    if groups is None:
        return Observations(y, jnp.ones((len(y), 1), y.dtype))
    return Observations(y, jax.nn.one_hot(groups, n_groups, dtype=y.dtype))


def _with_moments(found: core.SkewNormalFit) -> Fit:
    _, covariance, skewness = core.free_to_centered(found.mean, found.cholesky, found.a)
    return Fit(**found._asdict(), covariance=covariance, skewness=skewness)


def _fit_at_once(
    rows: UnitRows,
    weights: Array,
    mask: Array,
    seed: Array,
    options: dict,
    n_groups: int,
    n_init: int,
) -> Fit:
    def fit(rows: UnitRows) -> Fit:
        y, design = _observations(rows, n_groups)
        key = jax.random.key(seed)
        return _with_moments(
            core.fit_skew_normal(y, weights, mask, design, key=key, n_init=n_init, **options)
        )

    return each_resample(fit, rows)


def _algorithm(
    regression: Regression, mask: Array, strength: Array, tol: Array, eps: float
) -> SkewNewton:
    return skew_newton(whitening_of(regression, mask), strength, tol, eps)


def _start_at(whitening: Whitening, start: Skewness) -> Runs:
    return new_runs(point_of(whitening, *start)[None])


def _best_fit(runs: Runs, algorithm: SkewNewton) -> Fit:
    return _with_moments(skew_fit_of(best_maximum(runs, algorithm), algorithm))


class SkewFitter:
    """Fits one problem under any configuration. The fits share their regression and sample."""

    def __init__(self, problem: Problem, options: FitOptions) -> None:
        self._problem, self._options = problem, options
        self._large = problem.n_units > SKEW_SIZES.most_unsampled and not problem.stacked
        self._few = problem if self._large or problem.in_memory else problem.collected()
        self._pilots: dict[str, float] = {}
        # Whether fits under several configurations may run side by side.
        self.threaded = not self._large and problem.threaded

    def fit(self, configuration: str, rival: Fit | None, key: Hashable = None) -> Fit:
        """Go on from what the memory has under `key`, or search with the `rival` as one start."""
        options, d = self._options, self._problem.width
        # A start without skewness is none, and spares a program that has no place for one.
        start = (
            Skewness(np.eye(d), np.zeros(d)) if rival is None else Skewness(rival.cholesky, rival.a)
        )
        if key in options.memory and options.memory[key].a.any():
            options, start = replace(options, n_init=1), options.memory[key]
        if self._large:
            found = self._in_passes(configuration, start, key)
        else:
            found = self._at_once(configuration, start, options)
        return self._problem.agreed(found)._replace(strength=options.strength)

    def contends(self, smaller: str, larger: str) -> bool:
        """Tell whether a nested configuration could fit as well. A pilot may put it far behind."""
        chance = 50 + 2 * self._problem.n_parameters("skew_normal", larger)
        return not (self._large and self._pilot(larger) - self._pilot(smaller) > chance)

    def _at_once(self, configuration: str, start: Skewness, options: FitOptions) -> Fit:
        few = self._few
        return compute(
            _fit_at_once,
            UnitRows(few.values, few.groups),
            few.weights,
            few.mask(configuration),
            int(options.seed),
            {
                "start": start,
                "penalized": options.strength,
                "max_iter": int(options.max_iter),
                "tol": float(options.tol),
            },
            # Up to here a fit takes a tenth of a second, and optimising its code over a second.
            heavy=few.weights.size > 256 or few.stacked,
            n_groups=few.n_groups,
            n_init=options.n_init,
        )

    @cached_property
    def _sample(self) -> Sample:
        return held_sample(self._problem.sample(SKEW_SIZES.sample), _observations)

    def _passes(self) -> Passes:
        title = "Skew-Normal" if self._options.progress else None
        return Passes(self._problem, _observations, title, sample=self._sample)

    @cached_property
    def _regression(self) -> Regression:
        return gaussian_regression(self._passes())

    def _strategy(self, configuration: str, rival: Skewness) -> SkewStrategy:
        """Give the strategy for a configuration, without the third moments of all units."""
        problem, options = self._problem, self._options
        mask, eps = problem.mask(configuration), float(np.finfo(problem.dtype).eps)
        algorithm = compute(
            _algorithm, self._regression, mask, options.strength, float(options.tol), eps=eps
        )
        max_iter, no_moments = int(options.max_iter), np.zeros(problem.width)
        return SkewStrategy(problem.agreed(algorithm), max_iter, no_moments, rival, options.n_init)

    def _pilot(self, configuration: str) -> float:
        """Give roughly the log-likelihood that the sample reaches."""
        if configuration not in self._pilots:
            d = self._problem.width
            strategy = self._strategy(configuration, Skewness(np.eye(d), np.zeros(d)))
            runs = self._passes().explore(
                replace(strategy, max_iter=PILOT_STEPS), int(self._options.seed), sampled=True
            )
            whitening = strategy.algorithm.whitening
            each = whitening.gaussian.log_likelihood / whitening.total_weight + np.nanmax(
                runs.score
            )
            self._pilots[configuration] = float(SKEW_SIZES.sample * each)
        return self._pilots[configuration]

    def _in_passes(self, configuration: str, start: Skewness, key: Hashable) -> Fit:
        """Fit many units. If that is stopped, the best parameters go in the memory under `key`."""
        strategy, latest = self._strategy(configuration, start), deque[np.ndarray](maxlen=1)
        passes, whitening = (
            replace(self._passes(), keep=latest.append),
            strategy.algorithm.whitening,
        )
        try:
            if start.mean is not None:
                runs = finish(strategy, passes, compute(_start_at, whitening, start))
            else:
                strategy = replace(strategy, third_moments=passes.total(third_moments, whitening))
                runs = search(strategy, passes, int(self._options.seed))
        except KeyboardInterrupt:
            if key is not None and latest:
                mean, cholesky, a = compute(parameters_at, latest[0], whitening)
                self._options.memory[key] = Skewness(cholesky, a, mean)
            raise
        return compute(_best_fit, runs, strategy.algorithm)
