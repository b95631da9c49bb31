"""ln Φ, with derivatives that stay accurate far into the left tail.

JAX's own `log_ndtr` loses them there: in float32 its second derivative at −1000 is not near −1.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from sda_jax.core.numerics.arithmetic import floats

LOG_ROOT_2PI = math.log(2 * math.pi) / 2
_TERMS = 28


def _parts(x: Array) -> tuple[Array, Array, Array]:
    """ln Φ(x), the ratio φ(x)/Φ(x), and that ratio plus x."""
    tail = x < (-4.5 if x.dtype == jnp.float64 else -2)
    # Laplace's continued fraction 1/(y + 2/(y + 3/(y + …))), without its divisions.
    inverse = -1 / jnp.where(tail, x, -5)
    square, above, below = inverse**2, jnp.ones_like(x), jnp.ones_like(x)
    for k in range(_TERMS, 1, -1):
        above, below = below, below + k * square * above
    far = inverse * above / below

    outer = lax.erfc(jnp.abs(x) * math.sqrt(0.5)) / 2
    log_density = -x * x / 2 - LOG_ROOT_2PI
    ratio = jnp.where(tail, far - x, jnp.exp(log_density) / jnp.where(x > 0, 1 - outer, outer))
    log = jnp.log(jnp.where(tail, ratio, jnp.where(x > 0, 1 - outer, outer)))
    # Four terms of ln(1 − p) take over from the logarithm before it loses the digits of p.
    small = (x > 0) & (outer < jnp.finfo(x.dtype).eps ** 0.2)
    series = -outer * (1 + outer * (1 / 2 + outer * (1 / 3 + outer / 4)))
    value = jnp.where(tail, log_density - log, jnp.where(small, series, log))
    return value, ratio, jnp.where(tail, far, ratio + x)


@jax.custom_jvp
def _with_ratios(x: Array) -> tuple[Array, Array, Array]:
    return _parts(x)


@_with_ratios.defjvp
def _with_ratios_jvp(primals: Any, tangents: Any) -> Any:
    value, ratio, excess = _with_ratios(*primals)
    slopes = ratio, -ratio * excess, 1 - ratio * excess
    return (value, ratio, excess), tuple(slope * tangents[0] for slope in slopes)


@jax.jit
def log_ndtr(x: ArrayLike) -> Array:
    """The logarithm of the standard normal CDF, with accurate first and second derivatives."""
    return _with_ratios(*floats(x))[0]
