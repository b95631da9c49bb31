"""The distribution within each cell: quantile function, CDF and moments."""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sda_jax.core.cells.pytrees import Cells, Normalized, levels, normalized, shift, symmetric
from sda_jax.core.numerics import checked, divide, floats, level_tolerance, root


@checked
@jax.jit
def quantile(cells: Cells, t: ArrayLike) -> Float[Array, "..."]:
    """The quantile function Ψ(t), equation (14) of Brito (2018).

    It is right-continuous and ignores empty bins, also at 0 and 1.

    Parameters
    ----------
    cells
        Histograms or intervals.
    t
        Levels from 0 to 1, which broadcast against the cells' leading axes.

    Returns
    -------
    Array
        The quantiles, or NaN where `t` is outside [0, 1].

    Examples
    --------
    >>> from sda_jax import core
    >>> cell = core.Histograms(jnp.array([0, 2]), jnp.array([2, 10]), jnp.array([0.5, 0.5]))
    >>> print(core.quantile(cell, 0.75))
    6.0
    """

    def of_one_cell(lower: Array, upper: Array, weight: Array, t: Array) -> Array:
        k = len(weight)
        start, end = levels(weight)
        reach = jnp.where(t > 0, t + level_tolerance(t.dtype, k), 0)
        i = jnp.searchsorted(end, reach, side="right", method="compare_all" if k <= 32 else "scan")
        last_filled = jnp.where(weight > 0, jnp.arange(k, dtype=i.dtype), 0).max()
        i = jnp.minimum(i, last_filled)
        part = divide(jnp.where(t < start[i], 0, t - start[i]), end[i] - start[i])
        value = jnp.where(t >= end[i], upper[i], lower[i] + part * (upper[i] - lower[i]))
        return jnp.where((t >= 0) & (t <= 1), value, jnp.nan)

    return jnp.vectorize(of_one_cell, signature="(k),(k),(k),()->()")(
        *floats(*normalized(cells).arrays, t)
    )


@jax.jit
def lower_median(cells: Cells) -> Float[Array, "..."]:
    """The least x at which `cdf` reaches ½. Within a bin, rounding errs on the low side."""
    cells = normalized(cells)
    lower, upper, weight = cells.arrays
    # The mirror image of the right-continuous quantile function is the left-continuous one.
    median = -quantile(symmetric(cells), jnp.asarray(0.5, lower.dtype))[..., None]
    inside = (weight > 0) & (lower < median) & (median < upper)
    error = 2 * jnp.finfo(lower.dtype).eps * (jnp.abs(lower) + jnp.abs(upper))
    return median[..., 0] - jnp.where(inside, error, 0).max(-1)


def _mass_below(cells: Cells, x: ArrayLike, inclusive: bool) -> Float[Array, "..."]:
    """The mass of each cell below `x`. A point mass at `x` counts only if `inclusive`."""
    lower, upper, weight, x = floats(*normalized(cells).arrays, jnp.expand_dims(x, -1))
    whole = (x >= upper) if inclusive else (x >= upper) & (x > lower)
    part = divide(jnp.where(whole | (x < lower), 0, x - lower), upper - lower)
    return (weight * jnp.where(whole, 1, part)).sum(-1) / weight.sum(-1)


@checked
@jax.jit
def cdf(cells: Cells, x: ArrayLike) -> Float[Array, "..."]:
    """The cumulative distribution function of each cell.

    Parameters
    ----------
    cells
        Histograms or intervals.
    x
        Values, which broadcast against the cells' leading axes.

    Returns
    -------
    Array
        The mass at or below `x`.
    """
    return _mass_below(cells, x, inclusive=True)


@checked
@jax.jit
def bin_weights(cells: Cells, edges: Float[Array, " edges"]) -> Float[Array, "... bins"]:
    """The mass of each cell in the bins between given edges.

    Parameters
    ----------
    cells
        Histograms or intervals.
    edges
        Increasing edges of the bins [e₀, e₁[, [e₁, e₂[, …, of which the last is closed.

    Returns
    -------
    Array
        The masses, on a new last axis. Mass outside the edges is left out.
    """
    cells = jax.tree.map(lambda leaf: leaf[..., None, :], normalized(cells))
    below = [_mass_below(cells, edges[:-1], inclusive=False), cdf(cells, edges[-1:])]
    return jnp.diff(jnp.concatenate(below, axis=-1))


@checked
@jax.jit
def mean(cells: Cells) -> Float[Array, "..."]:
    """The mean of each cell.

    Parameters
    ----------
    cells
        Histograms or intervals.

    Returns
    -------
    Array
        ∫ Ψ(t) dt, in the shape of the cells' leading axes.
    """
    lower, upper, weight = normalized(cells).arrays
    centre = (lower + upper) / 2
    # A second pass corrects the first, so that a cell that is a single point has exactly that mean.
    origin = jax.lax.stop_gradient((weight * centre).sum(-1))
    return origin + (weight * (centre - origin[..., None])).sum(-1)


def centered(cells: Cells) -> Normalized:
    """Subtract from each cell its own mean."""
    cells = normalized(cells)
    return cast(Normalized, shift(cells, -mean(cells)))


class _CentralMoments(NamedTuple):
    second: Array
    third: Array
    fourth: Array


def _central_moments(cells: Cells) -> _CentralMoments:
    """The central moments of a mixture of uniform bins with centres c and half-ranges r."""
    lower, upper, weight = centered(cells).arrays
    c, r = (lower + upper) / 2, (upper - lower) / 2
    return _CentralMoments(
        (weight * (c**2 + r**2 / 3)).sum(-1),
        (weight * (c**3 + c * r**2)).sum(-1),
        (weight * (c**4 + 2 * c**2 * r**2 + r**4 / 5)).sum(-1),
    )


@checked
@jax.jit
def variance(cells: Cells) -> Float[Array, "..."]:
    """The variance within each cell.

    Parameters
    ----------
    cells
        Histograms or intervals.

    Returns
    -------
    Array
        ∫ (Ψ(t) − mean)² dt, in the shape of the cells' leading axes.
    """
    return _central_moments(cells).second


@checked
@jax.jit
def std(cells: Cells) -> Float[Array, "..."]:
    """The standard deviation within each cell.

    Parameters
    ----------
    cells
        Histograms or intervals.

    Returns
    -------
    Array
        The square root of `variance`. At a single point it is 0, with a zero gradient.
    """
    return root(variance(cells))


def _standardized(cells: Cells) -> Normalized:
    """Each cell less its mean and over its standard deviation."""
    lower, upper, weight = centered(cells).arrays
    spread = std(cells)[..., None]
    return Normalized(divide(lower, spread), divide(upper, spread), weight)


@checked
@jax.jit
def skewness(cells: Cells) -> Float[Array, "..."]:
    """The skewness within each cell.

    Parameters
    ----------
    cells
        Histograms or intervals.

    Returns
    -------
    Array
        The third standardised moment, or 0 for a single point.
    """
    return _central_moments(_standardized(cells)).third


@checked
@jax.jit
def kurtosis(cells: Cells) -> Float[Array, "..."]:
    """The kurtosis within each cell.

    Parameters
    ----------
    cells
        Histograms or intervals.

    Returns
    -------
    Array
        The fourth standardised moment, which is 3 for a Gaussian, or 0 for a single point.
    """
    return _central_moments(_standardized(cells)).fourth
