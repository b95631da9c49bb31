"""The compiled loop: many starts of an algorithm, of which the hopeless are dropped early."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, PyTree

from sda_jax.core.solvers.algorithm import (
    Algorithm,
    Limits,
    Runs,
    advance,
    begin,
    end,
    highest,
    statistics_of,
    trials_of,
)

UNLIMITED = 2**30


class Stage(NamedTuple):
    """A stage of a race, in which the best `n_starts` go on to `n_steps` steps in all."""

    n_starts: int
    n_steps: int


class Schedule(NamedTuple):
    """How many starts take their steps `at_once`, and the `stages` of their race.

    After the stages, the best `at_once` run to their end, and others follow if one of them could
    still win. Without stages, all run to their end.
    """

    at_once: int = UNLIMITED
    stages: tuple[Stage, ...] = ()


def _in_equal_stacks(function: Callable[[Runs], Runs], runs: Runs, size: int) -> Runs:
    """Apply a function to `size` runs at a time. Runs that are set aside fill the last stack."""
    count = len(runs.score)
    if count % size:
        rows = jnp.arange(count + -count % size)
        runs = runs.take(rows % count).only(rows < count)
    stacks = jax.tree.map(lambda leaf: leaf.reshape(-1, size, *leaf.shape[1:]), runs)
    found = lax.map(function, stacks)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:count], found)


def step_until(
    algorithm: Algorithm, runs: Runs, statistics: Callable[[PyTree], PyTree], limits: Limits
) -> Runs:
    """Take steps until all runs are finished. `statistics` sums their trials' over all units."""

    def step(runs: Runs) -> Runs:
        return advance(algorithm, runs, statistics(trials_of(algorithm, runs)), limits)

    return lax.while_loop(lambda runs: runs.unfinished(limits.max_iter).any(), step, runs)


def race[Parameters](
    algorithm: Algorithm,
    starts: Runs[Parameters],
    units: PyTree,
    weights: Float[Array, " n"],
    limits: Limits,
    schedule: Schedule,
) -> Runs[Parameters]:
    """Run an algorithm from each start that is not set aside, on units that are all at hand.

    All stages share one compiled step, whose memory is that of the starts that run at once.
    """

    def run_until(runs: Runs, n_steps: Array | int) -> Runs:
        own = limits._replace(max_iter=jnp.minimum(n_steps, limits.max_iter))
        return step_until(algorithm, runs, partial(statistics_of, units, weights, algorithm), own)

    def run_to_end(some: Runs) -> Runs:
        return end(algorithm, run_until(begin(algorithm, some), UNLIMITED))

    count = len(starts.score)
    at_once = min(schedule.at_once, count)
    if at_once == count:
        return run_to_end(starts)
    if not schedule.stages:
        return _in_equal_stacks(run_to_end, starts, at_once)
    steps_by_turn = [
        stage.n_steps
        for stage in schedule.stages
        for _ in range(0, min(stage.n_starts, count), at_once)
    ]

    def take_turn(carry: tuple[Runs, Int[Array, ""]]) -> tuple[Runs, Int[Array, ""]]:
        runs, turn = carry
        n_steps = jnp.array([*steps_by_turn, UNLIMITED])[jnp.minimum(turn, len(steps_by_turn))]
        waiting = runs.unfinished(jnp.minimum(n_steps, limits.max_iter))
        rank = jnp.maximum(runs.score, jnp.finfo(runs.score.dtype).min)
        chosen = highest(jnp.where(waiting, rank, jnp.nan), at_once)
        ended = run_until(runs.take(chosen), n_steps)
        return jax.tree.map(lambda old, new: old.at[chosen].set(new), runs, ended), turn + 1

    def undecided(carry: tuple[Runs, Int[Array, ""]]) -> Array:
        runs, turn = carry
        going = runs.unfinished(limits.max_iter)
        return going.any() & ((turn <= len(steps_by_turn)) | going[highest(runs.score, 1)[0]])

    return end(
        algorithm, lax.while_loop(undecided, take_turn, (begin(algorithm, starts), jnp.array(0)))[0]
    )
