"""Skew-Normal fits to many units: starts on a sample, and Newton steps in passes over all."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sda_jax.core.likelihoods import (
    FINAL_DAMPING,
    FINISHED_STARTS,
    SCREENED_UNITS,
    Observations,
    Plan,
    SkewNormalFit,
    Whitening,
    design_sums,
    expansion_from,
    fit_at,
    highest,
    least_squares,
    parameters,
    point_of,
    raw_sums,
    screen,
    slope_at,
    third_moments,
    tilt_sums,
    whitening_from,
)
from sda_jax.core.numerics import over_blocks
from sda_jax.core.solvers import Ascent, Climb, newton_end, newton_start, newton_step
from sda_jax.models.interval.fitting import FitOptions
from sda_jax.models.interval.problem import Problem
from sda_jax.runtime import compute, with_progress

# A pilot only has to tell a close contest from a hopeless one.
PILOT_STEPS = 12


def data_of(y: Any, groups: Any, n_groups: int) -> Observations:
    """The design of one mean for each group."""
    ones = jnp.ones((len(y), 1), y.dtype)
    return Observations(
        y, ones if groups is None else jax.nn.one_hot(groups, n_groups, dtype=y.dtype)
    )


def _sums(data: Any, weights: Any, *args: Any, of: Callable[..., Any], n_groups: int) -> Any:
    return over_blocks(lambda x, w: of(data_of(x[0], x[1], n_groups), w, *args), data, weights)


def _screen(
    frame: Whitening, sample: Any, third: Any, plan: Plan, seed: Any, start: Any, n_init: int
) -> Any:
    data = data_of(sample[0], sample[1], len(frame.gaussian.mean))
    return screen(frame, data, third, plan, jax.random.key(seed), start, n_init)


def _set_out(point: Any, frame: Whitening) -> tuple[Climb, Any]:
    return newton_start(point, FINAL_DAMPING), slope_at(point, frame)


def _advance(climb: Climb, frame: Whitening, sums: Any, count: Any, plan: Plan, eps: Any) -> Any:
    """The next state, the slope at its trial, and the ascent and parameters if it ends there."""
    expansion = expansion_from(climb.trial, frame, sums, count, plan.strength)
    climb = newton_step(climb, expansion, plan.tol, eps)
    return climb, slope_at(climb.trial, frame), newton_end(climb), parameters(climb.best.x, frame)


def _best(found: Ascent, frame: Whitening, count: Any, plan: Plan) -> SkewNormalFit:
    return fit_at(highest(found, frame, plan), frame, count, plan.strength)


class SkewPasses:
    """The steps of `core.fit_skew_normal`, with each sum over the units as a pass.

    A start is the `(cholesky, a)` of another fit, or its `(cholesky, a, mean)` to continue it.
    """

    def __init__(self, problem: Problem, search: FitOptions) -> None:
        self._problem, self._search, self._processes = problem, search, problem.where.processes
        cross = self._total(design_sums)
        self._count = np.trace(cross[:, -problem.n_groups :])
        self._regression = compute(least_squares, cross / self._count)
        self._sums = self._total(raw_sums, self._regression[0])
        self._eps = float(np.finfo(problem.where.dtype).eps)
        tol = max(search.tol / self._count, 8 * self._eps)
        strength = np.float64(search.strength / self._count)
        self._plan = Plan(strength, np.float64(tol), int(search.max_iter))  # type: ignore[arg-type]

    def _total(self, of: Callable[..., Any], *args: Any) -> Any:
        return self._problem.passes.total(_sums, *args, of=of, n_groups=self._problem.n_groups)

    @cached_property
    def _sample(self) -> tuple[Any, Any]:
        sample = self._problem.sample(SCREENED_UNITS)
        return sample.y, sample.groups

    def _frame(self, configuration: str) -> Whitening:
        return compute(
            whitening_from, *self._regression, self._sums, self._problem.mask(configuration)
        )

    def _screened(self, frame: Whitening, third: Any, plan: Plan, start: Any) -> Any:
        search, d = self._search, len(third)
        arguments = (
            frame,
            self._sample,
            third,
            plan,
            int(search.seed),
            start or (np.eye(d), np.zeros(d)),
        )
        return self._processes.first(compute(_screen, *arguments, heavy=True, n_init=search.n_init))

    def pilot(self, configuration: str) -> float:
        """Roughly the log-likelihood that a sample reaches."""
        frame, plan = self._frame(configuration), self._plan._replace(max_iter=PILOT_STEPS)
        gain = self._screened(frame, np.zeros(len(frame.mask)), plan, None)[2]
        gaussian = self._processes.first(frame.gaussian.log_likelihood) / self._count
        return float(SCREENED_UNITS * (gaussian + gain))

    def _ascend(
        self, frame: Whitening, point: np.ndarray, keep: Callable[[Any, Any], None]
    ) -> Ascent:
        climb, slope = compute(_set_out, point, frame)
        title = "Skew-Normal" if self._search.progress else None
        for _ in with_progress(range(self._search.max_iter), title):
            sums = self._total(tilt_sums, frame.gaussian.mean, slope)
            step = compute(_advance, climb, frame, sums, self._count, self._plan, self._eps)
            climb, slope, end, free = self._processes.first(step)
            keep(end.value, free)
            if end.converged:
                break
        return end

    def fit(self, configuration: str, start: Any, key: Any = None) -> SkewNormalFit:
        """The fit, whose best parameters so far go in the search's memory under any `key`."""
        frame, values = self._frame(configuration), [-np.inf]

        def keep(value: Any, free: Any) -> None:
            if key is not None and value > max(values):
                self._search.memory[key] = free.cholesky, free.a, free.mean
            values.append(value)

        if start is not None and len(start) == 3:
            points = [compute(point_of, frame, *start)]
        else:
            third = self._total(third_moments, frame)
            points, wanted, _ = self._screened(frame, third, self._plan, start)
            points = points[wanted]
        ends = [self._ascend(frame, point, keep) for point in points]
        ends += ends[:1] * (1 + FINISHED_STARTS - len(ends))  # one shape compiles once
        found = jax.tree.map(lambda *leaves: np.stack(leaves), *ends)
        return compute(_best, found, frame, self._count, self._plan)
