"""The tails of the gamma distribution, with derivatives of any order in its shape.

JAX's `gammainc` has no second derivative in the shape a, and underflows in the tails. Here a tail
at x is the density of ln X there, times M₀, where Mₖ = ∫ sᵏ exp(a·s − x·(eˢ − 1)) ds runs over
s > 0 for the upper tail and over s < 0 for the lower. Each Mₖ has derivatives made of the others.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import gammaln

from sda_jax.core.numerics import LOG_ROOT_2PI, einsum, standard_promotion

# Up to this x, the lower tail comes from its power series.
_SERIES_END, _SERIES_TERMS = 3.0, 28
# An integral ends where the logarithm of its integrand has fallen by this much.
_FALL = 30.0
_STIRLING = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188


def _gauss_legendre(n: int) -> list[tuple[float, float]]:
    """The nodes and weights of the rule on [0, 1], by Newton's steps on Legendre's polynomial."""
    rule = []
    for i in range(n):
        x = math.cos(math.pi * (i + 0.75) / (n + 0.5))
        for _ in range(6):
            before, value = 1.0, x
            for k in range(2, n + 1):
                before, value = value, ((2 * k - 1) * x * value - (k - 1) * before) / k
            slope = n * (x * value - before) / (x * x - 1)
            x -= value / slope
        rule.append(((1 - x) / 2, 1 / ((1 - x * x) * slope**2)))
    return rule


_RULE = _gauss_legendre(24)


def capped(exponent: Array) -> Array:
    """The exponent, lowered where its exponential or that one's derivatives would overflow."""
    return jnp.minimum(exponent, math.log(jnp.finfo(exponent.dtype).max) / 2.5)


def gamma_log_density(shape: Array, deviation: Array) -> Array:
    """The log-density of ln X, at its `deviation` from the logarithm of the mean of X."""
    is_large = shape > 12
    large, small = jnp.where(is_large, shape, 12), jnp.where(is_large, 1, shape)
    # The peak is a·ln a − a − ln Γ(a), whose terms cancel for a large shape.
    remainder = jnp.zeros_like(large)
    for coefficient in reversed(_STIRLING):
        remainder = remainder / large**2 + coefficient
    by_stirling = jnp.log(large) / 2 - LOG_ROOT_2PI - remainder / large
    peak = jnp.where(is_large, by_stirling, small * (jnp.log(small) - 1) - gammaln(small))
    return peak + shape * (deviation - jnp.expm1(capped(deviation)))


def _is_upper(shape: Array, x: Array) -> Array:
    return x > jnp.maximum(shape, _SERIES_END)


def _by_series(shape: Array, x: Array, order: int) -> list[Array]:
    """The lower tail's M₀ = Σ xⁿ / (a(a + 1)…(a + n)) and its derivatives in a, in Horner's way."""

    def add_term(sums: list[Array], n: Array) -> tuple[list[Array], None]:
        inverse = 1 / (shape + n)
        found = [(1 + x * sums[0]) * inverse]
        for k in range(1, order + 1):
            found.append((x * sums[k] - k * found[-1]) * inverse)
        return found, None

    terms = jnp.arange(_SERIES_TERMS, dtype=x.dtype)
    return lax.scan(add_term, [jnp.zeros_like(x)] * (order + 1), terms, reverse=True, unroll=4)[0]


def _by_quadrature(shape: Array, x: Array, order: int) -> list[Array]:
    """M₀ to M_order for the tail that leads away from the peak."""

    def nearer_the_end(_: int, s: Array) -> Array:
        growth = x * jnp.expm1(s)
        return s - (growth - shape * s - _FALL) / (growth + x - shape)

    gap, side = jnp.abs(x - shape), jnp.where(_is_upper(shape, x), 1, -1).astype(x.dtype)
    end_of_parabola = side * 2 * _FALL / (gap + jnp.sqrt(gap**2 + 2 * _FALL * x))
    end = lax.fori_loop(0, 2, nearer_the_end, end_of_parabola)
    s = end[..., None] * jnp.array([node for node, _ in _RULE], x.dtype)
    heights = jnp.exp(shape[..., None] * s - x[..., None] * jnp.expm1(s))
    weights = [[weight * node**k for node, weight in _RULE] for k in range(order + 1)]
    sums = einsum("kn,...n->...k", jnp.array(weights, x.dtype), heights)
    return [jnp.abs(end) * end**k * sums[..., k] for k in range(order + 1)]


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _moments(shape: Array, log_x: Array, order: int) -> list[Array]:
    """M₀ to M_order."""
    x = jnp.exp(log_x)
    near = _by_series(shape, jnp.minimum(x, _SERIES_END), order)
    far = _by_quadrature(shape, jnp.maximum(x, _SERIES_END), order)
    return [jnp.where(x <= _SERIES_END, a, b) for a, b in zip(near, far, strict=True)]


@_moments.defjvp
@standard_promotion()
def _moments_jvp(
    order: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[list[Array], list[Array]]:
    (shape, log_x), (d_shape, d_log_x) = primals, tangents
    moments, x = _moments(shape, log_x, order + 1), jnp.exp(log_x)
    at_start = jnp.where(_is_upper(shape, x), 1, -1).astype(x.dtype)
    changes = []
    for k in range(order + 1):  # integration by parts gives the slope in ln x
        slope = (x - shape) * moments[k] - (k * moments[k - 1] if k else at_start)
        changes.append(moments[k + 1] * d_shape + slope * d_log_x)
    return moments[:-1], changes


def gamma_log_tail(shape: Array, deviation: Array) -> tuple[Array, Array]:
    """The logarithm of one tail's probability, and whether it is the upper one.

    The tail starts where ln X has this `deviation` from the logarithm of the mean of X.
    """
    log_x = capped(jnp.log(shape) + deviation)
    (integral,) = _moments(shape, log_x, 0)
    return gamma_log_density(shape, deviation) + jnp.log(integral), _is_upper(shape, jnp.exp(log_x))
