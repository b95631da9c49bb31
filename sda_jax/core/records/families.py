"""The families of distributions that records may follow.

Each family works on its own *axis*: the records, or their logarithms if they must be positive. On
it, a *location* shifts the distribution and a *log scale* sets its spread.

| Family | Location | Scale |
| --- | --- | --- |
| normal, lognormal | μ | σ |
| gamma | ln(shape · scale), the logarithm of the mean | 1/√shape, the coefficient of variation |
| weibull | ln scale | 1/shape |
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from sda_jax.core.numerics import LOG_ROOT_2PI, log_ndtr
from sda_jax.core.records.gamma import capped, gamma_log_density, gamma_log_tail

FamilyName = Literal["normal", "lognormal", "gamma", "weibull"]
type Pair = tuple[Array, Array]


class Family(NamedTuple):
    """A family's parameters, and its distribution on its axis.

    Attributes
    ----------
    names
        The names of its usual parameters.
    positive
        Whether the axis holds the records' logarithms.
    log_density, log_tail
        Functions of the deviation from the location, and of the log scale. The second gives the
        logarithm of a tail that is not near 1, and whether that is the upper one.
    from_parameters, to_parameters
        They turn the usual parameters into the location and the log scale, and back.
    from_moments
        The location and log scale that roughly have a mean and a standard deviation on the axis.
    """

    names: tuple[str, str]
    positive: bool
    log_density: Callable[[Array, Array], Array]
    log_tail: Callable[[Array, Array], Pair]
    from_parameters: Callable[[Array, Array], Pair]
    to_parameters: Callable[[Array, Array], Pair]
    from_moments: Callable[[Array, Array], Pair]

    def on_axis(self, x: Array) -> Array:
        """The places of values on the axis. That of a value below all records is −∞."""
        if not self.positive:
            return x
        return jnp.where(x <= 0, -jnp.inf, jnp.log(jnp.where(x <= 0, 1, x)))


def _normal_log_density(deviation: Array, log_scale: Array) -> Array:
    return -((deviation * jnp.exp(-log_scale)) ** 2) / 2 - log_scale - LOG_ROOT_2PI


def _normal_log_tail(deviation: Array, log_scale: Array) -> Pair:
    z, is_upper = deviation * jnp.exp(-log_scale), deviation > 0
    return log_ndtr(jnp.where(is_upper, -z, z)), is_upper


def _weibull_log_density(deviation: Array, log_scale: Array) -> Array:
    z = deviation * jnp.exp(-log_scale)
    return z - jnp.exp(capped(z)) - log_scale


def _weibull_log_tail(deviation: Array, log_scale: Array) -> Pair:
    z, is_upper = deviation * jnp.exp(-log_scale), deviation > 0
    hazard = jnp.exp(capped(z))
    # The lower tail is 1 − exp(−hazard). The series of its logarithm cannot underflow.
    square, series = jnp.where(is_upper, 0, hazard) ** 2, jnp.zeros_like(z)
    for coefficient in reversed(_LOG_SINHC):
        series = (series + coefficient) * square
    return jnp.where(is_upper, -hazard, z - hazard / 2 + series), is_upper


# ln(sinh(h/2) / (h/2)) is the sum of B₂ₙ·h²ⁿ / (2n·(2n)!), with Bernoulli's numbers B.
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798
_LOG_SINHC = [b / (2 * n * math.factorial(2 * n)) for n, b in enumerate(_BERNOULLI, 1)]


def _weibull_from_moments(mean: Array, deviation: Array) -> Pair:
    scale = deviation * math.sqrt(6) / math.pi
    return mean + jnp.euler_gamma * scale, jnp.log(scale)


def _gamma_shape(log_scale: Array) -> Array:
    return jnp.exp(-2 * log_scale)


def _gamma_from_moments(mean: Array, deviation: Array) -> Pair:
    """The variance of ln X is near 1/a + 1/a², and its mean is about 0.55/a below the location."""
    inverse_shape = 2 * deviation**2 / (1 + jnp.sqrt(1 + 4 * deviation**2))
    return mean + 0.55 * inverse_shape, jnp.log(inverse_shape) / 2


_NORMAL = Family(
    names=("mu", "sigma"),
    positive=False,
    log_density=_normal_log_density,
    log_tail=_normal_log_tail,
    from_parameters=lambda mu, sigma: (mu, jnp.log(sigma)),
    to_parameters=lambda location, log_scale: (location, jnp.exp(log_scale)),
    from_moments=lambda mean, deviation: (mean, jnp.log(deviation)),
)
FAMILIES = {
    "normal": _NORMAL,
    "lognormal": _NORMAL._replace(positive=True),
    "gamma": Family(
        names=("shape", "scale"),
        positive=True,
        log_density=lambda y, log_scale: gamma_log_density(_gamma_shape(log_scale), y),
        log_tail=lambda y, log_scale: gamma_log_tail(_gamma_shape(log_scale), y),
        from_parameters=lambda shape, scale: (jnp.log(shape * scale), -jnp.log(shape) / 2),
        to_parameters=lambda location, log_scale: (
            _gamma_shape(log_scale),
            jnp.exp(location + 2 * log_scale),
        ),
        from_moments=_gamma_from_moments,
    ),
    "weibull": Family(
        names=("shape", "scale"),
        positive=True,
        log_density=_weibull_log_density,
        log_tail=_weibull_log_tail,
        from_parameters=lambda shape, scale: (jnp.log(scale), -jnp.log(shape)),
        to_parameters=lambda location, log_scale: (jnp.exp(-log_scale), jnp.exp(location)),
        from_moments=_weibull_from_moments,
    ),
}


def family_of(name: str) -> Family:
    """The family that has this name."""
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"family must be one of {', '.join(map(repr, FAMILIES))}, not {name!r}.")
    return FAMILIES[name]
