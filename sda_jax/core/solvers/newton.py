"""Damped Newton ascent on a few parameters, for functions that need not be concave."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from sda_jax.core.numerics import solve


class Ascent(NamedTuple):
    """The best point so far, its value, and the status."""

    x: Array
    value: Array
    converged: Array
    n_iter: Array


class Climb(NamedTuple):
    """An ascent under way, with the derivatives at its best point and the step to try next."""

    best: Ascent
    gradient: Array
    hessian: Array
    damping: Array
    step: Array

    @property
    def trial(self) -> Array:
        """The point at which the function is needed next."""
        return self.best.x + self.step

    @property
    def promise(self) -> Array:
        """What the step gains in the quadratic model."""
        return (self.step * (self.gradient + self.damping * self.step)).sum() / 2


def _damped_step(gradient: Array, hessian: Array, damping: Array) -> tuple[Array, Array]:
    """The first of rising dampings that makes the model concave, and the step to its maximum."""
    identity = jnp.eye(len(gradient), dtype=gradient.dtype)

    def again(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return 4 * state[0], solve(4 * state[0] * identity - hessian, gradient)

    def failed(state: tuple[Array, Array]) -> Array:
        return ~jnp.isfinite(state[1]).all() & (state[0] < 1e12)

    return lax.while_loop(failed, again, (damping / 4, jnp.full_like(gradient, jnp.nan)))


def newton_start(x: Array, damping: float = 0.3) -> Climb:
    """The state before the function is known at `x`."""
    start = Ascent(x, jnp.array(-jnp.inf, x.dtype), jnp.array(False), jnp.array(0, jnp.int32))
    flat = jnp.zeros((len(x), len(x)), x.dtype)
    return Climb(start, 0 * x, flat, jnp.array(5 * damping, x.dtype), 0 * x)


def newton_step(
    s: Climb, expansion: tuple[Array, Array, Array], tolerance: Array, eps: Any
) -> Climb:
    """The next state, from the value, gradient and Hessian at `s.trial`, of the precision `eps`.

    The damping adapts as in Levenberg and Marquardt's method. The ascent has converged when a step
    with little damping promises less than `tolerance`.
    """
    value, gradient, hessian = expansion
    gained = value - s.best.value
    better = (gained > -64 * eps) & jnp.isfinite(hessian).all()
    eased = jnp.maximum(s.damping * jnp.where(gained > s.promise / 2 - 64 * eps, 0.2, 1), eps**0.5)
    # Damping counts only beside the curvature along the step that failed.
    raised = jnp.maximum(4 * s.damping, 2 * s.promise / jnp.maximum((s.step**2).sum(), eps**2))
    x, value, gradient, hessian, damping = jax.tree.map(
        lambda new, old: jnp.where(better, new, old),
        (s.trial, value, gradient, hessian, eased),
        (s.best.x, s.best.value, s.gradient, s.hessian, raised),
    )
    s = Climb(s.best, gradient, hessian, *_damped_step(gradient, hessian, damping))
    converged = better & (s.promise * jnp.maximum(1, s.damping * eps**-0.25) <= tolerance)
    return s._replace(best=Ascent(x, value, converged, s.best.n_iter + 1))


def newton_end(s: Climb) -> Ascent:
    """The result, which takes the last, short step if the ascent has converged."""
    safe = s.best.converged & (jnp.abs(s.step).max() < 1e-3)
    return s.best._replace(x=jnp.where(safe, s.trial, s.best.x))


def newton_ascent(
    expand: Callable[[Array], tuple[Array, Array, Array]],
    x: Array,
    tolerance: Array,
    max_iter: Array | int,
    damping: float = 0.3,
) -> Ascent:
    """Maximise a function, of which `expand` gives the value, the gradient and the Hessian."""
    return newton_end(
        lax.while_loop(
            lambda s: ~s.best.converged & (s.best.n_iter < max_iter),
            lambda s: newton_step(s, expand(s.trial), tolerance, jnp.finfo(x.dtype).eps),
            newton_start(x, damping),
        )
    )
