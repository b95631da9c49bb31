"""The distribution within each cell: quantile function, CDF and moments."""

from typing import cast

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sda_jax.core.cells.pytrees import Cells, Normalized, levels, normalized, shift, symmetric
from sda_jax.core.numerics import divide, floats, level_tolerance, root


@jax.jit
def quantile(cells: Cells, t: ArrayLike) -> Float[Array, "..."]:
    """The quantile function Ψ(t), equation (14) of Brito (2018).

    It is right-continuous and ignores empty bins, also at 0 and 1. `t` broadcasts against the
    cells' leading axes, and gives NaN outside [0, 1].
    """

    def one(lower: Array, upper: Array, weight: Array, t: Array) -> Array:
        k = len(weight)
        start, end = levels(weight)
        reach = jnp.where(t > 0, t + level_tolerance(t.dtype, k), 0)
        i = jnp.searchsorted(end, reach, side="right", method="compare_all" if k <= 32 else "scan")
        i = jnp.minimum(i, jnp.where(weight > 0, jnp.arange(k, dtype=i.dtype), 0).max())
        part = divide(jnp.where(t < start[i], 0, t - start[i]), end[i] - start[i])
        value = jnp.where(t >= end[i], upper[i], lower[i] + part * (upper[i] - lower[i]))
        return jnp.where((t >= 0) & (t <= 1), value, jnp.nan)

    return jnp.vectorize(one, signature="(k),(k),(k),()->()")(*floats(*normalized(cells), t))


@jax.jit
def lower_median(cells: Cells) -> Float[Array, "..."]:
    """The least x at which `cdf` reaches ½. Within a bin, rounding errs on the low side."""
    lower, upper, weight = h = normalized(cells)
    median = -quantile(symmetric(h), jnp.asarray(0.5, lower.dtype))[..., None]
    inside = (weight > 0) & (lower < median) & (median < upper)
    error = 2 * jnp.finfo(lower.dtype).eps * (jnp.abs(lower) + jnp.abs(upper))
    return median[..., 0] - jnp.where(inside, error, 0).max(-1)


def _mass_below(cells: Cells, x: ArrayLike, inclusive: bool) -> Array:
    lower, upper, weight, x = floats(*normalized(cells), jnp.expand_dims(x, -1))
    whole = (x >= upper) if inclusive else (x >= upper) & (x > lower)
    part = divide(jnp.where(whole | (x < lower), 0, x - lower), upper - lower)
    return (weight * jnp.where(whole, 1, part)).sum(-1) / weight.sum(-1)


@jax.jit
def cdf(cells: Cells, x: ArrayLike) -> Float[Array, "..."]:
    """The mass at or below `x`, which broadcasts against the cells' leading axes."""
    return _mass_below(cells, x, inclusive=True)


@jax.jit
def bin_weights(cells: Cells, edges: Float[Array, " edges"]) -> Float[Array, "... bins"]:
    """The mass of each cell in the bins [e₀, e₁[, [e₁, e₂[, …, of which the last is closed."""
    h = jax.tree.map(lambda leaf: leaf[..., None, :], normalized(cells))
    below = [_mass_below(h, edges[:-1], inclusive=False), cdf(h, edges[-1:])]
    return jnp.diff(jnp.concatenate(below, axis=-1))


@jax.jit
def mean(cells: Cells) -> Float[Array, "..."]:
    """The mean of each cell."""
    lower, upper, weight = normalized(cells)
    centre = (lower + upper) / 2
    # Measured from one of its own bins, a cell that is a single point has exactly that mean.
    origin = jax.lax.stop_gradient(jnp.where(weight == 0, -jnp.inf, centre).max(-1))
    return origin + (weight * (centre - origin[..., None])).sum(-1)


def centered(cells: Cells) -> Normalized:
    """Each cell less its mean."""
    h = normalized(cells)
    return cast(Normalized, shift(h, -mean(h)))


def _central_moments(cells: Cells) -> tuple[Array, Array, Array]:
    lower, upper, weight = centered(cells)
    c, r = (lower + upper) / 2, (upper - lower) / 2
    return (
        (weight * (c**2 + r**2 / 3)).sum(-1),
        (weight * (c**3 + c * r**2)).sum(-1),
        (weight * (c**4 + 2 * c**2 * r**2 + r**4 / 5)).sum(-1),
    )


@jax.jit
def variance(cells: Cells) -> Float[Array, "..."]:
    """The variance within each cell."""
    return _central_moments(cells)[0]


@jax.jit
def std(cells: Cells) -> Float[Array, "..."]:
    """The standard deviation within each cell."""
    return root(variance(cells))


def _standardized(cells: Cells) -> Normalized:
    (lower, upper, weight), spread = centered(cells), std(cells)[..., None]
    return Normalized(divide(lower, spread), divide(upper, spread), weight)


@jax.jit
def skewness(cells: Cells) -> Float[Array, "..."]:
    """The third standardised moment of each cell; 0 for a single point."""
    return _central_moments(_standardized(cells))[1]


@jax.jit
def kurtosis(cells: Cells) -> Float[Array, "..."]:
    """The fourth standardised moment of each cell (3 for a Gaussian); 0 for a single point."""
    return _central_moments(_standardized(cells))[2]
