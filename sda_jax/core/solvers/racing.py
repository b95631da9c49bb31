"""Many short starts of an iteration, of which the best few are finished."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from sda_jax.core.numerics import tree_where


class Runs(NamedTuple):
    """Starts on the first axis. A `score` is NaN once its start has failed."""

    state: Any
    score: Array
    converged: Array
    n_iter: Array

    def take(self, index: Array | int) -> "Runs":
        """The starts at `index`."""
        return jax.tree.map(lambda leaf: leaf[index], self)

    def best(self, count: int) -> "Runs":
        """The starts that have the highest scores, in order."""
        return self.take(_highest(self.score, count))


def _highest(scores: Array, count: int) -> Array:
    return lax.top_k(jnp.where(jnp.isnan(scores), -jnp.inf, scores), min(count, len(scores)))[1]


def race(
    step: Callable[[Any, Array], tuple[Any, Array]],
    starts: Any,
    max_iter: Array | int,
    tol: Array,
    stages: Sequence[tuple[int, int]] = (),
    lanes: int = 1,
) -> Runs:
    """Iterate `step(states, n_iter) -> (states, scores)` on a few `lanes` of starts at a time.

    In a stage `(count, n_iter)`, the best `count` starts go on to that many steps in all. Then the
    best `lanes` run until they gain at most `tol`, and others follow if one of them could still
    win. A score of NaN ends a start, and −inf is a step that does not count. All stages share one
    compiled `step`, and its memory is that of the lanes alone.
    """
    n = len(jax.tree.leaves(starts)[0])
    lanes = min(lanes, n)
    plan = [until for count, until in stages for _ in range(0, min(count, n), lanes)]

    def unfinished(runs: Runs, until: Array | int) -> Array:
        return ~runs.converged & ~jnp.isnan(runs.score) & (runs.n_iter < until)

    def advance(runs: Runs, until: Array) -> Runs:
        state, score = step(runs.state, runs.n_iter)
        new = Runs(state, score, jnp.abs(score - runs.score) <= tol, runs.n_iter + 1)
        return tree_where(unfinished(runs, until), new, runs)

    def heat(carry: tuple[Runs, Array]) -> tuple[Runs, Array]:
        runs, i = carry
        until = jnp.array([*plan, jnp.iinfo(jnp.int32).max])[jnp.minimum(i, len(plan))]
        until = jnp.minimum(until, max_iter)
        rank = jnp.maximum(runs.score, jnp.finfo(tol.dtype).min)
        chosen = _highest(jnp.where(unfinished(runs, until), rank, jnp.nan), lanes)
        ended = lax.while_loop(
            lambda x: unfinished(x, until).any(), lambda x: advance(x, until), runs.take(chosen)
        )
        return jax.tree.map(lambda a, b: a.at[chosen].set(b), runs, ended), i + 1

    def undecided(carry: tuple[Runs, Array]) -> Array:
        runs, i = carry
        going = unfinished(runs, max_iter)
        return going.any() & ((i <= len(plan)) | going[_highest(runs.score, 1)[0]])

    runs = Runs(starts, jnp.full(n, -jnp.inf, tol.dtype), jnp.zeros(n, bool), jnp.zeros(n, int))
    return lax.while_loop(undecided, heat, (runs, jnp.array(0)))[0]
