"""Non-negative least squares, from the Gram matrix."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.numerics import divide, einsum, floats, root, solve, times, unit_weights

GRADIENT_STEPS = 100


class Solution(NamedTuple):
    """A minimiser, whether it meets the KKT conditions, and the iterations taken."""

    x: Float[Array, " m"]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


class _Search(NamedTuple):
    x: Array
    free: Array  # variables that may be positive
    barred: Array  # variables that could not enter at this x, for want of precision
    done: Array
    n_iter: Array


def _solve_on(free: Array, gram: Array, moment: Array) -> Array:
    """An unconstrained minimiser that is zero outside `free`, and for any redundant variables."""
    block = jnp.where(free[:, None] & free[None, :], gram, 0)
    return solve(block, moment, (8 + len(free)) * float(jnp.finfo(gram.dtype).eps))


def _projected_gradient(gram: Array, moment: Array) -> Array:
    """Accelerated projected gradient (FISTA), which finds the support or comes near it."""
    rate = 1 / jnp.maximum(jnp.abs(gram).sum(1).max(), 1)

    def step(state: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], None]:
        x, ahead = state
        new = jnp.maximum(ahead + rate * (moment - times(gram, ahead)), 0)
        return (new, new + k / (k + 3) * (new - x)), None

    zero = jnp.zeros_like(moment)
    return lax.scan(step, (zero, zero), jnp.arange(GRADIENT_STEPS, dtype=gram.dtype))[0][0]


def _active_set(gram: Array, moment: Array, x: Array) -> _Search:
    """Lawson and Hanson's active-set method from `x`, until the KKT conditions hold to rounding."""
    m, eps = len(moment), jnp.finfo(gram.dtype).eps

    def step(s: _Search) -> _Search:
        target = _solve_on(s.free, gram, moment)
        blocking = s.free & (target <= 0)
        room = jnp.where(blocking, divide(s.x, s.x - target), jnp.inf)
        leaving = blocking & (room <= room.min())
        inside = ~blocking.any()
        x = jnp.where(inside, target, s.x + jnp.minimum(room.min(), 1) * (target - s.x))
        x = jnp.where(leaving, 0, jnp.maximum(x, 0))
        admitted = (s.free & (s.x == 0) & (x > 0)).any() & inside
        barred = (s.barred & ~admitted) | (leaving & (s.x == 0))

        noise = 4 * eps * (jnp.abs(moment) + times(jnp.abs(gram), x))
        gain = jnp.where(s.free | barred, 0, moment - times(gram, x) - noise)
        entering = inside & (gain > 0) & (jnp.arange(m) == jnp.argmax(gain))
        free = (s.free & ~leaving) | entering
        return _Search(x, free, barred, inside & ~entering.any(), s.n_iter + 1)

    start = _Search(x, x > 0, jnp.zeros(m, bool), jnp.array(False), jnp.array(0, jnp.int32))
    return lax.while_loop(lambda s: ~s.done & (s.n_iter < 30 + 6 * m), step, start)


@jax.custom_jvp
def _at_optimum(gram: Array, moment: Array, x: Array) -> Array:
    """`x`, with the derivative of the optimum: implicit, from the equations on its support."""
    return x


@_at_optimum.defjvp
def _at_optimum_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    x, (d_gram, d_moment, _) = _at_optimum(*primals), tangents
    return x, _solve_on(x > 0, primals[0], d_moment - times(d_gram, x))


def _scaled(gram: Array, moment: Array) -> tuple[Array, Array, Array]:
    """The problem with a unit diagonal, and the factors that give its solution the true scale."""
    unit = lax.stop_gradient(divide(1, root(jnp.diagonal(gram))))
    return (gram + gram.T) / 2 * unit[:, None] * unit[None, :], moment * unit, unit


def quadratic(gram: Float[Array, "m m"], moment: Float[Array, " m"]) -> Float[Array, " m"]:
    """As `nonnegative_quadratic`, without the constraint. Redundant variables get 0."""
    gram, moment, unit = _scaled(gram, moment)
    return _solve_on(unit > 0, gram, moment) * unit


@jax.jit
def nonnegative_quadratic(gram: Float[Array, "m m"], moment: Float[Array, " m"]) -> Solution:
    """Minimise ½ xᵀ·gram·x − momentᵀ·x over x ≥ 0.

    `gram` is symmetric and positive semi-definite, and may be singular. The problem is scaled to a
    unit diagonal, solved by accelerated projected gradient, and finished on the active set.
    Derivatives are implicit, at the solution.
    """
    gram, moment, unit = _scaled(*floats(gram, moment))
    fixed = lax.stop_gradient((gram, moment))
    found = _active_set(*fixed, _projected_gradient(*fixed))
    finite = jnp.isfinite(gram).all() & jnp.isfinite(moment).all()
    x = jnp.where(finite, _at_optimum(gram, moment, found.x) * unit, jnp.nan)
    return Solution(x, found.done & finite, GRADIENT_STEPS + found.n_iter)


@jax.jit
def nonnegative_least_squares(
    design: Float[Array, "n m"],
    target: Float[Array, " n"],
    weights: Float[Array, " n"] | None = None,
) -> Solution:
    """Minimise Σᵢ weightᵢ (designᵢ·x − targetᵢ)² over x ≥ 0; see `nonnegative_quadratic`."""
    design, target = floats(design, target)
    weighted = unit_weights(weights, len(target), target.dtype)[:, None] * design
    return nonnegative_quadratic(
        einsum("ni,nj->ij", weighted, design), einsum("ni,n->i", weighted, target)
    )
