"""Damped Newton ascent on a few parameters, for functions that need not be concave."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from sda_jax.core.numerics import einsum


class Ascent(NamedTuple):
    """The best point so far, its value, and the status."""

    x: Array
    value: Array
    converged: Array
    n_iter: Array


class _State(NamedTuple):
    best: Ascent
    slopes: Array  # the gradient, along the Hessian's eigenvectors
    curvatures: Array
    axes: Array
    damping: Array


def newton_ascent(
    expand: Callable[[Array], tuple[Array, Array, Array]],
    x: Array,
    tolerance: Array,
    max_iter: Array | int,
    damping: float = 0.1,
) -> Ascent:
    """Maximise a function, of which `expand` gives the value, the gradient and the Hessian.

    Steps divide by the curvatures' absolute values, so they also lead away from saddles. It has
    converged when an undamped step promises less than `tolerance`, and then takes that step.
    """
    eps = jnp.finfo(x.dtype).eps

    def step_of(s: _State) -> tuple[Array, Array]:
        lengths = s.slopes / (s.curvatures + s.damping)
        promised = (lengths * (s.slopes - s.curvatures * lengths / 2)).sum()
        return s.best.x + einsum("ij,j->i", s.axes, lengths), promised

    def step(s: _State) -> _State:
        x, promised = step_of(s)
        value, gradient, hessian = expand(x)
        axes, curvatures = lax.linalg.eigh(hessian, sort_eigenvalues=False)
        slopes, curvatures = einsum("ij,i->j", axes, gradient), jnp.abs(curvatures) + eps**0.5
        converged = (slopes**2 / curvatures).sum() / 2 <= tolerance
        gained = value - s.best.value
        better = (gained > -64 * eps) & jnp.isfinite(curvatures).all()
        eased = s.damping * jnp.where(gained > promised / 2, 0.2, 1)
        new = _State(
            Ascent(x, value, converged, s.best.n_iter + 1), slopes, curvatures, axes, eased
        )
        # Damping counts only beside the curvature along the step that failed.
        along = 2 * promised / jnp.maximum(((x - s.best.x) ** 2).sum(), eps**2)
        old = s._replace(
            best=s.best._replace(n_iter=new.best.n_iter), damping=jnp.maximum(4 * s.damping, along)
        )
        return jax.tree.map(lambda a, b: jnp.where(better, a, b), new, old)

    start = Ascent(x, jnp.array(-jnp.inf, x.dtype), jnp.array(False), jnp.array(0, jnp.int32))
    state = _State(
        start, 0 * x, 1 + 0 * x, jnp.eye(len(x), dtype=x.dtype), jnp.array(5 * damping, x.dtype)
    )
    state = lax.while_loop(lambda s: ~s.best.converged & (s.best.n_iter < max_iter), step, state)
    safe = state.best.converged & (jnp.abs(state.slopes / state.curvatures).max() < 1e-3)
    last = step_of(state._replace(damping=jnp.zeros_like(state.damping)))[0]
    return state.best._replace(x=jnp.where(safe, last, state.best.x))
