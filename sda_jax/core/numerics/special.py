"""ln Φ, with derivatives that stay accurate far into the left tail.

JAX's own `log_ndtr` loses them there: in float32 its second derivative at −1000 is not near −1.
"""

import math
from itertools import zip_longest
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sda_jax.core.numerics.arguments import checked
from sda_jax.core.numerics.arithmetic import floats

LOG_ROOT_2PI = math.log(2 * math.pi) / 2


def _fraction(n_terms: int) -> tuple[list[float], list[float]]:
    """Write Laplace's fraction 1/(y + 2/(y + 3/(y + …))) times y as two polynomials in 1/y²."""
    above = below = [1.0]
    for k in range(n_terms, 1, -1):
        terms = zip_longest(below, [0.0, *above], fillvalue=0.0)
        above, below = below, [kept + k * raised for kept, raised in terms]
    return above, below


_FRACTION = _fraction(28)


def _polynomial(coefficients: list[float], x: Array) -> Array:
    value = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = value * x + coefficient
    return value


class _LogCdf(NamedTuple):
    """ln Φ(x), and the two quantities from which all of its derivatives follow."""

    value: Array
    ratio: Array  # φ(x)/Φ(x)
    excess: Array  # ratio + x, a sum that would cancel in the left tail


@jax.custom_jvp
@jax.jit
def _log_cdf(x: Array) -> _LogCdf:
    """Evaluate ln Φ from erfc, and in the left tail from a continued fraction in y = −x."""
    tail = x < (-4.5 if x.dtype == jnp.float64 else -2)
    inverse = -1 / jnp.where(tail, x, -5)
    above, below = (_polynomial(terms, inverse**2) for terms in _FRACTION)
    tail_excess = inverse * above / below

    outer = lax.erfc(jnp.abs(x) * math.sqrt(0.5)) / 2  # Φ(−|x|)
    log_density = -x * x / 2 - LOG_ROOT_2PI
    ratio = jnp.where(
        tail, tail_excess - x, jnp.exp(log_density) / jnp.where(x > 0, 1 - outer, outer)
    )
    log = jnp.log(jnp.where(tail, ratio, jnp.where(x > 0, 1 - outer, outer)))
    # Four terms of ln(1 − p) take over from the logarithm before it loses the digits of p.
    small = (x > 0) & (outer < jnp.finfo(x.dtype).eps ** 0.2)
    series = -outer * (1 + outer * (1 / 2 + outer * (1 / 3 + outer / 4)))
    value = jnp.where(tail, log_density - log, jnp.where(small, series, log))
    return _LogCdf(value, ratio, jnp.where(tail, tail_excess, ratio + x))


@_log_cdf.defjvp
def _log_cdf_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[_LogCdf, _LogCdf]:
    (x,), (dx,) = primals, tangents
    found = _log_cdf(x)
    ratio, excess = found.ratio, found.excess
    slopes = _LogCdf(ratio, -ratio * excess, 1 - ratio * excess)
    return found, _LogCdf(*(slope * dx for slope in slopes))


@checked
@jax.jit
def log_ndtr(x: ArrayLike) -> Float[Array, "..."]:
    """The logarithm of the standard normal CDF, with accurate first and second derivatives.

    Parameters
    ----------
    x
        Any real numbers.

    Returns
    -------
    Array
        ln Φ(x), in the shape of `x`.
    """
    return _log_cdf(*floats(x)).value
