"""Curves: functions of the level that are linear on each stretch of a common grid.

A curve is like a quantile function, but may decrease, so curves add and subtract freely. Its array
has the shape `(ends, m)` for `m` stretches. With two ends, the rows hold the values at the start
and at the end of each stretch. With one, the curve is constant on each stretch.
"""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float

from sda_jax.core.cells import Cells, Histograms
from sda_jax.core.geometry import project
from sda_jax.core.numerics import Leaf, divide, einsum, root

type Curves = Float[Array, "... ends m"]


def curves_of(cells: Cells, grid: Float[Array, " m+1"], n_ends: int = 2) -> Curves:
    """The curves nearest to the cells, which equal them if the grid holds all their levels."""
    widths = jnp.diff(grid)
    heights, slopes = jnp.split(project(cells, grid).vector, 2, axis=-1)
    centre, half_range = divide(heights, root(widths)), divide(slopes, root(widths / 3))
    if n_ends == 1:
        return centre[..., None, :]
    return jnp.stack([centre - half_range, centre + half_range], axis=-2)


def cells_of(curves: Curves, widths: Float[Array, "... m"]) -> Histograms:
    """The histograms that have a bin for each stretch. They are valid if the curves are."""
    return Histograms(curves[..., 0, :], curves[..., -1, :], widths)


def weighted(curves: Leaf, widths: Leaf) -> Leaf:
    """The array whose plain dot product with any curve is its Mallows product with `curves`.

    It takes NumPy's arrays as well as JAX's.
    """
    n_ends = curves.shape[-2]
    if n_ends == 1:
        return widths * curves
    return widths / 6 * (curves + curves[..., :1, :] + curves[..., 1:, :])


def squared_norms(curves: Leaf, widths: Leaf) -> Leaf:
    """The integral of each curve's square, for NumPy's arrays or JAX's."""
    return (curves * weighted(curves, widths)).sum((-2, -1))


def products(a: Curves, b: Curves, widths: Float[Array, " m"]) -> Float[Array, "i j"]:
    """The Mallows product of each curve in one list with each in another."""
    return einsum("id,jd->ij", a.reshape(len(a), -1), weighted(b, widths).reshape(len(b), -1))


def combined(factors: Float[Array, "i j"], curves: Float[Array, "j ..."]) -> Array:
    """For each row of `factors`, that weighted sum of a list of curves."""
    flat = curves.reshape(len(curves), math.prod(curves.shape[1:]))
    return einsum("ij,jd->id", factors, flat).reshape(len(factors), *curves.shape[1:])
