"""The compiled loop: many starts of an algorithm, of which the hopeless are dropped early."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, PyTree

from sda_jax.core.solvers.algorithm import (
    Algorithm,
    Limits,
    Parameters,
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
    still win. By default there is one stage, in which all run to their end.
    """

    at_once: int = UNLIMITED
    stages: tuple[Stage, ...] = (Stage(UNLIMITED, UNLIMITED),)


def race(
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

        def step(runs: Runs) -> Runs:
            statistics = statistics_of(units, weights, algorithm, trials_of(algorithm, runs))
            return advance(algorithm, runs, statistics, own)

        return lax.while_loop(lambda runs: runs.unfinished(own.max_iter).any(), step, runs)

    count, runs = len(starts.score), begin(algorithm, starts)
    at_once = min(schedule.at_once, count)
    if at_once == count and all(stage.n_starts >= count for stage in schedule.stages):
        return end(algorithm, run_until(runs, UNLIMITED))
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

    return end(algorithm, lax.while_loop(undecided, take_turn, (runs, jnp.array(0)))[0])
