"""The derivatives of any algorithm's result, from the fixed point that it has reached.

If a step takes θ to F(θ, data), a result has θ = F(θ, data), and so dθ = J·dθ + ∂F·d(data), where
J is the derivative of F in θ. The search itself is never differentiated.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Float, PyTree

from sda_jax.core.numerics import standard_promotion
from sda_jax.core.solvers.algorithm import Algorithm, Runs

Vector = Float[Array, " m"]
# A fit whose series needs more terms than this has no stable fixed point, and gets NaN.
MOST_TERMS = 50_000


def at_fixed_point[Parameters](
    run: Runs[Parameters], algorithm: Algorithm, units: PyTree, weights: Float[Array, " n"]
) -> Runs[Parameters]:
    """Give the parameters and score of a finished run their derivatives in the other arguments.

    Run the search on `stop_gradient` of those.
    """
    parameters, score = _fixed(run.parameters, run.score, (algorithm, units, weights))
    return run._replace(parameters=parameters, score=score)


@jax.custom_jvp
def _fixed(parameters: PyTree, score: Array, problem: PyTree) -> tuple[PyTree, Array]:
    return parameters, score


@_fixed.defjvp
@standard_promotion()
def _fixed_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    (parameters, score), problem, change = _fixed(*primals), primals[-1], tangents[-1]
    point, unravel = ravel_pytree(_floats_of(parameters))

    def step(point: Vector, problem: PyTree) -> tuple[Vector, Array]:
        algorithm, units, weights = problem
        following, score = algorithm.step(_joined(parameters, unravel(point)), units, weights)
        return ravel_pytree(_floats_of(following))[0], score

    _, (push, rise) = jax.jvp(lambda problem: step(point, problem), (problem,), (change,))
    _, linear = jax.linearize(lambda point: step(point, problem), point)
    move = lax.custom_linear_solve(lambda x: x - linear(x)[0], push, _by_series, _by_series)
    unmoved = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, jax.dtypes.float0), parameters)
    return (parameters, score), (_joined(unmoved, unravel(move)), rise + linear(move)[1])


def _floats_of(tree: PyTree) -> PyTree:
    """A pytree with None in place of the leaves that have no derivative."""
    return jax.tree.map(lambda x: x if jnp.issubdtype(x.dtype, jnp.floating) else None, tree)


def _joined(tree: PyTree, floats: PyTree) -> PyTree:
    """A pytree with its leaves replaced by those of `floats` that are not None."""
    return jax.tree.map(lambda old, new: old if new is None else new, tree, floats)


def _by_series(operator: Callable[[Vector], Vector], push: Vector) -> Vector:
    """Solve (1 − J)·x = push as push + J·push + …, given the `operator` 1 − J.

    The series converges as the algorithm itself does, whatever the parameters' scales are.
    """
    tolerance = jnp.finfo(push.dtype).eps ** 0.75

    def unsettled(total: Vector, term: Vector) -> Array:
        return jnp.abs(term).max() > tolerance * jnp.abs(total).max()

    def add_term(state: tuple[Vector, Vector, Array]) -> tuple[Vector, Vector, Array]:
        total, term, count = state
        term -= operator(term)
        return total + term, term, count + 1

    def going(state: tuple[Vector, Vector, Array]) -> Array:
        total, term, count = state
        return unsettled(total, term) & (count < MOST_TERMS)

    total, term, _ = lax.while_loop(going, add_term, (push, push, jnp.array(0)))
    return jnp.where(unsettled(total, term), jnp.nan, total)
