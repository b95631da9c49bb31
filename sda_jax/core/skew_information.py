"""Standard errors of a Skew-Normal fit."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sda_jax.core.blocks import over_blocks
from sda_jax.core.linalg import factor, invert_lower, times
from sda_jax.core.skew_normal import (
    FreeParameters,
    free_to_centered,
    penalty,
    skew_normal_logpdf_free,
)


def skew_normal_standard_errors(
    y: Float[Array, "n d"],
    weights: Float[Array, " n"],
    mask: Array,
    fit: FreeParameters,
    penalized: Array,
) -> tuple[Array, ...]:
    """Those of the mean, the covariance and the skewness, from the observed information.

    The Hessian is taken in the free chart, in the fit's own white coordinates, and carried over by
    the delta method. It is not valid on the bound of α*, or where the skewness is 0.
    """
    d, (rows, columns) = len(fit.a), jnp.tril_indices(len(fit.a))
    free = jnp.concatenate([jnp.ones(2 * d, bool), mask[rows, columns]])

    def white(step: Array) -> FreeParameters:
        step = jnp.where(free, step, 0)
        root = jnp.eye(d, dtype=y.dtype).at[rows, columns].add(step[2 * d :])
        return FreeParameters(step[:d], root, fit.a + step[d : 2 * d])

    def centred(step: Array) -> Any:
        mean, root, a = white(step)
        return free_to_centered(fit.cholesky @ mean, fit.cholesky @ root, a)

    def block(part: Array, w: Array) -> Array:
        z = times(inverse, part - fit.mean)
        return jax.hessian(lambda step: -(w * skew_normal_logpdf_free(z, *white(step))).sum())(zero)

    zero, inverse = jnp.zeros(len(free), y.dtype), invert_lower(fit.cholesky)
    information = over_blocks(block, y, weights, 512) + jnp.diag(~free).astype(y.dtype)
    information += jax.hessian(lambda step: penalty((white(step).a ** 2).sum(), penalized))(zero)
    spread = factor(information)[1]
    moves = jax.vmap(lambda step: jax.jvp(centred, (zero,), (step,))[1])(spread)
    return tuple(jnp.sqrt((move**2).sum(0)) for move in moves)
