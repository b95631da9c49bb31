"""The one search over starts: draw them, race them on a sample, and finish the best on all units.

It is written against a `Loop`, and so runs both inside a compiled function and in passes over
units that are stored, sharded or in other processes. A `Strategy` holds what differs between fits.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, PyTree

from sda_jax.core.numerics import tree_where
from sda_jax.core.solvers.algorithm import Limits, Runs
from sda_jax.core.solvers.loops import Loop, Progress, Seed
from sda_jax.core.solvers.racing import Schedule
from sda_jax.core.solvers.strategy import MovingStrategy, Strategy
from sda_jax.core.solvers.strays import Strays, merge_strays

# A second sample pays only if the table has this many times its units.
LEAST_SAVING = 4
# In a contest, all finalists take a few steps, and only the best of them go on.
TRIAL_STEPS, CONTENDERS = 8, 3


def search[Data, Parameters](
    strategy: Strategy[Data, Parameters], loop: Loop, seed: Seed
) -> Runs[Parameters]:
    """Search for the highest score from many starts, and give the runs that were finished."""
    if loop.n_units <= strategy.sizes.most_unsampled:
        return loop.explore(strategy, seed, sampled=False)
    return finish(strategy, loop, shortlist(strategy, loop, seed))


def shortlist[Data, Parameters](
    strategy: Strategy[Data, Parameters], loop: Loop, seed: Seed
) -> Runs[Parameters]:
    """Find on samples the few starts that are worth finishing on all units."""
    finalists, size = loop.explore(strategy, seed, sampled=True), strategy.sizes.contest
    if size is None:
        return finalists
    if loop.n_units > LEAST_SAVING * size:
        loop = loop.thinned(size, strategy.remoteness)
    if len(finalists.score) > CONTENDERS:
        limits = Limits(TRIAL_STEPS)
        finalists = loop.call(_contenders, loop.run(strategy.rough, finalists, limits, Schedule()))
    runs = loop.run(strategy.rough, finalists, Limits(strategy.max_iter), Schedule())
    return loop.call(_best_alone, runs)


def finish[Parameters, Data](
    strategy: Strategy[Data, Parameters], loop: Loop, starts: Runs[Parameters]
) -> Runs[Parameters]:
    """Run some starts on all units, and then make any moves for as long as they gain."""
    algorithm, schedule = strategy.algorithm, strategy.finishing
    if not isinstance(strategy, MovingStrategy):
        return loop.run(algorithm, starts, Limits(strategy.max_iter), schedule)
    patience = strategy.patience

    def attempt(progress: Progress) -> Progress:
        limits = Limits(strategy.max_iter, progress.to_beat, patience)
        runs = loop.run(algorithm, progress.starts, limits, schedule)
        strays = loop.total(_strays_of_winner, strategy, runs, merge=merge_strays)
        return loop.call(_after_attempt, strategy, progress, runs, strays)

    return loop.repeat(attempt, loop.call(_before_attempts, starts)).best


def _contenders(runs: Runs) -> Runs:
    return runs.best(CONTENDERS)


def _best_alone(runs: Runs) -> Runs:
    return runs.best(1)


def _strays_of_winner(
    units: PyTree, weights: Float[Array, " n"], strategy: MovingStrategy, runs: Runs
) -> Strays:
    return strategy.strays(runs.winner().parameters, units, weights)


def _before_attempts(starts: Runs) -> Progress:
    to_beat = jnp.array(-jnp.inf, starts.score.dtype)
    return Progress(starts, starts, to_beat, jnp.zeros((), int), ~jnp.isnan(starts.score).all())


def _after_attempt(
    strategy: MovingStrategy, progress: Progress, runs: Runs, strays: Strays
) -> Progress:
    """Keep an attempt's runs if they are the first or better, and prepare the next move."""
    winner = runs.winner()
    better = winner.score > progress.to_beat
    move = strategy.moved(winner.parameters, strays)
    # A move is rare. As the only live start of a whole stack it needs no compiled code of its own.
    moved = winner._replace(parameters=move.parameters)
    starts = jax.tree.map(lambda one, stack: jnp.broadcast_to(one, stack.shape), moved, runs)
    return Progress(
        best=tree_where(better | (progress.n_moves == 0), runs, progress.best),
        starts=starts.only(jnp.arange(len(runs.score)) == 0),
        to_beat=winner.score + strategy.least_gain,
        n_moves=progress.n_moves + 1,
        going=better & winner.converged & move.promising & (progress.n_moves < strategy.most_moves),
    )
