"""What an iterative fit consists of, and the one step that every loop repeats.

A step asks the algorithm for a trial, sums its statistics over the units, and updates the state.
Only the sums see the units, so the same algorithm runs compiled, or in passes over files, devices
and processes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Bool, Float, Int, PyTree

from sda_jax.core.numerics import Leaf, add_up, stack_of_one, take_rows, tree_where


class Status(NamedTuple):
    """How a start stands after a step.

    Attributes
    ----------
    score
        What the fit is to raise. It is −inf for a step that does not count, and NaN sets the start
        aside.
    converged
        Whether the start needs no more steps.
    starved
        Whether it is set aside because a part of its model has too few units, and not because it is
        singular.
    """

    score: Float[Array, ""]
    converged: Bool[Array, ""]
    starved: Bool[Array, ""] | bool = False


class Algorithm[Data, Parameters, State, Trial, Statistics](ABC):
    """An iterative fit, as pure functions. A subclass is a pytree that holds its options.

    A step calls `trial`, sums `statistics` over the units, and calls `update`. The methods see one
    start at a time, unless the class `takes_stacks` of them on a first axis.
    """

    takes_stacks: ClassVar[bool] = False

    @abstractmethod
    def start(self, parameters: Parameters) -> State:
        """Give the state from which a fit sets out."""

    @abstractmethod
    def trial(self, state: State) -> Trial:
        """Give what the units are to be evaluated at."""

    @abstractmethod
    def statistics(self, trial: Trial, units: Data, weights: Float[Array, " n"]) -> Statistics:
        """Sum what the update needs over some units. A unit of weight 0 must add nothing."""

    @staticmethod
    def merge(a: Statistics, b: Statistics) -> Statistics:
        """Give the statistics of two sets of units together."""
        return add_up(a, b)

    @abstractmethod
    def update(self, state: State, statistics: Statistics) -> tuple[State, Status]:
        """Take one step, from the statistics of all units."""

    @abstractmethod
    def result(self, state: State) -> Parameters:
        """Give the parameters that a fit has reached."""

    def step(
        self, parameters: Parameters, units: Data, weights: Float[Array, " n"]
    ) -> tuple[Parameters, Float[Array, ""]]:
        """Give the parameters and the score after one plain step. A fit's derivatives use it."""
        state = self.start(parameters)
        state, status = self.update(state, self.statistics(self.trial(state), units, weights))
        return self.following(state), status.score

    def following(self, state: State) -> Parameters:
        """Give the parameters to which the last update leads, if those are not the `result`."""
        return self.result(state)

    def on_stacks[Result](self, method: Callable[..., Result]) -> Callable[..., Result]:
        """Let one of these methods take a stack of starts."""

        def on_each(*stacks: PyTree) -> Result:
            if len(jax.tree.leaves(stacks)[0]) > 1:
                return jax.vmap(method)(*stacks)
            return stack_of_one(method(*take_rows(stacks, 0)))  # which compiles faster

        return method if self.takes_stacks else on_each


class Runs[Parameters](NamedTuple):
    """Several starts of an algorithm, on the first axis.

    The `score` is NaN once a start is set aside. `n_singular` and `n_starved` count the starts
    that were set aside on the way to this one, and itself.
    """

    parameters: Parameters
    score: Float[Array, " starts"]
    converged: Bool[Array, " starts"]
    n_iter: Int[Array, " starts"]
    n_singular: Int[Array, " starts"]
    n_starved: Int[Array, " starts"]

    def take(self, index: Leaf) -> "Runs[Parameters]":
        """Give the starts at `index`."""
        return take_rows(self, index)

    def best(self, count: int) -> "Runs[Parameters]":
        """Give the `count` starts that have the highest scores, in order."""
        return self.take(highest(self.score, count))

    def winner(self) -> "Runs[Parameters]":
        """Give the start that has the highest score, without the first axis."""
        return self.take(highest(self.score, 1)[0])

    def only(self, wanted: Bool[Array, " starts"]) -> "Runs[Parameters]":
        """Set aside all but the `wanted` starts."""
        return self._replace(score=jnp.where(wanted, self.score, jnp.nan))

    def unfinished(self, max_iter: ArrayLike) -> Bool[Array, " starts"]:
        """Tell which starts need another step. It also takes runs that are in NumPy arrays."""
        return ~self.converged & (self.score == self.score) & (self.n_iter < max_iter)


def highest(scores: Float[Array, " starts"], count: int) -> Int[Array, " count"]:
    """Give the positions of the `count` highest scores, of which NaN is the lowest."""
    return lax.top_k(jnp.where(jnp.isnan(scores), -jnp.inf, scores), min(count, len(scores)))[1]


def new_runs[Parameters](starts: Parameters, dtype: DTypeLike = float) -> Runs[Parameters]:
    """Give the runs of a stack of parameters, before their first step."""
    count = len(jax.tree.leaves(starts)[0])
    zeros = jnp.zeros(count, int)
    return Runs(starts, jnp.full(count, -jnp.inf, dtype), zeros > 0, zeros, zeros, zeros)


class Limits(NamedTuple):
    """When to stop a start that has not converged.

    It gets `max_iter` steps. With `to_beat`, it is set aside if its score is still below that
    after `patience` steps.
    """

    max_iter: ArrayLike
    to_beat: ArrayLike | None = None
    patience: ArrayLike = 0


def begin(algorithm: Algorithm, starts: Runs) -> Runs:
    """Turn the parameters of some starts into states that have taken no step."""
    return starts._replace(
        parameters=algorithm.on_stacks(algorithm.start)(starts.parameters),
        score=jnp.where(jnp.isnan(starts.score), starts.score, -jnp.inf),
        converged=jnp.zeros_like(starts.converged),
        n_iter=jnp.zeros_like(starts.n_iter),
    )


def trials_of(algorithm: Algorithm, runs: Runs) -> PyTree:
    """Give the trial of each run that is under way."""
    return algorithm.on_stacks(algorithm.trial)(runs.parameters)


def statistics_of(
    units: PyTree, weights: Float[Array, " n"], algorithm: Algorithm, trials: PyTree
) -> PyTree:
    """Sum the statistics of each trial over some units."""
    return algorithm.on_stacks(lambda trial: algorithm.statistics(trial, units, weights))(trials)


def advance(algorithm: Algorithm, runs: Runs, statistics: PyTree, limits: Limits) -> Runs:
    """Take one step in each unfinished run, of which there must be one, from its statistics."""
    states, status = algorithm.on_stacks(algorithm.update)(runs.parameters, statistics)
    score = status.score
    if limits.to_beat is not None:
        beaten = (runs.n_iter >= limits.patience) & (score < limits.to_beat)
        score = jnp.where(beaten, jnp.nan, score)
    failed, starved = jnp.isnan(status.score), jnp.asarray(status.starved)
    stepped = Runs(
        states,
        score,
        status.converged & ~jnp.isnan(score),
        runs.n_iter + 1,
        runs.n_singular + (failed & ~starved).astype(int),
        runs.n_starved + (failed & starved).astype(int),
    )
    if len(score) == 1:
        return stepped
    return tree_where(runs.unfinished(limits.max_iter), stepped, runs)


def end(algorithm: Algorithm, runs: Runs) -> Runs:
    """Turn the states of some runs back into parameters."""
    return runs._replace(parameters=algorithm.on_stacks(algorithm.result)(runs.parameters))
