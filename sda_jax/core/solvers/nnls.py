"""Non-negative least squares, from the Gram matrix."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.numerics import (
    checked,
    divide,
    einsum,
    floats,
    root,
    solve,
    standard_promotion,
    times,
    unit_weights,
)

# The steps of projected gradient that come before the active-set method.
GRADIENT_STEPS = 100


class Solution(NamedTuple):
    """The result of a non-negative least-squares problem.

    Attributes
    ----------
    x
        The minimiser. It is NaN if the problem is not finite.
    converged
        Whether `x` meets the KKT conditions to rounding.
    n_iter
        The number of gradient steps and active-set steps together.
    """

    x: Float[Array, " m"]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


class _ActiveSet(NamedTuple):
    """The state of the active-set method."""

    x: Float[Array, " m"]
    free: Bool[Array, " m"]  # variables that may be positive
    barred: Bool[Array, " m"]  # variables that could not enter at this x, for want of precision
    done: Bool[Array, ""]
    n_iter: Int[Array, ""]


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
    (x, _), _ = lax.scan(step, (zero, zero), jnp.arange(GRADIENT_STEPS, dtype=gram.dtype))
    return x


def _active_set(gram: Array, moment: Array, x: Array) -> _ActiveSet:
    """Lawson and Hanson's active-set method from `x`, until the KKT conditions hold to rounding."""
    m, eps = len(moment), jnp.finfo(gram.dtype).eps

    def step(state: _ActiveSet) -> _ActiveSet:
        # Move towards the minimiser over the free variables, until one of them reaches 0.
        target = _solve_on(state.free, gram, moment)
        blocking = state.free & (target <= 0)
        room = jnp.where(blocking, divide(state.x, state.x - target), jnp.inf)
        leaving = blocking & (room <= room.min())
        inside = ~blocking.any()
        x = jnp.where(inside, target, state.x + jnp.minimum(room.min(), 1) * (target - state.x))
        x = jnp.where(leaving, 0, jnp.maximum(x, 0))
        admitted = (state.free & (state.x == 0) & (x > 0)).any() & inside
        barred = (state.barred & ~admitted) | (leaving & (state.x == 0))

        # At that minimiser, free the variable whose gradient is steepest beyond rounding.
        noise = 4 * eps * (jnp.abs(moment) + times(jnp.abs(gram), x))
        gain = jnp.where(state.free | barred, 0, moment - times(gram, x) - noise)
        entering = inside & (gain > 0) & (jnp.arange(m) == jnp.argmax(gain))
        free = (state.free & ~leaving) | entering
        return _ActiveSet(x, free, barred, inside & ~entering.any(), state.n_iter + 1)

    start = _ActiveSet(
        x,
        free=x > 0,
        barred=jnp.zeros(m, bool),
        done=jnp.array(False),
        n_iter=jnp.array(0, jnp.int32),
    )
    return lax.while_loop(lambda state: ~state.done & (state.n_iter < 30 + 6 * m), step, start)


@jax.custom_jvp
def _at_optimum(gram: Array, moment: Array, x: Array) -> Array:
    """Return `x`, with the implicit derivative of the optimum from the equations on its support."""
    return x


@_at_optimum.defjvp
@standard_promotion()
def _at_optimum_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    (gram, moment, x), (d_gram, d_moment, _) = primals, tangents
    x = _at_optimum(gram, moment, x)
    return x, _solve_on(x > 0, gram, d_moment - times(d_gram, x))


def _scaled(gram: Array, moment: Array) -> tuple[Array, Array, Array]:
    """The problem with a unit diagonal, and the factors that give its solution the true scale."""
    scales = lax.stop_gradient(divide(1, root(jnp.diagonal(gram))))
    return (gram + gram.T) / 2 * scales[:, None] * scales[None, :], moment * scales, scales


def unconstrained_quadratic(
    gram: Float[Array, "m m"], moment: Float[Array, " m"]
) -> Float[Array, " m"]:
    """Minimise ½ xᵀ·gram·x − momentᵀ·x over all x. Redundant variables get 0."""
    gram, moment, scales = _scaled(gram, moment)
    return _solve_on(scales > 0, gram, moment) * scales


@checked
@jax.jit
def nonnegative_quadratic(gram: Float[Array, "m m"], moment: Float[Array, " m"]) -> Solution:
    """Minimise ½ xᵀ·gram·x − momentᵀ·x over x ≥ 0.

    The problem is scaled to a unit diagonal, solved by accelerated projected gradient, and finished
    on the active set. Derivatives are implicit, at the solution.

    Parameters
    ----------
    gram
        A symmetric, positive semi-definite `(m, m)` matrix, which may be singular.
    moment
        The `m` coefficients of the linear term.

    Returns
    -------
    Solution
        The minimiser `x` and the solver's status.
    """
    gram, moment, scales = _scaled(*floats(gram, moment))
    fixed = lax.stop_gradient((gram, moment))
    found = _active_set(*fixed, _projected_gradient(*fixed))
    finite = jnp.isfinite(gram).all() & jnp.isfinite(moment).all()
    x = jnp.where(finite, _at_optimum(gram, moment, found.x) * scales, jnp.nan)
    return Solution(x, found.done & finite, GRADIENT_STEPS + found.n_iter)


@checked
@jax.jit
def nonnegative_least_squares(
    design: Float[Array, "n m"],
    target: Float[Array, " n"],
    weights: Float[Array, " n"] | None = None,
) -> Solution:
    """Minimise Σᵢ weightᵢ (designᵢ·x − targetᵢ)² over x ≥ 0.

    It passes the normal equations to `nonnegative_quadratic`, so derivatives are implicit.

    Parameters
    ----------
    design
        The `(n, m)` predictors, which may be collinear. No intercept is added.
    target
        The `n` responses.
    weights
        The rows' frequencies, equal by default.

    Returns
    -------
    Solution
        The minimiser `x` and the solver's status.
    """
    design, target = floats(design, target)
    weighted = unit_weights(weights, len(target), target.dtype)[:, None] * design
    return nonnegative_quadratic(
        einsum("ni,nj->ij", weighted, design), einsum("ni,n->i", weighted, target)
    )
