"""Damped Newton steps on a few parameters, for maximising a function that need not be concave."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from sda_jax.core.numerics import solve, tree_where


class Expansion(NamedTuple):
    """A function's value and its first two derivatives at one point."""

    value: Float[Array, ""]
    gradient: Float[Array, " m"]
    hessian: Float[Array, "m m"]


class NewtonState(NamedTuple):
    """The best `point` so far, the function's `expansion` there, and the `step` to try next."""

    point: Float[Array, " m"]
    expansion: Expansion
    damping: Float[Array, ""]
    step: Float[Array, " m"]
    converged: Bool[Array, ""]

    @property
    def trial(self) -> Float[Array, " m"]:
        """The point at which the function is needed next."""
        return self.point + self.step

    @property
    def promise(self) -> Float[Array, ""]:
        """What the step gains in the quadratic model."""
        return (self.step * (self.expansion.gradient + self.damping * self.step)).sum() / 2

    @property
    def result(self) -> Float[Array, " m"]:
        """The best point, moved by the last, short step if the steps have converged."""
        return jnp.where(self.converged & (jnp.abs(self.step).max() < 1e-3), self.trial, self.point)


def _damped_step(expansion: Expansion, damping: Array) -> tuple[Array, Array]:
    """Give the first of rising dampings that makes the model concave, and the step to its top."""
    _, gradient, hessian = expansion
    identity = jnp.eye(len(gradient), dtype=gradient.dtype)

    def raised(attempt: tuple[Array, Array]) -> tuple[Array, Array]:
        damping, _ = attempt
        return 4 * damping, solve(4 * damping * identity - hessian, gradient)

    def failed(attempt: tuple[Array, Array]) -> Array:
        damping, step = attempt
        return ~jnp.isfinite(step).all() & (damping < 1e12)

    return lax.while_loop(failed, raised, (damping / 4, jnp.full_like(gradient, jnp.nan)))


def newton_start(point: Float[Array, " m"], damping: ArrayLike) -> NewtonState:
    """Give the state before the function is known at `point`."""
    zero, flat = jnp.zeros_like(point), jnp.zeros((len(point), len(point)), point.dtype)
    unknown = Expansion(jnp.array(-jnp.inf, point.dtype), zero, flat)
    # The first evaluation always succeeds, and so divides the damping by 5.
    return NewtonState(
        point, unknown, jnp.asarray(5 * damping, point.dtype), zero, jnp.array(False)
    )


def newton_step(
    state: NewtonState, found: Expansion, tol: ArrayLike, eps: Array | float
) -> NewtonState:
    """Give the next state, from the expansion `found` at the trial, whose precision is `eps`.

    The damping adapts as in Levenberg and Marquardt's method. The steps have converged when one
    with little damping promises at most `tol`.
    """
    gained = found.value - state.expansion.value
    better = (gained > -64 * eps) & jnp.isfinite(found.hessian).all()
    as_promised = gained > state.promise / 2 - 64 * eps
    eased = jnp.maximum(state.damping * jnp.where(as_promised, 0.2, 1), eps**0.5)
    # Damping counts only beside the curvature along the step that failed.
    curvature = 2 * state.promise / jnp.maximum((state.step**2).sum(), eps**2)
    raised = jnp.maximum(4 * state.damping, curvature)
    point, expansion, damping = tree_where(
        better, (state.trial, found, eased), (state.point, state.expansion, raised)
    )
    damping, step = _damped_step(expansion, damping)
    state = NewtonState(point, expansion, damping, step, better)
    near_the_top = state.promise * jnp.maximum(1, damping * eps**-0.25) <= tol
    return state._replace(converged=better & near_the_top)
