"""Starts in rounds, which end when more starts are unlikely to find a better result.

The rule is that of Snyman and Fatti (1987). If some starts have reached the best result, a better
one that attracts as many would be missed with a chance of about 2 to the minus their number.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Int

from sda_jax.core.numerics import stack_of_one, tree_where
from sda_jax.core.solvers.algorithm import Runs


class Rounds[Parameters](NamedTuple):
    """How a search stands after `n_played` rounds.

    The `best` run has no first axis. `n_agreeing` starts have reached its score, and the last
    `n_idle` rounds have not raised it.
    """

    best: Runs[Parameters]
    n_played: Int[Array, ""]
    n_agreeing: Int[Array, ""]
    n_idle: Int[Array, ""]

    def settled(self, enough: ArrayLike) -> Bool[Array, ""]:
        """Tell whether `enough` starts agree on the best result for the search to stop."""
        return self.n_agreeing >= enough


def play_rounds[Parameters](
    play: Callable[[Rounds[Parameters]], Runs[Parameters]],
    more: Callable[[Rounds[Parameters]], Bool[Array, ""]],
    best: Runs[Parameters],
    least_gain: ArrayLike = 0,
    tie: ArrayLike | None = None,
    witnesses: Callable[[Rounds[Parameters]], ArrayLike] = lambda _: True,
) -> Rounds[Parameters]:
    """Play rounds for as long as there are to be `more`, and tell how the search then stands.

    `best` is the run to beat, without a first axis, and may have the score NaN. A run must exceed
    it by `least_gain`. Scores agree within `tie`, which is `least_gain` by default. Only a round's
    `witnesses` count as agreeing: a start that is a variation of the best run proves little.
    """
    tie = least_gain if tie is None else tie

    def next_round(rounds: Rounds[Parameters]) -> Rounds[Parameters]:
        runs, before = play(rounds), rounds.best
        winner, is_first = runs.winner(), jnp.isnan(before.score)
        best = tree_where(is_first | (winner.score > before.score + least_gain), winner, before)
        is_new = is_first | (best.score > before.score + tie)
        agreeing = (runs.score >= best.score - tie) & witnesses(rounds)
        return Rounds(
            best=best._replace(
                n_singular=before.n_singular + runs.n_singular.sum(),
                n_starved=before.n_starved + runs.n_starved.sum(),
            ),
            n_played=rounds.n_played + 1,
            n_agreeing=jnp.where(is_new, 0, rounds.n_agreeing) + agreeing.sum(),
            n_idle=jnp.where(is_new, 0, rounds.n_idle + 1),
        )

    zero = jnp.zeros((), int)
    return lax.while_loop(more, next_round, Rounds(best, zero, zero, zero))


def best_of_rounds[Parameters](
    play: Callable[[Rounds[Parameters]], Runs[Parameters]],
    more: Callable[[Rounds[Parameters]], Bool[Array, ""]],
    best: Runs[Parameters],
    least_gain: ArrayLike = 0,
    tie: ArrayLike | None = None,
    witnesses: Callable[[Rounds[Parameters]], ArrayLike] = lambda _: True,
) -> Runs[Parameters]:
    """Give the best run of `play_rounds`, as a stack of one."""
    return stack_of_one(play_rounds(play, more, best, least_gain, tie, witnesses).best)
