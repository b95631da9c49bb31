"""EM for one mixture, in passes over units that may be stored, sharded or in other processes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from sda_jax import core
from sda_jax.core.likelihoods import TRIAL_STEPS, least_likely, too_small, toward_strays
from sda_jax.core.numerics import Leaf, divide
from sda_jax.core.solvers import Strays, merge_strays
from sda_jax.models.interval.fitting import FitOptions
from sda_jax.models.interval.mixture.rounding import Rounded
from sda_jax.models.interval.problem import Problem
from sda_jax.runtime import compute, iterate

Keep = Callable[[core.Mixture], None]


class Model(NamedTuple):
    """A mixture's number of components, the mask of its covariances, and whether they are one."""

    n_components: int
    mask: Leaf
    pooled: Leaf


class Step(NamedTuple):
    """The mixture that was last `scored`, the next, and whether a component was too `small`."""

    scored: core.Mixture
    following: core.Mixture
    small: Leaf
    n_iter: int


def _e_step(
    data: tuple, weights: Array, mixture: core.Mixture, floor: Array, pattern: core.Pattern | None
) -> core.MixtureStatistics:
    return core.e_step(mixture, data[0], weights, floor, pattern)


def _m_step(
    mixture: core.Mixture,
    found: core.MixtureStatistics,
    model: Model,
    rounded: Rounded | None,
    pattern: core.Pattern | None,
) -> tuple[core.Mixture, Array]:
    if rounded is not None:  # a sample is enough for each component's mean gaps
        some = core.e_step(mixture, rounded.y, rounded.weights, 0.0, pattern, rounded.gaps)
        assert some.gaps is not None
        counts = some.products[:, 0, :1]
        overall = some.gaps.sum(0) / counts.sum()  # for a component that the sample misses
        mean_gaps = jnp.where(some.sizes[:, None] > 0.5, divide(some.gaps, counts), overall)
        found = found._replace(gaps=mean_gaps * found.products[:, 0, :1])
    real = jnp.arange(len(mixture.weights)) < model.n_components
    small = too_small(found, real, model.mask, model.pooled)
    return core.m_step(mixture, found, model.mask, model.pooled, pattern), small


def _strays(
    data: tuple, weights: Array, mixture: core.Mixture, pattern: core.Pattern | None
) -> Strays:
    return least_likely(mixture, data[0], weights, pattern)


@dataclass(frozen=True)
class EM:
    """The fit of one `model` to a `problem`. If that is `rounded`, its variances have a floor."""

    problem: Problem
    model: Model
    pattern: core.Pattern | None
    search: FitOptions
    rounded: Rounded | None = None

    def step(self, mixture: core.Mixture) -> tuple[core.Mixture, bool, float]:
        """The next mixture, whether a component is too small, and the likelihood or else NaN."""
        problem, pattern = self.problem, self.pattern
        found = problem.passes.total(_e_step, mixture, problem.resolution, pattern=pattern)
        following, small = compute(
            _m_step, mixture, found, self.model, self.rounded, pattern=pattern
        )
        return following, small, np.nan if small else found.log_likelihood

    def converged(
        self, start: core.Mixture, keep: Keep | None = None, to_beat: float = -np.inf
    ) -> core.MixtureFit:
        """Steps from `start`, which fail if they are short of `to_beat` after a trial.

        `keep` gets each mixture that beats it.
        """
        problem, search = self.problem, self.search

        def advance(state: Step) -> tuple[Step, float]:
            following, small, score = self.step(state.following)
            if keep and score > to_beat:
                keep(state.following)
            beaten = state.n_iter >= TRIAL_STEPS and score < to_beat
            return Step(state.following, following, small, state.n_iter + 1), (
                np.nan if beaten else score
            )

        title = "EM" if search.progress else None
        limits = search.max_iter + 1, self._tolerance(), problem.where.processes, title
        end, score, converged, n_iter = iterate(advance, Step(start, start, False, 0), *limits)
        failures = int(np.isnan(score) and not end.small), int(end.small)
        return core.MixtureFit(end.scored, score, converged, n_iter - 1, *failures)  # type: ignore[arg-type]

    def _tolerance(self) -> float:
        problem = self.problem
        total = problem.where.processes.summed(problem.weights.sum())
        return problem.where.tolerance(self.search.tol) * float(total)

    def with_moves(self, start: core.Mixture, keep: Keep) -> core.MixtureFit:
        """As `converged`. Components then move to small clusters that a sample has missed."""
        problem, (n_components, mask, pooled) = self.problem, self.model
        best = self.converged(start, keep)
        for _ in range(n_components - 1):
            if not best.converged:
                break
            strays = problem.passes.total(
                _strays, best.mixture, merge=merge_strays, pattern=self.pattern
            )
            move = compute(toward_strays, best.mixture, strays, float(problem.n), mask, pooled)
            moved, promising = problem.where.processes.first(move)
            if not promising:
                break
            to_beat = float(best.log_likelihood) + self._tolerance()
            found = self.converged(moved, keep, to_beat)
            if not found.log_likelihood > to_beat:
                break
            best = found
        return best
