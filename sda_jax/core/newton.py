"""Damped Newton ascent on a few parameters, for functions that need not be concave."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from sda_jax.core.linalg import solve


class Ascent(NamedTuple):
    """The best point so far, its value, and the status."""

    x: Array
    value: Array
    converged: Array
    n_iter: Array


class _State(NamedTuple):
    best: Ascent
    gradient: Array
    hessian: Array
    damping: Array
    step: Array


def _damped_step(gradient: Array, hessian: Array, damping: Array) -> tuple[Array, Array]:
    """The first of rising dampings that makes the model concave, and the step to its maximum."""
    identity = jnp.eye(len(gradient), dtype=gradient.dtype)

    def again(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return 4 * state[0], solve(4 * state[0] * identity - hessian, gradient)

    def failed(state: tuple[Array, Array]) -> Array:
        return ~jnp.isfinite(state[1]).all() & (state[0] < 1e12)

    return lax.while_loop(failed, again, (damping / 4, jnp.full_like(gradient, jnp.nan)))


def newton_ascent(
    expand: Callable[[Array], tuple[Array, Array, Array]],
    x: Array,
    tolerance: Array,
    max_iter: Array | int,
    damping: float = 0.3,
) -> Ascent:
    """Maximise a function, of which `expand` gives the value, the gradient and the Hessian.

    The damping adapts as in Levenberg and Marquardt's method. The ascent has converged when a step
    with little damping promises less than `tolerance`, and then takes that step.
    """
    eps = jnp.finfo(x.dtype).eps

    def promise(s: _State) -> Array:
        return (s.step * (s.gradient + s.damping * s.step)).sum() / 2

    def advance(s: _State) -> _State:
        x, promised = s.best.x + s.step, promise(s)
        value, gradient, hessian = expand(x)
        gained = value - s.best.value
        better = (gained > -64 * eps) & jnp.isfinite(hessian).all()
        eased = jnp.maximum(
            s.damping * jnp.where(gained > promised / 2 - 64 * eps, 0.2, 1), eps**0.5
        )
        # Damping counts only beside the curvature along the step that failed.
        raised = jnp.maximum(4 * s.damping, 2 * promised / jnp.maximum((s.step**2).sum(), eps**2))
        x, value, gradient, hessian, damping = jax.tree.map(
            lambda new, old: jnp.where(better, new, old),
            (x, value, gradient, hessian, eased),
            (s.best.x, s.best.value, s.gradient, s.hessian, raised),
        )
        s = _State(s.best, gradient, hessian, *_damped_step(gradient, hessian, damping))
        converged = better & (promise(s) * jnp.maximum(1, s.damping * eps**-0.25) <= tolerance)
        return s._replace(best=Ascent(x, value, converged, s.best.n_iter + 1))

    start = Ascent(x, jnp.array(-jnp.inf, x.dtype), jnp.array(False), jnp.array(0, jnp.int32))
    flat = jnp.zeros((len(x), len(x)), x.dtype)
    s = _State(start, 0 * x, flat, jnp.array(5 * damping, x.dtype), 0 * x)
    s = lax.while_loop(lambda s: ~s.best.converged & (s.best.n_iter < max_iter), advance, s)
    safe = s.best.converged & (jnp.abs(s.step).max() < 1e-3)
    return s.best._replace(x=s.best.x + jnp.where(safe, s.step, 0))
